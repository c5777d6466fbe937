"""The blocking work on a store's SQLite file.

A commit appends a row to the log, or several if it is large: that is one synced write. Every so often the log is folded
into `records` and emptied. A tuple that is written and taken between two folds never reaches `records` at all, and
no fold is larger than the changes since the last one, so the file follows what is live without any long pause.

SQLite reads the whole of a record to compare its key, so a vast one, such as the outcome of taking a page of large
tuples, would slow every search that passes it. It is never folded: its row stays in the log until it changes.

The file is opened read-only until all of it has been read, so one that is refused is left as it was found: merely
closing a connection that may write would move the write-ahead file into it.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

from linda.errors import StoreError
from linda.limits import MIB
from linda.space.journal import Address, Changes
from linda.store import encoding
from linda.store.sqlite.format import explained
from linda.store.store import FORMAT, Unfolded, check_format

_FOLD_CHANGES = 5000  # a fold of this many takes some tens of milliseconds
_FOLD_COMMITS = 2000
_FOLD_BYTES = 4 * MIB
_WRITE_AHEAD_BYTES = 5 * MIB  # a little more than SQLite fills between two checkpoints
_ROWS_A_STATEMENT = 200  # `executemany` takes the GIL back for every row, which is slow beside a busy thread
_SHRINK_PAGES = 2000  # in one step
_SPARE_PAGES = 250  # which a busy log is about to use again
_RUN = 10_000
_APPEND = "INSERT INTO log (changes, checksum) VALUES (?, ?)"


class StoreFile:
    """An open store's file. Only one thread at a time may use it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._unfolded = Unfolded()
        self._log_bytes = self._log_commits = 0
        self._vast: dict[Address, tuple[int | None, Any]] = {}  # the number of each one's row in the log, and its value
        self._writable = False
        self._format = FORMAT
        self.is_tidy = True
        with explained("open", path):
            self._db = self._connect("rw" if Path(f"{path}-journal").exists() else "ro")  # a journal is rolled back
            try:
                self.id = self._check()
            except BaseException:
                self._db.close()
                raise

    @property
    def wants_folding(self) -> bool:
        return (
            self._unfolded.size >= _FOLD_CHANGES or self._log_commits >= _FOLD_COMMITS or self._log_bytes >= _FOLD_BYTES
        )

    def read(self) -> Iterator[encoding.Run]:
        """The whole map, in runs. It writes nothing, so a full disk is no obstacle."""
        with explained("read", self._path):
            self._read_log()
            for scope, kind, rows in self._scan():
                if overridden := self._unfolded.get((scope, kind)):
                    rows = [row for row in rows if row[2] not in overridden]
                if rows:
                    yield encoding.decode_records(rows)
            yield from encoding.surviving(self._unfolded)

    def allow_writing(self) -> None:
        """Reopen the file for writing. Call it only after a whole `read`, which loads the log that a fold needs."""
        if not self._writable:
            with explained("open", self._path):
                self._db.close()
                self._db = self._connect("rw")
                self._db.execute("PRAGMA synchronous = FULL")
                self._db.execute("PRAGMA fullfsync = ON")  # macOS otherwise leaves a commit in the drive's cache
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute(f"PRAGMA journal_size_limit = {_WRITE_AHEAD_BYTES}")
                self._db.execute("PRAGMA secure_delete = OFF")
            self._writable = True

    def upgrade(self) -> None:
        """Raise an older format, in one commit, so that an older server refuses the file from now on."""
        if self._format < FORMAT:
            with explained("upgrade", self._path):
                self._db.execute(f"PRAGMA user_version = {FORMAT}")
                with suppress(sqlite3.Error):
                    self._checkpoint()  # commands go by the header of the file itself
            self._format = FORMAT

    def append(self, changes: Changes, entry: encoding.Entry | None = None) -> None:
        """Commit changes. A caller that has encoded them gives their `entry`."""
        try:
            try:
                size = self._insert(changes, entry)
            except sqlite3.OperationalError:
                with suppress(sqlite3.Error):
                    self._checkpoint()
                size = self._insert(changes, entry)
        except sqlite3.Error as error:
            raise StoreError(f"cannot write to the store {self._path}: {error}; nothing was changed") from None
        for part in (changes,) if entry else encoding.parts(changes):
            self._unfolded.absorb(part)
        self._log_bytes += size
        self._log_commits += 1
        self.is_tidy = False

    def fold(self) -> None:
        """Move the log's changes into `records`. If this fails the log stays, and is folded later."""
        with explained("tidy", self._path):
            self._fold()
            self._shrink(_SPARE_PAGES)

    def tidy(self) -> None:
        """One step towards the smallest files, for when nothing else is going on."""
        with explained("tidy", self._path):
            self._fold()
            if self._shrink(0):
                self._checkpoint()
                self._db.execute(f"PRAGMA user_version = {self._format}")  # only a write cuts the write-ahead file
                self.is_tidy = True

    def close(self) -> None:
        self._db.close()

    def _connect(self, mode: str) -> sqlite3.Connection:
        uri = f"{self._path.absolute().as_uri()}?mode={mode}"
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    def _check(self) -> str:
        """Returns the store's id."""
        self._format = self._db.execute("PRAGMA user_version").fetchone()[0]  # the header may lag behind
        check_format(self._format, str(self._path))
        (verdict,) = self._db.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise encoding.Damaged(verdict.splitlines()[-1])
        match self._db.execute("SELECT value FROM meta WHERE name = 'id'").fetchone():
            case (str(id),):
                return id
        raise encoding.Damaged("it has no id")

    def _read_log(self) -> None:
        self._unfolded, self._log_bytes, self._log_commits = Unfolded(), 0, 0
        self._vast = {}
        for number, data, checksum in self._db.execute("SELECT * FROM log ORDER BY number").fetchall():
            self._unfolded.absorb(changes := encoding.decode_commit(data, checksum))
            if encoding.is_one_vast_record(changes, data):
                self._vast |= {address: (number, value) for address, value in changes.records()}
            self._log_bytes += len(data)
            self._log_commits += 1

    def _scan(self) -> Iterator[tuple[str, str, list[Any]]]:
        """All the records, in runs. It is one pass, since a damaged address would lead a search past sound ones."""
        with closing(self._db.execute("SELECT scope, kind, key, value, checksum FROM records")) as cursor:
            while rows := cursor.fetchmany(_RUN):
                for (scope, kind), run in groupby(rows, itemgetter(0, 1)):
                    yield scope, kind, list(run)

    def _insert(self, changes: Changes, entry: encoding.Entry | None) -> int:
        """Add changes to the log. Returns the bytes written."""
        if entry:
            self._db.execute(_APPEND, entry)
            return len(entry[0])
        size, vast = 0, {}
        with self._transaction():
            for part, each in encoding.encode_entries(changes):
                number = self._db.execute(_APPEND, each).lastrowid
                size += len(each[0])
                if encoding.is_one_vast_record(part, each[0]):
                    vast.update({address: (number, value) for address, value in part.records()})
        self._vast |= vast
        return size

    def _checkpoint(self) -> None:
        """Have SQLite use the write-ahead file again from its start, so that small commits need no new room."""
        self._db.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _fold(self) -> None:
        if not self._log_commits:
            return
        staying = {
            (scope, kind, key): (number, value)
            for (scope, kind, key), (number, value) in self._vast.items()
            if self._unfolded.get((scope, kind), {}).get(key, value) is value
        }
        with self._transaction():  # what frees pages comes first, so that the records can have them
            numbers = ", ".join(str(number) for number, _ in staying.values())
            self._db.execute(f"DELETE FROM log WHERE number NOT IN ({numbers})" if staying else "DELETE FROM log")
            for part in encoding.parts(self._unfolded):
                for (scope, kind), records in part.items():
                    if deleted := encoding.split(records)[0]:
                        self._delete(scope, kind, deleted)
            written = (
                encoding.encode_record(address, value)
                for address, value in self._unfolded.records()
                if value is not None and address not in staying
            )
            for rows in encoding.batches(written, _ROWS_A_STATEMENT):
                marks = ", ".join(["(?, ?, ?, ?, ?)"] * len(rows))
                self._db.execute(f"REPLACE INTO records VALUES {marks}", list(chain.from_iterable(rows)))
        self._unfolded, self._log_bytes, self._log_commits = Unfolded(), 0, 0
        self._vast = staying

    def _delete(self, scope: str, kind: str, keys: list[Any]) -> None:
        """Delete records. Most were never folded, which a number above the highest shows without a search."""
        these = "FROM records WHERE scope = ? AND kind = ?"
        (newest,) = self._db.execute(f"SELECT max(key) {these}", (scope, kind)).fetchone()
        if newest is None:
            return
        if type(newest) is int and set(map(type, keys)) == {int}:
            keys = list(filter(newest.__ge__, keys))
        for some in _batches(keys):
            self._db.execute(f"DELETE {these} AND key IN ({', '.join('?' * len(some))})", (scope, kind, *some))

    def _shrink(self, spare: int) -> bool:
        """Give a step's worth of free pages back to the file system. Returns whether that was all of them."""
        free: int = self._db.execute("PRAGMA freelist_count").fetchone()[0]
        if free > 2 * spare:
            self._db.executescript(f"PRAGMA incremental_vacuum({min(free - spare, _SHRINK_PAGES)})")
        return free - spare <= _SHRINK_PAGES

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        try:
            yield
            self._db.execute("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")


def _batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + _ROWS_A_STATEMENT] for start in range(0, len(items), _ROWS_A_STATEMENT))
