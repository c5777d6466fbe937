"""Work whose cost a user can multiply, for `stalls` to time.

Each function sets the scene at a given size, off the clock, and returns the work. The work checks its own result.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from http.client import HTTPConnection
from random import Random
from typing import Any

from benchmarks.growth import NAMED_ITEM, fill
from benchmarks.harness.benchmark import Failed, expect
from benchmarks.harness.site import Site
from benchmarks.items import ANY_ITEM, item
from linda_client import aio, formal, pattern

Work = Callable[[], object]

AT_ONCE = 500  # requests in flight while a scene is set
ENDURANCE = 300  # seconds to wait for a state
MEGABYTE = bytes(range(250)) * 4000
POST = ("post", formal("tags"))


def build_indexes(site: Site, size: int) -> Work:
    """A hash on an int, a hash on a str, and a sorted one."""
    space, newest = fill(site.space(), size), item(size - 1)

    def work() -> None:
        expect("the tuple with that number", space.rd("item", newest[1], float, str), newest)
        expect("the tuple with that payload", space.rd("item", int, float, newest[3]), newest)
        expect("the highest tuple", space.rd(*NAMED_ITEM, order_by="-x"), newest)

    return work


def scan(site: Site, size: int) -> Work:
    """No index can serve these guards."""
    space = fill(site.space(), size)

    def work() -> None:
        expect("the number of even items", space.count(*NAMED_ITEM, where="n % 2 == 0"), (size + 1) // 2)
        rare = space.rd_many(*NAMED_ITEM, where="n % 1000 == 999")
        expect("the rare items", rare, list(map(item, range(999, size, 1000))))

    return work


def drain(site: Site, size: int) -> Work:
    """The store folds its log again and again, and gives the freed pages back."""
    space = fill(site.space(), size)

    def work() -> None:
        for first in range(0, size, 1000):
            taken = space.in_many(*ANY_ITEM, limit=1000)
            expect("the tuples taken", taken, list(map(item, range(size)[first : first + 1000])))

    return work


def beside_guarded_waiters(site: Site, size: int) -> Work:
    space = site.async_client().space()
    _park(site, space, [space.in_(*POST, **_follower(number)) for number in range(size // 5)])
    return lambda: site.stage.run(_post(space, size))


def beside_guarded_subscriptions(site: Site, size: int) -> Work:
    space = site.async_client().space()
    site.kept += site.stage.run(_for_each(range(size // 5), lambda n: space.subscribe(*POST, **_follower(n))))
    return lambda: site.stage.run(_post(space, size))


def beside_durable_subscriptions(site: Site, size: int) -> Work:
    space = site.async_client().space()

    async def follow(number: int) -> None:
        subscription = await space.subscribe(*POST, **_follower(number), durable=f"reader-{number}")
        await subscription.close()

    site.stage.run(_for_each(range(size // 8), follow))
    return lambda: site.stage.run(_post(space, size))


def collect_large(site: Site, size: int) -> Work:
    space = site.space()
    for number in range(size):
        space.out("file", number, MEGABYTE)
    return lambda: expect("the number moved", space.collect("archive", "file", int, bytes), size)


def take_mixed(site: Site, size: int) -> Work:
    space = site.space()
    files = [("file", number, MEGABYTE if number % 10 == 5 else b"note") for number in range(size)]
    for first in range(0, size, 100):
        space.out_many(files[first : first + 100])
    return lambda: expect("the files taken", space.in_many("file", int, bytes), files)


def end_together(option: str, site: Site, size: int) -> Work:
    """`option` is "ttl" or "delay". The clock starts when the tuples fall due."""
    space, seconds = site.space(), 1 + size / 100_000
    options: dict[str, Any] = {option: seconds}
    space.out_many([("mark", number) for number in range(size)], **options)
    first = space.rd_many("mark", int, state="any", limit=1)
    if not first:
        raise Failed("the tuples expired before the clock could start")
    time.sleep(max(first[0].meta.time.timestamp() + seconds - time.time(), 0))
    return lambda: _wait_until("the end", lambda: not space.stats()["tuples" if option == "ttl" else "delayed"])


def beside_a_pattern(site: Site, size: int) -> Work:
    """Only the last order has a payment."""
    space = site.async_client().space()
    site.stage.run(space.out_many([("payment", size + number) for number in range(size)]))
    (waiter,) = _park(site, space, [space.in_(pattern("order(?id), payment(?id)"))])

    async def work() -> None:
        await space.out_many([("order", number + 1) for number in range(size)])
        expect("the order that was paid", (await waiter).id, size)

    return lambda: site.stage.run(work())


def behind_misfits(site: Site, size: int) -> Work:
    space, takes = site.space(), min(size, 200)
    space.out_many([("job", 1000.0, -1)] * 400)
    fill(space, size, lambda number: ("job", 1.0 + number % 8, number))

    def work() -> None:
        for number in range(takes):
            job = space.in_("job", formal("gb"), int, where="gb <= free", params={"free": 16 + number / takes})
            expect("the oldest job that fits", job[2], number)

    return work


def among_labels(site: Site, size: int) -> Work:
    def reading(number: int) -> tuple[str, int, float]:
        return f"meter-{number % 100}", number, 0.5

    space = fill(site.space(), size, reading)
    wanted = list(map(reading, Random(0).sample(range(size), min(size, 1000))))
    return lambda: expect("the readings", [space.rd(label, number, float) for label, number, _ in wanted], wanted)


def beside_idle_loops(site: Site, size: int) -> Work:
    client = site.async_client()
    jobs, results = client.space("jobs"), client.space("results")

    async def loop() -> None:
        async for claim in jobs.claims("job", int, until=("stop",)):
            async with claim:
                await claim.space("results").out("done", claim.match[1])

    async def work() -> None:
        for number in range(200):
            await jobs.out("job", number)
            expect("the result", await results.in_("done", int), ("done", number))

    _park(site, jobs, [loop() for _ in range(size)])
    return lambda: site.stage.run(work())


def passing_spaces(site: Site, size: int) -> Work:
    """The subscriptions are to a space that has nothing to do with the others."""
    client, news = site.async_client(), site.async_client().space("news")
    site.kept += site.stage.run(_for_each(range(size), lambda number: news.subscribe("story", number)))

    async def serve(number: int) -> None:
        await _tie(client, f"request-{number}")
        await client.space(f"request-{number}").drop()

    async def work() -> None:
        await _for_each(range(min(size, 500)), serve, at_once=50)
        expect("the spaces left", [name for name in await client.spaces() if name.startswith("request")], [])

    return lambda: site.stage.run(work())


def growing_group(site: Site, size: int) -> Work:
    """Each newcomer's name sorts before all the others."""
    client = site.async_client()

    async def work() -> None:
        await _for_each(range(size, 0, -1), lambda number: _tie(client, f"account-{number:08}"), at_once=50)
        expect("the size of the group", max(map(len, await client.groups())), size + 1)

    return lambda: site.stage.run(work())


