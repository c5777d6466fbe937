"""What the analyses of guards and of causality are worth, beside the figures published for EventJava.

*Guards.* 150 subscribers each want the events at one place, and keep moving. With the analysis a move is an
assignment; without it, a new subscription and then the end of the old one, so that neither way leaves a gap.

*Groups.* 500 kinds of event lie in 50 spaces. A sink's handlers count their events in 1 to 50 fields, from which the
analysis infers as many groups. Without the analysis anything may depend on anything: there is one group.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.util import module_from_spec, spec_from_file_location
from itertools import cycle, islice
from math import hypot
from pathlib import Path
from queue import Empty, SimpleQueue
from statistics import median
from threading import Event
from time import perf_counter
from types import ModuleType
from typing import Any, NamedTuple

from benchmarks.harness.benchmark import Benchmark, Contestant, Failed, Trial, expect
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from linda_client import Sink, Space, Subscription, aio, connect, formal, on

SUBSCRIBERS = 150
MOVES_A_SWEEP = 50  # a sweep is one event for each subscriber
SPACES, KINDS_A_SPACE = 50, 10
EVENTS_A_GROUP = 100
PATIENCE = 30


Route = Callable[[Stage], tuple[str, str]]
"""Starts servers. Gives the URL for the publisher, and that for the subscribers."""


def _one_server(stage: Stage) -> tuple[str, str]:
    return (url := start_linda(stage)), url


class Heard(NamedTuple):
    place: float
    sent: float
    handled: float


class Follower(Sink):
    guard: str
    reach = 0.5

    def __init__(self, place: float, heard: "SimpleQueue[Heard]") -> None:
        self.place, self.heard = place, heard
        self.subscription: Subscription | None = None

    def hear(self, x: float, sent: float) -> None:
        if x == self.place:
            self.heard.put(Heard(x, sent, perf_counter()))


class Arithmetic(Follower):
    guard = "place - reach <= x <= place + reach"

    @on("road", when=lambda self, x: self.place - self.reach <= x <= self.place + self.reach)
    def at(self, x: float, sent: float) -> None:
        self.hear(x, sent)


class Geometric(Follower):
    guard = "hypot(place - x, 0.1) <= reach"

    @on("road", when=lambda self, x: hypot(self.place - x, 0.1) <= self.reach)
    def at(self, x: float, sent: float) -> None:
        self.hear(x, sent)


class Road:
    """Each follower moves between two places of its own, `n` and `-n`."""

    def __init__(self, route: Route, in_place: bool, stage: Stage) -> None:
        root, url = route(stage)
        self.publisher: Space = stage.enter_context(connect(root)).space("road")
        self.client = stage.enter_context(connect(url))
        self._heard: SimpleQueue[Heard] = SimpleQueue()
        size = 6 if stage.effort.quick else SUBSCRIBERS
        self.followers = [(Arithmetic, Geometric)[n % 2](n + 1.0, self._heard) for n in range(size)]
        self.turns = cycle(self.followers)
        self._in_place, is_far = in_place, url != root
        self._map: Callable[..., Iterable[None]] = stage.enter_context(ThreadPoolExecutor(size)).map if is_far else map
        self.each(self.client.attach if in_place and not is_far else self._subscribe, self.followers)

    def each(self, action: Callable[[Follower], object], followers: Iterable[Follower]) -> None:
        """Far from the root they act side by side, or the links' delay is all that would be measured."""
        list(self._map(action, followers))

    def move(self, follower: Follower) -> None:
        follower.place = -follower.place
        if (former := follower.subscription) and self._in_place:
            former.update(place=follower.place)
        elif former:
            self._subscribe(follower)
            former.close()

    def next_heard(self) -> Heard:
        try:
            return self._heard.get(timeout=PATIENCE)
        except Empty:
            raise Failed("an event that a guard accepts never came") from None

    def _subscribe(self, follower: Follower) -> None:
        follower.subscription = self.client.space("road").subscribe(
            *("at", formal("x", float), formal("sent", float)),
            where=follower.guard,
            params={"place": follower.place, "reach": follower.reach},
            callback=lambda event: follower.hear(event.x, event.sent),
        )


