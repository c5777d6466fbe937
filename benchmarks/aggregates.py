"""Whether an aggregate's event costs the same however many events are in its time, and what those take in memory.

The subscription has all five aggregates, and a guard that accepts only an event that asks for them. For the cost, one
event must leave for each that comes. A real clock cannot hold the number steady, so `--max-remembered` does, by the
same code that lets old events go. Memory is the growth of the server's resident set, and is measured once.
"""

from functools import partial
from itertools import count, islice
from time import sleep

from benchmarks.growth import scaled
from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import PATIENCE, resident_bytes
from benchmarks.harness.servers import launch_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import connect, formal

FEW, MANY = 100, 100_000
BATCH = 1000
DAY = 86_400
ALL_FIVE = {"n": "count()", "total": "sum(ms)", "avg": "mean(ms)", "low": "min(ms)", "high": "max(ms)"}


def _ms(number: int) -> float:
    return number * 7919 % 1009 + 0.25


class Meter:
    """A server with the subscription, and the stream that it is given."""

    def __init__(self, stage: Stage, within: float, *options: str) -> None:
        self.server = launch_linda(stage, "memory", *options)
        self._space, self._numbers = stage.enter_context(connect(self.server.url)).space(), count()
        template = "latency", formal("ms", float), formal("asks", bool)
        self._subscription = self._space.subscribe(*template, within=within, aggregate=ALL_FIVE, where="asks")

    def feed(self, events: int, watch: Stopwatch) -> None:
        for first in range(0, events, BATCH):
            batch = [("latency", _ms(n), False) for n in islice(self._numbers, min(BATCH, events - first))]
            with watch:
                self._space.publish_many(batch)

    def check(self, size: int) -> None:
        """Send one more event. The aggregates must then be those of the last `size`."""
        self._space.publish("latency", _ms(last := next(self._numbers)), True)
        m, values = self._subscription.next(PATIENCE), [*map(_ms, range(last + 1 - size, last + 1))]
        wanted = size, sum(values), sum(values) / size, min(values), max(values)
        expect("the aggregates", (m.n, m.total, m.avg, m.low, m.high), wanted)


def microseconds_an_event(size: int, stage: Stage) -> Trial:
    size = max(scaled(stage, size), FEW)
    meter = Meter(stage, DAY, "--max-remembered", str(size))
    meter.feed(size, Stopwatch())

    def lap(watch: Stopwatch) -> int:
        meter.feed(BATCH, watch)
        return BATCH

    def trial() -> float:
        seconds = seconds_each(lap, stage.effort.seconds)
        meter.check(size)
        return seconds * 1e6

    return trial


def bytes_an_event(stage: Stage) -> Trial:
    size, meter = scaled(stage, MANY), Meter(stage, DAY)
    before = resident_bytes(meter.server.process)
    meter.feed(size, Stopwatch())
    meter.check(size + 1)
    grown = resident_bytes(meter.server.process) - before
    return lambda: grown / size


def memory_after_stream(stage: Stage) -> Trial:
    """Each burst has left the time before the next begins."""
    burst, within = scaled(stage, MANY), 0.05 if stage.effort.quick else 4
    meter, sizes = Meter(stage, within), []
    for _ in range(5):
        meter.feed(burst, Stopwatch())
        sizes.append(resident_bytes(meter.server.process))
        sleep(1.01 * within)
        meter.check(1)
    return lambda: sizes[-1] / sizes[0]


BENCHMARKS = [
    Benchmark(
        "aggregates.cost",
        f"an event with {MANY:,} events in its aggregates' time, against {FEW}",
        unit="µs",
        contestants=[
            Contestant(f"{MANY:,}", partial(microseconds_an_event, MANY)),
            Contestant(f"{FEW}", partial(microseconds_an_event, FEW)),
        ],
    ),
    Benchmark(
        "aggregates.memory",
        f"the server's memory for each of {MANY:,} events in the time of five aggregates",
        unit="bytes/tuple",
        contestants=[Contestant("Linda", bytes_an_event)],
    ),
    Benchmark(
        "aggregates.turnover",
        f"the server's memory after five bursts of {MANY:,} events have passed through that time, against after one",
        unit="times as much",
        contestants=[Contestant("Linda", memory_after_stream)],
    ),
]
