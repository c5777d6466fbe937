"""Whether a pattern keeps its pace and its size over a long stream in which twenty companies interleave."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import count, islice, pairwise
from random import Random

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import resident_bytes
from benchmarks.harness.servers import launch_linda, start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from linda_client import Match, Space, Timeout, connect, pattern

EVENTS = 100_000
EVENTS_IF_QUICK = 2_000
COMPANIES = 20
FORECASTS = 0.05  # their share of the events
FALLING = "quote[4](?time, ?org, ?price), forecast(?time, ?org, ?price)"
GUARD = (
    "forecast.price > quote[0].price and quote[0].time > forecast.time"
    " and all(quote[i].price > quote[i + 1].price for i in range(3))"
    " and all(quote[i].org == forecast.org for i in range(4))"
)


class Market:
    """A subscription to the pattern, and the stream that it is given, a tenth at a time."""

    def __init__(self, stage: Stage, space: Space) -> None:
        self._space, self._events = space, _stream()
        self._tenth = (EVENTS_IF_QUICK if stage.effort.quick else EVENTS) // 10
        self._subscription = stage.enter_context(space.subscribe(pattern(FALLING), where=GUARD))
        self._matches = 0

    def run(self, tenths: int) -> float:
        """Gives the events a second in the last of these tenths."""
        rates = [self._run_tenth() for _ in range(tenths)]
        expect("whether the pattern fired", self._matches > 0, True)
        return rates[-1]

    def _run_tenth(self) -> float:
        events, watch = list(islice(self._events, self._tenth)), Stopwatch()
        with watch:
            self._space.publish_many(events)
        with suppress(Timeout):
            while match := self._subscription.next(timeout=0):
                expect(f"whether {match} is a forecast and a fall", _is_fall(match), True)
                self._matches += 1
        return len(events) / watch.seconds


def _stream() -> Iterator[tuple[str, int, str, float]]:
    """Each price walks at random, and a forecast is a little above it."""
    random, prices = Random(0), [1000.0] * COMPANIES
    for time in count():
        company = random.randrange(COMPANIES)
        if random.random() < FORECASTS:
            yield "forecast", time, f"org-{company}", prices[company] + 1
        else:
            prices[company] += random.uniform(-1, 1)
            yield "quote", time, f"org-{company}", prices[company]


def _is_fall(match: Match) -> bool:
    steps = pairwise([match.forecast, *match.quote])
    return all(a.org == b.org and a.time < b.time and a.price > b.price for a, b in steps)


def events_a_second(tenths: int, stage: Stage) -> Trial:
    space = stage.enter_context(connect(start_linda(stage))).space()

    def trial() -> float:
        with stage.scene() as scene:
            return Market(scene, space).run(tenths)

    return trial


def memory_after_stream(stage: Stage) -> Trial:
    server = launch_linda(stage)
    market = Market(stage, stage.enter_context(connect(server.url)).space())
    market.run(1)
    before = resident_bytes(server.process)
    market.run(9)
    return lambda: resident_bytes(server.process) / before


BENCHMARKS = [
    Benchmark(
        "patterns.pace",
        f"a forecast and then four falling quotes, over {EVENTS:,} events",
        unit="events/s",
        contestants=[
            Contestant("last tenth", partial(events_a_second, 10)),
            Contestant("first tenth", partial(events_a_second, 1)),
        ],
    ),
    Benchmark(
        "patterns.memory",
        f"the server's memory after those {EVENTS:,} events, against after their first tenth",
        unit="times as much",
        contestants=[Contestant("Linda", memory_after_stream)],
    ),
]
