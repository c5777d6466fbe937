"""Making changes durable, and loading them again. Knows nothing of matching."""

from pathlib import Path

from linda.errors import StoreError
from linda.store.memory import MemoryStore
from linda.store.sqlite import SqliteStore
from linda.store.store import Store


async def open_store(location: str) -> Store:
    if location == "memory":
        return MemoryStore()
    if "://" in location or not location:
        raise StoreError(f"a store is a file's path or memory, not {location.partition('://')[0]!r}")
    return SqliteStore(Path(location))
