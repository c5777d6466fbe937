"""What the server relies on in any durable store. Another kind of store joins by adding a param to `location`."""

import asyncio
import random
import sqlite3
from contextlib import asynccontextmanager, closing

import pytest

from linda.errors import StoreError
from linda.limits import MIB
from linda.space.journal import Changes
from linda.store import open_store
from linda.store.encoding import encode_entries
from linda.store.sqlite.file import StoreFile


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, path):
    """The `--store` of a store that is new."""
    return str(path) if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


@asynccontextmanager
async def opened(location):
    store = await open_store(location)
    try:
        await contents(store)
        yield store
    finally:
        await store.close()


async def contents(store):
    records = [
        ((scope, kind, key), value)
        for scope, kind, keys, values in await store.load()
        for key, value in zip(keys, values, strict=True)
    ]
    assert len(dict(records)) == len(records), "a record was loaded twice"
    return dict(records)


async def reopened(location):
    async with opened(location) as store:
        return await contents(store)


async def test_a_new_store_is_empty_and_keeps_its_id(location):
    async with opened(location) as first:
        assert await contents(first) == {}
    async with opened(location) as second:
        assert second.id == first.id


async def test_commits_write_replace_and_delete(location):
    async with opened(location) as store:
        await store.commit(Changes.of({("a", "row", 1): ["x"], ("a", "row", 2): ["y"], ("a", "row", 3): ["z"]}))
        await store.commit(Changes.of({("a", "row", 1): None, ("a", "row", 2): ["new"], ("a", "row", 99): None}))
    assert await reopened(location) == {("a", "row", 2): ["new"], ("a", "row", 3): ["z"]}


async def log_sizes(location):
    query = "SELECT length(changes) FROM {}log"
    if "://" not in location:
        with closing(sqlite3.connect(location)) as db:
            return [size for (size,) in db.execute(query.format(""))]
    connection = await pytest.importorskip("asyncpg").connect(location)
    try:
        return [size for (size,) in await connection.fetch(query.format("linda."))]
    finally:
        await connection.close()


@pytest.mark.parametrize(("count", "size"), [(4500, 1), (12, MIB)], ids=["many", "huge"])
async def test_a_large_commit_spans_rows_of_the_log(location, count, size, monkeypatch):
    monkeypatch.setattr(StoreFile, "wants_folding", False)
    monkeypatch.setattr(StoreFile, "tidy", lambda self: None)
    monkeypatch.setattr("linda.store.postgres.store.PostgresStore._wants_folding", False)
    records = {(f"s{n % 2}", "row", n): [n, bytes(size)] for n in range(count)}
    async with opened(location) as store:
        assert not store.commit_now(Changes.of(records))
        assert await log_sizes(location) == []
        await store.commit(Changes.of(records))
        sizes = await log_sizes(location)
        assert len(sizes) >= 3
        assert max(sizes) <= 4 * MIB
        await store.commit(Changes.of({("s1", "row", 1): None}))
        del records["s1", "row", 1]
        assert await contents(store) == records
    assert await reopened(location) == records


async def test_a_commit_that_fails_after_some_rows_of_the_log_leaves_none(path, monkeypatch):
    def failing(changes):
        yield next(encode_entries(changes))
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("linda.store.encoding.encode_entries", failing)
    async with opened(str(path)) as store:
        with pytest.raises(StoreError, match="nothing was changed"):
            await store.commit(Changes.of({("a", "row", n): [n] for n in range(4500)}))
    assert await reopened(str(path)) == {}


async def test_a_vast_record_stays_in_the_log_until_it_changes(path):
    address, small, vast = ("", "outcome/c", 1), ("a", "row", 1), [bytes(5 * MIB)]
    await reopened(str(path))
    for value, rows in (([1], 0), (vast, 1), (..., 1), ([2], 0), (vast, 1), (None, 0)):
        with closing(StoreFile(path)) as file:
            list(file.read())
            file.allow_writing()
            for records in ({} if value is ... else {address: value}, {small: [rows]}):
                file.append(Changes.of(records))
                file.fold()
        expected = {} if value is None else {address: vast if value is ... else value}
        assert len(await log_sizes(str(path))) == rows
        assert await reopened(str(path)) == expected | {small: [rows]}


async def test_a_small_commit_is_made_without_suspending(path):
    async with opened(str(path)) as store:
        assert store.commit_now(Changes.of({("a", "row", 1): ["x"]}))
    assert await reopened(str(path)) == {("a", "row", 1): ["x"]}


@pytest.mark.parametrize("padding", [0, 6000], ids=["few", "many"])
async def test_addresses_and_values_come_back_exactly(location, padding):
    addresses = [("", "k", 1), ("", "k", "1"), ("a", "k", 1), ("A", "k", 1), ("a", "j", 1), ("/jobs", "k", 2**62)]
    addresses += [("a", "k", key) for key in ("", "é😀", "nul\0inside", "'; --")]
    values = [0, False, "", b"", [], {}, 1.0, 2**63, [None, b"\0"], {"capacity": None}]
    records = dict(zip(addresses, values, strict=True))
    async with opened(location) as store:
        await store.commit(Changes.of(records | {("pad", "row", n): n for n in range(padding)}))
    loaded = await reopened(location)
    assert len(loaded) == len(records) + padding
    assert [repr(loaded[address]) for address in addresses] == [repr(value) for value in values]


async def test_it_agrees_with_a_dict_through_many_commits_and_reopenings(location):
    chance, model = random.Random(1), {}
    for _ in range(6):
        async with opened(location) as store:
            assert await contents(store) == model
            for _ in range(chance.randrange(5, 15)):
                changes = {
                    (chance.choice("ab"), "row", chance.randrange(6000)): chance.choice([None, [chance.random()]])
                    for _ in range(chance.choice([1, 30, 2500]))
                }
                await store.commit(Changes.of(changes))
                model = {address: value for address, value in (model | changes).items() if value is not None}
            assert await contents(store) == model


async def test_altering_a_loaded_value_does_not_alter_the_store(location):
    async with opened(location) as store:
        await store.commit(Changes.of({("a", "eval", "e"): [[1, 2]]}))
        (await contents(store))["a", "eval", "e"][0].clear()
        await store.commit(Changes.of({("pad", "row", n): n for n in range(6000)}))
    assert (await reopened(location))["a", "eval", "e"] == [[1, 2]]


async def test_a_large_commit_does_not_stall_the_loop(location):
    async with opened(location) as store:
        commit = asyncio.create_task(store.commit(Changes.of({("a", "row", n): n for n in range(20_000)})))
        await asyncio.sleep(0)
        assert not commit.done()
        await commit


async def test_memory_keeps_nothing_and_is_never_the_same_store():
    first, second = await open_store("memory"), await open_store("memory")
    assert await first.load() is None
    assert first.id != second.id


@pytest.mark.parametrize("unknown", ["", "mysql://user:secret@localhost/db"])
async def test_an_unknown_kind_is_refused_without_quoting_its_password(unknown):
    with pytest.raises(StoreError, match="a store is") as refusal:
        await open_store(unknown)
    assert "secret" not in str(refusal.value)
