"""Starting Linda and its peers. A peer's library is imported only once it is known to be installed."""

import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.harness.benchmark import Skipped
from benchmarks.harness.postgres import Postgres
from benchmarks.harness.processes import LOOPBACK, free_port, installed, launch, require_packages
from benchmarks.harness.stage import Stage
from linda_client import embedded


class LindaServer(NamedTuple):
    url: str
    process: subprocess.Popen[bytes]
    log: Path


def start_linda(stage: Stage, *, durable: bool = False) -> str:
    """Gives a server's URL. In a quick run it is inside this process, since starting another is most of the cost."""
    store = stage.new_folder() / "linda.db" if durable else "memory"
    return stage.enter_context(embedded(str(store))).url if stage.effort.quick else launch_linda(stage, store).url


def launch_linda(stage: Stage, store: Path | str = "memory", *more: str) -> LindaServer:
    """A server in a process of its own, for a benchmark that is about that process."""
    options = ["--host", LOOPBACK, "--port", "0", "--store", str(store), *more]
    process, greeting, log = launch(stage, [sys.executable, "-m", "linda", "serve", *options], r"listening on (\S+)\n")
    return LindaServer(greeting[1], process, log)


def start_postgres(stage: Stage) -> Postgres:
    require_packages("asyncpg")
    try:
        return stage.enter_context(Postgres())
    except FileNotFoundError as error:
        raise Skipped(str(error)) from None


class RedisServer:
    """Gives clients as they come, or tuned: one connection each, with no pool to consult and no timer on each read."""

    def __init__(self, stage: Stage, port: int, tuned: bool) -> None:
        self._stage = stage
        self.settings: dict[str, Any] = {"host": LOOPBACK, "port": port}
        if tuned:
            self.settings |= {"protocol": 2, "single_connection_client": True, "socket_timeout": None}

    def connect(self) -> Any:
        from redis import Redis

        return self._stage.enter_context(Redis(**self.settings))

    def connect_async(self) -> Any:
        from redis.asyncio import Redis

        return self._stage.enter_async(Redis(**self.settings))


def start_redis(stage: Stage, *, durable: bool = False, tuned: bool = True) -> RedisServer:
    program = installed("redis-server")
    require_packages("redis", "hiredis")
    port = free_port()
    keeping = ["--appendonly", "yes", "--appendfsync", "always"] if durable else ["--appendonly", "no"]
    launch(stage, [program, "--bind", LOOPBACK, "--port", str(port), "--save", "", *keeping], "(?i)ready to accept")
    return RedisServer(stage, port, tuned)


def start_nats(stage: Stage, *options: str) -> str:
    """Gives a server's URL."""
    program = installed("nats-server")
    require_packages("nats")
    ready = r"(?s)client connections on (\S+).*Server is ready"
    return f"nats://{launch(stage, [program, '--addr', LOOPBACK, '--port', '-1', *options], ready).greeting[1]}"
