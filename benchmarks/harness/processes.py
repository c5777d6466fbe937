"""Running a program for as long as a stage lasts.

A program is ready when its own output says so. Probing its port could reach another program that got there first.
"""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.benchmark import Failed, Skipped
from benchmarks.harness.stage import Stage

LOOPBACK = "127.0.0.1"
PATIENCE = 60  # seconds for a program to get ready, or to answer
READY = "the partner is ready"

_BOOT = """
import importlib, json, sys
sys.path[:], module, name, arguments = json.loads(sys.argv[1])
getattr(importlib.import_module(module), name)(*arguments)
"""


class Running(NamedTuple):
    process: subprocess.Popen[bytes]
    greeting: re.Match[str]
    log: Path


def installed(program: str) -> str:
    path = shutil.which(program)
    if path is None:
        raise Skipped(f"{program} is not installed")
    return path


def require_packages(*names: str) -> None:
    for name in names:
        if find_spec(name) is None:
            raise Skipped(f"the Python package {name} is not installed; it comes with `pip install -e '.[bench]'`")


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])


def resident_bytes(process: subprocess.Popen[bytes]) -> int:
    status = Path(f"/proc/{process.pid}/status")
    if status.exists():
        return 1024 * int(status.read_bytes().partition(b"VmRSS:")[2].split()[0])
    if os.name != "posix":
        raise Skipped("a process's memory is measured only on Unix")
    return 1024 * int(subprocess.check_output([installed("ps"), "-o", "rss=", "-p", str(process.pid)]))


def launch(stage: Stage, command: Sequence[str], ready: str) -> Running:
    """Start a program in a folder of its own, and wait until its output matches the regex `ready`."""
    folder = stage.new_folder()
    log = folder / "output.log"
    # The user's LINDA_ settings would change what is measured. The benchmarks set one themselves.
    unwanted = {name for name in os.environ if name.startswith("LINDA_")} - {"LINDA_BUSY_WAIT"}
    environment = {name: value for name, value in os.environ.items() if name not in unwanted}
    with log.open("wb") as file:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=file, stderr=file
        )
    stage.enter_context(process)
    stage.callback(process.kill)
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        status = process.poll()
        output = log.read_text(encoding="utf-8", errors="replace")
        if status is not None:
            raise Failed(f"{command[0]} ended with status {status}: {output.strip()}")
        if greeting := re.search(ready, output):
            return Running(process, greeting, log)
        time.sleep(0.01)
    raise Failed(f"{command[0]} was not ready within {PATIENCE} s")


def launch_partner(stage: Stage, function: Callable[..., object], *arguments: object) -> None:
    """Call a module's function in a process of its own, and wait until it prints `READY`."""
    launch(stage, python_calling(function, *arguments), READY)


def python_calling(function: Callable[..., object], *arguments: object) -> list[str]:
    """The command that calls a module's function."""
    orders = [[os.path.abspath(entry) for entry in sys.path], function.__module__, function.__name__, arguments]
    return [sys.executable, "-uc", _BOOT, json.dumps(orders)]
