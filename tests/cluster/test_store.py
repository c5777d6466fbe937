"""PostgreSQL as a store: its schema, its refusals, tokens, and backups to and from SQLite."""

import asyncio
import os
import subprocess
import sys

import pytest

import linda_client
from linda.errors import StoreError
from linda.space.journal import Changes
from linda.store import open_store
from linda.store.postgres.store import bury
from linda.store.store import Fenced
from linda_client import Unauthorized, call
from tests.rig.postgres import Cluster
from tests.rig.programs import require, unix_only
from tests.rig.tokens import linda_token
from tests.rig.waiting import PATIENCE, blocked


def linda(*words, status=0):
    ended = subprocess.run([require("linda"), *map(str, words)], capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == status, ended.stderr
    return ended.stdout + ended.stderr


async def test_servers_that_start_at_once_make_one_schema(postgres):
    url = postgres.new_database()
    stores = await asyncio.gather(*(open_store(url) for _ in range(5)))
    assert len({store.id for store in stores}) == 1
    await asyncio.gather(*(store.close() for store in stores))


async def test_a_buried_writer_can_change_nothing_and_what_it_wrote_stays(postgres):
    url = postgres.new_database()
    frozen, other = await open_store(url), await open_store(url)
    await frozen.commit(Changes.of({("a", "row", 1): "before"}))
    async with other.database.alone() as connection:
        await bury(connection, frozen.fence)
    for kind in ("row", "space"):
        with pytest.raises(Fenced):
            await frozen.commit(Changes.of({("a", kind, 1): "after"}))
    with pytest.raises(Fenced):
        await frozen.fold()
    assert list(await other.load()) == [("a", "row", [1], ["before"])]
    await asyncio.gather(frozen.close(), other.close())


async def test_a_newer_format_is_refused(postgres):
    url = postgres.new_database()
    await (await open_store(url)).close()
    postgres.sql(url, "UPDATE linda.meta SET format = 99")
    with pytest.raises(StoreError, match="has format 99"):
        await open_store(url)


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("linda:hunter2@127.0.0.1:{port}/postgres", "password authentication failed"),
        ("linda@127.0.0.1:{port}/postgres?password=hunter2", "password authentication failed"),
        ("linda:hunter2@127.0.0.1:x{port}/postgres", "malformed"),
    ],
)
def test_a_store_that_cannot_be_opened_gets_one_line_without_its_password(postgres, address, cause):
    said = linda("serve", "--port", 0, "--store", "postgresql://" + address.format(port=postgres.port), status=2)
    assert cause in said and "hunter2" not in said and len(said.splitlines()) == 1


def test_without_asyncpg_the_extra_is_named():
    program = "import sys; sys.modules['asyncpg'] = None; from linda.cli.main import main; main()"
    words = ["serve", "--port", "0", "--store", "postgresql://127.0.0.1/x"]
    ended = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True, timeout=PATIENCE)
    assert ended.returncode == 2 and "[postgres]" in ended.stderr


@unix_only
def test_making_a_token_at_a_terminal_shows_no_password(postgres):
    screen, terminal = os.openpty()
    with open(screen, "rb", buffering=0) as shown, open(terminal, "wb") as stderr:
        words = [require("linda"), "token", "create", "team", "--read", "*", "--store", postgres.new_database()]
        subprocess.run(words, stdout=subprocess.DEVNULL, stderr=stderr, check=True, timeout=PATIENCE)
        said = shown.readline().decode()
    assert "not shown again" in said and postgres.password not in said


def test_tokens_are_shared(postgres):
    with Cluster(postgres) as cluster:
        token = linda_token(cluster.store, "create", "team", "--write", "*")
        for node in (cluster.add(), cluster.add()):
            with pytest.raises(Unauthorized):
                linda_client.connect(node.url)
        with linda_client.connect(node.url, token=token) as client:
            waits = [blocked(client.space(name), client.space(name).in_, "x") for name in "ab"]
            linda_token(cluster.store, "revoke", "team")
            assert all(isinstance(wait.exception(PATIENCE), Unauthorized) for wait in waits)


def test_a_backup_goes_from_sqlite_into_postgresql_and_back(postgres, serve, path, tmp_path):
    token = linda_token(path, "create", "team", "--admin", "*")
    with linda_client.connect(serve(store=path).url, token=token) as client:
        ts = client.space("s")
        ts.out_many([("n", 1), ("n", (2.0, {"a": None}))])
        ts.out("keyed", once="key", ttl=3600)
        ts.configure(capacity=50)
        ts.advertise("Seen(badge:int)")
        ts.copy_collect("t", "keyed")
        ts.subscribe("news", durable="d").close()
        ts.publish("news")
        id = ts.eval("root", call("math:sqrt", 9)).id
        ts.out("me", ephemeral=True)
        with ts.claim("n", 1) as claim:
            claim.space("s").out("uncommitted")
            linda("backup", "--store", path, tmp_path / "there.db")
    url = postgres.new_database()
    assert postgres.password not in linda("restore", tmp_path / "there.db", "--store", url)
    assert "not empty" in linda("restore", tmp_path / "there.db", "--store", url, status=2)

    expected = [("n", 1), ("n", (2.0, {"a": None})), ("keyed",)]
    for store in (url, tmp_path / "back.db"):
        with linda_client.connect(serve(store=store).url, token=token) as client:
            ts = client.space("s")
            ts.out("newer")
            expected.append(("newer",))
            assert ts.rd_many(...) == expected
            assert not ts.out("again", once="key")
            assert (ts.stats()["capacity"], ts.advertised()) == (50, ["Seen(badge:int)"])
            assert (client.groups(), ts.handle(id).state) == ([["s", "t"]], "pending")
            assert [each["lag"] for each in ts.subscriptions()] == [1]
            if store == url:
                linda("backup", "--store", url, tmp_path / "back.db")
