"""What makes a SQLite file a store: creating one, recognising one, and saying what is wrong with one.

meta     the store's id
records  the durable map, as of the last fold
log      the commits since then, one row each unless they are large
tokens   who may use it
"""

import os
import secrets
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from linda.errors import StoreError
from linda.store.encoding import Damaged
from linda.store.store import FORMAT, check_format

PRIVATE = 0o600
"""The mode of a new store or backup. SQLite gives its journals the mode of their database."""

_MAGIC = b"SQLite format 3\0"
_APPLICATION = 0x4C4E4441  # "LNDA", in the header of every store
_WRITE_AHEAD = 2  # in byte 18 of the header, once a store has been served
_CIRCUMSTANCES = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOLFS", "PERM", "PROTOCOL", "READONLY", "TOOBIG")

_SCHEMA = f"""
    PRAGMA auto_vacuum = INCREMENTAL;
    BEGIN;
    CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE log (number INTEGER PRIMARY KEY, changes BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE records (
        scope TEXT NOT NULL, kind TEXT NOT NULL, key NOT NULL, value BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (scope, kind, key)
    ) WITHOUT ROWID;
    CREATE TABLE tokens (
        digest TEXT PRIMARY KEY, name TEXT NOT NULL, rights TEXT NOT NULL, made REAL NOT NULL, revoked REAL
    );
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {{format}};
    COMMIT;
    PRAGMA journal_mode = WAL;
"""


def create(path: Path, format: int = FORMAT) -> None:
    """Make an empty store."""
    with explained("create", path), appearing(path) as partial, closing(sqlite3.connect(partial)) as db:
        db.executescript(_SCHEMA.format(format=format))
        give_new_id(db)


def give_new_id(db: sqlite3.Connection) -> None:
    with db:
        db.execute("REPLACE INTO meta VALUES ('id', ?)", (secrets.token_hex(16),))


def require_free(copy: Path) -> None:
    """Raise `StoreError` unless a backup can be made at this path."""
    if copy.exists():
        raise StoreError(f"{copy} exists already, and a backup overwrites nothing")
    if not copy.parent.is_dir():
        raise StoreError(f"cannot write {copy}: its folder does not exist")


@contextmanager
def appearing(path: Path) -> Iterator[Path]:
    """Gives a file to build a store in. It becomes `path` only when it is whole, wherever a crash may fall."""
    partial = Path(f"{path}.partial")
    _remove(partial, "", "-journal", "-wal", "-shm")
    try:
        partial.touch(PRIVATE, exist_ok=False)
        yield partial
        _remove(path, "-wal", "-shm")  # of a store that was deleted; SQLite would replay them into this one
        partial.replace(path)
        _sync_folder(path.parent)
    finally:
        _remove(partial, "", "-journal", "-wal", "-shm")


def inspect(path: Path) -> bool:
    """Whether there is a store at `path`. Anything else there is refused, by its header alone and so untouched."""
    if not path.exists():
        return False
    header = _header(path)
    if header == b"":
        return False
    if not header or not header.startswith(_MAGIC) or int.from_bytes(header[68:72]) != _APPLICATION:
        raise StoreError(f"{path} is not a Linda store; choose another file with --store")
    check_format(int.from_bytes(header[60:64]), str(path))
    if header[18] != _WRITE_AHEAD and (ahead := Path(f"{path}-wal")).exists() and ahead.stat().st_size:
        raise StoreError(f"{path} is a backup, but {ahead} belongs to the store that it replaced; move that file away")
    return True


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Turn an error in the block into a `StoreError` that says whether the store is damaged."""
    try:
        yield
    except (OSError, sqlite3.Error, UnicodeError, Damaged) as error:
        if isinstance(error, OSError) or _is_circumstance(error):
            raise StoreError(f"cannot {verb} the store {path}: {error}") from None
        cause = ascii(" ".join(str(error).split())[:100])[1:-1]  # it may quote the damaged bytes
        raise StoreError(f"the store {path} is damaged ({cause}); restore it from a backup") from None


def _is_circumstance(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(_CIRCUMSTANCES)


def _header(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(100)


def _remove(path: Path, *suffixes: str) -> None:
    for suffix in suffixes:
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def _sync_folder(folder: Path) -> None:
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
