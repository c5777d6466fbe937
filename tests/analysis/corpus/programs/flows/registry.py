"""Services renew their entries, and a caller picks the one with the least load."""

import asyncio

from linda_client import aio, template

REGION = "eu"


async def announce(registry, host, loads):
    for load in loads:
        await registry.out("alive", host, load, ttl=30)


async def main():
    async with aio.connect() as client:
        registry = client.space(f"registry-{REGION}")
        await asyncio.gather(announce(registry, "a", [0.9, 0.7]), announce(registry, "b", [0.4, 0.2]))
        best = await registry.rd(template("alive(?host:str, ?load:float)"), where="load < 0.8", order_by="load")
        assert best.host == "b"


asyncio.run(main())
