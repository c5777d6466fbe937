"""The page of shared memory on which an evaluator shows its pool what it is doing.

The evaluator writes, and the pool looks now and then. So a short job costs no system call and wakes nobody, and the
page can still be read when its writer holds the GIL, or is dead. A look may catch a line half written: the pool acts
only on what it sees twice, or sees while the process is frozen.
"""

import mmap
import os
import sys
from contextlib import suppress
from enum import IntEnum
from struct import Struct
from typing import NamedTuple, Self

_PHASE, _WAITING = 0, 1  # a byte each
_PIDS, _PIDS_AT = Struct("QQ"), 8
_NOTE, _NOTE_AT = Struct("2000s"), 24
_LINE, _LINES_AT = Struct("=BQdd?256p1024s"), 2024


class Phase(IntEnum):
    """How far an evaluator is in its life."""

    STARTING = 0
    READY = 1
    LEAVING = 2  # of its own accord, or as it was told
    FAILED = 3  # to start; the note says why
    REFUSED = 4  # by the server, for its token; the note says how


FREE, HELD, SYNC, ASYNC = range(4)
"""The kinds of line. A claim is merely held before its job comes, and while its outcome is reported."""


class Line(NamedTuple):
    """One claim of an evaluator."""

    kind: int
    tx: int
    limit: float  # seconds, or 0
    started: float  # by the wall clock
    placed: bool  # whether requests about it must name its space, as in a cluster
    space: str
    id: str


class Status:
    """One evaluator's page, with a line for each job that it may run at once, and one for the claim that it awaits."""

    def __init__(self, concurrency: int, source: int | str = -1) -> None:
        """`source` is a file descriptor, on Windows a name, or -1 for a page that no other process sees."""
        self.source = source
        size = _size(concurrency)
        if sys.platform == "win32":
            self._page = mmap.mmap(-1, size, source if isinstance(source, str) else None)
        else:
            self._page = mmap.mmap(int(source), size)
        self._offsets = range(_LINES_AT, size, _LINE.size)

    @classmethod
    def shared(cls, concurrency: int) -> Self:
        """A new page for a child process. A `source` that is a descriptor is the caller's to close."""
        if sys.platform == "win32":
            return cls(concurrency, f"linda-{os.urandom(16).hex()}")
        descriptor = -1
        if hasattr(os, "memfd_create"):  # a container may have no folder to write in
            with suppress(OSError):
                descriptor = os.memfd_create("linda-status")
        if descriptor < 0:
            import tempfile

            descriptor, path = tempfile.mkstemp()
            os.unlink(path)
        os.ftruncate(descriptor, _size(concurrency))
        return cls(concurrency, descriptor)

    @property
    def phase(self) -> int:
        """A `Phase`."""
        return self._page[_PHASE]

    @phase.setter
    def phase(self, phase: int) -> None:
        self._page[_PHASE] = phase

    @property
    def waiting(self) -> bool:
        """Whether it has jobs, and all of them are waiting in Linda calls."""
        return bool(self._page[_WAITING])

    @waiting.setter
    def waiting(self, waiting: bool) -> None:
        self._page[_WAITING] = waiting

    @property
    def pids(self) -> tuple[int, ...]:
        """Of the evaluator, which on Windows may be behind a launcher, and of its guardian; or zeros."""
        return _PIDS.unpack_from(self._page, _PIDS_AT)

    @pids.setter
    def pids(self, pids: tuple[int, ...]) -> None:
        _PIDS.pack_into(self._page, _PIDS_AT, *pids)

    @property
    def note(self) -> str:
        """Why it has ended; or, while it starts, what to say if it should die."""
        return _text(_NOTE.unpack_from(self._page, _NOTE_AT)[0])

    @note.setter
    def note(self, text: str) -> None:
        _NOTE.pack_into(self._page, _NOTE_AT, text.encode(errors="backslashreplace"))

    def write(
        self, index: int, kind: int, tx: int, limit: float, started: float, placed: bool, space: str, id: str
    ) -> None:
        """Fill in a line."""
        _LINE.pack_into(self._page, self._offsets[index], kind, tx, limit, started, placed, space.encode(), id.encode())

    def mark(self, index: int, kind: int) -> None:
        """Change only a line's kind."""
        self._page[self._offsets[index]] = kind

    def clear(self) -> None:
        """Free every line."""
        for at in self._offsets:
            self._page[at] = FREE

    def lines(self) -> list[Line]:
        """The lines that are in use."""
        rows = [_LINE.unpack_from(self._page, at) for at in self._offsets if self._page[at]]
        return [Line._make((*row[:5], _text(row[5]), _text(row[6]))) for row in rows]

    def running(self) -> list[Line]:
        """The lines of the jobs whose functions are running."""
        return [line for line in self.lines() if line.kind > HELD]


def _size(concurrency: int) -> int:
    return _LINES_AT + (concurrency + 1) * _LINE.size


def _text(padded: bytes) -> str:
    return padded.rstrip(b"\0").decode(errors="replace")
