"""Noticing a fork that ran none of Python's hooks, as uWSGI's does.

The client checks before each call, so the check must be cheap. On Linux `getpid` is a system call, and the client
reads instead a page that the kernel zeroes in a child. Other systems compare process ids.
"""

import mmap
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_WIPE_ON_FORK = 18  # Linux's MADV_WIPEONFORK, which `mmap` does not name


def _page_wiped_on_fork() -> mmap.mmap | None:
    if sys.platform == "linux":
        page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
        with suppress(OSError):
            page.madvise(-1)
            return None  # an emulator that accepts any advice, and follows none
        with suppress(OSError):
            page.madvise(_WIPE_ON_FORK)
            return page
    return None


def notice_fork() -> None:
    """In a child that has not yet done so, let go of the parent's connections."""
    if (_page is None or not _page[0]) and _pid != os.getpid():
        with _locks.setdefault(os.getpid(), threading.RLock()):
            if _pid != os.getpid():
                for hook in _hooks:
                    hook()
                _mark()


def on_fork(hook: Callable[[], None]) -> None:
    """Have a function run in each forked child, before the child's first call."""
    _hooks.append(hook)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=hook)


def _mark() -> None:
    global _pid
    _pid = os.getpid()
    if _page is not None:
        _page[0] = 1


_pid = 0
_hooks: list[Callable[[], None]] = []
_page = _page_wiped_on_fork()
_locks: dict[int, "threading.RLock"] = {}  # by process, since a lock that was held during a fork stays held
_mark()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mark)