def events_a_second(route: Route, in_place: bool, stage: Stage) -> Trial:
    road = Road(route, in_place, stage)

    def lap(watch: Stopwatch) -> int:
        with watch:
            road.each(road.move, islice(road.turns, min(MOVES_A_SWEEP, len(road.followers))))
            road.client.flush()
            places = [follower.place for follower in road.followers]
            road.publisher.publish_many(("at", place, 0.0) for place in places)
            heard = [road.next_heard().place for _ in places]
        expect("the places heard", heard, places)
        return len(places)

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


class Traffic:
    """Moves under a steady flow of events, which alternate between the mover's two places."""

    def __init__(self, route: Route, in_place: bool, stage: Stage) -> None:
        self._road, self._seconds = Road(route, in_place, stage), stage.effort.seconds
        self._mover = self._road.followers[0]
        self._spurious = 0
        inbox: Any = self._road.client._connection.session.inbox
        inbox._deliver = partial(self._count, inbox._deliver)

    def measure(self, figure: str) -> float:
        delays: list[float] = []
        latencies, self._spurious = [], 0
        with self._flowing():
            end = perf_counter() + self._seconds
            while not delays or perf_counter() < end:
                self._mover = mover = next(self._road.turns)
                self._await(mover.place)
                started = perf_counter()
                self._road.move(mover)
                heard = self._await(mover.place)
                latencies.append(heard.handled - heard.sent)
                delays.append(heard.handled - started)
        spurious = 100 * max(self._spurious, 1) / len(delays)  # none counts as one, so that there is a ratio
        return {"delay": 1e6 * median(delays), "latency": 1e6 * median(latencies), "spurious": spurious}[figure]

    def _await(self, place: float) -> Heard:
        while (heard := self._road.next_heard()).place != place:
            pass
        return heard

    def _count(self, deliver: Callable[..., None], packet: Any, receivers: list[Any]) -> None:
        """An event is spurious if it crosses the network for a subscriber that has moved away."""
        x = packet.rows[0][1][1]
        self._spurious += len(receivers) * (self._road.followers[int(abs(x)) - 1].place != x)
        deliver(packet, receivers)

    @contextmanager
    def _flowing(self) -> Iterator[None]:
        def publish() -> None:
            for sign in cycle((1, -1)):
                if over.is_set():
                    return
                self._road.publisher.publish("at", sign * abs(self._mover.place), perf_counter())

        over = Event()
        with ThreadPoolExecutor(1) as pool:
            flow = pool.submit(publish)
            try:
                yield
            finally:
                over.set()
            flow.result()


def under_traffic(figure: str, route: Route, in_place: bool, stage: Stage) -> Trial:
    return partial(Traffic(route, in_place, stage).measure, figure)


WORK = {
    "tasks": ("async def", "await asyncio.sleep(0.001)"),
    "threads": ("def", "time.sleep(0.001)"),
    "computing": ("def", "sum(range(20_000))"),
}


def _script(work: str, groups: list[range], kinds: int) -> str:
    define, statement = WORK[work]
    lines = ["import asyncio, time", "from linda_client import Sink, on", "class Counter(Sink):"]
    for spaces in groups:
        n = spaces[0]
        lines += [
            f"    handled{n} = 0",
            f"    @on('s{n}')",
            f"    def count{n}(self):",
            f"        return self.handled{n}",
        ]
        for space, kind in ((space, kind) for space in spaces for kind in range(kinds)):
            lines += [f"    @on('s{space}')", f"    {define} k{space}_{kind}(self, n: int):"]
            lines += [f"        {statement}", f"        self.handled{n} += 1"]
    return "\n".join(lines) + "\n"


