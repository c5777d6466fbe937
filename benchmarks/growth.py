"""How much slower a call is beside a great deal than beside little.

One blocking client makes one call at a time. Each size has a server to itself, so the small one pays nothing for the
large one's heap. Every result is checked, and what a lap takes is put back off the clock, which keeps the size steady.

The searches among a million items share their two servers, so a take also pays for the indexes that the searches before
it have built, at both sizes. Indexes are built in the round that does not count; `stalls` measures that.
"""

import asyncio
import atexit
import time
from collections.abc import Callable, Iterator
from functools import partial
from random import Random
from typing import Any

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import PATIENCE
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Lap, Stopwatch, seconds_each
from benchmarks.items import ANY_ITEM, Item, item
from linda_client import Space, aio, connect, formal

FEW = 1_000
MANY = 1_000_000
HIDDEN = 100_000
WAITERS = 10_000
MOST_IF_QUICK = 1_200
LAP_SIZE = 60
FILLING = 10_000  # tuples in one request
WAITERS_A_CLIENT = 500
NAMED_ITEM = ("item", formal("n", int), formal("x", float), str)

KEYED_ORDER = ("order", formal("customer", int), int)

Setting = Callable[[Stage, int], Space]
"""Gives a space that has so many of whatever grows."""

_shared: dict[int, Space] = {}


def scaled(stage: Stage, size: int) -> int:
    return min(size, MOST_IF_QUICK) if stage.effort.quick else size


def fill(space: Space, size: int, make: Callable[[int], tuple[Any, ...]] = item, **options: Any) -> Space:
    pieces = (range(size)[first : first + FILLING] for first in range(0, size, FILLING))
    expect("the number of tuples written", sum(space.out_many(map(make, piece), **options) for piece in pieces), size)
    return space


def among_items(stage: Stage, size: int) -> Space:
    """Filling is most of a benchmark's time, so this server lasts until the command ends."""
    if size not in _shared:
        lasting = stage.scene()
        try:
            _shared[size] = fill(_empty_space(lasting), size)
        finally:
            atexit.register(lasting.close)
    return _shared[size]


def among_orders(stage: Stage, size: int) -> Space:
    return fill(_empty_space(stage), size, _order)


def behind_held(stage: Stage, size: int) -> Space:
    url = start_linda(stage)
    space = fill(stage.enter_context(connect(url)).space(), size, _older_item)
    holder = stage.enter_context(connect(url)).transaction().space("default")
    for _ in range(0, size, FILLING):
        holder.in_many(*ANY_ITEM, limit=FILLING)
    expect("the number of tuples held", space.count(*ANY_ITEM, state="held"), size)
    space.out_many(map(item, range(FEW)))
    return space


def behind_delayed(stage: Stage, size: int) -> Space:
    space = fill(_empty_space(stage), size, _older_item, delay=86_400)
    space.out_many(map(item, range(FEW)))
    return space


def beside_waiters(stage: Stage, size: int) -> Space:
    """Each waits for an item with a number of its own, which is never written."""
    url = start_linda(stage)
    space = stage.enter_context(connect(url)).space()
    waits: list[asyncio.Future[Any]] = []

    async def begin(theirs: aio.Space, numbers: range) -> None:
        waits.extend(asyncio.ensure_future(theirs.in_(*_keyed(_older_item(number), 1))) for number in numbers)
        deadline = time.monotonic() + PATIENCE
        while (await theirs.stats())["waiters"] < len(waits) and time.monotonic() < deadline:
            await asyncio.sleep(0.001)

    async def end() -> None:
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)

    for first in range(0, size, WAITERS_A_CLIENT):
        stage.run(begin(stage.enter_async(aio.connect(url)).space(), range(size)[first : first + WAITERS_A_CLIENT]))
    stage.callback(lambda: stage.run(end()))
    expect("the number of waiters", space.stats()["waiters"], size)
    return space


def behind_a_blocked_key(stage: Stage, size: int) -> Space:
    space = fill(_empty_space(stage), size + 1, lambda number: ("order", -1, number))
    stage.callback(space.claim(*KEYED_ORDER, by="customer").abort)
    return space


def claim_by_key(space: Space, backlog: int) -> Lap:
    def lap(watch: Stopwatch) -> int:
        space.out_many(orders := [("order", number % 7, number) for number in range(LAP_SIZE)])
        taken = []
        with watch:
            for _ in orders:
                with space.claim(*KEYED_ORDER, by="customer") as claim:
                    taken.append(claim.match)
        expect("the orders claimed", taken, orders)
        return len(taken)

    return lap


def keyed_rd(space: Space, size: int) -> Lap:
    return _reading(size, lambda fields: space.rd(*_keyed(fields, 1)) == fields)


def keyed_count(space: Space, size: int) -> Lap:
    return _reading(size, lambda fields: space.count(*_keyed(fields, 1)) == 1)


def two_keys_rd(space: Space, size: int) -> Lap:
    return _reading(size, lambda fields: space.rd("order", "open", fields[1], float) == _order(fields[1]))


