"""Linda on PostgreSQL: beside a table used as a queue, and what a pair costs the nodes and the database.

Each side of the queue commits a write, then commits a take, with a connection for each of the table's callers.

On one machine the nodes share its cores, so more of them cannot show more throughput. CPU time does carry over: a
cluster levels off when the database is busy. That is an estimate, which leaves out the disk, the network, replication
and the database's locks.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import cbor2

from benchmarks.harness.benchmark import Benchmark, Contestant, Skipped, Trial, expect
from benchmarks.harness.servers import launch_linda, start_postgres
from benchmarks.harness.stage import Stage
from benchmarks.items import ANY_ITEM, Item, item
from benchmarks.pairs import TASKS, Carrier, pairs_a_second, share, tasks_at
from linda_client import aio

T = TypeVar("T")

LAP = 20 * TASKS
SPACES = 6  # they divide evenly among 1, 2 or 3 nodes

_TAKE = "DELETE FROM queue WHERE id = (SELECT id FROM queue ORDER BY id FOR UPDATE SKIP LOCKED LIMIT 1) RETURNING body"
_running: dict[str, object] = {}


def _shared(stage: Stage, name: str, start: Callable[[Stage], T]) -> T:
    """One for all of a benchmark's contestants. The first starts it, and its stage is the last to end."""
    if name not in _running:
        _running[name] = start(stage)
        stage.callback(_running.pop, name)
    return cast(T, _running[name])


def linda_queue(stage: Stage, durable: bool) -> Carrier:
    return tasks_at(stage, launch_linda(stage, _shared(stage, "database", start_postgres).url()).url)


def table_queue(stage: Stage, durable: bool) -> Carrier:
    url = _shared(stage, "database", start_postgres).url()
    import asyncpg

    async def pair(connection: Any, fields: Item) -> Any:
        await connection.execute("INSERT INTO queue (body) VALUES ($1)", cbor2.dumps(fields))
        while (body := await connection.fetchval(_TAKE)) is None:  # others took every row that it could see
            pass
        return cbor2.loads(body)

    connections = []
    for _ in range(2 if stage.effort.quick else TASKS):  # connecting is most of a quick run
        connections.append(stage.run(asyncpg.connect(url)))
        stage.callback(connections[-1].terminate)
    stage.run(connections[0].execute("CREATE TABLE queue (id bigserial PRIMARY KEY, body bytea NOT NULL)"))
    return lambda items: stage.run(share(items, [partial(pair, connection) for connection in connections]))


class Cost(NamedTuple):
    """Seconds of CPU."""

    nodes: float
    database: float


def _cpu_seconds(parents: Sequence[int]) -> float:
    """Of these processes and their children, living or ended."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            fields = path.read_bytes().rpartition(b")")[2].split()
            if int(path.parent.name) in parents or int(fields[1]) in parents:
                ticks += sum(map(int, fields[11:15]))
    return ticks / os.sysconf("SC_CLK_TCK")


def _costs(nodes: int, stage: Stage) -> Iterator[Cost]:
    """Start a cluster. Each item is a round of work on it, and what a pair cost."""
    if not Path("/proc/self/stat").exists():
        raise Skipped("other processes' CPU time is measured only on Linux")
    postgres = start_postgres(stage)
    servers = [launch_linda(stage, postgres.url()) for _ in range(nodes)]
    postmaster = int((postgres.folder / "data" / "postmaster.pid").read_bytes().split()[0])
    client = stage.enter_async(aio.connect(",".join(server.url for server in servers)))

    async def pair(space: Any, fields: Item) -> Any:
        await space.out(*fields)
        return await space.in_(*ANY_ITEM)

    def spent() -> Cost:
        return Cost(_cpu_seconds([server.process.pid for server in servers]), _cpu_seconds([postmaster]))

    def one_round() -> Cost:
        """The kernel counts in ticks, so it lasts until the thriftier side has used enough of them."""
        before, used, pairs = spent(), [0.0], 0
        while min(used) < stage.effort.seconds:
            written = list(islice(fresh, TASKS if stage.effort.quick else 4 * LAP))
            expect("the tuples taken", sorted(map(tuple, stage.run(share(written, callers)))), written)
            used, pairs = [now - then for now, then in zip(spent(), before, strict=True)], pairs + len(written)
        return Cost(*(seconds / pairs for seconds in used))

    callers = [partial(pair, client.space(f"items-{task % SPACES}")) for task in range(TASKS)]
    fresh = map(item, count())
    return iter(one_round, None)


def microseconds(nodes: int, side: str, stage: Stage) -> Trial:
    costs = _shared(stage, "cluster", partial(_costs, nodes))
    return lambda: 1e6 * float(getattr(next(costs), side))


def ceiling(stage: Stage) -> Trial:
    costs = _costs(3, stage)
    return lambda: 1 / next(costs).database


BENCHMARKS = [
    Benchmark(
        "cluster.queue",
        f"out+in by {TASKS} asyncio tasks on PostgreSQL, beside FOR UPDATE SKIP LOCKED",
        unit="pairs/s",
        contestants=[
            Contestant("Linda", partial(pairs_a_second, linda_queue, LAP, True)),
            Contestant("Table queue", partial(pairs_a_second, table_queue, LAP, True)),
        ],
    ),
    *(
        Benchmark(
            f"cluster.cpu-{nodes}",
            f"CPU time of out+in, in a cluster of {nodes}; the ratio is an estimate of busy nodes per database core",
            unit="µs/pair",
            contestants=[Contestant(side, partial(microseconds, nodes, side)) for side in Cost._fields],
        )
        for nodes in (1, 2, 3)
    ),
    Benchmark(
        "cluster.ceiling",
        "An estimate, from CPU time with 3 nodes, of where a cluster levels off",
        unit="pairs/s per database core",
        contestants=[Contestant("estimate", ceiling)],
    ),
]
