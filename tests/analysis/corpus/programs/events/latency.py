"""An aggregate over each host's latency raises an alert."""

import asyncio

from linda_client import aio, formal


async def probe(metrics):
    for ms in (100.0, 500.0):
        await metrics.publish("latency", "db", ms)
    await metrics.publish("latency", "web", 20.0)


async def main():
    async with aio.connect() as client:
        metrics = client.space("metrics")
        slow = await metrics.subscribe(
            "latency",
            formal("host", str),
            formal("ms", float),
            by="host",
            within=60,
            aggregate={"average": "mean(ms)"},
            where="average > 200 and ms > 50",
        )
        await probe(metrics)
        async for alert in slow:
            assert (alert.host, alert.average) == ("db", 300.0)
            break


asyncio.run(main())
