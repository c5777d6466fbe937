"""A pool of processes that run evals' functions, each replaced if it dies.

They are started afresh, and not by `multiprocessing`, so the user's main module is never imported again and needs no
guard. Each is a client of its own. It reads its orders from its standard input, and ends when that is closed, which
happens even if its parent is killed.
"""

import json
import os
import subprocess
import sys
import threading
from contextlib import closing, suppress
from time import monotonic
from typing import NamedTuple, Self

from linda.errors import InvalidRequest, LindaError, Unauthorized
from linda_client._io.connection import Steps
from linda_client._io.settings import Settings
from linda_client._io.sync_connection import BlockingConnection
from linda_client._warnings import log

FINISH = "finish\n"
"""On an evaluator's standard input: end after the present job."""

UNAUTHORIZED = 77
"""An evaluator's exit status: the server refuses its token."""

LOG_FORMAT = "%(asctime)s %(process)d %(message)s"

_RESPAWN_PAUSE = 0.1
_TO_END = 2.0  # seconds that the processes get to end by themselves


class Orders(NamedTuple):
    """What an evaluator runs: all the evals of an `owner`, or the functions of some `modules` in some `spaces`."""

    settings: Settings
    owner: str | None = None
    spaces: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    verbose: bool = False


class Evaluators:
    """Runs evals for the length of a `with` or `async with` block. Jobs still running at its end are given back."""

    def __init__(self, orders: Orders, n: int | None, registry: list["Evaluators"]) -> None:
        if n is not None and (type(n) is not int or n < 1):
            raise InvalidRequest(f"the number of evaluators must be 1 or more, not {n!r}")
        self._orders = orders
        self._refusal: Unauthorized | None = None
        self._n = n or os.cpu_count() or 1
        self._registry = registry  # the pool is listed there while it runs
        self._lock = threading.RLock()  # a signal handler may stop the pool too
        self._pid = os.getpid()
        self._stopping = threading.Event()
        self._processes: dict[int, subprocess.Popen[str]] = {}
        self._supervisors: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(self, *error: object) -> None:
        import asyncio

        await asyncio.to_thread(self.stop)

    def start(self) -> None:
        self._pid = os.getpid()
        self._stopping.clear()
        self._registry.append(self)
        for slot in range(self._n):
            self._spawn(slot)
            self._supervisors.append(threading.Thread(target=self._supervise, args=[slot], name="linda-evaluator"))
            self._supervisors[-1].daemon = True
            self._supervisors[-1].start()

    def finish(self) -> None:
        """Have each process end once its present job is done."""
        self._tell(FINISH)

    def running(self) -> bool:
        """Raises `Unauthorized` once the pool has stopped for its token."""
        alive = any(supervisor.is_alive() for supervisor in self._supervisors)
        if self._refusal is not None:
            raise self._refusal
        return alive

    def stop(self) -> None:
        if self._pid != os.getpid():
            return  # a forked child is leaving the `with` block, and the pool is its parent's
        self._tell("stop\n")
        deadline = monotonic() + _TO_END
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - monotonic(), 0))
            process.kill()
        for supervisor in self._supervisors:
            supervisor.join()
        if self in self._registry:
            self._registry.remove(self)

    def _tell(self, order: str) -> None:
        with self._lock:
            self._stopping.set()
        for process in self._processes.values():
            _write(process, order)

    def _spawn(self, slot: int) -> None:
        command = [sys.executable, "-P", "-c", _BOOT]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, encoding="utf-8")
        self._processes[slot] = process
        spaces = self._orders.spaces
        first = slot % (len(spaces) or 1)  # so that the processes do not all begin with the same space
        orders = self._orders._replace(spaces=spaces[first:] + spaces[:first])
        _write(process, json.dumps([search_path(), orders]) + "\n")

    def _supervise(self, slot: int) -> None:
        while True:
            process = self._processes[slot]
            status = process.wait()
            with suppress(OSError):
                assert process.stdin is not None
                process.stdin.close()
            if status == UNAUTHORIZED:
                self._stop_if_refused()
            self._stopping.wait(_RESPAWN_PAUSE)
            with self._lock:
                if self._stopping.is_set():
                    return
                log.warning("evaluator %d ended with status %d; starting another", process.pid, status)
                self._spawn(slot)

    def _stop_if_refused(self) -> None:
        """A job can end its process with any status, so only the server's word counts."""
        with suppress(LindaError):
            try:
                check_token(self._orders.settings, self._orders.spaces)
            except Unauthorized as refusal:
                with self._lock:
                    if self._refusal is None and self._orders.owner is not None:  # a worker hears it from `running`
                        log.error("the evaluators have stopped: %s", refusal)
                    self._refusal = refusal
                    self._stopping.set()


# Ctrl-C reaches the whole process group, and it is the parent that decides what it means. The orders leave standard
# input, where a job or a program that it starts could read them.
_BOOT = """
import json, os, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
parent = open(os.dup(0), encoding="utf-8")
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
sys.path[:], orders = json.loads(parent.readline())
from linda_client._workers.evaluator import main
main(orders, parent)
"""


def check_token(settings: Settings, spaces: tuple[str, ...]) -> None:
    """Asking for the jobs of no module needs the rights that real work does, and claims nothing."""

    def ask() -> Steps[None]:
        yield "work", {"spaces": list(spaces), "modules": [], "timeout": 0}

    with closing(BlockingConnection(settings, at_once=True)) as connection:
        connection.run(ask())


def search_path() -> list[str]:
    """Where a child process finds modules: where this one does, even after a change of folder."""
    return [os.path.abspath(entry) for entry in sys.path]


def _write(process: subprocess.Popen[str], line: str) -> None:
    assert process.stdin is not None
    with suppress(OSError, ValueError):  # it has ended already
        process.stdin.write(line)
        process.stdin.flush()
