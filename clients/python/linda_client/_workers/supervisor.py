"""The thread that keeps a pool: it starts evaluators, replaces those that end, and has jobs stopped.

It glances at each evaluator's status page twenty times a second, and does nothing for a job that it never sees.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from linda.errors import InvalidRequest, LindaError, Unauthorized
from linda_client._io.bell import Bell
from linda_client._io.sync_connection import BlockingConnection
from linda_client._warnings import log
from linda_client._workers.children import Child, ProcessChild
from linda_client._workers.orders import FINISH, GO, QUIT, TO_END, Orders
from linda_client._workers.sizing import Sizer
from linda_client._workers.status import Phase
from linda_client._workers.stopping import Stopper

_GLANCE, _QUICK_GLANCE = 0.05, 0.005
_AFTER_DEATH, _AFTER_FAILED_START = 0.1, 1.0  # seconds before another evaluator is started
_TO_EXIT = 10.0  # seconds for the exit handlers and threads of an evaluator that has done its last job


class Supervisor:
    """One run of a pool. Other threads and signal handlers only `order`, and read."""

    def __init__(self, orders: Orders, usual: int, most: int, spawn: Callable[[Orders], Child]) -> None:
        self._orders, self._usual, self._spawn_one = orders, usual, spawn
        self._children: list[Child] = []
        self._connection: BlockingConnection | None = None
        self._sizer, self._stopper = Sizer(orders, usual, most, self._connect), Stopper(self._connect)
        self._bell = Bell()
        self._wanted: set[str] = set()
        self._given: set[str] = set()
        self._spawned = 0
        self._spawn_at = self._kill_at = 0.0
        self._strays: dict[int, float] = {}
        self.prepared = threading.Event()
        """Set once the first evaluators are all ready, or the pool has ended."""
        self.refusal: LindaError | None = None
        """Why the pool has ended by itself."""
        self.thread = threading.Thread(target=self._run, name="linda-pool", daemon=True)

    def start(self) -> None:
        """Start the first evaluators. They take no job before the order to go."""
        try:
            for _ in range(self._usual):
                self._spawn()
        except BaseException:
            self.order(QUIT)
            raise
        finally:
            self.thread.start()

    def order(self, order: str) -> None:
        """Have all the evaluators told to go, to finish or to quit."""
        self._wanted.add(order)
        self._bell.ring()

    @property
    def _is_ending(self) -> bool:
        return FINISH in self._given or QUIT in self._given

    def _run(self) -> None:
        try:
            while self._children or not self._is_ending:
                self._glance()
                self._bell.wait(_QUICK_GLANCE if self._stopper.doomed or self._kill_at else _GLANCE)
        finally:
            self.prepared.set()
            for child in self._children:
                child.kill()
                child.close()
            if self._connection is not None:
                self._connection.close()

    def _glance(self) -> None:
        self._pass_on_orders()
        with suppress(LindaError):  # the pool's own connection reports a new store to one call, and then works again
            self._stopper.look(self._children)
        for child in self._children[:]:
            if (status := child.poll()) is not None:
                self._bury(child, status)
            else:
                self._hurry(child)
        self._reap()
        if not self.prepared.is_set() and all(child.status.phase == Phase.READY for child in self._children):
            self.prepared.set()
        if GO in self._given and not self._is_ending and self.refusal is None:
            with suppress(LindaError):
                self._resize()

    def _pass_on_orders(self) -> None:
        for order in (GO, FINISH, QUIT):
            if order in self._wanted and order not in self._given:
                self._given.add(order)
                self._kill_at = monotonic() + TO_END if order == QUIT else self._kill_at
                for child in self._children:
                    child.tell(order)

    def _resize(self) -> None:
        for child in self._sizer.surplus(self._children):
            child.finishing = True
            child.tell(FINISH)
        serving = [child for child in self._children if child.status.phase != Phase.LEAVING]
        if monotonic() >= self._spawn_at:
            try:
                for _ in range(self._sizer.shortage(serving)):
                    self._spawn().tell(GO)
            except OSError as error:
                log.warning("an evaluator could not be started: %s", error)
                self._spawn_at = monotonic() + _AFTER_FAILED_START

    def _spawn(self) -> Child:
        spaces = self._orders.spaces
        first = self._spawned % (len(spaces) or 1)  # so that the processes do not all begin with the same space
        self._spawned += 1
        self._children.append(self._spawn_one(self._orders._replace(spaces=spaces[first:] + spaces[:first])))
        return self._children[-1]

    def _hurry(self, child: Child) -> None:
        """Kill an evaluator that has had its time to end."""
        now = monotonic()
        if child.status.phase > Phase.READY:
            child.leaving_since = child.leaving_since or now
            if now - child.leaving_since >= _TO_EXIT:
                log.warning("evaluator %d is kept from ending by a thread or an exit handler; killing it", child.pid)
                self._kill(child)
        if 0 < self._kill_at <= now:
            self._kill(child)

    def _kill(self, child: Child) -> None:
        child.kill()
        if child in self._children:
            self._bury(child, child.poll() or 0)

    def _bury(self, child: Child, status: int) -> None:
        phase, note = child.status.phase, child.status.note
        stopped = self._stopper.doomed.pop(child, None) is not None
        if isinstance(child, ProcessChild):
            if phase <= Phase.READY or child.status.running():
                child.end_programs()
            child.status.clear()  # which tells its guardian that nothing is left to do
            self._strays |= dict.fromkeys(filter(None, [*child.strays, child.status.pids[1]]), monotonic() + TO_END)
        child.close()
        self._children.remove(child)
        if phase == Phase.REFUSED:
            if self.refusal is None and self._orders.owner is not None:  # a worker hears it from `running`
                log.error("the evaluators have stopped: %s", note)
            self._end_for(Unauthorized(note))
        elif self._is_ending or stopped or phase == Phase.LEAVING:
            pass
        elif phase == Phase.READY:
            log.warning("evaluator %d ended with status %d; starting another", child.pid, status)
            self._spawn_at = monotonic() + _AFTER_DEATH
        else:
            died = f"{note or 'an evaluator cannot start'}: its process ended with status {status}"
            self._note_failed_start(note if phase == Phase.FAILED else died)

    def _note_failed_start(self, cause: str) -> None:
        if GO in self._given:
            log.warning("%s; starting another evaluator", cause)
            self._spawn_at = monotonic() + _AFTER_FAILED_START
        else:
            self._end_for(InvalidRequest(cause))

    def _end_for(self, refusal: LindaError) -> None:
        self.refusal = self.refusal or refusal
        self.order(FINISH if GO in self._given else QUIT)

    def _reap(self) -> None:
        """Process 1 inherits every orphan. A worker reaps them all, and a pool in a user's program only its own."""
        if sys.platform != "linux":
            return
        for pid, until in list(self._strays.items()):
            with suppress(ChildProcessError):
                if os.waitpid(pid, os.WNOHANG)[0]:
                    until = 0
            if until <= monotonic():
                del self._strays[pid]
        with suppress(ChildProcessError):
            while self._orders.owner is None and (dead := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                if any(child.pid == dead.si_pid for child in self._children):
                    break
                os.waitpid(dead.si_pid, 0)

    def _connect(self) -> BlockingConnection:
        """The pool's own connection, which is made when a job first needs watching."""
        if self._connection is None:
            self._connection = BlockingConnection(self._orders.settings._replace(reconnect=None), at_once=False)
        return self._connection
