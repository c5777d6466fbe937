"""How many evaluators a pool should have.

An eval is a process, and may wait for another that has yet to start. So a pool keeps its usual number of evaluators
that are not waiting in a Linda call, at most; and starts more whenever all are waiting and jobs are left.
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
        self._place: dict[str, str] = {}  # in a cluster: where jobs are left
        self._surplus_since: float | None = None
        self._logged = -inf

    def shortage(self, children: list[Child]) -> int:
        """How many evaluators to start now. A pool that has had to grow before grows by more, up to its usual size."""
        room = self._most - len(children)
        if room > 0 and (missing := self._usual - sum(not child.finishing for child in children)) > 0:
            return min(missing, room)
        if not all(child.status.waiting for child in children):
            self._stuck_since = self._peek = None
            return 0
        connection = self._connect()
        if not knows_job_options(connection):  # an old server cannot say, so the pool keeps one evaluator to spare
            return int(connection.ready and room > 0)
        if room <= 0:
            self._warn_if_stuck()
        elif self._has_answer() and self._take_answer():
            return min(max(len(children) - self._usual, 1), self._usual, room)
        return 0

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

    def _warn_if_stuck(self) -> None:
        """Warn once jobs have been left for a while. They may be for a moment, as when a pool gives its own back."""
        now = monotonic()
        if self._stuck_since is None:
            if self._has_answer() and (space := self._take_answer()):
                self._stuck_since = now
                self._place = {"at": space} if self._connect().session.node else {}
        elif now - self._stuck_since >= _STUCK_FOR and self._has_answer(bound=self._most, timeout=0, **self._place):
            self._stuck_since = None
            if self._take_answer() and now - self._logged >= _LOG_EVERY:
                self._logged = now
                option = "max_processes" if self._orders.owner else "--max-processes"
                log.warning("evals are left, and all %d evaluators wait in Linda calls: raise %s", self._most, option)

    def _has_answer(self, **args: object) -> bool:
        """Ask the server whether jobs are left, unless that has been asked; and say whether it has answered."""
        if self._peek is None:
            args = {"peek": True, "timeout": _PEEK, "revision": protocol.TYPED_JOBS} | args
            self._peek = self._connect().post("work", self._orders.wanted | args)
            self._connect().flush()
        return self._peek.done

    def _take_answer(self) -> str | None:
        """A space that has jobs left, if any has."""
        assert self._peek is not None
        space: str | None = self._peek.result
        self._peek = None
        return space
