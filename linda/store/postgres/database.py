"""Reaching PostgreSQL: connections, the schema, and what its errors mean. No message here quotes a password."""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, Self, TypeAlias
from urllib.parse import unquote

import asyncpg

from linda.errors import StoreError
from linda.store.store import FORMAT, check_format

Connection: TypeAlias = Any

LEASE = 5.0
"""Seconds. The time that a dead node's spaces go unserved, against the longest pause that a live one survives."""

PATIENCE = 60.0  # for a statement; after this the connection is taken for dead
_LOCK = 0x4C4E4441  # "LNDA": the advisory lock under which the schema and the registry change
_PASSING = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InvalidTransactionStateError,  # a standby that is not promoted yet, or a transaction that idled too long
    asyncpg.TransactionRollbackError,
    asyncpg.TooManyConnectionsError,
)

_SCHEMA = """
    CREATE SCHEMA IF NOT EXISTS linda;
    CREATE TABLE linda.meta (id text NOT NULL, format integer NOT NULL);
    CREATE SEQUENCE linda.numbers;
    CREATE TABLE linda.nodes (
        fence bigint PRIMARY KEY, url text, expires timestamptz NOT NULL, folded bigint NOT NULL DEFAULT 0,
        leaving boolean NOT NULL DEFAULT false, load text NOT NULL DEFAULT '{}'
    );
    CREATE TABLE linda.owners (
        space text PRIMARY KEY, loaded boolean NOT NULL DEFAULT false,
        node bigint REFERENCES linda.nodes ON DELETE SET NULL, heir bigint REFERENCES linda.nodes ON DELETE SET NULL
    );
    CREATE INDEX ON linda.owners (node) WHERE node IS NULL OR heir IS NOT NULL OR NOT loaded;
    CREATE TABLE linda.log (
        node bigint REFERENCES linda.nodes, number bigint, changes bytea NOT NULL, checksum bigint NOT NULL,
        PRIMARY KEY (node, number)
    );
    ALTER TABLE linda.log ALTER changes SET STORAGE EXTERNAL;
    CREATE TABLE linda.records (
        home text, scope bytea, kind bytea, digest bytea, key bytea NOT NULL, value bytea NOT NULL,
        checksum bigint NOT NULL, PRIMARY KEY (home, scope, kind, digest)
    );
    CREATE INDEX ON linda.records (kind) WHERE kind IN ('space', 'group');
    CREATE TABLE linda.tokens (
        digest text PRIMARY KEY, name text NOT NULL, rights text NOT NULL, made float8 NOT NULL, revoked float8
    );
"""


class Away(StoreError):
    """The database did not answer. What was asked may have happened."""


class Database:
    id: str

    def __init__(self, url: str) -> None:
        self._url = url
        self._pool: Any = None
        found = re.findall(r"://[^:/]*:(.*)@|[?&]password=([^&]*)", url)
        self._passwords = {form for pair in found for each in pair if each for form in (each, unquote(each))}
        self.name = url.rpartition("@")[2].partition("?")[0].removeprefix("postgresql://")

    @classmethod
    async def open(cls, url: str, may_create: bool = True) -> Self:
        database = cls(url)
        try:
            await database._prepare(may_create)
        except BaseException:
            await database.close()
            raise
        return database

    async def close(self) -> None:
        if self._pool is not None:
            with suppress(Exception):
                await asyncio.wait_for(self._pool.close(), 1)
            self._pool.terminate()

    @asynccontextmanager
    async def connection(self, verb: str = "use") -> AsyncIterator[Connection]:
        try:
            async with self._pool.acquire() as connection:
                yield connection
        except (*_PASSING, asyncpg.PostgresError) as error:
            raise self._explained(verb, error) from None

    @asynccontextmanager
    async def limited(self, connection: Connection) -> AsyncIterator[None]:
        """A transaction that the database ends within a lease if this process freezes, so that its locks go."""
        async with connection.transaction():
            await connection.execute(f"SET LOCAL idle_in_transaction_session_timeout = {int(LEASE * 1000)}")
            yield

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[Connection]:
        """A transaction beside which no other node changes the registry."""
        async with self.connection() as connection, self.limited(connection):
            await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
            yield connection

    async def _prepare(self, may_create: bool) -> None:
        settings = {"application_name": "linda", "default_transaction_isolation": "read committed"}
        try:
            self._pool = await asyncpg.create_pool(
                self._url,
                min_size=0,
                max_size=6,  # for commits, folds, the lease, the registry, tokens and notifications
                timeout=LEASE,
                command_timeout=PATIENCE,
                server_settings=settings,
                init=_insist_on_durability,
                reset=_leave_as_it_is,
            )
            await self._pool.execute("SELECT")
        except (ValueError, asyncpg.ClientConfigurationError):  # its text could quote any part of the password
            example = "postgresql://user:password@host:5432/database, with special characters percent-encoded"
            raise StoreError(f"the store's address is malformed; it looks like {example}") from None
        except (*_PASSING, asyncpg.PostgresError) as error:
            raise self._explained("open", error) from None
        async with self.alone() as connection:
            if await connection.fetchval("SELECT to_regclass('linda.meta')") is None:
                if not may_create:
                    raise StoreError(f"there is no store at {self.name}; name it with --store")
                await connection.execute(_SCHEMA)
                await connection.execute("INSERT INTO linda.meta VALUES ($1, $2)", secrets.token_hex(16), FORMAT)
            self.id, format = await connection.fetchrow("SELECT id, format FROM linda.meta")
        check_format(format, self.name)

    def _explained(self, verb: str, error: Exception) -> StoreError:
        text = f"cannot {verb} the store at {self.name}: {' '.join(str(error).split()) or type(error).__name__}"
        for password in self._passwords:
            text = text.replace(password, "***")
        return (Away if isinstance(error, _PASSING) else StoreError)(text)


async def _insist_on_durability(connection: Connection) -> None:
    if await connection.fetchval("SHOW synchronous_commit") == "off":
        await connection.execute("SET synchronous_commit = on")


async def _leave_as_it_is(connection: Connection) -> None:
    """The pool would otherwise spend a round trip on resetting a connection after every commit."""
