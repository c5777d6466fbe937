"""The module that the tests' workers allow. Its functions report to, and are steered through, a space."""

import asyncio
import ctypes
import multiprocessing
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from os import mkdir  # noqa: F401
from pathlib import Path  # noqa: F401

from linda_client import connect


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
