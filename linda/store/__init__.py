"""Making changes durable, and loading them again. Knows nothing of matching."""

from linda.errors import StoreError
from linda.store.memory import MemoryStore
from linda.store.store import Store


async def open_store(location: str) -> Store:
    if location == "memory":
        return MemoryStore()
    raise StoreError(f"{location!r} is not a store; use memory")
