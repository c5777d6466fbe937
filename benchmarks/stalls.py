"""One client's slowest request, while another makes the server do long work on a million tuples.

The bystander writes and takes in a space of its own, one call at a time, from a thread of this process. An index is
built only once, so the work is done once, on a new server, and every round reports that one worst request.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

from benchmarks.growth import MANY, NAMED_ITEM, fill, scaled
from benchmarks.harness.benchmark import AtMost, Benchmark, Contestant, Trial, expect
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.items import ANY_ITEM, item
from linda_client import Space, connect

TAKING = 1_000  # tuples in one request
PAUSE = 0.001  # between the bystander's pairs, which leaves the server to the long work


def build_indexes(space: Space, size: int) -> None:
    """A hash on an int, a hash on a str, and a sorted one."""
    newest = item(size - 1)
    expect("the tuple with that number", space.rd("item", newest[1], float, str), newest)
    expect("the tuple with that payload", space.rd("item", int, float, newest[3]), newest)
    expect("the highest tuple", space.rd(*NAMED_ITEM, order_by="-x"), newest)


def scan(space: Space, size: int) -> None:
    """No index can serve these guards."""
    expect("the number of even items", space.count(*NAMED_ITEM, where="n % 2 == 0"), size // 2)
    rare = space.rd_many(*NAMED_ITEM, where="n % 1000 == 999")
    expect("the rare items", rare, list(map(item, range(999, size, 1000))))


def drain(space: Space, size: int) -> None:
    """The store folds its log again and again, and gives the freed pages back."""
    for first in range(0, size, TAKING):
        taken = space.in_many(*ANY_ITEM, limit=TAKING)
        expect("the tuples taken", taken, list(map(item, range(size)[first : first + TAKING])))


def slowest_milliseconds(work: Callable[[Space, int], None], durable: bool, stage: Stage) -> Trial:
    size, begun, done = scaled(stage, MANY), Event(), Event()
    with stage.scene() as scene:
        url = start_linda(scene, durable=durable)
        space = fill(scene.enter_context(connect(url)).space(), size)
        aside = scene.enter_context(connect(url)).space("aside")
        slowest = scene.enter_context(ThreadPoolExecutor(1)).submit(_stand_by, aside, begun, done)
        scene.callback(done.set)
        begun.wait()
        work(space, size)
    return lambda: slowest.result() * 1e3


def _stand_by(space: Space, begun: Event, done: Event) -> float:
    slowest = 0.0
    begun.set()
    while not slowest or not done.wait(PAUSE):
        began = time.perf_counter()
        space.out("ping")
        between = time.perf_counter()
        expect("the bystander's tuple", space.inp("ping"), ("ping",))
        slowest = max(slowest, between - began, time.perf_counter() - between)
    return slowest


BENCHMARKS = [
    Benchmark(
        f"stalls.{name}",
        f"another client's slowest request while {title}",
        unit="ms",
        contestants=[Contestant("Linda", partial(slowest_milliseconds, work, durable))],
        target=AtMost(100),
    )
    for name, title, work, durable in [
        ("index", f"three indexes are built on {MANY:,} tuples", build_indexes, False),
        ("scan", f"{MANY:,} tuples are scanned", scan, False),
        ("compaction", f"a store of {MANY:,} tuples is emptied and compacts", drain, True),
    ]
]
