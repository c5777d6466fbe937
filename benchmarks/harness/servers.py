"""Starting Linda and its peers. A peer's library is imported only here, once it is known to be installed."""

import sys
from importlib.util import find_spec
from typing import Any

from benchmarks.harness.benchmark import Skipped
from benchmarks.harness.processes import LOOPBACK, Ended, free_port, installed, launch
from benchmarks.harness.stage import Stage

REFUSED = 2  # the exit status of `linda serve` for a setting that it cannot honour


def start_linda(stage: Stage, *, durable: bool = False) -> str:
    """Gives the server's URL."""
    options = ["--host", LOOPBACK, "--port", "0", "--store", "linda.db" if durable else "memory"]
    try:
        return launch(stage, [sys.executable, "-m", "linda", "serve", *options], r"listening on (\S+)\n").greeting[1]
    except Ended as ended:
        if durable and ended.status == REFUSED:
            raise Skipped(f"the server refuses a durable store ({ended.output})") from None
        raise


class RedisServer:
    """Gives clients at their fastest: one connection each, with no pool to consult and no timer on each read."""

    def __init__(self, stage: Stage, port: int) -> None:
        self._stage = stage
        self._settings: dict[str, Any] = {
            "host": LOOPBACK,
            "port": port,
            "protocol": 2,
            "single_connection_client": True,
            "socket_timeout": None,
        }

    def connect(self) -> Any:
        from redis import Redis

        return self._stage.enter_context(Redis(**self._settings))

    def connect_async(self) -> Any:
        from redis.asyncio import Redis

        return self._stage.enter_async(Redis(**self._settings))


def start_redis(stage: Stage, *, durable: bool = False) -> RedisServer:
    program = installed("redis-server")
    for package in ("redis", "hiredis"):
        if find_spec(package) is None:
            raise Skipped(f"the Python package {package} is not installed; it comes with `pip install -e '.[bench]'`")
    port = free_port()
    keeping = ["--appendonly", "yes", "--appendfsync", "always"] if durable else ["--appendonly", "no"]
    launch(stage, [program, "--bind", LOOPBACK, "--port", str(port), "--save", "", *keeping], "(?i)ready to accept")
    return RedisServer(stage, port)
