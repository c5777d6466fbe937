"""Two tasks return a ball to each other."""

import asyncio

from linda_client import aio, formal

ROUNDS = 4


async def left(court):
    for _ in range(ROUNDS):
        ball = await court.in_("ping", formal("hits", int))
        await court.out("pong", ball.hits + 1)


async def right(court):
    for _ in range(ROUNDS):
        ball = await court.in_("pong", formal("hits", int))
        await court.out("ping", ball.hits + 1)


async def main():
    async with aio.connect() as client:
        court = client.space("court")
        await court.out("ping", 0)
        await asyncio.gather(left(court), right(court))
        assert await court.inp("ping", int) == ("ping", 2 * ROUNDS)


asyncio.run(main())
