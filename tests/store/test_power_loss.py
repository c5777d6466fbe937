"""No test can cut the power, so these check that each store asks for commits to reach the disk."""

import asyncio
import sqlite3

import asyncpg

from linda.space.journal import Changes
from linda.store import open_store


async def commit_once(location):
    store = await open_store(location)
    try:
        list(await store.load())
        await store.commit(Changes.of({("s", "key", "k"): 1}))
    finally:
        await store.close()


def test_sqlite_syncs_each_commit(path, monkeypatch):
    settings = []

    class Watched(sqlite3.Connection):
        def execute(self, sql, *values):
            if "INTO log" in sql:
                read = super().execute
                settings.append([read(f"PRAGMA {name}").fetchone()[0] for name in ("synchronous", "fullfsync")])
            return super().execute(sql, *values)

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *where, **how: connect(*where, **how, factory=Watched))
    asyncio.run(commit_once(str(path)))
    assert settings == [[2, 1]]  # FULL, and on


async def test_postgresql_syncs_even_if_its_database_says_not_to(postgres):
    url = postgres.new_database()
    operator = await asyncpg.connect(url)
    try:
        database = await operator.fetchval("SELECT current_database()")
        await operator.execute(f'ALTER DATABASE "{database}" SET synchronous_commit = off')
    finally:
        await operator.close()
    store = await open_store(url)
    try:
        async with store.database.connection() as connection:
            assert await connection.fetchval("SHOW synchronous_commit") == "on"
    finally:
        await store.close()
