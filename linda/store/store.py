"""What the server needs of a store: one durable map from (scope, kind, key) to plain data."""

import secrets
from typing import Protocol

from linda.errors import StoreError
from linda.space.journal import Changes
from linda.space.records import Runs
from linda.store.tokens import Token

FORMAT = 2
"""Rises whenever a table or a record changes so that an older server would misread it. See docs/storage.md.

The records of format 1 are read as they are. Only a server raises a store's format, since others may share the store
with an older server.
"""

SEQ_BITS = 32
"""In a cluster, a node's seqs begin with a number from the database, and end with this many bits of its own."""


class Fenced(StoreError):
    """This server may no longer write. That is no fault of any request: they are all made again, wherever is right."""


class Unfolded(Changes):
    """What the commits in a log come to. It counts its records as they come, since every commit asks for that."""

    _size = 0

    @property
    def size(self) -> int:
        return self._size

    def absorb(self, later: Changes) -> None:
        for run, records in later.items():
            known = self[run]
            self._size -= len(known)
            known.update(records)
            self._size += len(known)


class Store(Protocol):
    id: str
    """Made when the store is created. Clients compare it after reconnecting, to know that their data is still there."""

    async def load(self) -> Runs | None:
        """Everything committed so far, or None from a store that keeps nothing.

        The caller reads it to the end, at once: before the first commit, and again after one that failed.
        """

    async def commit(self, changes: Changes) -> None:
        """Apply all the changes or none, and return once they would survive a power cut. Raises `StoreError`."""

    def commit_now(self, changes: Changes) -> bool:
        """Commit without suspending if that will be quick, and return True. Otherwise do nothing, and return False."""

    async def tokens(self) -> list[Token]:
        """As they are now: `linda token` changes them from another process."""

    async def close(self) -> None: ...


def check_format(found: int, store: str) -> None:
    if found > FORMAT:
        raise StoreError(f"the store {store} has format {found}, and this Linda reads up to {FORMAT}; upgrade Linda")


class MemoryStore:
    """The store that keeps nothing: the engine's memory is all there is."""

    def __init__(self) -> None:
        self.id = f"memory-{secrets.token_hex(8)}"

    async def load(self) -> None:
        return None

    async def commit(self, changes: Changes) -> None:
        raise AssertionError("an engine that was given no records journals nothing")

    def commit_now(self, changes: Changes) -> bool:
        return False

    async def tokens(self) -> list[Token]:
        return []

    async def close(self) -> None:
        pass
