"""Dining philosophers with one room ticket fewer than there are seats."""

import asyncio

from linda_client import aio

N = 5


async def dine(ts, i):
    async with ts.hold("room ticket"), ts.hold("chopstick", i), ts.hold("chopstick", (i + 1) % N):
        await ts.out("fed", i)


async def main():
    async with aio.connect() as client:
        ts = client.space("dining-room")
        for i in range(N):
            await ts.out("chopstick", i)
        for _ in range(N - 1):
            await ts.out("room ticket")
        await asyncio.gather(*(dine(ts, i) for i in range(N)))
        assert len(await ts.in_many("fed", int)) == N


asyncio.run(main())
