"""Starting one of the client's threads, and waking one from anywhere."""

import threading
from collections.abc import Callable
from contextlib import suppress


def start_daemon(target: Callable[[], object], name: str) -> None:
    """Start a thread that does not keep the program from ending."""
    threading.Thread(target=target, name=name, daemon=True).start()


class Bell:
    """An event that a signal handler may set. `threading.Event` has a lock inside, on which that can deadlock."""

    def __init__(self) -> None:
        self._silent = threading.Lock()
        self._silent.acquire()

    def ring(self) -> None:
        if self._silent.locked():
            with suppress(RuntimeError):  # another thread was quicker
                self._silent.release()

    def wait(self, timeout: float) -> bool:
        """Whether it has rung since the last wait that heard it."""
        return self._silent.acquire(timeout=timeout)
