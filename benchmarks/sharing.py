"""How much faster events reach many sinks in one process when those that only read them share one copy.

There are 100 kinds of event, each a record of 20 attributes, in 20 patterns of five kinds. The sinks are dealt evenly
among the patterns. A sink handles either its pattern, or each of those five kinds singly.

Both contestants run the same handlers. With the analysis off, no proof is asked for, so each sink gets a copy.
"""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import make_dataclass
from functools import partial
from threading import Semaphore
from typing import Any
from unittest.mock import patch

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import Sink, connect, on, pattern
from linda_client._api.decoding import Decoder

KINDS, ATTRIBUTES, PARTS = 100, 20, "abcde"
SINKS = 20, 200, 1000
MOST_IF_QUICK = 40
DELIVERIES = 10_000  # of an event to a sink, in one lap
PATIENCE = 60


class Reader(Sink):
    """It adds up one attribute of its events, and says when it has had a lap's."""

    def __init__(self, lap_size: int, finished: Semaphore) -> None:
        self.total, self.heard, self.lap_size, self.finished = 0.0, 0, lap_size, finished

    def count(self, events: int, total: float) -> None:
        self.total += total
        self.heard += events
        if self.heard % self.lap_size == 0:
            self.finished.release()


def reader_of_pattern(records: list[type]) -> type[Reader]:
    classes = {record.__name__: record for record in records}
    text = ", ".join(f"{kind}(?{part}1:{kind}) as {part}" for kind, part in zip(classes, PARTS, strict=True))

    class PatternReader(Reader):
        @on("readings", pattern=pattern(text, **classes))
        def react(self, a1: Any, b1: Any, c1: Any, d1: Any, e1: Any) -> None:
            self.count(5, a1.a9 + b1.a9 + c1.a9 + d1.a9 + e1.a9)

    return PatternReader


def reader_of_events(records: list[type]) -> type[Reader]:
    def handler(record: type) -> Callable[..., None]:
        def react(self: Reader, sample: Any) -> None:
            self.count(1, sample.a9)

        react.__annotations__["sample"] = record
        return on("readings")(react)

    return type("EventReader", (Reader,), {record.__name__: handler(record) for record in records})


def deliveries_a_second(
    reader_of: Callable[[list[type]], type[Reader]], sinks: int, analysed: bool, stage: Stage
) -> Trial:
    rounds = 1 if stage.effort.quick else DELIVERIES // (sinks * len(PARTS))
    sinks, lap_size = min(sinks, MOST_IF_QUICK) if stage.effort.quick else sinks, rounds * len(PARTS)
    records = [make_dataclass(f"Kind{kind}", [(f"a{n}", float) for n in range(ATTRIBUTES)]) for kind in range(KINDS)]
    classes = [reader_of(records[first : first + len(PARTS)]) for first in range(0, KINDS, len(PARTS))]
    url, finished = start_linda(stage), Semaphore(0)
    publisher, subscriber = (stage.enter_context(connect(url)) for _ in range(2))
    readers = [classes[n % len(classes)](lap_size, finished) for n in range(sinks)]
    with nullcontext() if analysed else patch.object(Decoder, "share_with"):
        for each in readers:
            subscriber.attach(each)
    events = [(record.__name__, record(*map(float, range(ATTRIBUTES)))) for record in records] * rounds

    def lap(watch: Stopwatch) -> int:
        due = readers[0].total + 9.0 * lap_size
        with watch:
            publisher.space("readings").publish_many(events)
            done = all(finished.acquire(timeout=PATIENCE) for _ in readers)
        expect("whether every sink finished", done, True)
        expect("the sinks' totals", {each.total for each in readers}, {due})
        return lap_size * sinks

    lap(Stopwatch())  # the proofs are made once, at the first event
    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


BENCHMARKS = [
    Benchmark(
        f"sharing.{name}.{sinks}",
        f"{KINDS} kinds of event {how}, to {sinks:,} sinks (EventJava: copying costs up to 66.7% of throughput)",
        unit="deliveries/s",
        contestants=[
            Contestant(contestant, partial(deliveries_a_second, reader_of, sinks, analysed))
            for contestant, analysed in (("analysis on", True), ("analysis off", False))
        ],
    )
    for name, how, reader_of in (
        ("patterns", f"in {KINDS // len(PARTS)} patterns", reader_of_pattern),
        ("events", "singly", reader_of_events),
    )
    for sinks in SINKS
]
