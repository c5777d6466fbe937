"""Sales and refunds change the stock and the till in one transaction."""

import asyncio

from linda_client import aio


async def sell(client, price):
    async with client.transaction() as tx:
        shop = tx.space("warehouse")
        _, items = await shop.in_("stock", int)
        _, cash = await shop.in_("till", float)
        if items == 0:
            raise LookupError("sold out")
        await shop.out("stock", items - 1)
        await shop.out("till", cash + price)


async def refund(client, price):
    async with client.transaction() as tx:
        shop = tx.space("warehouse")
        _, items = await shop.in_("stock", int)
        _, cash = await shop.in_("till", float)
        await shop.out("stock", items + 1)
        await shop.out("till", cash - price)


async def main():
    async with aio.connect() as client:
        shop = client.space("warehouse")
        await shop.out("stock", 10)
        await shop.out("till", 50.0)
        await asyncio.gather(sell(client, 2.5), refund(client, 2.5))
        assert await shop.rd("till", float) == ("till", 50.0)


asyncio.run(main())
