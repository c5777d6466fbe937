"""What relays are worth: to guards that change far from the root, and to a root that has many subscribers.

*Guards.* This is the experiment of `sinks.py`, with the subscribers 1, 3 and 6 relays away from the root. Each link
between two servers takes 10 ms each way. The publisher is beside the root, and the subscribers beside their relay.
A sink has a name, which a relay does not take, so a move in place is an `update`. Subscribers move side by side.

*Fan-out.* 1,000 subscribers, ten to a connection, want the prices below limits of their own. The figure is
the CPU time of the root alone.
"""

import asyncio
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager, suppress
from functools import partial
from itertools import cycle
from pathlib import Path
from threading import Event
from time import perf_counter
from urllib.parse import urlsplit

from benchmarks.harness.benchmark import Benchmark, Contestant, Skipped, Trial, expect
from benchmarks.harness.processes import LOOPBACK, PATIENCE, launch, python_calling
from benchmarks.harness.servers import launch_linda, start_linda
from benchmarks.harness.stage import Stage, new_runner
from benchmarks.sinks import guard_experiment
from linda.relay.server import relaying
from linda.server.server import Options
from linda_client import aio, formal

HOPS = 1, 3, 6
LINK = 0.010  # seconds, each way
SUBSCRIBERS, TO_A_CONNECTION = 1000, 10
EVENTS_A_LAP = 10
_LISTENING = r"listening on (\S+)\n"


def serve_link(url: str, delay: float) -> None:
    """Forward connections to a server, so that every byte arrives `delay` seconds late."""

    async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        loop, on_the_way = asyncio.get_running_loop(), deque[bytes]()

        def arrive() -> None:
            if (data := on_the_way.popleft()) and not sink.is_closing():
                sink.write(data)
            else:
                sink.close()

        with suppress(OSError):
            while data := await source.read(1 << 16):
                on_the_way.append(data)
                loop.call_later(delay, arrive)
        on_the_way.append(b"")
        loop.call_later(delay, arrive)

    async def join(near_reader: asyncio.StreamReader, near_writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection(LOOPBACK, urlsplit(url).port)
        await asyncio.gather(carry(near_reader, far_writer), carry(far_reader, near_writer))

    async def serve() -> None:
        server = await asyncio.start_server(join, LOOPBACK, 0)
        print(f"listening on http://{LOOPBACK}:{server.sockets[0].getsockname()[1]}", flush=True)
        await server.serve_forever()

    new_runner().run(serve())


def _start_relay(stage: Stage, upstream: str) -> str:
    command = [sys.executable, "-m", "linda", "relay", "--upstream", upstream, "--host", LOOPBACK, "--port", "0"]
    return launch(stage, command, _LISTENING).greeting[1]


@contextmanager
def _relay_here(upstream: str) -> Iterator[str]:
    """A relay on a thread of this process."""
    started, stop = Future[str](), Event()

    async def serve() -> None:
        async with relaying(Options(port=0), upstream, None) as running:
            started.set_result(running.url)
            await asyncio.to_thread(stop.wait)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, serve())
        try:
            yield started.result(PATIENCE)
        finally:
            stop.set()


def _chain(hops: int, stage: Stage) -> tuple[str, str]:
    root = url = start_linda(stage)
    if stage.effort.quick and hops > 1:  # starting processes is most of the cost, and one hop has shown them at work
        return root, stage.enter_context(_relay_here(root))
    for _ in range(hops):
        url = _start_relay(stage, launch(stage, python_calling(serve_link, url, LINK), _LISTENING).greeting[1])
    return root, url


def _cpu_seconds(pid: int) -> float:
    """Of all its threads. The clock ticks of `stat` are too coarse for a root that does so little."""
    return sum(int(path.read_bytes().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


class Market:
    """A root, and subscribers of nested ranges who are connected to it or to its relay."""

    def __init__(self, relayed: bool, stage: Stage) -> None:
        self._stage, self._root = stage, launch_linda(stage)
        self._size = 20 if stage.effort.quick else SUBSCRIBERS
        self._prices = cycle(range(0, self._size, self._size // EVENTS_A_LAP))
        url = _start_relay(stage, self._root.url) if relayed else self._root.url
        self._publisher = stage.enter_async(aio.connect(self._root.url)).space("market")
        self._subscriptions = stage.run(self._subscribe(url, stage.enter_async(AsyncExitStack())))

    def held(self) -> int:
        """How many subscriptions the root has."""
        return len(self._stage.run(self._publisher.subscriptions()))

    def cpu_each(self) -> float:
        """The root's microseconds of CPU for each event, which half of the subscribers want on average."""
        before, end, events = _cpu_seconds(self._root.process.pid), perf_counter() + self._stage.effort.seconds, 0
        while not events or perf_counter() < end:
            self._stage.run(self._lap())
            events += EVENTS_A_LAP
        return 1e6 * (_cpu_seconds(self._root.process.pid) - before) / events

    async def _subscribe(self, url: str, clients: AsyncExitStack) -> list[aio.Subscription]:
        subscriptions = []
        for limit in range(1, self._size + 1):
            if limit % TO_A_CONNECTION == 1:
                space = (await clients.enter_async_context(aio.connect(url))).space("market")
            made = space.subscribe("quote", formal("price", int), where="price < limit", params={"limit": limit})
            subscriptions.append(await made)
        return subscriptions

    async def _lap(self) -> None:
        prices = [next(self._prices) for _ in range(EVENTS_A_LAP)]
        for price in prices:
            await self._publisher.publish("quote", price)
        for limit, subscription in enumerate(self._subscriptions, 1):
            wanted = [price for price in prices if price < limit]
            expect("the prices heard", [(await subscription.next(PATIENCE)).price for _ in wanted], wanted)


def root_cpu(relayed: bool, stage: Stage) -> Trial:
    if not Path("/proc/self/schedstat").exists():
        raise Skipped("other processes' CPU time is measured only on Linux")
    return Market(relayed, stage).cpu_each


def root_subscriptions(stage: Stage) -> Trial:
    return Market(True, stage).held


_NESTED = f"{SUBSCRIBERS:,} subscribers of nested ranges"

BENCHMARKS = [
    *(
        benchmark
        for hops in HOPS
        for benchmark in guard_experiment(
            f"relays.{{}}-{hops}", f", {hops} hop{'s' * (hops > 1)} away", partial(_chain, hops)
        )
    ),
    Benchmark(
        "relays.root-cpu",
        f"{_NESTED}: the root's CPU time for an event",
        "us",
        [Contestant("behind a relay", partial(root_cpu, True)), Contestant("at the root", partial(root_cpu, False))],
    ),
    Benchmark(
        "relays.root-subscriptions",
        f"{_NESTED}: what the root holds",
        "subscriptions",
        [Contestant("behind a relay", root_subscriptions)],
    ),
]
