"""The default store: one SQLite file, used by one server.

Handing a commit to a thread costs a lone caller a third of its speed, while a commit made on the event loop stalls
everyone if the disk is slow. So commits are made inline for as long as they have lately been quick, and small.
Housework always goes to the thread, and a commit waits for the step in progress.
"""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import monotonic

from linda.errors import StoreError
from linda.space.journal import Changes
from linda.space.records import Runs
from linda.store.encoding import Entry, encode_if_small
from linda.store.sqlite.file import StoreFile
from linda.store.sqlite.format import PRIVATE, appearing, create, explained, give_new_id, inspect, require_free
from linda.store.tokens import Token

log = logging.getLogger("linda.store")

_QUICK = 0.003  # seconds; commits that have lately taken longer go to the thread
_QUIET = 0.5  # seconds without a commit, after which the file is tidied
_HOUSEWORK_RETRY = 5.0


class SqliteKeyring:
    """The tokens of a SQLite store, through a connection of their own."""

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


class SqliteStore:
    """A `Store` in a SQLite file, which it locks against other servers."""

    def __init__(self, path: Path) -> None:
        path = path.expanduser().resolve()
        self._lock = _lock(path)
        try:
            with explained("open", path):
                if not inspect(path):
                    create(path)
            self._file = StoreFile(path)
        except BaseException:
            self._lock.close()
            raise
        self._path = path
        self._keyring: SqliteKeyring | None = None
        self.id: str = self._file.id
        self._loop = asyncio.get_running_loop()
        self._thread = ThreadPoolExecutor(1, "linda-store")
        self._pace = 0.0  # a moving average of a commit's duration
        self._housework: asyncio.Future[None] | None = None
        self._housework_after = self._quiet_after = 0.0
        self._alarm: asyncio.TimerHandle | None = None

    async def load(self) -> Runs:
        await self._finish_housework()
        return self._read()

    async def commit(self, changes: Changes) -> None:
        if self._housework is not None:
            await self._finish_housework()
        if not self.commit_now(changes):
            await self._loop.run_in_executor(self._thread, self._append, changes)
            self._plan_housework()

    def commit_now(self, changes: Changes) -> bool:
        if self._pace >= _QUICK or not (self._housework is None or self._housework.done()):
            return False
        if (entry := encode_if_small(changes)) is None:
            return False
        self._append(changes, entry)
        self._plan_housework()
        return True

    async def tokens(self) -> list[Token]:
        self._keyring = self._keyring or SqliteKeyring(self._path, "ro")
        return await self._keyring.tokens()

    async def close(self) -> None:
        if self._keyring is not None:
            await self._keyring.close()  # first, since only the last connection tidies the files away
        if self._alarm is not None:
            self._alarm.cancel()
        self._thread.shutdown()
        self._file.close()
        self._lock.close()

    def _read(self) -> Runs:
        yield from self._file.read()
        self._file.allow_writing()
        self._file.upgrade()

    def _append(self, changes: Changes, entry: Entry | None = None) -> None:
        started = monotonic()
        self._file.append(changes, entry)
        self._pace += (monotonic() - started - self._pace) / 8

    def _plan_housework(self) -> None:
        now = monotonic()
        if self._file.wants_folding and now >= self._housework_after:
            self._begin(self._file.fold)
        self._quiet_after = now + _QUIET
        self._alarm = self._alarm or self._loop.call_later(_QUIET, self._tidy_if_quiet)

    def _tidy_if_quiet(self) -> None:
        if self._file.is_tidy:
            self._alarm = None
            return
        wait = max(self._quiet_after, self._housework_after) - monotonic()
        if wait <= 0 and (self._housework is None or self._housework.done()):
            self._begin(self._file.tidy)
        self._alarm = self._loop.call_later(max(wait, 0.02), self._tidy_if_quiet)

    def _begin(self, work: Callable[[], None]) -> None:
        def attempt() -> None:
            try:
                work()
            except StoreError as error:
                log.warning("%s", error)
                self._housework_after = monotonic() + _HOUSEWORK_RETRY

        self._housework = self._loop.run_in_executor(self._thread, attempt)

    async def _finish_housework(self) -> None:
        self._quiet_after = monotonic() + _QUIET
        while housework := self._housework:
            await housework
            if self._housework is housework:
                self._housework = None


def _lock(path: Path) -> sqlite3.Connection:
    """Keep a second server out, by SQLite's own portable lock on a file beside the store. Death releases it."""
    try:
        if not Path(f"{path}.lock").exists():  # else it may be open in this process, whose locks a `close` would drop
            inspect(path)
            Path(f"{path}.lock").touch(PRIVATE)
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


def open_keyring(path: Path, may_create: bool) -> SqliteKeyring:
    path = path.expanduser().resolve()
    with explained("open", path):
        if not inspect(path):
            if not may_create:
                raise StoreError(f"there is no store at {path}; name it with --store")
            with closing(_lock(path)):
                if not inspect(path):
                    create(path)
    return SqliteKeyring(path, "rw")


def back_up(path: Path, copy: Path) -> None:
    """Copy a store as of one moment, whether or not it is being served. The copy appears only if it can be read.

    It gets a new id, so that clients which live through a restore learn that their recent work is gone.
    """
    with explained("back up", path):
        if not inspect(path):
            raise StoreError(f"there is no store at {path}; name it with --store")
        require_free(copy)
        with appearing(copy) as partial:
            with closing(sqlite3.connect(path)) as source:
                source.execute("VACUUM INTO ?", (str(partial.absolute()),))
            with closing(sqlite3.connect(partial)) as target:
                give_new_id(target)
            _verify(partial, path)


def _verify(copy: Path, original: Path) -> None:
    """SQLite copies a damaged value without noticing, and the time to learn of that is before the backup is needed."""
    try:
        with closing(StoreFile(copy)) as file:
            deque(file.read(), maxlen=0)
    except StoreError as error:
        raise StoreError(str(error).replace(str(copy), str(original))) from None
