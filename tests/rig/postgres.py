"""A real PostgreSQL on loopback, with a standby or PgBouncer if need be, and nodes of a cluster on it."""

import os
import shutil
import socket
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from benchmarks.harness.postgres import Postgres, programs
from benchmarks.harness.processes import free_port
from tests.rig.http import request
from tests.rig.programs import Process, missing
from tests.rig.servers import Server
from tests.rig.waiting import until


class Instance(Postgres):
    """A PostgreSQL that can change its role."""

    def configure(self, **settings):
        """The settings count from the next start, or the next `reload`."""
        with (self.folder / "data" / "postgresql.auto.conf").open("a", encoding="utf-8") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in settings.items())

    def reload(self):
        self._run("pg_ctl", "reload", "-D", "data")

    def stop(self):
        """Stop cleanly, so that a standby has everything."""
        self._run("pg_ctl", "stop", "-D", "data", "-w", "-m", "fast")

    def promote(self):
        self._run("pg_ctl", "promote", "-D", "data", "-w")

    def start_as_standby(self, primary):
        self.configure(primary_conninfo=primary.url(), synchronous_standby_names="")
        (self.folder / "data" / "standby.signal").touch()
        if self._as:
            shutil.chown(self.folder / "data" / "standby.signal", self._as["user"])
        self.start()

    def waiting_for_standby(self):
        """The process ids of the sessions whose commits wait."""
        return self.sql(self.url(), "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'").split()


class Standby(Instance):
    """The synchronous standby of `primary`, inside a `with`."""

    def __init__(self, primary):
        super().__init__()
        self._primary, self._as, self.password = primary, primary._as, primary.password

    def __enter__(self):
        primary, self.folder = self._primary, Path(tempfile.mkdtemp(prefix="linda-standby-"))
        with ExitStack() as undo:
            undo.push(self)
            if self._as:
                shutil.chown(self.folder, self._as["user"])
            self._run("pg_basebackup", "-D", "data", "--no-sync", "--checkpoint=fast", "-d", primary.url())
            self.configure(port=self.port)
            self.start_as_standby(primary)
            primary.configure(synchronous_standby_names="*")
            primary.reload()
            until(lambda: primary.sql(primary.url(), "SELECT sync_state FROM pg_stat_replication") == "sync")
            undo.pop_all()
        return self


def start_postgres(**settings):
    if programs() is None:
        missing("PostgreSQL")
    return Instance(**settings)


def through(url, *servers):
    """A database's URL, with the ports of these servers or proxies as its hosts."""
    start, _, rest = url.partition("@")
    return f"{start}@{','.join(f'127.0.0.1:{server.port}' for server in servers)}/{rest.partition('/')[2]}"


class PgBouncer(ExitStack):
    """PgBouncer, pooling by session, before every database of `postgres`, inside a `with`."""

    def __init__(self, postgres):
        super().__init__()
        self._postgres, self.port = postgres, free_port()
        self._program = shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin") or missing("PgBouncer")

    def __enter__(self):
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="linda-pgbouncer-")))
            folder.chmod(0o755)
            (folder / "users").write_text(f'"linda" "{self._postgres.password}"\n', encoding="utf-8")
            (folder / "pgbouncer.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={self._postgres.port}\n"
                f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
                f"auth_type = scram-sha-256\nauth_file = {folder / 'users'}\npool_mode = session\n",
                encoding="utf-8",
            )
            user = ["--user", "nobody"] if os.name == "posix" and os.geteuid() == 0 else []  # it refuses to run as root
            stack.enter_context(Process(self._program, *user, folder / "pgbouncer.ini"))
            until(self._is_listening)
            self.push(stack.pop_all())
        return self

    def _is_listening(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False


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
