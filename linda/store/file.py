"""The SQLite file: its format, and the blocking work on it.

    meta     the store's id
    records  the durable map, as of the last fold
    log      the commits since then, one row each

A commit appends one row to the log, whatever it changes: that is one synced write. Every so often the log is folded
into `records` and emptied. A tuple that is written and taken between two folds never reaches `records` at all, and
no fold is larger than the changes since the last one, so the file follows what is live without any long pause.
"""

import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from linda.errors import StoreError
from linda.limits import MIB
from linda.space.journal import Changes
from linda.store import encoding
from linda.store.store import FORMAT, check_format

_APPLICATION = 0x4C4E4441  # "LNDA", in the header of every store
_FOLD_CHANGES = 5000  # a fold of this many takes some tens of milliseconds
_FOLD_COMMITS = 2000
_FOLD_BYTES = 4 * MIB
_ROWS_A_STATEMENT = 200  # `executemany` takes the GIL back for every row, which is slow beside a busy thread
_VACUUM_PAGES = 2000
_RUN = 10_000

_SCHEMA = f"""
    CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL);
    CREATE TABLE log (number INTEGER PRIMARY KEY, changes BLOB NOT NULL, checksum INTEGER NOT NULL);
    CREATE TABLE records (
        scope TEXT NOT NULL, kind TEXT NOT NULL, key NOT NULL, value BLOB NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (scope, kind, key)
    ) WITHOUT ROWID;
    PRAGMA application_id = {_APPLICATION};
    PRAGMA user_version = {FORMAT};
"""


class StoreFile:
    """Used by one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unfolded: Changes = {}
        self._log_bytes = self._log_commits = 0
        with self._explained("open"):
            fresh = not inspect(path)
            self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            try:
                self._prepare(fresh)
            except BaseException:
                self._db.close()
                raise

    @property
    def wants_folding(self) -> bool:
        return (
            len(self._unfolded) >= _FOLD_CHANGES or self._log_commits >= _FOLD_COMMITS or self._log_bytes >= _FOLD_BYTES
        )

    def read(self) -> Iterator[tuple[str, str, list[Any], list[Any]]]:
        """The whole map, in runs. It writes nothing, so a full disk is no obstacle."""
        with self._explained("read"):
            self._read_log()
            overridden = {address[:2] for address in self._unfolded}
            for scope, kind in self._kinds():
                query = "SELECT key, value, checksum FROM records WHERE scope = ? AND kind = ? ORDER BY key"
                with closing(self._db.execute(query, (scope, kind))) as cursor:
                    while rows := cursor.fetchmany(_RUN):
                        if (scope, kind) in overridden:
                            rows = [row for row in rows if (scope, kind, row[0]) not in self._unfolded]
                        if rows:
                            yield scope, kind, *encoding.decode_run(rows)
            yield from encoding.runs_of(self._unfolded)

    def append(self, changes: Changes) -> None:
        data, checksum = encoding.sealed(encoding.flattened(changes))
        try:
            self._db.execute("INSERT INTO log (changes, checksum) VALUES (?, ?)", (data, checksum))
        except sqlite3.Error as error:
            self._make_room()
            raise StoreError(f"cannot write to the store {self._path}: {error}; nothing was changed") from None
        self._unfolded.update(changes)
        self._log_bytes += len(data)
        self._log_commits += 1

    def fold(self) -> None:
        """If this fails the log simply stays, and is folded later."""
        deleted = [address for address, value in self._unfolded.items() if value is None]
        written = [
            (*address, *encoding.sealed(value)) for address, value in self._unfolded.items() if value is not None
        ]
        self._log_bytes = self._log_commits = 0
        with self._explained("tidy"), self._transaction():
            for (scope, kind), keys in encoding.grouped(deleted).items():
                for some in _batches(keys):
                    marks = ", ".join("?" * len(some))
                    self._db.execute(
                        f"DELETE FROM records WHERE scope = ? AND kind = ? AND key IN ({marks})", (scope, kind, *some)
                    )
            for rows in _batches(written):
                marks = ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
                self._db.execute(f"REPLACE INTO records VALUES {marks}", list(chain.from_iterable(rows)))
            self._db.execute("DELETE FROM log")
        self._unfolded = {}
        self._shrink()

    def close(self) -> None:
        self._db.close()

    def _prepare(self, fresh: bool) -> None:
        db = self._db
        if fresh:
            db.execute("PRAGMA auto_vacuum = INCREMENTAL")
            db.executescript(f"BEGIN; {_SCHEMA} INSERT INTO meta VALUES ('id', '{secrets.token_hex(16)}'); COMMIT;")
        check_format(db.execute("PRAGMA user_version").fetchone()[0], str(self._path))  # the header may lag behind
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # macOS otherwise leaves a commit in the drive's cache
        db.execute(f"PRAGMA journal_size_limit = {8 * MIB}")
        db.execute("PRAGMA secure_delete = OFF")
        (self.id,) = db.execute("SELECT value FROM meta WHERE name = 'id'").fetchone()

    def _read_log(self) -> None:
        self._unfolded, self._log_bytes, self._log_commits = {}, 0, 0
        for data, checksum in self._db.execute("SELECT changes, checksum FROM log ORDER BY number").fetchall():
            self._unfolded.update(encoding.unflattened(encoding.unsealed(data, checksum)))
            self._log_bytes += len(data)
            self._log_commits += 1

    def _kinds(self) -> Iterator[tuple[str, str]]:
        query = "SELECT scope, kind FROM records WHERE (scope, kind) > (?, ?) ORDER BY scope, kind LIMIT 1"
        last = ("", "")
        while last := self._db.execute(query, last).fetchone():
            yield last

    def _shrink(self) -> None:
        """Give free pages back to the file system, but for those that the log is about to use again."""
        with suppress(sqlite3.Error):
            (free,) = self._db.execute("PRAGMA freelist_count").fetchone()
            if free > _VACUUM_PAGES // 4:
                self._db.executescript(f"PRAGMA incremental_vacuum({min(free - _VACUUM_PAGES // 8, _VACUUM_PAGES)})")

    def _make_room(self) -> None:
        """After a checkpoint the write-ahead file is used again from its start, so small commits need no new room."""
        with suppress(sqlite3.Error):
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    @contextmanager
    def _explained(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise StoreError(f"cannot {verb} the store {self._path}: {error}") from None
        except (sqlite3.DatabaseError, encoding.Damaged) as error:
            raise StoreError(f"the store {self._path} is damaged ({error}); restore it from a backup") from None


def inspect(path: Path) -> bool:
    """Whether there is a store at `path`. Anything else there is refused, by its header alone and so untouched."""
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except FileNotFoundError:
        return False
    if not header:
        return False
    if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != _APPLICATION:
        raise StoreError(f"{path} is not a Linda store; choose another file with --store")
    check_format(int.from_bytes(header[60:64]), str(path))
    return True


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _ROWS_A_STATEMENT] for start in range(0, len(items), _ROWS_A_STATEMENT))
