"""How much slower publishing is among ten thousand subscriptions than among a hundred.

Both servers have the same hundred that hear something, so they make the same deliveries: about one an event. The rest
have guards of the same kinds that no price meets, the equalities and intervals lying in between the prices.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from random import Random
from typing import NamedTuple

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import Space, Subscription, connect, formal

FEW = 100
MANY = 10_000
MOST_IF_QUICK = 200
LAP_SIZE = 500
PRICES = 1000  # they are the whole numbers below this
PATIENCE = 10


class Guard(NamedTuple):
    text: str
    holds: Callable[[float, float], bool]
    met: Callable[[Random], float]
    """Draws a limit with which a few prices pass."""
    unmet: Callable[[Random], float]


def _between(low: int, high: int, offset: float = 0.0) -> Callable[[Random], float]:
    return lambda random: random.randrange(low, high) + offset


_LOW = _between(1, 25), _between(-MANY, 0)
_HIGH = _between(PRICES - 25, PRICES - 1), _between(PRICES, PRICES + MANY)
_WITHIN = _between(0, PRICES), lambda random: random.randrange(PRICES) + random.uniform(0.1, 0.4)

GUARDS = [
    Guard("price < limit", lambda price, limit: price < limit, *_LOW),
    Guard("price <= limit", lambda price, limit: price <= limit, *_LOW),
    Guard("price > limit", lambda price, limit: price > limit, *_HIGH),
    Guard("price >= limit", lambda price, limit: price >= limit, *_HIGH),
    Guard("price == limit", lambda price, limit: price == limit, *_WITHIN),
    Guard("limit <= price < limit + 0.5", lambda price, limit: limit <= price < limit + 0.5, *_WITHIN),
]


def microseconds_an_event(size: int, stage: Stage) -> Trial:
    size = min(size, MOST_IF_QUICK) if stage.effort.quick else size
    url, limits, market = start_linda(stage), Random(0), Random(1)
    publisher, subscriber = (stage.enter_context(connect(url)).space() for _ in range(2))
    met = [(guard, guard.met(limits)) for guard in islice(cycle(GUARDS), FEW)]
    hearers = [_subscribe(subscriber, guard, limit) for guard, limit in met]
    for guard in islice(cycle(GUARDS), size - FEW):
        _subscribe(subscriber, guard, guard.unmet(limits))

    def lap(watch: Stopwatch) -> int:
        prices = [float(market.randrange(PRICES)) for _ in range(LAP_SIZE)]
        events = [("quote", price) for price in prices]
        with watch:
            publisher.publish_many(events)
        for (guard, limit), hearer in zip(met, hearers, strict=True):
            due = [price for price in prices if guard.holds(price, limit)]
            expect("the prices heard", [hearer.next(timeout=PATIENCE).price for _ in due], due)
        return LAP_SIZE

    def trial() -> float:
        seconds = seconds_each(lap, stage.effort.seconds)
        expect("what the others heard", [each["lag"] for each in subscriber.subscriptions()[FEW:]], [0] * (size - FEW))
        return seconds * 1e6

    return trial


def _subscribe(space: Space, guard: Guard, limit: float) -> Subscription:
    return space.subscribe("quote", formal("price", float), where=guard.text, params={"limit": limit})


BENCHMARKS = [
    Benchmark(
        "guards.publish",
        "publishing among subscriptions whose guards mix <, <=, >, >=, == and intervals",
        unit="us/event",
        contestants=[Contestant(f"{size:,} guards", partial(microseconds_an_event, size)) for size in (MANY, FEW)],
    )
]
