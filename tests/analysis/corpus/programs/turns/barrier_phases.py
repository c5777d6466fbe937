"""A coordinator lets workers into each phase once all have ended the one before."""

import asyncio

from linda_client import aio, template

WORKERS, PHASES = 3, 3


async def worker(ts, me):
    for phase in range(PHASES):
        await ts.in_(template("go(phase, me)", phase=phase, me=me))
        await ts.out("ended", phase, me * 1.5)


async def coordinator(ts):
    total = 0.0
    for phase in range(PHASES):
        for who in range(WORKERS):
            await ts.out("go", phase, who)
        for _ in range(WORKERS):
            report = await ts.in_(template("ended(phase, ?work:float)", phase=phase))
            total += report.work
    return total


async def main():
    async with aio.connect() as client:
        ts = client.space("phases")
        total, *_ = await asyncio.gather(coordinator(ts), *(worker(ts, n) for n in range(WORKERS)))
        assert total == 13.5


asyncio.run(main())
