"""Tokens as a store keeps them: by their hash. They are random and long, so a plain SHA-256 is enough."""

import hashlib
import json
import secrets
from typing import Any, NamedTuple, Protocol, Self


class Token(NamedTuple):
    digest: str
    name: str
    rights: list[tuple[str, str]]  # a glob, and "read", "write" or "admin"
    made: float
    revoked: float | None = None  # it stays, so that revoking the last token does not open the server

    def row(self) -> tuple[Any, ...]:
        return self.digest, self.name, json.dumps(self.rights), self.made, self.revoked

    @classmethod
    def of(cls, row: Any) -> Self:
        digest, name, rights, made, revoked = row
        return cls(digest, name, [(glob, right) for glob, right in json.loads(rights)], made, revoked)


class Keyring(Protocol):
    """A store's tokens, which can be changed whether or not it is being served."""

    async def tokens(self) -> list[Token]: ...

    async def put(self, token: Token) -> None:
        """Add a token, or replace the one with its digest."""

    async def clear(self) -> None: ...

    async def close(self) -> None: ...


def new_secret() -> str:
    return "linda_" + secrets.token_hex(24)


def digest_of(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()
