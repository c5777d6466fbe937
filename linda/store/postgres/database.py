"""Reaching PostgreSQL's primary: connections, transactions and the schema. No message here quotes a password.

Nothing may be acknowledged, or acted on, before the synchronous standby has it. PostgreSQL does not ensure that alone:

- A commit waits for the standby only if its transaction wrote something. A repeated write that finds its work done
  waits for nobody, so it must `confirm`.
- A commit whose wait is cancelled succeeds, with a warning. `Database.connection` turns that warning into `Away`.
- Such a commit is visible to others, as is one whose wait a restart ended. So a reader must `confirm` what it will act
  on, over the connection on which it read.

A connection on which anything failed is closed at once. asyncpg's pool would first wait for it to answer, which a
silent one never does, so it is not used. A timeout or a demotion closes all the other connections too.
"""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, Self, TypeAlias
from weakref import WeakSet

import asyncpg

from linda.errors import StoreError
from linda.store.postgres.address import Address
from linda.store.postgres.errors import KNOWN, Away, cause_of, is_passing, is_refusal
from linda.store.store import FORMAT, check_format

Connection: TypeAlias = Any

LEASE = 5.0
"""Seconds. The time that a dead node's spaces go unserved, against the longest pause that a live one survives."""

PATIENCE = 2 * LEASE  # for a statement; after this its connection is taken for dead
BULK_PATIENCE = 60.0  # for one that handles many rows
_CONNECTIONS = 7  # for commits, folds, rounds, routing, two loads and notifications; the lease has one more
_LOCK = 0x4C4E4441  # "LNDA": the advisory lock under which the schema and the registry change

# These override the role's and the server's settings. They are set after connecting, as PgBouncer requires.
_SETTINGS = {
    "default_transaction_isolation": "read committed",
    "client_min_messages": "warning",
    "idle_in_transaction_session_timeout": f"{LEASE:.0f}s",  # frees the locks of a node that froze or was cut off
    "lock_timeout": f"{LEASE + 1:.0f}s",  # ends abandoned retries, which would pile up behind a waiting commit
    "idle_session_timeout": "0",
    "transaction_timeout": "0",
}
_CONFIGURE = """
    SELECT set_config(name, wanted, false)
    FROM unnest($1::text[], $2::text[]) AS settings(name, wanted) WHERE current_setting(name, true) IS NOT NULL
"""
_STATE = "SELECT current_setting('transaction_read_only')::boolean, current_setting('synchronous_commit')"

NODE_FORMAT = 'format integer NOT NULL DEFAULT 1 CONSTRAINT "the store has format 2; upgrade Linda" CHECK (format >= 2)'
"""A column of `nodes`. A node of format 1 that has lost its lease would join again without looking at `meta`."""

