"""The store that keeps nothing: the engine's memory is all there is."""

import secrets

from linda.space.journal import Changes
from linda.store.tokens import Token


class MemoryStore:
    def __init__(self) -> None:
        self.id = f"memory-{secrets.token_hex(8)}"

    async def load(self) -> None:
        return None

    async def commit(self, changes: Changes) -> None:
        raise AssertionError("an engine that was given no records journals nothing")

    async def tokens(self) -> list[Token]:
        return []

    async def close(self) -> None:
        pass