def keyed_in(space: Space, size: int) -> Lap:
    return _taking(space, _samples(size).__next__, lambda fields: space.in_(*_keyed(fields, 1 + fields[1] % 3)))


def fifo_in(space: Space, size: int) -> Lap:
    return _taking(space, lambda: space.rd_many(*ANY_ITEM, limit=LAP_SIZE), lambda _: space.in_(*ANY_ITEM))


def range_in(space: Space, size: int) -> Lap:
    def take(fields: Item) -> object:
        return space.in_(*NAMED_ITEM, where="low < x < high", params={"low": fields[1], "high": fields[1] + 1})

    return _taking(space, _samples(size).__next__, take)


def ordered_in(space: Space, size: int) -> Lap:
    highest = [item(size - 1 - place) for place in range(LAP_SIZE)]
    return _taking(space, lambda: highest, lambda _: space.in_(*NAMED_ITEM, order_by="-n"))


def visible_in(space: Space, hidden: int) -> Lap:
    """By age and by key in turn."""
    return _taking(
        space,
        lambda: space.rd_many(*ANY_ITEM, limit=LAP_SIZE),
        lambda fields: space.in_(*(_keyed(fields, 1) if fields[1] % 2 else ANY_ITEM)),
    )


def unawaited_out(space: Space, waiters: int) -> Lap:
    written = list(map(item, range(LAP_SIZE)))

    def lap(watch: Stopwatch) -> int:
        with watch:
            for fields in written:
                space.out(*fields)
        expect("the tuples written", space.in_many(*ANY_ITEM), written)
        expect("the number of waiters", space.stats()["waiters"], waiters)
        return len(written)

    return lap


def _reading(size: int, finds: Callable[[Item], bool]) -> Lap:
    samples = _samples(size)

    def lap(watch: Stopwatch) -> int:
        wanted = next(samples)
        with watch:
            found = list(filter(finds, wanted))
        expect("the tuples found", found, wanted)
        return len(found)

    return lap


def _taking(space: Space, choose: Callable[[], list[Any]], take: Callable[[Item], object]) -> Lap:
    def lap(watch: Stopwatch) -> int:
        wanted = choose()
        with watch:
            taken = list(map(take, wanted))
        expect("the tuples taken", taken, wanted)
        expect("the number of tuples put back", space.out_many(wanted), LAP_SIZE)
        return len(taken)

    return lap


def _samples(size: int) -> Iterator[list[Item]]:
    """Tuples from all over the space, since a few favourites would stay in the processor's cache."""
    random = Random(0)
    while True:
        yield [item(number) for number in random.sample(range(size), LAP_SIZE)]


def _empty_space(stage: Stage) -> Space:
    return stage.enter_context(connect(start_linda(stage))).space()


def _keyed(fields: Item, position: int) -> tuple[Any, ...]:
    return *ANY_ITEM[:position], fields[position], *ANY_ITEM[position + 1 :]


def _order(number: int) -> tuple[str, str, int, float]:
    return "order", "open", number, number + 0.5


def _older_item(number: int) -> Item:
    return item(FEW + number)


def microseconds_a_call(setting: Setting, calls: Callable[[Space, int], Lap], size: int, stage: Stage) -> Trial:
    size = scaled(stage, size)
    space = setting(stage, size)
    lap, before = calls(space, size), space.stats()["tuples"]

    def trial() -> float:
        seconds = seconds_each(lap, stage.effort.seconds)
        expect("the number of tuples left", space.stats()["tuples"], before)
        return seconds * 1e6

    return trial


_TUPLES = {f"{size:,} tuples": size for size in (MANY, FEW)}

BENCHMARKS = [
    Benchmark(
        f"growth.{name}",
        title,
        unit="us/call",
        contestants=[Contestant(label, partial(microseconds_a_call, setting, calls, sizes[label])) for label in sizes],
    )
    for name, title, setting, calls, sizes in [
        ("fifo-in", "in_ of the oldest tuple", among_items, fifo_in, _TUPLES),
        ("keyed-rd", "rd by a key", among_items, keyed_rd, _TUPLES),
        ("keyed-count", "count by a key", among_items, keyed_count, _TUPLES),
        ("ordered-in", "in_ with order_by", among_items, ordered_in, _TUPLES),
        ("range-in", "in_ with a range guard", among_items, range_in, _TUPLES),
        ("keyed-in", "in_ by a key, on each field in turn", among_items, keyed_in, _TUPLES),
        ("two-keys", "rd by two keys, of which every tuple has the first", among_orders, two_keys_rd, _TUPLES),
        ("held", "in_ behind held tuples", behind_held, visible_in, {f"{HIDDEN:,} held": HIDDEN, "none": 0}),
        ("delayed", "in_ behind delayed ones", behind_delayed, visible_in, {f"{HIDDEN:,} delayed": HIDDEN, "none": 0}),
        ("by-key", "a claim by key", behind_a_blocked_key, claim_by_key, {f"{HIDDEN:,} blocked": HIDDEN, "none": 0}),
        ("waiters", "out beside waiters", beside_waiters, unawaited_out, {f"{WAITERS:,} waiters": WAITERS, "none": 0}),
    ]
]
