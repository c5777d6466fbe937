"""Dining philosophers who take both forks or neither, with a pattern."""

import asyncio

from linda_client import aio, pattern


async def philosopher(table, left, right):
    async with table.hold(pattern("fork(a) as one, fork(b) as other", a=left, b=right)):
        await asyncio.sleep(0.01)
    return left


async def main():
    async with aio.connect() as client:
        table = client.space("pattern-table")
        await table.out_many(("fork", n) for n in range(5))
        fed = await asyncio.gather(*[philosopher(table, n, (n + 1) % 5) for n in range(5)])
        assert fed == [0, 1, 2, 3, 4]


asyncio.run(main())
