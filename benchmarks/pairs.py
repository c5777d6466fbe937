"""Writing a tuple and taking one, beside a Redis list that carries the same tuples in CBOR.

Each side encodes and decodes on the clock, and awaits each write's answer before it takes. Redis gets a connection for
each caller, which spares it the cost of its pool. One client with its default settings is shown beside that, and for
many tasks so is the floor: what the libraries cost without Linda.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from itertools import chain, count, islice
from typing import Any
from unittest.mock import patch

import cbor2

from benchmarks.floor import start_floor
from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.servers import start_linda, start_redis
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from benchmarks.items import ANY_ITEM, ANY_PAGE, Item, item, page
from linda_client import aio, connect

TASKS = 64
BATCH = 100
KEY = "items"

Taken = Iterable[Sequence[Any]]
Carrier = Callable[[list[Item]], Taken]
"""Writes these tuples, and gives as many that it took."""


def linda_one_caller(stage: Stage, durable: bool, template: Item = ANY_ITEM) -> Carrier:
    space = stage.enter_context(connect(start_linda(stage, durable=durable))).space()

    def pair(fields: Item) -> Sequence[Any]:
        space.out(*fields)
        return space.in_(*template)

    return lambda items: [pair(fields) for fields in items]


def redis_one_caller(stage: Stage, durable: bool, tuned: bool = True) -> Carrier:
    redis = start_redis(stage, durable=durable, tuned=tuned).connect()

    def pair(fields: Item) -> Any:
        redis.rpush(KEY, cbor2.dumps(fields))
        return cbor2.loads(redis.blpop(KEY)[1])

    return lambda items: [pair(fields) for fields in items]


def linda_tasks(stage: Stage, durable: bool) -> Carrier:
    return tasks_at(stage, start_linda(stage, durable=durable))


def tasks_at(stage: Stage, url: str) -> Carrier:
    space = stage.enter_async(aio.connect(url)).space()

    async def pair(fields: Item) -> Sequence[Any]:
        await space.out(*fields)
        return await space.in_(*ANY_ITEM)

    return lambda items: stage.run(share(items, [pair] * TASKS))


def redis_tasks(stage: Stage, durable: bool, tuned: bool = True) -> Carrier:
    server = start_redis(stage, durable=durable, tuned=tuned)

    async def pair(redis: Any, fields: Item) -> Any:
        await redis.rpush(KEY, cbor2.dumps(fields))
        return cbor2.loads((await redis.blpop(KEY))[1])

    clients = [server.connect_async() for _ in range(TASKS)] if tuned else [server.connect_async()] * TASKS
    callers = [partial(pair, client) for client in clients]
    return lambda items: stage.run(share(items, callers))


def floor_tasks(stage: Stage, durable: bool) -> Carrier:
    ask = start_floor(stage, durable=durable)

    async def pair(fields: Item) -> Any:
        await ask(list(fields))
        return await ask(None)

    return lambda items: stage.run(share(items, [pair] * TASKS))


def linda_batches(stage: Stage, durable: bool) -> Carrier:
    space = stage.enter_context(connect(start_linda(stage, durable=durable))).space()

    def carry(items: list[Item]) -> Taken:
        space.out_many(items)
        return space.in_many(*ANY_ITEM, limit=len(items))

    return carry


def redis_batches(stage: Stage, durable: bool, tuned: bool = True) -> Carrier:
    redis = start_redis(stage, durable=durable, tuned=tuned).connect()

    def carry(items: list[Item]) -> Taken:
        redis.rpush(KEY, *map(cbor2.dumps, items))
        return list(map(cbor2.loads, redis.lpop(KEY, len(items))))

    return carry


async def share(items: list[Item], callers: Sequence[Callable[[Item], Awaitable[Any]]]) -> Taken:
    """A task for each caller. They draw on one supply, so all stay busy until it ends."""
    supply = iter(items)

    async def work(pair: Callable[[Item], Awaitable[Any]]) -> Taken:
        return [await pair(fields) for fields in supply]

    return chain.from_iterable(await asyncio.gather(*map(work, callers)))


def pairs_a_second(
    carrier: Callable[[Stage, bool], Carrier],
    lap_size: int,
    durable: bool,
    stage: Stage,
    make: Callable[[int], Item] = item,
) -> Trial:
    lap_size = min(lap_size, 2 * TASKS) if stage.effort.quick else lap_size
    carry = carrier(stage, durable)
    fresh = map(make, count())  # no tuple comes twice, so one that a take left behind shows in the next lap

    def lap(watch: Stopwatch) -> int:
        written = list(islice(fresh, lap_size))
        with watch:
            taken = carry(written)
        expect("the tuples taken", sorted(map(tuple, taken)), written)
        return lap_size

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


def pages_a_second(carrier: Callable[[Stage, bool], Carrier], stage: Stage) -> Trial:
    return pairs_a_second(carrier, 100, False, stage, page)


def beside_redis(
    linda: Callable[[Stage, bool], Carrier], redis: Callable[..., Carrier]
) -> dict[str, Callable[[Stage, bool], Carrier]]:
    return {"Linda": linda, "Redis": redis, "Redis, default client": partial(redis, tuned=False)}


def busy_waiting(stage: Stage, durable: bool) -> Carrier:
    """As Linda comes. Every other figure is taken without busy-waiting, since no peer does it."""
    with patch.dict(os.environ, LINDA_BUSY_WAIT="1"):
        return linda_one_caller(stage, durable)


def ways(durable: bool) -> list[tuple[str, str, dict[str, Callable[[Stage, bool], Carrier]], int]]:
    """The name, title, contestants and size of a lap, for each way to carry tuples."""
    alone = beside_redis(linda_one_caller, redis_one_caller)
    together = beside_redis(linda_tasks, redis_tasks) | {"The floor": floor_tasks}
    return [
        (
            "one-caller",
            "out+in by one caller",
            alone if durable else alone | {"Linda, busy-waiting": busy_waiting},
            100,
        ),
        ("tasks", f"out+in by {TASKS} asyncio tasks", together, 20 * TASKS),
        ("batches", f"out_many+in_many, {BATCH} at a time", beside_redis(linda_batches, redis_batches), BATCH),
    ]


BENCHMARKS = [
    Benchmark(
        f"{topic}.{name}",
        f"{title}, {kept}",
        unit="pairs/s",
        contestants=[
            Contestant(who, partial(pairs_a_second, carrier, lap_size, durable)) for who, carrier in carriers.items()
        ],
    )
    for topic, kept, durable in [("pairs", "in memory", False), ("durable", "each write synced to disk", True)]
    for name, title, carriers, lap_size in ways(durable)
]
BENCHMARKS += [
    Benchmark(
        "pairs.documents",
        "out+in by one caller, of a nested document",
        unit="pairs/s",
        contestants=[
            Contestant("Linda", partial(pages_a_second, partial(linda_one_caller, template=ANY_PAGE))),
            Contestant("Redis", partial(pages_a_second, redis_one_caller)),
        ],
    )
]
