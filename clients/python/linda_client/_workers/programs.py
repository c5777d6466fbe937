"""Finding and ending the programs that an evaluator's jobs have started.

An evaluator leads a session, and its programs are that session's members. One that has left the session, as a daemon
does, is known by its ancestry or by a variable in its environment. It counts only if it is younger than the jobs
that are being stopped: an earlier job may have meant it to stay. Windows has no sessions, so there all are such.
"""

import os
import sys
import time
from contextlib import suppress

import psutil

from linda import real_time
from linda_client._workers.orders import MARK

_GONE = (psutil.Error, OSError)
_MOST_ROUNDS = 20
_TICK = 0.011  # seconds; Linux rounds a process's birth down to a hundredth


def programs_of(pid: int, mark: str, since: float | None, whole_session: bool = True) -> list[psutil.Process]:
    """An evaluator's programs that were started `since` that time, and all in its session if that is asked for."""
    born = float("inf") if since is None else since - _clock_error() - _TICK
    descendants: set[psutil.Process] = set()
    with suppress(*_GONE):
        descendants.update(psutil.Process(pid).children(recursive=True))
    found: list[tuple[psutil.Process, int | None]] = []
    older: set[int | None] = set()  # other sessions that were there before: what a daemon starts is the daemon's
    for other in set(psutil.pids()) - {pid, os.getpid(), 0}:
        with suppress(*_GONE):
            process = psutil.Process(other)
            session = os.getsid(other) if hasattr(os, "getsid") else None
            if process.create_time() >= born:
                ours = session == pid or process in descendants or process.environ().get(MARK) == mark
            else:
                ours = session == pid and whole_session
                older.add(session)
            if ours and process.status() != psutil.STATUS_ZOMBIE:
                found.append((process, session))
    return [process for process, session in found if session in (pid, None) or session not in older]


def end_programs(
    pid: int, mark: str, since: float | None, spared: tuple[int, ...], whole_session: bool = True
) -> list[int]:
    """Kill those programs, and return their ids. All are frozen first, so that none can start another unseen."""
    frozen: dict[int, psutil.Process] = {}
    for _ in range(_MOST_ROUNDS):
        found = programs_of(pid, mark, since, whole_session)
        if not (new := [each for each in found if each.pid not in frozen and each.pid not in spared]):
            break
        for process in new:
            frozen[process.pid] = process
            with suppress(*_GONE):
                process.suspend()
    for process in frozen.values():
        with suppress(*_GONE):
            process.kill()
    return list(frozen)


def freeze(pid: int) -> None:
    """Suspend a process, and wait a moment for that to take effect."""
    with suppress(*_GONE):
        (process := psutil.Process(pid)).suspend()
        for _ in range(50):
            if process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                return
            time.sleep(0.001)


def thaw(pid: int) -> None:
    """Let a frozen process go on."""
    with suppress(*_GONE):
        psutil.Process(pid).resume()


def _clock_error() -> float:
    """How much too early psutil dates a birth. On Linux it counts from a boot time that is in whole seconds."""
    if sys.platform == "linux":
        return real_time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) - psutil.boot_time()
    return 0.0
