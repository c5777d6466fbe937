"""One server's use of a PostgreSQL store.

A server writes under a *fence*: the number of its row in `nodes`, which is new each time that it joins. Every row of
its log refers to that row, so once others have deleted it, the database itself refuses the server's commits.

The rows of a log are numbered, so a commit whose outcome is unknown is made again until the database confirms it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import chain

import asyncpg

from linda.errors import StoreError
from linda.limits import MIB
from linda.space.journal import Changes
from linda.space.records import Runs
from linda.store import encoding
from linda.store.postgres import records
from linda.store.postgres.database import BULK_PATIENCE, LEASE, PATIENCE, Connection, Database, confirm
from linda.store.postgres.errors import Away
from linda.store.store import FORMAT, Fenced, Unfolded
from linda.store.tokens import Token

_FOLD_CHANGES, _FOLD_COMMITS, _FOLD_BYTES = 10_000, 5000, 8 * MIB  # what others must fold before they can take over
_RETRY = 0.1
_LISTED_A_SECOND = 400  # records, on a very slow database
_APPEND = """
    INSERT INTO linda.log SELECT $1, $2, $3, $4
    WHERE NOT EXISTS (SELECT FROM linda.nodes WHERE fence = $1 AND folded >= $2)
    ON CONFLICT DO NOTHING RETURNING true
