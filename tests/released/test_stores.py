"""Stores that the released server wrote, in today's hands."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from linda_client import connect
from tests.released.conftest import ALONE
from tests.rig.http import Routes
from tests.rig.postgres import locking
from tests.rig.programs import Process, require, unix_only
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, until

KILLED_AT_A_STATEMENT = """
import asyncio, os, sqlite3, sys
from linda.store import open_store

def connect(*args, real=sqlite3.connect, **options):
    db = real(*args, **options)
    db.set_trace_callback(lambda statement: statement.startswith(sys.argv[2]) and os._exit(9))
    return db

async def main():
    list(await (await open_store(sys.argv[1])).load())

sqlite3.connect = connect
asyncio.run(main())
"""


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, path):
    return path if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@pytest.fixture
def format_of(request):
    def read(store):
        if "://" in str(store):
            return int(request.getfixturevalue("postgres").sql(store, "SELECT format FROM linda.meta"))
        with closing(sqlite3.connect(f"{store.as_uri()}?mode=ro", uri=True)) as db:
            return db.execute("PRAGMA user_version").fetchone()[0]

    return read


def run(*command, status=0):
    with Process(*command, env=ALONE) as process:
        process.output(status)
        return process.stderr


def fill(server):
    routes = Routes(server, "jobs")
    routes.out("kept", 1)
    assert routes.post("eval", tuple=["root", {"call": "math:sqrt", "args": [49]}]).status == 200
    return server


def assert_whole(server):
    worker = require("linda-worker"), "--allow", "math", "--space", "jobs", "--processes", 1
    with connect(server.url) as client, Process(*worker, env={"LINDA_URL": server.url}):
        assert client.space("jobs").rd("root", float, timeout=PATIENCE) == ("root", 7.0)
        assert client.space("jobs").rd_many(...) == [("kept", 1), ("root", 7.0)]


def test_only_serving_upgrades_a_store_and_old_backups_are_restored(
    release, serve_released, serve, store, format_of, tmp_path, request
):
    old, copy = fill(serve_released(store=store)), tmp_path / "copy.db"
    run(require("linda"), "backup", "--store", store, copy)
    linda_token(store, "create", "someone", "--read", "*")
    assert (format_of(store), format_of(copy)) == (1, 1)
    assert old.stop() == 0

    assert serve(store=store).stop() == 0
    assert format_of(store) == 2
    assert "has format 2, and this Linda reads up to 1" in run(
        *release.linda, "serve", "--port", 0, "--store", store, status=2
    )

    restored = request.getfixturevalue("postgres").new_database() if "://" in str(store) else tmp_path / "restored.db"
    run(require("linda"), "restore", "--store", restored, copy)
    assert_whole(serve(store=restored))
    assert (format_of(restored), format_of(copy)) == (2, 1)


def test_an_upgrade_of_a_file_may_be_killed_at_any_step(serve_released, serve, path, format_of):
    fill(serve_released(store=path)).kill()
    for statement, left in (("PRAGMA journal_mode = WAL", 1), ("PRAGMA user_version =", 1), ("PRAGMA wal_check", 2)):
        killed = subprocess.run([sys.executable, "-c", KILLED_AT_A_STATEMENT, path, statement], timeout=PATIENCE)
        assert (killed.returncode, format_of(path)) == (9, left)
    assert_whole(serve(store=path))


@unix_only
def test_a_cluster_is_upgraded_whole_and_only_without_its_older_nodes(serve_released, serve, postgres, format_of):
    store = postgres.new_database()
    old, new = fill(serve_released(store=store)), (require("linda"), "serve", "--port", 0, "--store", store)
    assert f"({old.url}); stop them all" in run(*new, status=2)
    assert (format_of(store), Routes(old, "jobs").count()) == (1, 1)

    old.process.freeze()
    blocked = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '{}'::regclass".format
    for table in ("linda.owners", "linda.nodes", "linda.meta"):
        with locking(store, table), Process(*new):
            until(lambda table=table: postgres.sql(store, blocked(table)) == "1")
        assert (format_of(store), postgres.sql(store, "SELECT url FROM linda.nodes")) == (1, old.url)

    upgraded = serve(store=store)
    old.process.thaw()
    until(lambda: "the store has format 2; upgrade Linda" in old.stderr)
    assert postgres.sql(store, "SELECT url FROM linda.nodes") == upgraded.url
    assert_whole(upgraded)
