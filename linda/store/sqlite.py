"""The default store: one SQLite file, used by one server.

Handing a commit to a thread costs a lone caller a third of its speed, while a commit made on the event loop stalls
everyone if the disk is slow. So commits are made inline for as long as they have lately been quick, and small.
"""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import monotonic

from linda.engine.recovery import Records
from linda.errors import StoreError
from linda.space.journal import Changes
from linda.store.file import StoreFile, inspect

log = logging.getLogger("linda.store")

_QUICK = 0.003  # seconds
_SMALL = 1000  # changes
_FOLD_RETRY = 5.0


class SqliteStore:
    def __init__(self, path: Path) -> None:
        path = path.expanduser().resolve()
        self._lock = _lock(path)
        try:
            self._file = StoreFile(path)
        except BaseException:
            self._lock.close()
            raise
        self.id: str = self._file.id
        self._thread = ThreadPoolExecutor(1, "linda-store")
        self._pace = 0.0  # a moving average of a commit's duration
        self._folding: asyncio.Future[None] | None = None
        self._fold_after = 0.0

    async def load(self) -> Records:
        await self._folded()
        return self._file.read()

    async def commit(self, changes: Changes) -> None:
        if self._folding is not None:
            await self._folded()
        if self._pace < _QUICK and len(changes) < _SMALL:
            self._append(changes)
        else:
            await self._aside(lambda: self._append(changes))
        if self._file.wants_folding and monotonic() >= self._fold_after:
            self._folding = self._aside(self._fold)

    async def close(self) -> None:
        await self._folded()
        self._thread.shutdown()
        self._file.close()
        self._lock.close()

    def _aside(self, work: Callable[[], None]) -> asyncio.Future[None]:
        return asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def _folded(self) -> None:
        if self._folding is not None:
            await self._folding
            self._folding = None

    def _append(self, changes: Changes) -> None:
        started = monotonic()
        self._file.append(changes)
        self._pace += (monotonic() - started - self._pace) / 8

    def _fold(self) -> None:
        try:
            self._file.fold()
        except StoreError as error:
            log.warning("%s", error)
            self._fold_after = monotonic() + _FOLD_RETRY


def _lock(path: Path) -> sqlite3.Connection:
    """Keep a second server out, by SQLite's own portable lock on a file beside the store. Death releases it."""
    try:
        if not Path(f"{path}.lock").exists():  # else it may be open in this process, whose locks a `close` would drop
            inspect(path)
        lock = sqlite3.connect(f"{path}.lock", timeout=0, isolation_level=None, check_same_thread=False)
    except (OSError, sqlite3.Error) as error:
        cause = "its folder does not exist" if not path.parent.is_dir() else error
        raise StoreError(f"cannot open the store {path}: {cause}") from None
    try:
        lock.execute("PRAGMA journal_mode = OFF")
        lock.execute("BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise StoreError(
                f"the store {path} is in use by another server; stop that, or use another --store"
            ) from None
        raise StoreError(f"cannot lock the store {path}: {error}") from None
    return lock


def back_up(path: Path, copy: Path) -> None:
    """Copy a store as of one moment, whether or not it is being served. The copy appears only when it is whole.

    It gets a new id, so that clients which live through a restore learn that their recent work is gone.
    """
    partial = copy.with_name(f"{copy.name}.partial")
    try:
        if not inspect(path):
            raise StoreError(f"there is no store at {path}; name it with --store")
        if copy.exists():
            raise StoreError(f"{copy} exists already, and a backup overwrites nothing")
        partial.unlink(missing_ok=True)
        with closing(sqlite3.connect(path)) as source:
            source.execute("VACUUM INTO ?", (str(partial),))
        with closing(sqlite3.connect(partial)) as target, target:
            target.execute("UPDATE meta SET value = lower(hex(randomblob(16))) WHERE name = 'id'")
        partial.replace(copy)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"cannot back up {path} to {copy}: {error}") from None
