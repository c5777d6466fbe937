"""How many bytecodes a piece of work runs, in the client and in the server. Unlike a time, the count has little noise.

The server is a process of its own, and neither end busy-waits. Every thread and greenlet is counted, after a lap that
fills the caches. Work done in C counts for nothing, and counts differ between versions of Python.

`python -m benchmarks.bytecodes` shows the two ends apart, and with `--functions` where their bytecodes go.
"""

import os
import sys
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import count, islice
from multiprocessing.connection import Client, Listener
from pathlib import Path
from runpy import run_module
from types import CodeType, FrameType
from typing import Any
from unittest.mock import patch

import click

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import LOOPBACK, launch, python_calling
from benchmarks.harness.stage import FULL, Stage
from benchmarks.items import ANY_ITEM, Item, item
from benchmarks.pairs import BATCH, TASKS, share
from linda_client import Space, aio, connect

Counts = dict[str, float]
"""Bytecodes by function."""

Work = Callable[[list[Item]], object]
"""Carries these tuples through the server."""


class Tally:
    """Counts the bytecodes that each function runs, but for the benchmarks' own."""

    def __init__(self) -> None:
        self._counts: defaultdict[CodeType, int] = defaultdict(int)

    def start(self) -> None:
        """Count in this thread, and in those that start later."""
        sys._getframe().f_trace_opcodes = True  # Python 3.12 reports none unless a frame has asked beforehand
        threading.settrace(self._enter)
        sys.settrace(self._enter)

    def take(self) -> Counts:
        """What was counted since the last call."""
        counts, self._counts = self._counts, defaultdict(int)
        named: defaultdict[str, float] = defaultdict(float)
        for code, number in list(counts.items()):
            if not (path := Path(code.co_filename)).is_relative_to(Path(__file__).parent):
                named[f"{path.parent.name}/{path.name}:{code.co_qualname}"] += number
        return named

    @contextmanager
    def counting(self) -> Iterator[None]:
        before = sys.gettrace(), threading.gettrace()
        self.start()
        try:
            yield
        finally:
            sys.settrace(before[0])
            threading.settrace(before[1])

    def _enter(self, frame: FrameType, event: str, argument: object) -> Any:
        frame.f_trace = self._step
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return self._step

    def _step(self, frame: FrameType, event: str, argument: object) -> Any:
        if event == "opcode":
            self._counts[frame.f_code] += 1
        return self._step


def serve_counting(store: str) -> None:
    """Be a server, and hand over its counts whenever they are asked for."""
    tally, key = Tally(), os.urandom(16)
    listener = Listener((LOOPBACK, 0), authkey=key)

    def report() -> None:
        with listener.accept() as asker:
            while asker.recv_bytes():
                asker.send(tally.take())

    threading.Thread(target=report, daemon=True).start()
    print(f"counts on {listener.address[1]} for {key.hex()}")
    for slow_to_import in ("aiohttp.web", "linda.engine.engine", "linda.server.hub"):
        import_module(slow_to_import)
    sys.argv[1:] = ["serve", "--host", LOOPBACK, "--port", "0", "--store", store]
    tally.start()
    run_module("linda", run_name="__main__")


def one_caller(take: Callable[[Space, Item], object], stage: Stage, url: str) -> Work:
    space = stage.enter_context(connect(url)).space()

    def work(items: list[Item]) -> None:
        for fields in items:
            space.out(*fields)
            expect("the number taken", take(space, fields)[1], fields[1])  # type: ignore[index]

    return work


def tasks(number: int, stage: Stage, url: str) -> Work:
    space = stage.enter_async(aio.connect(url)).space()

    async def pair(fields: Item) -> Any:
        await space.out(*fields)
        return await space.in_(*ANY_ITEM)

    return lambda items: stage.run(share(items, [pair] * number))


def batches(stage: Stage, url: str) -> Work:
    space = stage.enter_context(connect(url)).space()

    def work(items: list[Item]) -> None:
        for first in range(0, len(items), BATCH):
            written = space.out_many(items[first : first + BATCH])
            expect("the number taken", len(space.in_many(*ANY_ITEM, limit=BATCH)), written)

    return work