def node_leaves(site: Site, size: int) -> Work:
    read_some = _spread(site, size)

    def work() -> None:
        leaver = site.servers[-1].process
        leaver.terminate()
        _wait_until("the node's exit", lambda: leaver.poll() is not None)
        read_some()

    return work


def node_joins(site: Site, size: int) -> Work:
    """The work includes starting the node, and ends when it has nine tenths of its share."""
    read_some = _spread(site, size)

    def work() -> None:
        newcomer = site.add_server().url
        share = size // len(site.servers)
        _wait_until("the hand-over", lambda: _spaces_on(newcomer) >= share * 9 // 10, pause=0.25)
        read_some()

    return work


def one_batch(site: Site, size: int) -> Work:
    space, items = site.space(), list(map(item, range(size)))
    return lambda: expect("the number written", space.out_many(items), size)


def _follower(number: int) -> dict[str, Any]:
    return {"where": "me in tags", "params": {"me": f"topic-{number}"}}


async def _post(space: aio.Space, size: int) -> None:
    """Nobody follows these topics."""
    expect("the number written", await space.out_many([("post", ["weather", "sport"])] * size), size)
    expect("the number left", await space.count(*POST), size)


async def _tie(client: aio.Client, name: str) -> None:
    async with client.transaction() as tx:
        await tx.space("jobs").out("job", name)
        await tx.space(name).out("state", "new")


async def _for_each(numbers: range, call: Callable[[int], Awaitable[Any]], at_once: int = AT_ONCE) -> list[Any]:
    results = []
    for first in range(0, len(numbers), at_once):
        results += await asyncio.gather(*map(call, numbers[first : first + at_once]))
    return results


def _park(site: Site, space: aio.Space, waits: Iterable[Coroutine[Any, Any, Any]]) -> list[asyncio.Task[Any]]:
    """Start tasks that last as long as the site, and return once each is waiting on the space."""
    tasks: list[asyncio.Task[Any]] = []

    async def begin() -> None:
        tasks.extend(map(asyncio.create_task, waits))
        async with asyncio.timeout(ENDURANCE):
            while (await space.stats())["waiters"] < len(tasks):
                await asyncio.sleep(0.01)

    async def end() -> None:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    site.stage.callback(lambda: site.stage.run(end()))
    site.stage.run(begin())
    return tasks


def _spread(site: Site, size: int) -> Work:
    """Make this many spaces of one tuple. Returns a check that a sample of them answer."""
    client = site.async_client()
    site.stage.run(_for_each(range(size), lambda number: client.space(f"user-{number}").out("profile", number)))

    async def read(number: int) -> None:
        expect("the profile", await client.space(f"user-{number}").rdp("profile", int), ("profile", number))

    return lambda: site.stage.run(_for_each(range(0, size, size // 100 + 1), read))


def _spaces_on(url: str) -> float:
    http = HTTPConnection(url.partition("://")[2], timeout=ENDURANCE)
    try:
        http.request("GET", "/metrics")
        found = re.search(rb"(?m)^linda_spaces (\S+)", http.getresponse().read())
    finally:
        http.close()
    return float(found[1]) if found else 0


def _wait_until(what: str, happened: Callable[[], bool], pause: float = 0.01) -> None:
    deadline = time.monotonic() + ENDURANCE
    while not happened():
        if time.monotonic() > deadline:
            raise Failed(f"{what} did not come within {ENDURANCE} s")
        time.sleep(pause)
