"""A real server inside the user's process, with evaluators that start when they are first needed."""

import atexit
import os
import threading
from collections.abc import Callable

from linda.server.server import ServerThread
from linda_client._workers.pool import Evaluators


class Embedding:
    def __init__(self, store: str | os.PathLike[str]) -> None:
        self.server = ServerThread(os.fspath(store))
        self._lock = threading.RLock()  # a signal handler may make an eval too
        self._pid = os.getpid()
        self.url = self.server.url
        self.evaluators: list[Evaluators] = []
        """Those now running: the user's own, or else the ones started on demand."""
        atexit.register(self.close)

    def demand(self, make: Callable[[None], Evaluators]) -> None:
        with self._lock:
            if not self.evaluators:
                make(None).start()

    def close(self) -> None:
        atexit.unregister(self.close)
        if os.getpid() == self._pid:
            for evaluators in list(self.evaluators):
                evaluators.stop()
            self.server.stop()
