"""How many evaluators a pool should have.

An eval is a process, and may wait for another that has yet to start. So a pool keeps its usual number of evaluators
that are not waiting in a Linda call, at most; and starts one more whenever all are waiting and jobs are left.
"""

from collections.abc import Callable
from math import inf
from time import monotonic

from linda.wire import protocol
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.session import Call
from linda_client._warnings import log
from linda_client._workers.children import Child
from linda_client._workers.orders import Orders, knows_job_options

_SURPLUS_FOR = 3.0  # seconds, before the pool shrinks
_STUCK_FOR = 1.0  # seconds at the bound, before a warning and between two
_LOG_EVERY = 60.0
_PEEK = 1.0  # seconds that one look for jobs may wait


class Sizer:
    """Decides when a pool grows and shrinks."""

    def __init__(self, orders: Orders, usual: int, most: int, connect: Callable[[], BlockingConnection]) -> None:
        self._orders, self._usual, self._most, self._connect = orders, usual, most, connect
        self._peek: Call | None = None
        self._stuck_since: float | None = None
        self._surplus_since: float | None = None
        self._logged = -inf

    def wants_another(self, children: list[Child]) -> bool:
        """Whether to start an evaluator now."""
        now = monotonic()
        if len(children) < self._most and sum(not child.finishing for child in children) < self._usual:
            return True
        if not all(child.status.waiting for child in children):
            self._stuck_since = self._peek = None
            return False
        if self._stuck_since is None:
            self._stuck_since = now
            return False
        full = len(children) >= self._most
        if full and now - self._stuck_since < _STUCK_FOR:
            return False
        if not self._sees_jobs(full):
            return False
        self._stuck_since = now
        if full and now - self._logged >= _LOG_EVERY:
            self._logged = now
            option = "max_processes" if self._orders.owner else "--max-processes"
            log.warning("evals are left, and all %d evaluators wait in Linda calls: raise %s", self._most, option)
        return not full

    def surplus(self, children: list[Child]) -> list[Child]:
        """The evaluators that should end after their present jobs. Idle ones go first, and then the youngest."""
        free = [child for child in children if not (child.finishing or child.status.waiting)]
        if len(free) <= self._usual:
            self._surplus_since = None
        elif self._surplus_since is None:
            self._surplus_since = monotonic()
        elif monotonic() - self._surplus_since >= _SURPLUS_FOR:
            return sorted(free, key=lambda child: not child.status.running())[self._usual :]
        return []

    def _sees_jobs(self, full: bool) -> bool:
        connection = self._connect()
        if not knows_job_options(connection):  # an old server cannot say, so the pool keeps one evaluator to spare
            return connection.ready and not full
        if self._peek is None:
            args = {"peek": True, "bound": self._most if full else None, "timeout": _PEEK}
            self._peek = connection.post("work", self._orders.wanted | args | {"revision": protocol.JOB_OPTIONS})
            connection.flush()
        if not self._peek.done:
            return False
        found, self._peek = self._peek.result, None
        return found is not None
