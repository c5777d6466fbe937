"""Partial sums as a graph of jobs, each of which also says that it ran."""

import asyncio

from linda_client import aio, call, current_job, formal, result_of


def partial(start: int) -> int:
    current_job().space.out("summed", start)
    return sum(range(start, start + 10))


async def main():
    async with aio.connect() as client:
        ts = client.space("sums")
        async with ts.evaluators(1):
            parts = [await ts.submit(call(partial, start)) for start in (0, 10)]
            total = await ts.submit(call(sum, [result_of(part) for part in parts]))
            assert await total.result() == 190
        assert (await ts.in_("summed", formal("start", int), order_by="-start")).start == 10


if __name__ == "__main__":
    asyncio.run(main())
