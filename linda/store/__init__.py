"""Making changes durable, and loading them again. Knows nothing of matching."""

from pathlib import Path

from linda.errors import StoreError
from linda.store import sqlite
from linda.store.memory import MemoryStore
from linda.store.store import Store
from linda.store.tokens import Keyring


async def open_store(location: str) -> Store:
    return MemoryStore() if location == "memory" else sqlite.SqliteStore(_path(location))


async def open_keyring(location: str, may_create: bool) -> Keyring:
    if location == "memory":
        raise StoreError("a store in memory keeps no tokens; give that server one with --token")
    return sqlite.open_keyring(_path(location), may_create)


def _path(location: str) -> Path:
    if "://" in location or not location:
        raise StoreError(f"a store is a file's path or memory, not {location.partition('://')[0]!r}")
    return Path(location)
