"""The clients that jobs use: those behind `current_job().space`, and whether any is waiting.

Evaluators lie beneath the clients, which start them. This file alone reaches up, and only when it is called.
"""

import sys
import threading
from collections.abc import Iterator
from typing import Any

from linda_client._io.connection import Connection
from linda_client._workers.orders import Orders


class JobClients:
    """An evaluator's clients for its jobs: a sync one, and an asyncio one for each loop. Each lasts from job to job."""

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._by_loop: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def space(self, name: str) -> Any:
        """A space of the client that suits the caller."""
        loop = asyncio._get_running_loop() if (asyncio := sys.modules.get("asyncio")) else None
        with self._lock:
            client = self._by_loop.get(loop)
            if client is None or (client._current is not None and client._current.closed):
                self._by_loop = {key: each for key, each in self._by_loop.items() if not (key and key.is_closed())}
                client = self._by_loop[loop] = self._make(loop is not None)
        return client.space(name)

    def take(self, loop: Any) -> Any:
        """Give up the client of a loop, or with None the sync one, to be closed. There may be none."""
        return self._by_loop.pop(loop, None)

    def _make(self, awaiting: bool) -> Any:
        client: Any
        if awaiting:
            from linda_client import aio

            client = aio.Client(self._orders.settings)
        else:
            from linda_client import _sync

            client = _sync.Client(self._orders.settings)
        client._owner = self._orders.owner or client._owner
        return client


def waits_since(moment: float) -> Iterator[Connection]:
    """A connection for each call of this process, made since a moment, that is waiting for something to happen."""
    from linda_client._api.client import live_connections

    try:
        connections = live_connections()
    except RuntimeError:  # a client was made meanwhile
        return
    for connection in connections:
        for session in connection.router.sessions:
            calls = list(session.calls.values())
            yield from (connection for call in calls if not call.done and call.started >= moment and call.may_wait)
