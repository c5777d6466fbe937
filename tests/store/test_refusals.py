"""A file that cannot be served is refused in one line, and left as it was."""

import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from linda.errors import StoreError
from linda.space.journal import Changes
from linda.store import open_store
from linda.store.sqlite.store import back_up
from linda.store.store import FORMAT
from linda_client import connect, embedded
from tests.rig.programs import Process, require


def refusal(path):
    """What `linda serve` says of a file, having changed neither it nor its write-ahead file."""
    files = [file for file in (path, Path(f"{path}-wal")) if file.is_file()]
    before = [file.read_bytes() for file in files]
    with Process(require("linda"), "serve", "--port", 0, "--store", path) as server:
        assert server.output(status=2) == []
        (line,) = server.stderr.splitlines()
    assert [file.read_bytes() for file in files] == before
    assert path.name in line
    return line


async def fill(path):
    """Some records are folded, and some are still in the log."""
    store = await open_store(str(path))
    list(await store.load())
    await store.commit(Changes.of({("s", "row", n): [n, [f"folded-{n}"], 0.0, "", None] for n in range(1, 5001)}))
    await store.commit(Changes.of({("s", "row", 5001): [5001, ["logged"], 0.0, "", None]}))
    await store.close()


async def load(path):
    store = await open_store(str(path))
    try:
        return list(await store.load())
    finally:
        await store.close()


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        db.execute(statement)


def test_a_second_server_is_refused_and_the_first_goes_on(serve, path):
    first = serve(store=path)
    assert "in use by another server" in refusal(path)
    with connect(first.url) as client:
        assert client.space().out("still", "serving")


def test_a_second_server_in_the_same_process_is_refused_without_unlocking_the_store(path):
    with embedded(store=str(path)):
        with pytest.raises(StoreError, match="in use"):
            embedded(store=str(path))
        assert "in use" in refusal(path)


@pytest.mark.parametrize("kind", ["text", "database", "folder"])
def test_something_else_is_refused_and_nothing_is_left_beside_it(path, kind):
    if kind == "text":
        path.write_text("a year's accounts\n")
    elif kind == "database":
        execute(path, "CREATE TABLE accounts (name)")
    else:
        path.mkdir()
    assert "is not a Linda store" in refusal(path)
    assert list(path.parent.iterdir()) == [path]


def test_a_missing_folder_is_named(path):
    assert "folder does not exist" in refusal(path / "linda.db")


async def test_a_newer_format_is_refused(path):
    await fill(path)
    execute(path, f"PRAGMA user_version = {FORMAT + 1}")
    assert f"has format {FORMAT + 1}" in refusal(path)


async def test_a_newer_format_is_refused_when_only_the_write_ahead_file_says_so(path):
    await fill(path)
    crashed = path.with_name("crashed.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"PRAGMA user_version = {FORMAT + 1}")
        for suffix in ("", "-wal"):
            shutil.copy(f"{path}{suffix}", f"{crashed}{suffix}")
    assert "upgrade Linda" in refusal(crashed)


DAMAGE = {
    "truncated": lambda data: data[: len(data) // 2],
    "zeroed": lambda data: data[:40960] + bytes(4096) + data[45056:],
    "record": lambda data: data.replace(b"folded-2500", b"folded-2501"),
    "log": lambda data: data.replace(b"logged", b"lagged"),
}


@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_store_is_refused(path, damage):
    await fill(path)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert "is damaged" in refusal(path)


async def test_a_record_under_the_wrong_key_is_damage(path):
    await fill(path)
    execute(path, "UPDATE records SET key = 7000 WHERE key = 5000")
    with pytest.raises(StoreError, match="is damaged"):
        await load(path)


async def test_a_flipped_bit_is_either_harmless_or_refused(path):
    await fill(path)
    records, data, chance = await load(path), path.read_bytes(), random.Random(3)
    for number in range(60):
        spoilt, copy = bytearray(data), path.with_name(f"{number}.db")
        offset = chance.randrange(chance.choice([12, 4096]))  # a page's header is where one bit matters most
        spoilt[chance.randrange(0, len(data), 4096) + offset] ^= 1 << chance.randrange(8)
        copy.write_bytes(spoilt)
        try:
            assert await load(copy) == records
        except StoreError as error:
            assert str(error).isprintable()
            assert copy.read_bytes() == spoilt


def test_what_a_killed_server_left_is_never_replayed_into_another_store(serve, path):
    server, backup = serve(store=path), path.with_name("backup.db")
    back_up(path, backup)
    with connect(server.url) as client:
        client.space().out("late")
    server.kill()
    backup.replace(path)
    assert "belongs to the store that it replaced" in refusal(path)
    path.unlink()
    with embedded(store=str(path)) as client:
        assert client.space().count(...) == 0


def test_an_empty_file_becomes_a_store_whatever_its_name(tmp_path):
    path = tmp_path / "100% #1 é.db"
    path.touch()
    for count in (1, 2):
        with embedded(store=str(path)) as client:
            client.space().out("kept")
            assert client.space().count("kept") == count
