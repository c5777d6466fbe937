"""Named locks behind a context manager, for a backup and a migration."""

import asyncio
from contextlib import asynccontextmanager

from linda_client import aio


@asynccontextmanager
async def locked(ts, name):
    await ts.in_("mutex", name)
    try:
        yield
    finally:
        await ts.out("mutex", name)


async def backup(ts, tables):
    async with locked(ts, "schema"), locked(ts, "data"):
        return dict(tables)


async def migrate(ts, tables):
    async with locked(ts, "schema"), locked(ts, "data"):
        tables["users"] = ["id", "name"]


async def main():
    async with aio.connect() as client:
        ts = client.space("maintenance")
        for name in ("schema", "data"):
            await ts.out("mutex", name)
        tables = {"users": ["id"]}
        copy, _ = await asyncio.gather(backup(ts, tables), migrate(ts, tables))
        assert "users" in copy


asyncio.run(main())
