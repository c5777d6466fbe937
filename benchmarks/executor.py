"""`ts.executor` with two processes, beside joblib's loky and Dask. The processes are running before the clock is."""

import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

import psutil

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import LOOPBACK, require_packages
from benchmarks.harness.servers import launch_linda, start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from linda_client import connect

PROCESSES = 2
CALLS = 100_000
SHARE = 200_000_000  # bytes

Map = Callable[[Callable[[Any], Any], list[Any]], list[Any]]


def linda_map(stage: Stage) -> Map:
    pool = stage.enter_context(stage.enter_context(connect(start_linda(stage))).space().executor(PROCESSES))
    return lambda function, items: list(pool.map(function, items))


def loky_map(stage: Stage) -> Map:
    require_packages("joblib")
    from joblib import Parallel, delayed
    from joblib.externals.loky import get_reusable_executor

    stage.callback(lambda: get_reusable_executor(reuse=True).shutdown())
    parallel = stage.enter_context(Parallel(PROCESSES, backend="loky", batch_size="auto"))
    return lambda function, items: list(parallel(map(delayed(function), items)))


def dask_map(stage: Stage) -> Map:
    require_packages("distributed")
    import distributed

    library: Any = distributed  # its constructors have no annotations
    local = {"host": LOOPBACK, "protocol": "tcp://", "processes": not stage.effort.quick}
    local["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    cluster = stage.enter_context(library.LocalCluster(n_workers=PROCESSES, threads_per_worker=1, **local))
    client = stage.enter_context(library.Client(cluster))
    return lambda function, items: list(client.gather(client.map(function, items, pure=False)))


def calls_a_second(start: Callable[[Stage], Map], calls: int, stage: Stage) -> Trial:
    run, numbers = start(stage), list(range(20 if stage.effort.quick else calls))
    run(time.sleep, [0 if stage.effort.quick else 0.5] * PROCESSES)

    def trial() -> float:
        with (watch := Stopwatch()):
            results = run(abs, numbers)
        expect("the results", results, numbers)
        return len(numbers) / watch.seconds

    return trial


def times_the_ideal(long_calls: int, stage: Stage) -> Trial:
    """The long calls come together, after a quarter of the others."""
    run, times = linda_map(stage), [0.05] * 50 + [2.0] * long_calls + [0.05] * (150 - long_calls)
    times = [each / 1000 for each in times[45:55]] if stage.effort.quick else times
    run(time.sleep, [0 if stage.effort.quick else 0.5] * PROCESSES)

    def trial() -> float:
        with (watch := Stopwatch()):
            results = run(time.sleep, times)
        expect("the results", results, [None] * len(times))
        return watch.seconds / (sum(times) / PROCESSES)

    return trial


def sharing(figure: str, stage: Stage) -> Trial:
    """Use one share in 100 calls, on a new server, while a thread with another client writes and takes."""
    size, server = 2_000_000 if stage.effort.quick else SHARE, launch_linda(stage)
    ts, process = stage.enter_context(connect(server.url)).space(), psutil.Process(server.process.pid)
    figures, done = {"peak": 0.0, "wait": 0.0}, threading.Event()

    def stand_by() -> None:
        while not done.wait(0.002):
            with (watch := Stopwatch()):
                ts.out("ping")
                ts.in_("ping")
            figures["wait"] = max(figures["wait"], watch.seconds)
            figures["peak"] = max(figures["peak"], process.memory_info().rss / size)

    with ts.executor(PROCESSES) as pool:
        value = b"x" * size
        (bystander := threading.Thread(target=stand_by)).start()
        try:
            expect("the lengths", list(pool.map(len, repeat(pool.share(value), 100))), [size] * 100)
        finally:
            done.set()
            bystander.join()
    return lambda: figures[figure]


BENCHMARKS = [
    Benchmark(
        "executor.map",
        f"map of {CALLS:,} trivial calls, {PROCESSES} processes; Dask makes a twentieth as many",
        unit="calls/s",
        contestants=[
            Contestant("Linda", partial(calls_a_second, linda_map, CALLS)),
            Contestant("loky", partial(calls_a_second, loky_map, CALLS)),
            Contestant("Dask", partial(calls_a_second, dask_map, CALLS // 20)),
        ],
    ),
    *(
        Benchmark(f"executor.{name}", title, "times the ideal", [Contestant("Linda", partial(times_the_ideal, long))])
        for name, title, long in [
            ("even", "200 calls of 50 ms", 0),
            ("uneven", "200 calls of 50 ms, but four take 2 s", 4),
        ]
    ),
    *(
        Benchmark(
            f"executor.share-{figure}",
            f"100 calls use one share of 200 MB: {title}",
            unit,
            [Contestant("Linda", partial(sharing, figure))],
        )
        for figure, title, unit in [
            ("peak", "the server's peak memory", "times its size"),
            ("wait", "another client's longest wait", "s"),
        ]
    ),
]