_SCHEMA = f"""
    CREATE TABLE linda.meta (id text NOT NULL, format integer NOT NULL);
    CREATE SEQUENCE linda.numbers;
    CREATE TABLE linda.nodes (
        fence bigint PRIMARY KEY, url text, expires timestamptz NOT NULL, folded bigint NOT NULL DEFAULT 0,
        leaving boolean NOT NULL DEFAULT false, load text NOT NULL DEFAULT '{{}}', {NODE_FORMAT}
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


class Database:
    """The connections to one store's primary, which may move between hosts."""

    id: str

    def __init__(self, url: str) -> None:
        self._address = Address(url, LEASE)
        self.name = self._address.name
        self._hosts = deque(self._address.hosts)  # the likeliest primary first
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        self._reserved_slot = asyncio.Semaphore()
        self._open: set[Connection] = set()
        self._idle: deque[Connection] = deque()  # used in turn, so that none idles until a firewall forgets it
        self._unconfirmed: WeakSet[Connection] = WeakSet()
        self._closed = False

    @classmethod
    async def open(cls, url: str, may_create: bool = True) -> Self:
        database = cls(url)
        try:
            await database._prepare(may_create)
        except BaseException:
            database.close()
            raise
        return database

    def close(self) -> None:
        self._closed = True
        self._discard(*self._open)

    @asynccontextmanager
    async def connection(self, verb: str = "use", reserved: bool = False) -> AsyncIterator[Connection]:
        """A connection to the primary. Its commits count only once the block has ended without an error.

        The `reserved` one is for the lease, which must not wait for any other to be free.
        """
        async with self._reserved_slot if reserved else self._slots:
            connection = self._take_idle() or await self._connect(verb)
            try:
                yield connection
                if connection in self._unconfirmed:
                    raise self._error(Away, verb, "a commit was cancelled while it waited for the synchronous standby")
            except BaseException as error:
                lost = connection.is_closed()  # asyncpg may raise anything if that happened in the middle of a call
                self._discard(connection)
                if isinstance(error, TimeoutError | asyncpg.ReadOnlySQLTransactionError):
                    self._discard(*self._open)
                    self._hosts.rotate(-1)  # a former primary may still take itself for one
                if isinstance(error, KNOWN):
                    raise self._error(
                        Away if lost or is_passing(error) else StoreError, verb, cause_of(error)
                    ) from None
                if lost and isinstance(error, Exception) and not isinstance(error, StoreError):
                    raise self._error(Away, verb, "the connection was closed") from None
                raise
            self._idle.append(connection)

    @asynccontextmanager
    async def transaction(self, verb: str = "use", patience: float = PATIENCE) -> AsyncIterator[Connection]:
        """`patience` is for the commit. After an error the connection is closed, which rolls the transaction back."""
        async with self.connection(verb) as connection:
            await connection.execute("BEGIN")
            yield connection
            await connection.execute("COMMIT", timeout=patience)

    @asynccontextmanager
    async def alone(self, verb: str = "use", patience: float = PATIENCE) -> AsyncIterator[Connection]:
        """A transaction beside which no other node changes the registry. What it reads is confirmed too."""
        async with self.transaction(verb, patience) as connection:
            await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
            yield connection
            await confirm(connection)

    async def _prepare(self, may_create: bool) -> None:
        async with self.alone("open") if may_create else self.connection("open") as connection:
            if await connection.fetchval("SELECT to_regclass('linda.meta')") is None:
                if not may_create:
                    raise StoreError(f"there is no store at {self.name}; name it with --store")
                # IF NOT EXISTS would need the right to create schemas, even when this one exists.
                if await connection.fetchval("SELECT to_regnamespace('linda')") is None:
                    await connection.execute("CREATE SCHEMA linda")
                await connection.execute(_SCHEMA)
                await connection.execute("INSERT INTO linda.meta VALUES ($1, $2)", secrets.token_hex(16), FORMAT)
            self.id, format = await connection.fetchrow("SELECT id, format FROM linda.meta")
            check_format(format, self.name)

    def _take_idle(self) -> Connection | None:
        while self._idle:
            if not (connection := self._idle.popleft()).is_closed():
                return connection
            self._discard(connection)
        return None

    async def _connect(self, verb: str) -> Connection:
        causes, kind = {}, StoreError
        for host in list(self._hosts):
            try:
                connection = await self._connect_to(host)
            except (*KNOWN, ValueError) as error:
                causes[host], kind = cause_of(error), kind if is_refusal(error) else Away
                continue
            if connection is None:
                causes[host], kind = "it is read-only, as a standby is", Away
                continue
            self._hosts.rotate(-self._hosts.index(host))
            self._open.add(connection)
            if self._closed:
                self._discard(connection)
            return connection
        if len(causes) > 1:  # a host that is not in the name is a piece of a password that was not percent-encoded
            causes = {host: f"{host}: {cause}" if host in self.name else cause for host, cause in causes.items()}
        raise self._error(kind, verb, "; ".join(causes.values()))

    async def _connect_to(self, host: str) -> Connection | None:
        """A connection that is ready for use, or None if the host takes no writes."""
        settings = {"application_name": "linda"}
        connection = await self._address.connect(host, command_timeout=PATIENCE, server_settings=settings)
        try:
            async with asyncio.timeout(LEASE):
                await connection.execute("SET statement_timeout = 0")
                read_only, durability = await connection.fetchrow(_STATE)
                # Set even if it is right already, so that a change to the server's configuration cannot weaken it.
                settings = _SETTINGS | {"synchronous_commit": durability if durability == "remote_apply" else "on"}
                await connection.execute(_CONFIGURE, list(settings), list(settings.values()))
        except BaseException:
            connection.terminate()
            raise
        if read_only:
            connection.terminate()
            return None
        connection.add_log_listener(self._note_warning)
        return connection

    def _note_warning(self, connection: Connection, message: Any) -> None:
        """Note a commit that the standby has not confirmed. The warning's text is localised, so its source is used."""
        if message.server_source_function == "SyncRepWaitForLSN":
            self._unconfirmed.add(connection)

    def _discard(self, *connections: Connection) -> None:
        for connection in connections:
            self._open.discard(connection)
            connection.terminate()

    def _error(self, kind: type[StoreError], verb: str, cause: str) -> StoreError:
        return kind(self._address.without_passwords(f"cannot {verb} the store at {self.name}: {cause}"))


async def confirm(connection: Connection) -> None:
    """Make this transaction's commit wait until the standby has everything that is visible now.

    Locking a row writes to the write-ahead log, which the standby receives in order, and it changes no data.
    """
    await connection.execute("SELECT FROM linda.meta FOR NO KEY UPDATE")
