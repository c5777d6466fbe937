"""How much faster events reach many receivers in one process when those that only read them share one copy.

Both contestants run the same handler. With the analysis off, no proof is asked for, so each receiver gets a copy.
"""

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
from linda_client import Sink, connect, on
from linda_client._api.decoding import Decoder

ATTRIBUTES = 10, 20
SINKS = 20, 200, 1000
MOST_IF_QUICK = 20
DELIVERIES = 4000  # in one lap
PATIENCE = 60


def reader_of(record: Any) -> Any:
    class Reader(Sink):
        def __init__(self, lap_size: int, finished: Semaphore) -> None:
            self.total, self.heard, self.lap_size, self.finished = 0.0, 0, lap_size, finished

        def reading(self, sample: Any) -> None:
            self.total += sample.a0 + sample.a9
            self.heard += 1
            if self.heard % self.lap_size == 0:
                self.finished.release()

        reading.__annotations__["sample"] = record
        reading = on("readings")(reading)

    return Reader


def deliveries_a_second(attributes: int, sinks: int, analysed: bool, stage: Stage) -> Trial:
    lap_size = 2 if stage.effort.quick else DELIVERIES // sinks
    sinks = min(sinks, MOST_IF_QUICK) if stage.effort.quick else sinks
    record = make_dataclass("Sample", [(f"a{n}", float) for n in range(attributes)])
    url, finished, reader = start_linda(stage), Semaphore(0), reader_of(record)
    publisher, subscriber = (stage.enter_context(connect(url)) for _ in range(2))
    readers = [reader(lap_size, finished) for _ in range(sinks)]
    with nullcontext() if analysed else patch.object(Decoder, "share_with"):
        for each in readers:
            subscriber.attach(each)
    events = [("reading", record(*map(float, range(attributes))))] * lap_size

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
        f"sharing.{attributes}x{sinks}",
        f"records of {attributes} attributes to {sinks:,} sinks (EventJava: copying costs up to 66.7% of throughput)",
        unit="deliveries/s",
        contestants=[
            Contestant(name, partial(deliveries_a_second, attributes, sinks, analysed))
            for name, analysed in (("analysis on", True), ("analysis off", False))
        ],
    )
    for attributes in ATTRIBUTES
    for sinks in SINKS
]
