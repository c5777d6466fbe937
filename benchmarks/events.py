"""Publishing to subscribers, beside core NATS carrying the same tuples in CBOR. Neither server stores them.

Each subscriber has a connection of its own and wants an equal share of the events, by a range of one field. All run on
one event loop with the publisher, which sends a batch and awaits the server's answer: `publish_many`, or NATS's
buffered `publish` and a `flush`. The clock stops when every subscriber has decoded all that it wants.

NATS cannot filter by content, so each subscriber gets every event and judges it. It is also shown with a subject for
each range, which is open to a publisher who knows the subscribers' ranges in advance.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count, islice
from typing import Any

import cbor2

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import PATIENCE
from benchmarks.harness.servers import start_linda, start_nats
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import aio, formal

SUBSCRIBERS = 100
EVENTS = 1000  # in a lap; their levels cover 0 to this number evenly
BATCH = 100

Reading = tuple[str, int, float, str]
Publish = Callable[[list[Reading]], Awaitable[object]]


class Audience:
    """What each subscriber wants, and has heard."""

    def __init__(self, size: int) -> None:
        self.width = EVENTS // size
        self.heard: dict[int, list[Any]] = {low: [] for low in range(0, EVENTS, self.width)}
        self._missing = 0
        self._complete = asyncio.Event()

    def hear(self, low: int, reading: Any) -> None:
        self.heard[low].append(reading)
        self._missing -= 1
        if not self._missing:
            self._complete.set()

    def range_of(self, reading: Reading) -> int:
        return int(reading[2]) // self.width * self.width

    async def attend(self, publish: Publish, readings: list[Reading]) -> None:
        self._missing = len(readings)
        self._complete.clear()
        for start in range(0, len(readings), BATCH):
            await publish(readings[start : start + BATCH])
        await asyncio.wait([waiting := asyncio.create_task(self._complete.wait())], timeout=PATIENCE)
        waiting.cancel()

    def check(self, readings: list[Reading]) -> None:
        wanted: dict[int, list[Reading]] = {low: [] for low in self.heard}
        for reading in readings:
            wanted[self.range_of(reading)].append(reading)
        for low, heard in self.heard.items():
            expect(f"the events from level {low}", list(map(tuple, heard)), wanted[low])
            heard.clear()


def linda_bus(stage: Stage, audience: Audience) -> Publish:
    url = start_linda(stage)
    template = ("reading", int, formal("level", float), str)
    for low in audience.heard:
        space = stage.enter_async(aio.connect(url)).space()
        where = "low <= level < high" if len(audience.heard) > 1 else None
        params = {"low": low, "high": low + audience.width} if where else None
        stage.run(space.subscribe(*template, where=where, params=params, callback=partial(audience.hear, low)))
    publisher = stage.enter_async(aio.connect(url)).space()
    return publisher.publish_many


def nats_bus(stage: Stage, audience: Audience, by_subject: bool = False) -> Publish:
    url = start_nats(stage)

    async def judge(low: int, high: int, message: Any) -> None:
        reading = cbor2.loads(message.data)
        if low <= reading[2] < high:
            audience.hear(low, reading)

    for low in audience.heard:
        subscriber = connect_to_nats(stage, url)
        subject = f"readings.{low}" if by_subject else "readings"
        stage.run(subscriber.subscribe(subject, cb=partial(judge, low, low + audience.width)))
        stage.run(subscriber.flush())
    publisher = connect_to_nats(stage, url)

    async def publish(readings: list[Reading]) -> None:
        for reading in readings:
            subject = f"readings.{audience.range_of(reading)}" if by_subject else "readings"
            await publisher.publish(subject, cbor2.dumps(reading))
        await publisher.flush(PATIENCE)

    return publish


def connect_to_nats(stage: Stage, url: str) -> Any:
    import nats

    client = stage.run(nats.connect(url, allow_reconnect=False))
    stage.callback(lambda: stage.run(client.close()))
    return client


def events_a_second(bus: Callable[[Stage, Audience], Publish], subscribers: int, stage: Stage) -> Trial:
    audience = Audience(min(subscribers, 4) if stage.effort.quick else subscribers)
    publish = bus(stage, audience)
    fresh = (("reading", n, n * 37 % EVENTS + 0.5, f"payload-{n:08}") for n in count())

    def lap(watch: Stopwatch) -> int:
        readings = list(islice(fresh, BATCH if stage.effort.quick else EVENTS))
        with watch:
            stage.run(audience.attend(publish, readings))
        audience.check(readings)
        return len(readings)

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


BENCHMARKS = [
    Benchmark(
        "events.ranges",
        f"{SUBSCRIBERS} subscribers that each want 1% of the events, by a range",
        unit="useful events/s",
        contestants=[
            Contestant("Linda", partial(events_a_second, linda_bus, SUBSCRIBERS)),
            Contestant("NATS", partial(events_a_second, nats_bus, SUBSCRIBERS)),
            Contestant("NATS, by subject", partial(events_a_second, partial(nats_bus, by_subject=True), SUBSCRIBERS)),
        ],
    ),
    Benchmark(
        "events.one-to-one",
        "one publisher to one subscriber",
        unit="events/s",
        contestants=[
            Contestant("Linda", partial(events_a_second, linda_bus, 1)),
            Contestant("NATS", partial(events_a_second, nats_bus, 1)),
        ],
    ),
]
