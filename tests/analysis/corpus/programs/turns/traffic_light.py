"""A state machine whose state is one tuple, with a task for each change."""

import asyncio

from linda_client import aio


class Light:
    def __init__(self, space):
        self.space = space

    async def go(self):
        _, cycle = await self.space.in_("red", int)
        await self.space.out("green", cycle)

    async def slow(self):
        _, cycle = await self.space.in_("green", int)
        await self.space.out("amber", cycle)

    async def stop(self):
        _, cycle = await self.space.in_("amber", int)
        await self.space.out("red", cycle + 1)


async def main():
    async with aio.connect() as client:
        crossing = client.space("crossing")
        light = Light(crossing)
        await crossing.out("red", 0)
        for _ in range(2):
            await asyncio.gather(light.stop(), light.slow(), light.go())
        assert await crossing.rdp("red", int) == ("red", 2)


asyncio.run(main())
