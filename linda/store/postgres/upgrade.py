"""Raising the format of a store in PostgreSQL. It is one transaction, so a kill leaves one format or the other."""

import asyncio

from linda.errors import StoreError
from linda.store.postgres.database import BULK_PATIENCE, LEASE, NODE_FORMAT, Connection, Database
from linda.store.postgres.store import bury
from linda.store.store import FORMAT

_LOOK = LEASE / 20  # seconds between looks at the older nodes' leases
_LEASED = "SELECT fence, expires, url FROM linda.nodes WHERE expires > clock_timestamp() ORDER BY url"


async def upgrade(database: Database) -> None:
    """Raise an older format, once no node has a lease. Raises `StoreError` if one shows that it is alive.

    A node that was killed has its lease for a few seconds more, so only a renewal counts as a sign of life.
    """
    first_seen = None
    while True:
        async with database.alone("upgrade", BULK_PATIENCE) as connection:
            if (format := await format_of(connection)) == FORMAT:
                return None
            if not (leases := list(map(tuple, await connection.fetch(_LEASED)))):
                return await raise_format(connection)
        first_seen = first_seen or set(leases)
        if not first_seen.issuperset(leases):
            nodes = ", ".join(url or "one without an address" for _, _, url in leases)
            raise StoreError(
                f"the store at {database.name} has format {format}, and nodes of an older Linda are serving it "
                f"({nodes}); stop them all, and then start this one, which upgrades it to format {FORMAT}"
            )
        await asyncio.sleep(_LOOK)


async def format_of(connection: Connection) -> int:
    """The store's format, as it is now."""
    format: int = await connection.fetchval("SELECT format FROM linda.meta")
    return format


async def raise_format(connection: Connection) -> None:
    """Inside `alone`: bring an older format up to date. Its nodes are buried, since one may only be frozen."""
    if await format_of(connection) < FORMAT:
        for (fence,) in await connection.fetch("SELECT fence FROM linda.nodes"):
            await bury(connection, fence)
        await connection.execute(f"ALTER TABLE linda.nodes ADD COLUMN {NODE_FORMAT}")
        await connection.execute("UPDATE linda.meta SET format = $1", FORMAT)
