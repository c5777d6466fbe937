"""The guardian: a small process that stands in for an evaluator in its pool's process group. Unix only.

An evaluator has a session of its own, so that a terminal's Ctrl-C spares its jobs' programs, and so that those can be
found. The guardian passes on the other signals that the group is sent. And when the pool's process has died, it ends
an evaluator that cannot end itself, because its job holds the GIL.
"""

import os
import signal
import sys
import time
from contextlib import suppress

from linda_client._io.forks import on_fork
from linda_client._workers.orders import MARK, TO_END
from linda_client._workers.status import Status

assert sys.platform != "win32"


def leave_group(lifeline: int, status: Status) -> int:
    """Move this process to a new session, and leave a guardian behind. Returns the guardian's id.

    `lifeline` is a pipe that ends when the pool is done with this process, or is dead.
    """
    evaluator = os.getpid()
    reading, writing = os.pipe()
    if (middle := os.fork()) == 0:  # and again, so that a job that waits for its children finds no stranger
        try:
            if os.fork() == 0:
                os.write(writing, str(os.getpid()).encode())
                for descriptor in (0, 1, 2, reading):
                    os.close(descriptor)
                _guard(evaluator, lifeline, status)
        finally:
            os._exit(0)
    with suppress(ChildProcessError):  # if the pool's program ignores SIGCHLD
        os.waitpid(middle, 0)
    os.close(lifeline)
    os.close(writing)
    guardian = int(os.read(reading, 20) or 0)
    os.setsid()
    _die_with_writer(reading)
    return guardian


def _die_with_writer(pipe: int) -> None:
    """SIGKILL cannot be passed on. But Linux can send it to this group when the guardian's end of a pipe closes."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -os.getpid())
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
    held = [pipe]
    on_fork(lambda: os.close(held.pop()) if held else None)


def _guard(evaluator: int, lifeline: int, status: Status) -> None:
    passed_on: dict[int, int] = {
        signal.SIGTERM: signal.SIGTERM,
        signal.SIGTSTP: signal.SIGSTOP,
        signal.SIGCONT: signal.SIGCONT,
    }

    def pass_on(number: int, _: object) -> None:
        with suppress(OSError):
            os.killpg(evaluator, passed_on[number])

    for number in passed_on:
        signal.signal(number, pass_on)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    os.read(lifeline, 1)
    deadline = time.monotonic() + TO_END
    while (alive := _exists(evaluator)) and time.monotonic() < deadline:
        time.sleep(0.05)
    if running := status.running():
        from linda_client._workers.programs import end_programs, freeze

        if alive:
            freeze(evaluator)
        end_programs(evaluator, os.environ[MARK], min(line.started for line in running), ())
    if alive:
        os.kill(evaluator, signal.SIGKILL)


def _exists(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True
