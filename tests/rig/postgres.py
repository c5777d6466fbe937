"""A real PostgreSQL on loopback, and nodes of a cluster on it."""

from contextlib import ExitStack, contextmanager

from benchmarks.harness.postgres import Postgres, programs
from tests.rig.http import request
from tests.rig.programs import Process, missing
from tests.rig.servers import Server
from tests.rig.waiting import until


def start_postgres():
    if programs() is None:
        missing("PostgreSQL")
    return Postgres()


@contextmanager
def locking(url, table):
    """Keep everyone from writing to a table."""
    with Process(programs() / "psql", "--no-psqlrc", "-At", "-d", url) as psql:
        psql.tell(f"BEGIN; LOCK {table} IN SHARE MODE;")
        until(lambda: psql.line() == "LOCK TABLE")
        yield


class Cluster(ExitStack):
    def __init__(self, postgres):
        super().__init__()
        self.postgres, self.store, self.nodes = postgres, postgres.new_database(), []

    def add(self, *options):
        self.nodes.append(self.enter_context(Server(*options, store=self.store)))
        return self.nodes[-1]

    def owners(self, asking):
        """Each space's node, as one node sees it."""
        listed = request(asking, "GET", "/v1/cluster").body["nodes"]
        by_url = {node.url: node for node in self.nodes}
        return {space: by_url[node["url"]] for node in listed for group in node["groups"] for space in group}

    def await_roster(self, *nodes):
        for node in nodes:
            until(
                lambda node=node: (
                    {each["url"] for each in request(node, "GET", "/v1/cluster").body["nodes"]}
                    == {each.url for each in nodes}
                )
            )
