"""How much slower a call is among a million tuples than among a thousand.

Each size has a server to itself, so the small one pays nothing for the large one's heap. What a lap takes is put back
off the clock, which keeps the size steady.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import count, islice
from random import Random
from typing import Any

from benchmarks.harness.benchmark import AtMost, Benchmark, Contestant, Trial, expect
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Lap, Stopwatch, seconds_each
from benchmarks.items import ANY_ITEM, Item, item
from linda_client import Space, connect

FEW = 1_000
MANY = 1_000_000
MOST_IF_QUICK = 2_000
LAP_SIZE = 60
FILLING = 10_000  # tuples in one request


def keyed_rd(space: Space, size: int) -> Lap:
    samples = _samples(size)

    def lap(watch: Stopwatch) -> int:
        wanted = next(samples)
        templates = [_keyed(fields, 1) for fields in wanted]
        with watch:
            found = [space.rd(*template) for template in templates]
        expect("the tuples read", found, wanted)
        return len(found)

    return lap


def keyed_in(space: Space, size: int) -> Lap:
    samples = _samples(size)

    def lap(watch: Stopwatch) -> int:
        wanted = next(samples)
        templates = [_keyed(fields, 1 + turn % (len(fields) - 1)) for turn, fields in enumerate(wanted)]
        return _take_and_restore(space, templates, wanted, watch)

    return lap


def fifo_in(space: Space, size: int) -> Lap:
    by_age = (item(turn % size) for turn in count())
    return lambda watch: _take_and_restore(space, [ANY_ITEM] * LAP_SIZE, list(islice(by_age, LAP_SIZE)), watch)


def _take_and_restore(space: Space, templates: list[tuple[Any, ...]], wanted: list[Item], watch: Stopwatch) -> int:
    with watch:
        taken = [space.in_(*template) for template in templates]
    expect("the tuples taken", taken, wanted)
    space.out_many(wanted)
    return len(taken)


def _samples(size: int) -> Iterator[list[Item]]:
    """Tuples from all over the space, since a few favourites would stay in the processor's cache."""
    random = Random(0)
    while True:
        yield [item(number) for number in random.sample(range(size), LAP_SIZE)]


def _keyed(fields: Item, position: int) -> tuple[Any, ...]:
    return *ANY_ITEM[:position], fields[position], *ANY_ITEM[position + 1 :]


def microseconds_a_call(calls: Callable[[Space, int], Lap], size: int, stage: Stage) -> Trial:
    size = min(size, MOST_IF_QUICK) if stage.effort.quick else size
    space = stage.enter_context(connect(start_linda(stage))).space()
    for first in range(0, size, FILLING):
        space.out_many(map(item, range(first, min(first + FILLING, size))))
    lap = calls(space, size)

    def trial() -> float:
        seconds = seconds_each(lap, stage.effort.seconds)
        expect("the number of tuples left", space.stats()["tuples"], size)
        return seconds * 1e6

    return trial


BENCHMARKS = [
    Benchmark(
        f"growth.{name}",
        title,
        unit="us/call",
        contestants=[Contestant(f"{size:,} tuples", partial(microseconds_a_call, calls, size)) for size in (MANY, FEW)],
        target=AtMost(1.5),
    )
    for name, title, calls in [
        ("keyed-rd", "rd by a key", keyed_rd),
        ("keyed-in", "in_ by a key, on each field in turn", keyed_in),
        ("fifo-in", "in_ of the oldest tuple", fifo_in),
    ]
]