def handled_a_second(work: str, number: int, analysed: bool, stage: Stage) -> Trial:
    size, kinds = (4, 1) if stage.effort.quick else (SPACES, KINDS_A_SPACE)
    number = min(number, size)
    share = (
        1 if stage.effort.quick else EVENTS_A_GROUP * (number if analysed else 1) // size
    )  # of a lap, for each space
    groups = [range(first, size, number) for first in range(number)]
    url, path = start_linda(stage), stage.new_folder() / "groups.py"
    path.write_text(_script(work, groups, kinds), encoding="utf-8")
    client: Any = stage.enter_async(aio.connect(url)) if work == "tasks" else stage.enter_context(connect(url))
    run: Callable[[Any], Any] = stage.run if work == "tasks" else lambda result: result
    sink = _imported(path, stage).Counter()
    if not analysed:
        client._connection.post("merge", {"groups": [[f"s{space}" for space in range(size)]]})
    run(client.attach(sink))
    expect("the number of groups", len(run(client.groups())), number if analysed else 1)
    turns = cycle(range(kinds))
    run_all: Callable[[Iterable[Any]], list[Any]] = (lambda calls: run(_together(calls))) if work == "tasks" else list

    def lap(watch: Stopwatch) -> int:
        before, chosen = sum(getattr(sink, f"handled{n}") for n in range(number)), list(islice(turns, share))
        with watch:
            run_all(client.space(f"s{n}").publish_many([(f"k{n}_{kind}", 0) for kind in chosen]) for n in range(size))
            counts = run_all(client.space(f"s{n}").request(f"count{n}", timeout=PATIENCE) for n in range(number))
        expect("the events handled", sum(counts) - before, share * size)
        return share * size

    return lambda: 1 / seconds_each(lap, stage.effort.seconds)


async def _together(calls: Iterable[Awaitable[Any]]) -> list[Any]:
    """Starting the loop for each call, and awaiting each round trip alone, would be timed as the handlers' work."""
    return await asyncio.gather(*calls)


def _imported(path: Path, stage: Stage) -> ModuleType:
    spec = spec_from_file_location(path.parent.name.replace(".", "_"), path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    stage.callback(sys.modules.pop, spec.name)
    spec.loader.exec_module(module)
    return module


_GUARDS: dict[str, tuple[str, str, Callable[[Route, bool, Stage], Trial]]] = {
    "throughput": ("a move to three events (published: 1.314)", "events/s", events_a_second),
    "latency": ("from publishing to handling, just after a move", "us", partial(under_traffic, "latency")),
    "delay": ("from a move to its first event (published: 0.5)", "us", partial(under_traffic, "delay")),
    "spurious": (
        "events sent for a former place (published: 0.286)",
        "events/100 moves",
        partial(under_traffic, "spurious"),
    ),
}


def guard_experiment(name: str, where: str, route: Route) -> Iterator[Benchmark]:
    """A benchmark for each figure. `name` has a `{}` for that of the figure."""
    for figure, (title, unit, prepare) in _GUARDS.items():
        ways = [
            Contestant("in place", partial(prepare, route, True)),
            Contestant("subscribing anew", partial(prepare, route, False)),
        ]
        yield Benchmark(name.format(figure), f"{SUBSCRIBERS} changing guards{where}: {title}", unit, ways)


def _groups(work: str, title: str, numbers: tuple[int, ...]) -> Benchmark:
    most, *fewer = (Contestant(f"{n} group{'s' * (n > 1)}", partial(handled_a_second, work, n, True)) for n in numbers)
    off = Contestant("no analysis", partial(handled_a_second, work, SPACES, False))
    title = f"500 kinds of event, {title} (published: nearly linear in the groups)"
    return Benchmark(f"sinks.groups-{work}", title, "events/s", [most, off, *fewer])


BENCHMARKS = [
    *guard_experiment("sinks.{}", "", _one_server),
    _groups("tasks", "async handlers that wait 1 ms", (50, 25, 10, 5, 1)),
    _groups("threads", "sync handlers that wait 1 ms", (50,)),
    _groups("computing", "handlers that compute", (50,)),
]
