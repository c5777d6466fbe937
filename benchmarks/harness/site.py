"""A new server or cluster, with clients that wait for it however long it takes."""

from typing import Literal

from benchmarks.harness.processes import resident_bytes
from benchmarks.harness.servers import LindaServer, launch_linda, start_postgres
from benchmarks.harness.stage import Stage
from linda_client import Space, aio, connect

Kind = Literal["memory", "sqlite", "cluster"]

NODES = 3


class Site:
    """Linda's servers on one store, for as long as a stage lasts."""

    def __init__(self, stage: Stage, kind: Kind) -> None:
        self.stage = stage
        self.servers: list[LindaServer] = []
        self.kept: list[object] = []  # what would be closed if nothing referred to it
        if kind == "cluster":
            self._store = start_postgres(stage).url()
        else:
            self._store = str(stage.new_folder() / "linda.db") if kind == "sqlite" else "memory"
        self.url = ",".join(self.add_server().url for _ in range(NODES if kind == "cluster" else 1))

    def add_server(self) -> LindaServer:
        self.servers.append(launch_linda(self.stage, self._store))
        return self.servers[-1]

    def space(self, name: str = "default") -> Space:
        return self.stage.enter_context(connect(self.url, reconnect=None)).space(name)

    def async_client(self) -> aio.Client:
        return self.stage.enter_async(aio.connect(self.url, reconnect=None))

    def resident_bytes(self) -> int:
        """The memory of the first server."""
        return resident_bytes(self.servers[0].process)

    def leases_lost(self) -> int:
        """How often a node has logged that it was too late to renew its lease."""
        return sum(server.log.read_bytes().count(b"node's lease ran out") for server in self.servers)
