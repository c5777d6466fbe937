"""Two cooks share a bowl and a whisk, which they take and put back themselves."""

import asyncio

from linda_client import aio


class Kitchen:
    def __init__(self, client):
        self.shelf = client.space("kitchen")
        self.served = []

    async def stock(self):
        await self.shelf.out("tool", "bowl")
        await self.shelf.out("tool", "whisk")

    async def omelette(self):
        await self.shelf.in_("tool", "bowl")
        try:
            await self.shelf.in_("tool", "whisk")
            try:
                self.serve("omelette")
            finally:
                await self.shelf.out("tool", "whisk")
        finally:
            await self.shelf.out("tool", "bowl")

    async def pancakes(self):
        async with self.shelf.hold("tool", "bowl"), self.shelf.hold("tool", "whisk"):
            self.serve("pancakes")

    def serve(self, dish):
        if dish in self.served:
            raise ValueError(f"{dish} was served already")
        self.served.append(dish)


async def main():
    async with aio.connect() as client:
        kitchen = Kitchen(client)
        await kitchen.stock()
        await asyncio.gather(kitchen.omelette(), kitchen.pancakes())
        assert len(kitchen.served) == 2


asyncio.run(main())
