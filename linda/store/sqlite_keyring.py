"""The tokens of a SQLite store, through a connection of their own."""

import sqlite3
from pathlib import Path

from linda.store.format import explained
from linda.store.tokens import Token


class SqliteKeyring:
    def __init__(self, path: Path, mode: str) -> None:
        self._path = path
        with explained("open", path):
            self._db = sqlite3.connect(f"{path.absolute().as_uri()}?mode={mode}", uri=True, isolation_level=None)

    async def tokens(self) -> list[Token]:
        with explained("read", self._path):
            return list(map(Token.of, self._db.execute("SELECT * FROM tokens").fetchall()))

    async def put(self, token: Token) -> None:
        with explained("write to", self._path):
            self._db.execute("REPLACE INTO tokens VALUES (?, ?, ?, ?, ?)", token.row())

    async def clear(self) -> None:
        with explained("write to", self._path):
            self._db.execute("DELETE FROM tokens")

    async def close(self) -> None:
        self._db.close()
