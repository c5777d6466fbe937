"""Making changes durable, and loading them again. Knows nothing of matching."""

from pathlib import Path
from typing import TYPE_CHECKING

from linda.errors import StoreError
from linda.store.sqlite import store as sqlite
from linda.store.store import MemoryStore, Store
from linda.store.tokens import Keyring

if TYPE_CHECKING:
    from linda.store.postgres.store import PostgresStore


def is_shared(location: str) -> bool:
    """Whether a store is in PostgreSQL, where several servers may use it."""
    return location.startswith(("postgresql://", "postgres://"))


async def open_store(location: str) -> Store:
    """Open a store in order to serve it, which upgrades one of an older format."""
    if is_shared(location):
        from linda.store.postgres.upgrade import upgrade

        store = await _open_postgres(location, may_create=True)
        try:
            await upgrade(store.database)
        except BaseException:
            await store.close()
            raise
        return store
    return MemoryStore() if location == "memory" else sqlite.SqliteStore(_path(location))


async def open_keyring(location: str, may_create: bool) -> Keyring:
    """Open a store's tokens, whether or not it is being served."""
    if location == "memory":
        raise StoreError("a store in memory keeps no tokens; give that server one with --token")
    if is_shared(location):
        return await _open_postgres(location, may_create)
    return sqlite.open_keyring(_path(location), may_create)


async def back_up(location: str, copy: Path) -> None:
    """Copy a store to a new SQLite file."""
    if is_shared(location):
        from linda.store.postgres import transfer

        return await transfer.back_up(location, copy)
    return sqlite.back_up(_path(location).expanduser(), copy)


async def restore(copy: Path, location: str) -> None:
    """Make a new store from a backup."""
    if is_shared(location):
        from linda.store.postgres import transfer

        return await transfer.restore(copy, location)
    return sqlite.back_up(copy, _path(location).expanduser())


async def _open_postgres(url: str, may_create: bool) -> "PostgresStore":
    from linda.store.postgres.database import Database
    from linda.store.postgres.store import PostgresStore

    return PostgresStore(await Database.open(url, may_create))


def _path(location: str) -> Path:
    if "://" in location or not location:
        raise StoreError(f"a store is a file's path, memory or postgresql://…, not {location.partition('://')[0]!r}")
    return Path(location)
