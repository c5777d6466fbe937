"""Between a backup, which is a SQLite file, and PostgreSQL.

Clients do not live through this, so what was theirs is left behind: held tuples are free again, and uncommitted or
ephemeral ones are gone.
"""

import secrets
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from pathlib import Path

from linda.errors import StoreError
from linda.space.journal import Changes
from linda.space.records import SERVER, Counter, Runs, outlasts_sessions
from linda.store.postgres import records
from linda.store.postgres.database import BULK_PATIENCE, Database
from linda.store.postgres.store import PostgresStore, read_tokens
from linda.store.postgres.upgrade import format_of, raise_format
from linda.store.sqlite.file import StoreFile
from linda.store.sqlite.format import appearing, create, explained, inspect, require_free
from linda.store.sqlite.store import SqliteKeyring
from linda.store.store import SEQ_BITS
from linda.wire.names import principal


async def back_up(url: str, copy: Path) -> None:
    """Copy a store to a new SQLite file."""
    require_free(copy)
    async with AsyncExitStack() as stack:
        store = PostgresStore(await Database.open(url, may_create=False))
        stack.push_async_callback(store.close)
        runs = await store.load()
        async with store.database.connection("read") as connection:  # no write, so it needs no standby
            tokens = await read_tokens(connection)
            number = await connection.fetchval("SELECT last_value + 1 FROM linda.numbers")
            format = await format_of(connection)  # after the records, so it is never older than they are
    with explained("write", copy), appearing(copy) as partial:
        create(partial, format)
        with closing(StoreFile(partial)) as file:
            list(file.read())
            file.allow_writing()
            for changes in (Changes.of({(SERVER, Counter.kind, "seq"): number << SEQ_BITS}), *_lasting(runs)):
                file.append(changes)
                file.fold()
        keyring = SqliteKeyring(partial, "rw")
        for token in tokens:
            await keyring.put(token)
        await keyring.close()


async def restore(copy: Path, url: str) -> None:
    """Load a backup in one transaction, into a store that is empty and not being served."""
    with explained("read", copy):
        if not inspect(copy):
            raise StoreError(f"there is no backup at {copy}")
    async with AsyncExitStack() as stack:
        runs, keyring = list(stack.enter_context(closing(StoreFile(copy))).read()), SqliteKeyring(copy, "ro")
        stack.push_async_callback(keyring.close)
        database = await Database.open(url)
        stack.callback(database.close)
        async with database.alone("restore", BULK_PATIENCE) as connection:
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            used = " OR ".join(f"EXISTS (SELECT FROM linda.{table})" for table in ("records", "nodes", "tokens"))
            if await connection.fetchval(f"SELECT {used}"):
                raise StoreError(f"the store at {database.name} is in use, or not empty; restore into a new database")
            await raise_format(connection)
            for changes in _lasting(runs):
                await records.apply(connection, changes)
            highest = max((values[0] for _, kind, _, values in runs if kind == Counter.kind), default=0)
            await connection.execute("SELECT setval('linda.numbers', $1)", (highest >> SEQ_BITS) + 1)
            await connection.execute(
                "INSERT INTO linda.owners SELECT DISTINCT home FROM linda.records ON CONFLICT DO NOTHING",
                timeout=BULK_PATIENCE,
            )
            rows = [token.row() for token in await keyring.tokens()]
            await connection.executemany("INSERT INTO linda.tokens VALUES ($1, $2, $3, $4, $5)", rows)
            await connection.execute("UPDATE linda.meta SET id = $1", secrets.token_hex(16))


def _lasting(runs: Runs) -> Iterator[Changes]:
    for scope, kind, keys, values in runs:
        kept = {key: value for key, value in zip(keys, values, strict=True) if outlasts_sessions(kind, value)}
        if kept and principal(scope):
            yield Changes({(scope, kind): kept})