def claims(stage: Stage, url: str) -> Work:
    """The count includes a share of the one request that queues the jobs."""
    jobs = stage.enter_context(connect(url)).space("jobs")

    def work(items: list[Item]) -> None:
        jobs.out_many(items)
        for claim in jobs.claims(*ANY_ITEM, until_empty=True, on_error="raise"):
            with claim:
                claim.space("results").out("done", claim.match[1])

    return work


CASES: dict[str, tuple[str, Callable[[Stage, str], Work], int]] = {
    "lone": ("out+in by one caller", partial(one_caller, lambda space, _: space.in_(*ANY_ITEM)), 200),
    "inp": ("out+inp", partial(one_caller, lambda space, _: space.inp(*ANY_ITEM)), 200),
    "timeout": ("out+in with a timeout", partial(one_caller, lambda space, _: space.in_(*ANY_ITEM, timeout=5)), 200),
    "keyed": (
        "out+in by a new key each time",
        partial(one_caller, lambda space, fields: space.in_("item", fields[1], float, str)),
        200,
    ),
    "task": ("out+in by one asyncio task", partial(tasks, 1), 200),
    "tasks": (f"out+in by {TASKS} asyncio tasks", partial(tasks, TASKS), 10 * TASKS),
    "batches": (f"a tuple of out_many+in_many, {BATCH} at a time", batches, 5 * BATCH),
    "claims": ("a job of a claims loop that writes a result", claims, 200),
}


class Rig:
    """A counting server, and a client that does one case's work on it."""

    def __init__(self, stage: Stage, case: str, store: str = "memory") -> None:
        _, prepare, size = CASES[case]
        self._size, self._fresh = size // 10 if stage.effort.quick else size, map(item, count(1000))
        with patch.dict(os.environ, LINDA_BUSY_WAIT="0"):
            ready = r"(?s)counts on (\d+) for (\w+).*listening on (\S+)\n"
            port, key, url = launch(stage, python_calling(serve_counting, store), ready).greeting.groups()
            self._server = stage.enter_context(Client((LOOPBACK, int(port)), authkey=bytes.fromhex(key)))
            self._work = prepare(stage, url)
            self.lap()

    def lap(self) -> dict[str, Counts]:
        """Each end's bytecodes for one tuple."""
        tally, items = Tally(), list(islice(self._fresh, self._size))
        self._take_servers()
        with tally.counting():
            self._work(items)
        ends = {"client": tally.take(), "server": self._take_servers()}
        return {end: {name: total / len(items) for name, total in counts.items()} for end, counts in ends.items()}

    def _take_servers(self) -> Counts:
        self._server.send_bytes(b"take")
        counts: Counts = self._server.recv()
        return counts


def both_ends(case: str, stage: Stage) -> Trial:
    """Every round reports the one count."""
    with stage.scene() as scene:
        total = sum(sum(counts.values()) for counts in Rig(scene, case).lap().values())
    return lambda: total


BENCHMARKS = [
    Benchmark(
        f"bytecodes.{case}",
        f"{title}, in the client and the server",
        unit="bytecodes",
        contestants=[Contestant("Linda", partial(both_ends, case))],
    )
    for case, (title, _, _) in CASES.items()
]


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("cases", nargs=-1, type=click.Choice(list(CASES)))
@click.option("--functions", type=click.Choice(["client", "server", "both"]), help="List this end's functions.")
@click.option("--sqlite", is_flag=True, help="Give the server a SQLite store.")
def main(cases: tuple[str, ...], functions: str | None, sqlite: bool) -> None:
    """Count the bytecodes of these cases, or of all."""
    for case in cases or CASES:
        with Stage(FULL, Path.cwd()) as stage:
            ends = Rig(stage, case, "linda.db" if sqlite else "memory").lap()
        client, server = (sum(counts.values()) for counts in ends.values())
        click.echo(f"{case:8} client {client:6,.0f}  server {server:6,.0f}  both {client + server:6,.0f}")
        for end, counts in ends.items():
            for name, number in Counter(counts).most_common():
                if functions in (end, "both") and number >= 1:
                    click.echo(f"  {end} {number:6,.0f}  {name}")


if __name__ == "__main__":
    import_module("benchmarks.bytecodes").main(prog_name="python -m benchmarks.bytecodes")  # as the server names it
