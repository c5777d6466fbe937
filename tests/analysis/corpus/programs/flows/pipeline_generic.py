"""One stage function serves every step of an asyncio pipeline."""

import asyncio

from linda_client import aio, formal


async def stage(source, target, function):
    async for claim in source.claims("value", formal("x", int), until_empty=True):
        async with claim:
            await claim.space(target).out("value", function(claim.match.x))


async def main():
    async with aio.connect() as client:
        await client.space("step-0").out_many(("value", n) for n in range(4))
        for index, function in enumerate([lambda x: x + 1, lambda x: x * x]):
            await stage(client.space(f"step-{index}"), f"step-{index + 1}", function)
        results = await client.space("step-2").in_many("value", int)
        assert sum(value for _, value in results) == 30


asyncio.run(main())
