"""The tables `nodes` and `owners`, as one node uses them.

A space changes hands in two ways only. Its owner gives it to its *heir*, after folding its log; or the owner's lease
runs out, by the database's clock, and another node buries it. Others may name an heir, but never take a space. A new
owner's row says `loaded` once it has read the space. All the spaces of a group move in one statement.
"""

import asyncio
import json
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from linda.effort import CHUNK
from linda.store.encoding import Run
from linda.store.postgres import records
from linda.store.postgres.database import BULK_PATIENCE, LEASE, Connection, confirm
from linda.store.postgres.store import PostgresStore, bury

RENEWAL = LEASE / 5


class Member(NamedTuple):
    """A node, as the registry has it."""

    fence: int
    url: str | None  # None for a writer that serves nobody
    left: float  # seconds of its lease
    leaving: bool
    load: dict[str, Any]

    @property
    def is_well(self) -> bool:
        return self.url is not None and self.left > LEASE - 2 * RENEWAL


class Duty(NamedTuple):
    """A space that this node owns, and has yet to load or to give to its heir."""

    space: str
    loaded: bool
    heir: int | None


class Registry:
    def __init__(self, store: PostgresStore) -> None:
        self._store, self._database = store, store.database

    async def join(self, url: str) -> None:
        """Register this node. It takes the spaces of any earlier node at its address, which must have ended."""
        async with self._database.alone() as connection:
            earlier = await connection.fetch("SELECT fence FROM linda.nodes WHERE url = $1", url)
            fence = await self._store.join(connection, url)
            for (former,) in earlier:
                await connection.execute(
                    "UPDATE linda.owners SET node = $2, loaded = false WHERE node = $1", former, fence
                )
                await bury(connection, former)
            await connection.execute("NOTIFY linda")
        self._store.begin(fence)

    async def renew(self, load: dict[str, Any], leaving: bool = False) -> bool:
        """Renew the lease, even if it has run out. Returns False if another node has buried this one."""
        async with self._database.connection(reserved=True) as connection:
            renewed = await connection.fetchval(
                """UPDATE linda.nodes SET expires = greatest(expires, clock_timestamp() + $2 * interval '1 s'),
                load = $3, leaving = $4 WHERE fence = $1 RETURNING true""",
                *(self._store.fence, LEASE, json.dumps(load), leaving),
                timeout=LEASE,
            )
        return bool(renewed)

    async def survey(self) -> tuple[float, list[Member], list[Duty], bool]:
        """The database's time, the nodes, this one's spaces that it must load or give, and whether any has no owner."""
        async with self._database.connection() as connection:
            time = await connection.fetchval("SELECT extract(epoch FROM clock_timestamp())::float8", timeout=LEASE)
            members = await _members(connection)
            rows = await connection.fetch(
                """SELECT space, loaded, heir, node FROM linda.owners
                WHERE (node IS NULL OR heir IS NOT NULL OR NOT loaded) AND coalesce(node, $1) = $1""",
                self._store.fence,
            )
            duties = [Duty(*tuple(row)[:3]) for row in rows if row["node"] is not None]
            if duties:  # a failover must not undo a move after this node has begun to serve the space
                await confirm(connection)
        return time, members, duties, len(duties) < len(rows)

    async def owners(self, spaces: Collection[str] | None = None) -> dict[str, int | None]:
        async with self._database.connection() as connection:
            return await _owners(connection, spaces)

    async def assign(self, spaces: Collection[str]) -> dict[str, int | None]:
        """The owners of these spaces. Each new one goes to the node that has the fewest."""
        owners = await self.owners(spaces)
        if len(owners) < len(spaces):
            async with self._database.alone() as connection:
                new = set(spaces) - (await _owners(connection, spaces)).keys()
                await self._assign(connection, [[space] for space in sorted(new)])
                owners = await _owners(connection, spaces)
        return owners

    async def co_locate(self, group: set[str], spaces: Collection[str]) -> None:
        """Have these spaces come to a group, unless it is leaving or has left: two nodes must not swap for ever."""
        fence = self._store.fence
        async with self._database.alone() as connection:
            staying = "SELECT count(*) FROM linda.owners WHERE space = any($1) AND node = $2 AND heir IS NULL"
            if await connection.fetchval(staying, list(group), fence) == len(group):
                changed = await connection.fetchval(
                    """INSERT INTO linda.owners (space, node) SELECT unnest($1::text[]), $2
                    ON CONFLICT (space) DO UPDATE SET heir = $2 WHERE owners.node != $2 AND owners.heir IS NULL
                    RETURNING true""",
                    *(list(spaces), fence),
                )
                if changed:
                    await connection.execute("NOTIFY linda")

    async def give(self, spaces: Collection[str], heir: int) -> None:
        """Make spaces their heir's. A repeat skips any that has come back unloaded, since it may be in a new group."""
        await self._store.fold()
        async with self._database.alone() as connection:
            await connection.execute(
                """UPDATE linda.owners SET node = (SELECT fence FROM linda.nodes WHERE fence = $3), heir = NULL,
                loaded = false WHERE space = any($1) AND node = $2 AND loaded""",
                *(list(spaces), self._store.fence, heir),
            )
            await connection.execute("NOTIFY linda")

    async def read(self, spaces: Collection[str]) -> tuple[list[Run], int]:
        """The records of these spaces, and a number that no node has had before."""
        async with self._database.connection("read") as connection:
            rows = await records.read(connection, spaces)
            number = await _number(connection) if rows else 0
        return await records.decode(rows), number

    async def number(self) -> int:
        async with self._database.connection() as connection:
            return await _number(connection)

    async def mark_loaded(self, spaces: Collection[str]) -> None:
        async with self._database.alone() as connection:
            await connection.execute(
                "UPDATE linda.owners SET loaded = true WHERE space = any($1) AND node = $2",
                *(list(spaces), self._store.fence),
            )

    async def directory(self) -> tuple[list[str], dict[str, str]]:
        async with self._database.connection("read") as connection:
            listed = await records.listed(connection)
            await confirm(connection)
        return listed

    async def take_over(self, may_bury: bool) -> None:
        """Bury the nodes whose lease has run out, and share out the spaces that have no owner."""
        async with self._database.alone() as connection:
            if may_bury:
                overdue = "SELECT fence FROM linda.nodes WHERE expires < clock_timestamp() AND fence != $1 FOR UPDATE"
                for (fence,) in await connection.fetch(overdue, self._store.fence):
                    await bury(connection, fence)
            empty = "NOT EXISTS (SELECT FROM linda.records WHERE home = space)"
            await connection.execute(f"DELETE FROM linda.owners WHERE node IS NULL AND {empty}", timeout=BULK_PATIENCE)
            orphans = await connection.fetch("SELECT space FROM linda.owners WHERE node IS NULL ORDER BY space")
            names = (await records.listed(connection))[1] if orphans else {}
            groups: dict[str, list[str]] = {}
            for (space,) in orphans:
                groups.setdefault(names.get(space, space), []).append(space)
            await self._assign(connection, groups.values())

    async def _assign(self, connection: Connection, groups: Iterable[list[str]]) -> None:
        counts = Counter(dict(await connection.fetch("SELECT node, count(*) FROM linda.owners GROUP BY node")))
        willing = [member.fence for member in await _members(connection) if member.is_well and not member.leaving]
        chosen: dict[str, int] = {}
        for number, group in enumerate(groups if willing else (), 1):
            fence = min(willing, key=lambda fence: (counts[fence], fence != self._store.fence))
            counts[fence] += len(group)
            chosen |= dict.fromkeys(group, fence)
            if not number % CHUNK:
                await asyncio.sleep(0)
        await connection.execute(
            """INSERT INTO linda.owners (space, node) SELECT * FROM unnest($1::text[], $2::bigint[])
            ON CONFLICT (space) DO UPDATE SET node = excluded.node, heir = NULL, loaded = false""",
            *(list(chosen), list(chosen.values())),
            timeout=BULK_PATIENCE,
        )
        if chosen:
            await connection.execute("NOTIFY linda")


async def _number(connection: Connection) -> int:
    """A new number. A sequence logs only some steps, so without `confirm` a promoted standby could repeat it."""
    number: int = await connection.fetchval("SELECT nextval('linda.numbers')")
    await confirm(connection)
    return number


async def _members(connection: Connection) -> list[Member]:
    rows = await connection.fetch(
        """SELECT fence, url, extract(epoch FROM expires - clock_timestamp())::float8, leaving, load
        FROM linda.nodes ORDER BY url"""
    )
    return [Member(fence, url, left, leaving, json.loads(load)) for fence, url, left, leaving, load in rows]


async def _owners(connection: Connection, spaces: Collection[str] | None) -> dict[str, int | None]:
    if spaces is None:
        return dict(await connection.fetch("SELECT space, node FROM linda.owners"))
    return dict(await connection.fetch("SELECT space, node FROM linda.owners WHERE space = any($1)", list(spaces)))