"""
FENCED = "this node's lease ran out, and its groups have gone to others"


class PostgresStore:
    """A `Store` in PostgreSQL, which is also its `Keyring`."""

    def __init__(self, database: Database) -> None:
        self.database, self.id = database, database.id
        self.fence = 0
        self.persistent = True
        """Whether to wait for a database that is away. A server that is stopping does not."""
        self._commits = self._folded = self._bytes = 0
        self._unfolded = Unfolded()
        self._confirmed_tokens: list[Token] | None = None
        self._folding = asyncio.Lock()
        self._housework: asyncio.Task[None] | None = None

    async def join(self, connection: Connection, url: str | None) -> int:
        """Enter a new row in `nodes`. It counts once the caller has committed, and called `begin`."""
        fence: int = await connection.fetchval(
            """INSERT INTO linda.nodes (fence, url, expires, format)
            VALUES (nextval('linda.numbers'), $1, clock_timestamp() + $2 * interval '1 s', $3) RETURNING fence""",
            *(url, LEASE, FORMAT),
        )
        return fence

    def begin(self, fence: int) -> None:
        """Start an empty log, under the fence that `join` returned."""
        self.fence, self._unfolded = fence, Unfolded()
        self._commits = self._folded = self._bytes = 0

    async def load(self) -> Runs:
        """The whole store, as of one moment. A node loads only its own groups instead."""
        async with self.database.transaction("read") as connection:
            await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            await connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            rows, logged = await records.read(connection), await records.logged(connection)
        return chain(records.runs(rows, logged), encoding.surviving(logged))

    async def commit(self, changes: Changes) -> None:
        if not self.fence:
            async with self.database.connection() as connection:
                fence = await self.join(connection, None)
            self.begin(fence)
        listed = Changes({run: changes[run] for run in changes if run[1] in records.LISTED})
        rest = Changes({run: changes[run] for run in changes if run not in listed}) if listed else changes
        entry = encoding.encode_if_small(rest)
        entries = (
            [entry] if entry else await asyncio.to_thread(lambda: [each for _, each in encoding.encode_entries(rest)])
        )
        size = sum(len(data) for data, _ in entries)
        fence, first, timeout = self.fence, self._commits + 1, PATIENCE + size / MIB

        async def append() -> None:
            whole = partial(self.database.transaction, patience=timeout)
            async with (whole if listed or len(entries) > 1 else self.database.connection)("write to") as connection:
                try:
                    for number, each in enumerate(entries, first):
                        is_new = await connection.fetchval(_APPEND, fence, number, *each, timeout=timeout)
                except asyncpg.ForeignKeyViolationError:
                    raise Fenced(FENCED) from None
                if not is_new:
                    await confirm(connection)
                elif listed:
                    await records.apply(connection, listed, PATIENCE + listed.size / _LISTED_A_SECOND)

        await self._insist(append)
        self._commits += len(entries)
        self._bytes += size
        self._unfolded.absorb(rest)
        if self._wants_folding:
            self.tidy_soon()

    def commit_now(self, changes: Changes) -> bool:
        return False

    async def fold(self) -> None:
        """Move all that this server has committed so far from its log into `records`."""
        async with self._folding:
            if self._folded == self._commits:
                return
            fence, changes, upto = self.fence, self._unfolded, self._commits
            self._unfolded, self._bytes = Unfolded(), 0
            try:
                async with self.database.transaction("tidy") as connection:
                    await self._fold(connection, fence, changes, upto)
            except BaseException:
                if fence == self.fence:
                    changes.absorb(self._unfolded)
                    self._unfolded = changes
                raise
            if fence == self.fence:
                self._folded = upto

    def tidy_soon(self) -> None:
        """Fold in the background, unless that is being done."""
        if self._housework is None or self._housework.done():
            self._housework = asyncio.create_task(self.tidy(), name="linda-fold")

    async def tidy(self) -> None:
        """Fold if possible. If that fails the log stays, and is folded later."""
        with suppress(StoreError):
            await self.fold()

    async def tokens(self) -> list[Token]:
        async with self.database.connection("read") as connection:
            tokens = await read_tokens(connection)
            if tokens != self._confirmed_tokens:
                await confirm(connection)
        self._confirmed_tokens = tokens
        return tokens

    async def put(self, token: Token) -> None:
        async with self.database.connection("write to") as connection:
            await connection.execute(
                "INSERT INTO linda.tokens VALUES ($1, $2, $3, $4, $5) ON CONFLICT (digest) DO UPDATE SET revoked = $5",
                *token.row(),
            )

    async def clear(self) -> None:
        async with self.database.connection("write to") as connection:
            await connection.execute("DELETE FROM linda.tokens")
            await confirm(connection)

    async def close(self) -> None:
        if self._housework is not None:
            await asyncio.wait([self._housework], timeout=LEASE)
            self._housework.cancel()
        if self.fence:
            with suppress(StoreError, TimeoutError):  # others do it, when the lease has run out
                async with asyncio.timeout(LEASE), self.database.alone() as connection:
                    await bury(connection, self.fence)
        self.database.close()

    @property
    def _wants_folding(self) -> bool:
        commits = self._commits - self._folded
        return self._unfolded.size >= _FOLD_CHANGES or commits >= _FOLD_COMMITS or self._bytes >= _FOLD_BYTES

    async def _fold(self, connection: Connection, fence: int, changes: Changes, upto: int) -> None:
        """Fold under a shared lock on the node's row, so that commits and renewals go on but nobody can bury it."""
        if not await connection.fetchval("SELECT true FROM linda.nodes WHERE fence = $1 FOR KEY SHARE", fence):
            raise Fenced(FENCED)
        await records.fold(connection, fence, changes, upto)
        await connection.execute("UPDATE linda.nodes SET folded = $2 WHERE fence = $1", fence, upto)

    async def _insist(self, append: Callable[[], Awaitable[None]]) -> None:
        """Repeat a commit until the database says how it went."""
        in_doubt = False
        while True:
            try:
                return await append()
            except Away as away:
                if not self.persistent:
                    raise Fenced(str(away)) from None
                in_doubt = True
                await asyncio.sleep(_RETRY)
            except StoreError as error:
                if in_doubt:  # an earlier try may have committed, so the requests must not be told that they failed
                    raise Fenced(str(error)) from None
                raise


async def read_tokens(connection: Connection) -> list[Token]:
    return list(map(Token.of, await connection.fetch("SELECT * FROM linda.tokens ORDER BY digest", timeout=LEASE)))


async def bury(connection: Connection, fence: int) -> None:
    """Inside `alone`: end a node's right to write, and make what it wrote ready for others to load."""
    if await connection.fetchval("SELECT true FROM linda.nodes WHERE fence = $1 FOR UPDATE", fence):
        await records.fold(connection, fence)
        await connection.execute("UPDATE linda.owners SET loaded = false WHERE node = $1", fence, timeout=BULK_PATIENCE)
        await connection.execute("DELETE FROM linda.nodes WHERE fence = $1", fence, timeout=BULK_PATIENCE)
        await connection.execute("NOTIFY linda")
