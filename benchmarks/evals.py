"""Trivial functions run by two other processes, beside Dramatiq and Celery on Redis, which keeps all in memory.

The clock runs from the first submission until this process has every result; the workers are running beforehand. Linda
submits from 64 asyncio tasks, which share commits, and collects with `as_completed`. The peers have no such way, and
submit one job at a time. Both are tuned for short jobs: one thread a process, a deep prefetch, and results read in
bulk. Dramatiq has no middleware but that for results, and Celery no gossip, mingling or heartbeat.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import chain, count, islice
from typing import Any

from benchmarks.harness.benchmark import Benchmark, Contestant, Failed, Trial, expect
from benchmarks.harness.processes import PATIENCE, READY, launch_partner, require_packages, resident_bytes
from benchmarks.harness.servers import launch_linda, start_linda, start_redis
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from linda_client import aio, call, connect

EVALS = 10_000
PROCESSES = 2
TASKS = 64
BATCH = 1000

Farm = Callable[[list[int]], list[int]]
"""Has these numbers squared by other processes, and gives the squares in any order."""


def square(number: int) -> int:
    return number * number


def linda_farm(stage: Stage, durable: bool = False) -> Farm:
    url, runner = start_linda(stage, durable=durable), stage.enter_context(asyncio.Runner())

    async def open_client() -> aio.Client:
        return await aio.connect(url)

    client = runner.run(open_client())
    stage.callback(lambda: runner.run(client.close()))
    space = client.space()
    stage.enter_context(space.evaluators(PROCESSES))

    async def submit(numbers: list[int]) -> list[Any]:
        return [await space.submit(call(square, number), keep_for=PATIENCE) for number in numbers]

    async def compute(numbers: list[int]) -> list[int]:
        handles = chain.from_iterable(await asyncio.gather(*(submit(numbers[at::TASKS]) for at in range(TASKS))))
        return [await handle.result() async for handle in client.as_completed(handles, timeout=PATIENCE)]

    return lambda numbers: runner.run(compute(numbers))


def celery_farm(stage: Stage) -> Farm:
    require_packages("celery")
    from celery.result import ResultSet

    url = "redis://{host}:{port}".format_map(start_redis(stage).settings)
    for _ in range(PROCESSES):
        launch_partner(stage, celery_worker, url)
    task = _celery_task(url)
    stage.callback(task.app.close)

    def compute(numbers: list[int]) -> list[int]:
        with task.app.producer_or_acquire() as producer:
            results = [task.apply_async([number], producer=producer) for number in numbers]
        return list(ResultSet(results, app=task.app).join_native(timeout=PATIENCE))

    return compute


def celery_worker(url: str) -> None:
    """The solo pool, since killing a prefork worker would leave its children behind."""
    from celery.signals import worker_ready

    worker_ready.connect(lambda **_: print(READY, file=sys.__stdout__), weak=False)
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    _celery_task(url).app.worker_main(["worker", "--pool=solo", f"--prefetch-multiplier={BATCH}", *quiet])


def _celery_task(url: str) -> Any:
    from celery import Celery

    return Celery(broker=url, backend=url).task(square, name="square")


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


def megabytes_left(part: str, jobs: int, stage: Stage) -> Trial:
    """What a server's memory, or its files, come to after so many jobs that are not kept, beyond a thousand."""
    store = stage.new_folder() / "linda.db"
    server = launch_linda(stage, store)
    client = stage.enter_context(connect(server.url))
    stage.enter_context(client.space().evaluators(PROCESSES))
    batch = 10 if stage.effort.quick else BATCH
    for _ in range(1 + (bool(jobs) if stage.effort.quick else jobs // batch)):
        with client.transaction() as tx:
            for number in range(batch):
                tx.space().eval("square", call(square, number), keep_for=0)
        for _ in range(batch):
            client.space().in_("square", int, timeout=PATIENCE)
    time.sleep(0 if stage.effort.quick else 2)  # for the store to be tidied
    size = resident_bytes(server.process) if part == "memory" else sum(f.stat().st_size for f in store.parent.iterdir())
    return lambda: size / 2**20


BENCHMARKS = [
    Benchmark(
        "evals.trivial",
        f"{EVALS:,} trivial evals with results, {PROCESSES} processes",
        unit="evals/s",
        contestants=[
            Contestant("Linda", partial(evals_a_second, linda_farm)),
            Contestant("Dramatiq", partial(evals_a_second, dramatiq_farm)),
        ],
    ),
    Benchmark(
        "evals.synced",
        f"{EVALS:,} trivial evals with results, synced to disk while the peer's are not",
        unit="evals/s",
        contestants=[
            Contestant("Linda", partial(evals_a_second, partial(linda_farm, durable=True))),
            Contestant("Celery", partial(evals_a_second, celery_farm)),
        ],
    ),
    *(
        Benchmark(
            f"evals.{part}",
            f"the server's {part} after 100,000 evals with keep_for=0",
            unit="MiB",
            contestants=[
                Contestant(label, partial(megabytes_left, part, jobs))
                for label, jobs in [("after", 100_000), ("before", 0)]
            ],
        )
        for part in ("memory", "files")
    ),
]
