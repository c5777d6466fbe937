"""Trivial functions run by two other processes, beside Dramatiq on Redis. Both servers keep everything in memory.

The clock runs from the first submission until this process has every result; the workers are running beforehand. Each
side submits one job at a time and collects results in batches. Dramatiq is tuned for short jobs: one thread a process,
a deep prefetch, a short pause between polls, no middleware but that for results, and pipelined reads of those.
"""

import threading
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from typing import Any

from benchmarks.harness.benchmark import Benchmark, Contestant, Failed, Trial, expect
from benchmarks.harness.processes import PATIENCE, READY, launch_partner, require_packages
from benchmarks.harness.servers import start_linda, start_redis
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from linda_client import call, connect

EVALS = 10_000
PROCESSES = 2
BATCH = 1000

Farm = Callable[[list[int]], list[int]]
"""Has these numbers squared by other processes, and gives the squares in any order."""


def square(number: int) -> int:
    return number * number


def linda_farm(stage: Stage) -> Farm:
    space = stage.enter_context(connect(start_linda(stage))).space()
    stage.enter_context(space.evaluators(PROCESSES))

    def compute(numbers: list[int]) -> list[int]:
        for number in numbers:
            space.eval("square", call(square, number))
        squares: list[int] = []
        while len(squares) < len(numbers) and (done := space.in_many("square", int, limit=BATCH, timeout=PATIENCE)):
            squares += [match[1] for match in done]
        return squares

    return compute


def dramatiq_farm(stage: Stage) -> Farm:
    require_packages("dramatiq")
    server = start_redis(stage)
    for _ in range(PROCESSES):
        launch_partner(stage, dramatiq_worker, server.settings)
    redis = server.connect()
    actor = _actor(redis)
    backend = actor.broker.get_results_backend()

    def collect(messages: list[Any]) -> list[int]:
        pipeline = redis.pipeline(transaction=False)
        for message in messages:
            pipeline.blpop(backend.build_message_key(message), PATIENCE)
        stored = pipeline.execute()
        if None in stored:
            raise Failed(f"a result did not come within {PATIENCE} s")
        return [backend.unwrap_result(backend.encoder.decode(data)) for _, data in stored]

    def compute(numbers: list[int]) -> list[int]:
        messages = [actor.send(number) for number in numbers]
        return [found for start in range(0, len(messages), BATCH) for found in collect(messages[start : start + BATCH])]

    return compute


def dramatiq_worker(settings: dict[str, Any]) -> None:
    """What the `dramatiq` command runs in each process. Killing that command would leave its children behind."""
    from dramatiq import Worker
    from redis import Redis

    worker: Any = Worker(_actor(Redis(**settings)).broker, worker_threads=1, worker_timeout=50)
    worker.queue_prefetch = BATCH
    worker.start()
    print(READY)
    threading.Event().wait()


def _actor(redis: Any) -> Any:
    import dramatiq.brokers.redis
    import dramatiq.results.backends

    library: Any = dramatiq  # its constructors have no annotations
    results = library.results.Results(backend=library.results.backends.RedisBackend(client=redis))
    broker = library.brokers.redis.RedisBroker(client=redis, middleware=[results])
    return library.actor(square, broker=broker, store_results=True)


def evals_a_second(farm: Callable[[Stage], Farm], stage: Stage) -> Trial:
    compute, fresh = farm(stage), count()

    def trial() -> float:
        numbers, watch = list(islice(fresh, 20 if stage.effort.quick else EVALS)), Stopwatch()
        with watch:
            squares = compute(numbers)
        expect("the squares", sorted(squares), list(map(square, numbers)))
        return len(numbers) / watch.seconds

    return trial


BENCHMARKS = [
    Benchmark(
        "evals.trivial",
        f"{EVALS:,} trivial evals with results, {PROCESSES} processes",
        unit="evals/s",
        contestants=[
            Contestant("Linda", partial(evals_a_second, linda_farm)),
            Contestant("Dramatiq", partial(evals_a_second, dramatiq_farm)),
        ],
    )
]
