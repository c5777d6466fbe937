"""A group of two members that acknowledges each event, beside a JetStream pull consumer with the same tuples in CBOR.

Each member has a connection of its own, and all run on one event loop with the publisher. That sends a batch and awaits
the server's word that it is stored. The clock stops when the server says that every event has been acknowledged.

The two do not promise the same. Linda, on SQLite, syncs each batch to disk before it answers or delivers. JetStream, on
file storage with its defaults, answers first, and syncs later, in the background.

JetStream is tuned: publishing is asynchronous, acknowledgements await no answer, and each member keeps a pull request
open and tops it up. The `fetch` of nats-py would wait out its timeout for a batch that the other member had shared. Its
stream keeps the events. It is also shown as a work queue, which deletes each when it is acknowledged, as Linda does.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import count, islice
from typing import Any, NamedTuple

import cbor2

from benchmarks.events import BATCH, Publish, Reading, connect_to_nats
from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import PATIENCE
from benchmarks.harness.servers import start_linda, start_nats
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import aio

MEMBERS = 2
EVENTS = 5000  # in a lap
PULL = 250  # events that a member of JetStream's consumer asks for at a time; it has two such requests open

Hear = Callable[[Any], None]


class Group(NamedTuple):
    """How to give a group events, and how to ask its server how many are not yet acknowledged."""

    publish: Publish
    lag: Callable[[], Awaitable[int]]


def linda_group(stage: Stage, hear: Hear) -> Group:
    url = start_linda(stage, durable=True)
    for _ in range(MEMBERS):
        member = stage.enter_async(aio.connect(url)).space()
        stage.run(member.subscribe("reading", int, float, str, group="members", callback=hear))
    publisher = stage.enter_async(aio.connect(url)).space()

    async def lag() -> int:
        return sum(each["lag"] for each in await publisher.subscriptions())

    return Group(publisher.publish_many, lag)


def jetstream_group(stage: Stage, hear: Hear, retention: str = "limits") -> Group:
    url = start_nats(stage, "--jetstream", "--store_dir", str(stage.new_folder()))
    stream = connect_to_nats(stage, url).jetstream(timeout=PATIENCE)
    stage.run(stream.add_stream(name="readings", subjects=["readings"], storage="file", retention=retention))
    stage.run(stream.add_consumer("readings", durable_name="members", ack_policy="explicit", max_ack_pending=EVENTS))
    for _ in range(MEMBERS):
        stage.run(_pull(connect_to_nats(stage, url), hear))

    async def publish(readings: list[Reading]) -> None:
        await asyncio.gather(*[await stream.publish_async("readings", cbor2.dumps(each)) for each in readings])

    async def lag() -> int:
        info = await stream.consumer_info("readings", "members")
        return int(info.num_pending + info.num_ack_pending)

    return Group(publish, lag)


async def _pull(client: Any, hear: Hear) -> None:
    inbox, handled = client.new_inbox(), count(1)
    ask = partial(client.publish, "$JS.API.CONSUMER.MSG.NEXT.readings.members", json.dumps({"batch": PULL}).encode())

    async def handle(message: Any) -> None:
        hear(cbor2.loads(message.data))
        await message.ack()
        if not next(handled) % PULL:
            await ask(inbox)

    await client.subscribe(inbox, cb=handle)
    for _ in range(2):
        await ask(inbox)
    await client.flush()


def events_a_second(start: Callable[[Stage, Hear], Group], stage: Stage) -> Trial:
    size, complete = BATCH if stage.effort.quick else EVENTS, asyncio.Event()
    fresh = (("reading", n, n + 0.5, f"payload-{n:08}") for n in count())
    heard: list[Any] = []

    def hear(reading: Any) -> None:
        heard.append(reading)
        if len(heard) == size:
            complete.set()

    group = start(stage, hear)

    async def attend(readings: list[Reading]) -> int | None:
        """Gives how many are still not acknowledged at the end."""
        for first in range(0, size, BATCH):
            await group.publish(readings[first : first + BATCH])
        lag = None
        with suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await complete.wait()
                while lag := await group.lag():
                    pass
        return lag

    def lap(watch: Stopwatch) -> int:
        readings = list(islice(fresh, size))
        heard.clear()
        complete.clear()
        with watch:
            lag = stage.run(attend(readings))
        expect("the events handled", sorted(map(tuple, heard)), readings)
        expect("the number not acknowledged", lag, 0)
        return size

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


BENCHMARKS = [
    Benchmark(
        "groups.acknowledged",
        f"a group of {MEMBERS} acknowledges each event; Linda syncs each batch to disk, and JetStream does not",
        unit="events/s",
        contestants=[
            Contestant("Linda", partial(events_a_second, linda_group)),
            Contestant("JetStream", partial(events_a_second, jetstream_group)),
            Contestant(
                "JetStream, work queue", partial(events_a_second, partial(jetstream_group, retention="workqueue"))
            ),
        ],
    ),
]
