"""Starting Linda and its peers. A peer's library is imported only here, once it is known to be installed."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.benchmark import Skipped
from benchmarks.harness.processes import LOOPBACK, free_port, installed, launch
from benchmarks.harness.stage import Stage
from linda_client import embedded


class LindaServer(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]


def start_linda(stage: Stage, *, durable: bool = False) -> str:
    """Gives a server's URL. In a quick run it is inside this process, since starting another is most of the cost."""
    store = stage.new_folder() / "linda.db" if durable else "memory"
    return stage.enter_context(embedded(str(store))).url if stage.effort.quick else launch_linda(stage, store).url


def launch_linda(stage: Stage, store: Path | str = "memory") -> LindaServer:
    """A server in a process of its own, for a benchmark that is about that process."""
    options = ["--host", LOOPBACK, "--port", "0", "--store", str(store)]
    process, greeting = launch(stage, [sys.executable, "-m", "linda", "serve", *options], r"listening on (\S+)\n")
    return LindaServer(greeting[1], process)


class RedisServer:
    """Gives clients as they come, or tuned: one connection each, with no pool to consult and no timer on each read."""

    def __init__(self, stage: Stage, port: int, tuned: bool) -> None:
        self._stage = stage
        self._settings: dict[str, Any] = {"host": LOOPBACK, "port": port}
        if tuned:
            self._settings |= {"protocol": 2, "single_connection_client": True, "socket_timeout": None}

    def connect(self) -> Any:
        from redis import Redis

        return self._stage.enter_context(Redis(**self._settings))

    def connect_async(self) -> Any:
        from redis.asyncio import Redis

        return self._stage.enter_async(Redis(**self._settings))


def start_redis(stage: Stage, *, durable: bool = False, tuned: bool = True) -> RedisServer:
    program = installed("redis-server")
    for package in ("redis", "hiredis"):
        if find_spec(package) is None:
            raise Skipped(f"the Python package {package} is not installed; it comes with `pip install -e '.[bench]'`")
    port = free_port()
    keeping = ["--appendonly", "yes", "--appendfsync", "always"] if durable else ["--appendonly", "no"]
    launch(stage, [program, "--bind", LOOPBACK, "--port", str(port), "--save", "", *keeping], "(?i)ready to accept")
    return RedisServer(stage, port, tuned)
