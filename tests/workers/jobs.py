"""The module that the tests' workers allow. Its functions report to, and are steered through, a space."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from os import mkdir  # noqa: F401
from pathlib import Path  # noqa: F401

from linda_client import connect, current_job


@dataclass
class Box:
    width: int
    height: int


def square(n):
    return n * n


async def square_later(n):
    await asyncio.sleep(0)
    return n * n


def area(box):
    assert type(box) is Box
    return box.width * box.height


def complain(text):
    raise ValueError(text)


def crash():
    os._exit(9)


def wait_for_go(board, n):
    with connect() as client:
        client.space(board).out("started", n, os.getpid(), os.getppid())
        client.space(board).rd("go")
    return n


def hold_the_gil(board, seconds):
    with connect() as client:
        client.space(board).out("started", 0, os.getpid(), os.getppid())
    ctypes.PyDLL(None).sleep(seconds)


def read_input():
    reader = [sys.executable, "-c", "import sys; print(repr(sys.stdin.read()))"]
    return sys.stdin.read(), subprocess.check_output(reader, text=True).strip()


def terminate_children():
    started = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(10)"])
    started.terminate()
    context = multiprocessing.get_context("fork")
    running = context.Event()
    forked = context.Process(target=lambda: (running.set(), time.sleep(10)))
    forked.start()
    running.wait()
    forked.terminate()
    forked.join()
    return started.wait(), forked.exitcode


def _sleeper(**options):
    deaf = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(100)"
    return subprocess.Popen([sys.executable, "-S", "-c", deaf], **options).pid


def _start_programs():
    """One program that stays in the session, one that leaves it, and one that leaves its parent too."""
    daemon = "import os, time; os.setsid(); os.fork() or (print(os.getpid()), os.close(1), time.sleep(100))"
    orphan = int(subprocess.check_output([sys.executable, "-Suc", daemon]))
    return [os.getpid(), _sleeper(env={}), _sleeper(start_new_session=True), orphan]


def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    current_job().report(_start_programs())
    ctypes.PyDLL(None).sleep(100)


def sleep_with_programs():
    current_job().report(_start_programs())
    time.sleep(100)


def leave_programs():
    pids = _sleeper(), _sleeper(start_new_session=True)
    time.sleep(0.02)  # the system dates a program only to a hundredth of a second
    return pids


def pid():
    return os.getpid()


def hang_at_first():
    if current_job().attempt == 1:
        current_job().space.rd("never")
    return current_job().attempt


async def wait_for(label, block=False, program=False):
    job = current_job()
    job.report([os.getpid(), _sleeper()] if program else [os.getpid()])
    try:
        await job.space.rd(label)
    finally:
        time.sleep(100 * block)
    return os.getpid(), job.attempt


def fork_and_exit():
    statuses = []
    for ending in (lambda: sys.exit(3), lambda: None):
        if (child := os.fork()) == 0:
            return ending()
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return statuses


def interrupt_child():
    started = subprocess.Popen(["sleep", "10"])
    started.send_signal(signal.SIGINT)
    return started.wait()


def run_program():
    started = subprocess.Popen(["sleep", "100"])
    current_job().report(started.pid)
    return started.wait()


def orphan():
    return int(subprocess.check_output("sleep 0 >/dev/null & echo $!", shell=True))


def environment(*names):
    return [os.environ.get(name) for name in names]


def sieve(n):
    """The nth prime, which needs all those before it."""
    primes = current_job().space.rd("primes", n - 1, list)[2] if n else []
    return [*primes, next(k for k in range(2, 1000) if all(k % prime for prime in primes))]
