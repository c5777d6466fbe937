"""Handing work over, beside Redis lists that carry the same tuples in CBOR. Both servers keep them in memory.

Ping-pong: this process writes a tuple, and waits for another process to take it and write it back. Each awaits its
write's answer before it takes. Redis is also shown with the write and the take pipelined, which halves its round trips.

Claims: one worker drains a queue that was filled off the clock, so that its death would lose no job and double no
result. On Redis that is BLMOVE to a list of jobs in progress, then one pipelined MULTI with LREM and RPUSH.
"""

from collections.abc import Callable
from functools import partial
from itertools import count, islice
from typing import Any

import cbor2

from benchmarks.harness.benchmark import Benchmark, Contestant, Failed, Trial, expect
from benchmarks.harness.processes import PATIENCE, READY, launch_partner
from benchmarks.harness.servers import start_linda, start_redis
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from benchmarks.items import ANY_ITEM, Item, item
from benchmarks.pairs import Carrier, pairs_a_second
from linda_client import connect

RALLY = 100
JOBS = 500


def linda_ping(stage: Stage, durable: bool) -> Carrier:
    url = start_linda(stage, durable=durable)
    launch_partner(stage, linda_pong, url)
    client = stage.enter_context(connect(url))
    pings, pongs = client.space("pings"), client.space("pongs")

    def exchange(fields: Item) -> Any:
        pings.out(*fields)
        return pongs.in_(*ANY_ITEM, timeout=PATIENCE)

    return lambda items: [exchange(fields) for fields in items]


def linda_pong(url: str) -> None:
    with connect(url) as client:
        pings, pongs = client.space("pings"), client.space("pongs")
        print(READY)
        while True:
            pongs.out(pings.in_(*ANY_ITEM))


def redis_ping(stage: Stage, durable: bool, pipelined: bool = False) -> Carrier:
    server = start_redis(stage, durable=durable)
    launch_partner(stage, redis_pong, server.settings, pipelined)
    exchange = _exchanger(server.connect(), "pings", "pongs", pipelined, PATIENCE)
    return lambda items: [exchange(fields) for fields in items]


def redis_pong(settings: dict[str, Any], pipelined: bool) -> None:
    from redis import Redis

    redis: Any = Redis(**settings)
    exchange = _exchanger(redis, "pongs", "pings", pipelined, timeout=0)
    print(READY)
    fields = cbor2.loads(redis.blpop("pings")[1])
    while True:
        fields = exchange(fields)


def _exchanger(redis: Any, outward: str, inward: str, pipelined: bool, timeout: int) -> Callable[[Any], Any]:
    pipeline = redis.pipeline(transaction=False)

    def exchange(fields: Any) -> Any:
        if pipelined:
            _, taken = pipeline.rpush(outward, cbor2.dumps(fields)).blpop(inward, timeout).execute()
        else:
            redis.rpush(outward, cbor2.dumps(fields))
            taken = redis.blpop(inward, timeout)
        if taken is None:
            raise Failed(f"the partner did not answer within {timeout} s")
        return cbor2.loads(taken[1])

    return exchange


Worker = Callable[[list[Item], Stopwatch], tuple[list[Any], int]]
"""Queues these jobs and does them on the clock. Gives the results, and how many jobs are left in any state."""


def linda_worker(stage: Stage) -> Worker:
    client = stage.enter_context(connect(start_linda(stage)))
    jobs, results = client.space("jobs"), client.space("results")

    def work(items: list[Item], watch: Stopwatch) -> tuple[list[Any], int]:
        jobs.out_many(items)
        with watch:
            for claim in jobs.claims(*ANY_ITEM, until_empty=True, on_error="raise"):
                with claim:
                    claim.space("results").out("done", claim.match[1])
        return results.in_many("done", int), jobs.count(*ANY_ITEM, state="any")

    return work


def redis_worker(stage: Stage) -> Worker:
    redis = start_redis(stage).connect()
    multi = redis.pipeline(transaction=True)

    def work(items: list[Item], watch: Stopwatch) -> tuple[list[Any], int]:
        redis.rpush("jobs", *map(cbor2.dumps, items))
        with watch:
            for _ in items:
                job = redis.blmove("jobs", "held", PATIENCE)
                multi.lrem("held", 1, job).rpush("results", cbor2.dumps(("done", cbor2.loads(job)[1]))).execute()
        results = redis.lpop("results", redis.llen("results"))
        return list(map(cbor2.loads, results)), redis.llen("jobs") + redis.llen("held")

    return work


def jobs_a_second(worker: Callable[[Stage], Worker], stage: Stage) -> Trial:
    work, fresh = worker(stage), map(item, count())

    def lap(watch: Stopwatch) -> int:
        jobs = list(islice(fresh, 10 if stage.effort.quick else JOBS))
        results, left = work(jobs, watch)
        expect("the results", list(map(tuple, results)), [("done", job[1]) for job in jobs])
        expect("the number of jobs left", left, 0)
        return len(jobs)

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


BENCHMARKS = [
    Benchmark(
        "coordination.ping-pong",
        "ping-pong between two processes",
        unit="exchanges/s",
        contestants=[
            Contestant("Linda", partial(pairs_a_second, linda_ping, RALLY, False)),
            Contestant("Redis", partial(pairs_a_second, redis_ping, RALLY, False)),
            Contestant("Redis, pipelined", partial(pairs_a_second, partial(redis_ping, pipelined=True), RALLY, False)),
        ],
    ),
    Benchmark(
        "coordination.claims",
        "a claims loop that writes a result",
        unit="jobs/s",
        contestants=[
            Contestant("Linda", partial(jobs_a_second, linda_worker)),
            Contestant("Redis", partial(jobs_a_second, redis_worker)),
        ],
    ),
]
