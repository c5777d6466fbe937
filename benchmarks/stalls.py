"""How long some long work takes, and the slowest request of a client on other spaces meanwhile.

Each piece of work is done at its size and at a tenth, so the ratio shows its growth. The bystander is a process of its
own, which writes and takes one call at a time. Much of the work can be done only once, so it is done once at each
size, on new servers, and every round reports those figures.
"""

import time
from collections.abc import Callable
from functools import partial
from itertools import cycle
from typing import NamedTuple

from benchmarks import long_work as work
from benchmarks.harness.benchmark import Benchmark, Contestant, Trial
from benchmarks.harness.processes import READY, launch_partner
from benchmarks.harness.site import NODES, Kind, Site
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from linda_client import connect

PAUSE = 0.001  # between the bystander's pairs, which leaves the server to the long work
ASIDE = 2 * NODES  # the bystander's spaces: enough to have some on each node
SIZE_IF_QUICK = 20


class Case(NamedTuple):
    name: str
    title: str  # with a place for the size
    prepare: Callable[[Site, int], work.Work]
    size: int
    kind: Kind = "memory"
    weighed: bool = False  # whether to report the server's memory for each tuple


CASES = [
    Case("index", "three indexes are built on {} tuples", work.build_indexes, 1_000_000),
    Case("scan", "{} tuples are scanned", work.scan, 1_000_000),
    Case("compaction", "a store of {} tuples is emptied and compacts", work.drain, 1_000_000, "sqlite"),
    Case("waiters", "out_many of {}, beside a fifth as many guarded waiters", work.beside_guarded_waiters, 5000),
    Case(
        "subscriptions",
        "out_many of {}, beside a fifth as many guarded subscriptions",
        work.beside_guarded_subscriptions,
        5000,
    ),
    Case(
        "cluster-subscriptions",
        "out_many of {} in a cluster, beside an eighth as many durable subscriptions",
        work.beside_durable_subscriptions,
        4000,
        "cluster",
    ),
    Case("collect", "collect of {} tuples of 1 MB, in a store", work.collect_large, 1050, "sqlite"),
    Case("mixed", "in_many of {} tuples, every tenth of 1 MB, in a store", work.take_mixed, 3000, "sqlite"),
    Case("ttls", "{} ttls end together", partial(work.end_together, "ttl"), 500_000),
    Case("delays", "{} delays end together", partial(work.end_together, "delay"), 500_000),
    Case("pattern", "{} writes beside a waiter for a pattern, and as many unmatched", work.beside_a_pattern, 400),
    Case("misfits", "200 takes by a changing guard, of {} jobs behind 400 misfits", work.behind_misfits, 100_000),
    Case("labels", "1,000 keyed reads among {} tuples with 100 labels", work.among_labels, 100_000),
    Case("idle-loops", "200 jobs beside {} idle claims(until=) loops", work.beside_idle_loops, 2000),
    Case("passing-spaces", "500 spaces are tied and dropped, beside {} subscriptions", work.passing_spaces, 10_000),
    Case("group", "{} spaces join one group, in descending order", work.growing_group, 4000),
    Case("cluster-leave", "a node leaves among {} spaces", work.node_leaves, 20_000, "cluster"),
    Case("cluster-join", "a node joins among {} spaces", work.node_joins, 20_000, "cluster"),
    Case("batch", "one out_many of {} short tuples", work.one_batch, 1_000_000, weighed=True),
]

UNITS = {"work": "s", "slowest": "ms", "lost": "leases", "memory": "bytes/tuple"}

_measured: dict[tuple[str, int], dict[str, float]] = {}


def stand_by(url: str) -> None:
    """Make requests until told to stop. Then write the longest time of those that ended after the work began."""
    with connect(url, reconnect=None) as client:
        orders, spaces = client.space("bystander"), [client.space(f"aside-{number}") for number in range(ASIDE)]
        for space in spaces:
            space.out("here")
        print(READY)
        times: list[tuple[float, float]] = []

        def timed(request: Callable[[str], object], label: str) -> object:
            began = time.perf_counter()
            result = request(label)
            times.append((time.time(), time.perf_counter() - began))
            return result

        for space in cycle(spaces):
            timed(space.out, "ping")
            timed(space.in_, "ping")
            if timed(orders.inp, "stop"):
                break
            time.sleep(PAUSE)
        began = orders.in_("began", float)[1]
        orders.out("slowest", max(seconds for ended, seconds in times if ended >= began))


def measure(case: Case, size: int, stage: Stage) -> dict[str, float]:
    """Do the work once. Returns a figure for each of `UNITS` that the case has."""
    site, watch = Site(stage, case.kind), Stopwatch()
    launch_partner(stage, stand_by, site.url)
    bystander, do = site.space("bystander"), case.prepare(site, size)
    before = site.resident_bytes() if case.weighed else 0
    began = time.time()
    with watch:
        do()
    bystander.out_many([("began", began), ("stop",)])
    slowest = bystander.in_("slowest", float, timeout=work.ENDURANCE)[1]
    figures = {"work": watch.seconds, "slowest": slowest * 1e3, "lost": site.leases_lost()}
    return figures | {"memory": (site.resident_bytes() - before) / size} if case.weighed else figures


def figure(case: Case, size: int, name: str, stage: Stage) -> Trial:
    size = SIZE_IF_QUICK if stage.effort.quick else size
    if (case.name, size) not in _measured:
        with stage.scene() as scene:
            _measured[case.name, size] = measure(case, size, scene)
    return lambda: _measured[case.name, size][name]


def _benchmark(case: Case) -> Benchmark:
    names = ["work", "slowest", *["lost"] * (case.kind == "cluster"), *["memory"] * case.weighed]
    figures = [
        Contestant(f"{name}, at {size:,}", partial(figure, case, size, name), UNITS[name])
        for name in names
        for size in (case.size, case.size // 10)
    ]
    return Benchmark(f"stalls.{case.name}", case.title.format(f"{case.size:,}"), unit="s", contestants=figures)


BENCHMARKS = list(map(_benchmark, CASES))
