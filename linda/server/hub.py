"""Drives the engine: gives it frames and the time, commits its changes, and only then lets its replies out.

There is at most one commit in flight. Whatever the engine does meanwhile, reads included, leaves with the next one.
If a commit fails, the engine is thrown away for one loaded from the store, and every connection is cut: clients send
their requests again, and the store's record of outcomes decides which of them happened.

Changes that can wait, such as expiries, ride on the next commit, or get one of their own within a second. No reply
depends on them, so if that one fails they are simply kept for the next.

In a cluster the engine starts empty, and its node gives it groups. No reply leaves while the node's lease is in doubt.
"""

import asyncio
from collections.abc import Callable, Coroutine
from math import inf
from time import monotonic
from typing import Any, Protocol

from linda.engine.engine import Batch, Engine
from linda.engine.routing import ClusterPlacement
from linda.engine.state.access import OPEN, Grant
from linda.engine.state.model import Connection
from linda.errors import EvalError, LindaError, StoreError, Unavailable
from linda.limits import Limits
from linda.real_time import time
from linda.server.logs import Complaints, log
from linda.space.journal import Changes
from linda.store.store import Fenced, Store

_RELOAD_PAUSE = 0.5
_CATCH_UP_EVERY = 1.0
_CLOCK_STEP = 0.1  # seconds by which the system's clock may differ from the engine's idea of it
_MOST_REFUSALS = 100_000


class Transport(Protocol):
    """What carries a connection: a WebSocket, a tunnel, or a plain HTTP request."""

    def deliver(self, replies: list[Any]) -> None:
        """Send replies."""

    def hang_up(self) -> None:
        """Close the connection."""


class Hub:
    """The driver of one engine and its store."""

    engine: Engine

    def __init__(self, store: Store, limits: Limits, max_memory: int | None, clustered: bool = False) -> None:
        self.limits = limits
        self.store = store
        self._max_memory = max_memory
        self._loop = asyncio.get_running_loop()
        self._epoch = time() - monotonic()  # so that setting the clock expires no lease
        self._ahead = 0.0  # seconds by which a test has put the calendar ahead of the system's clock
        self._transports: dict[Connection, Transport] = {}
        self._committing: asyncio.Task[None] | None = None
        self._last_writer: Connection | None = None
        self._alarm: asyncio.Handle | None = None
        self._alarm_at = inf
        self._postponed = Changes()
        self._performing: set[asyncio.Event] = set()
        self._clustered = clustered
        self._answering_until = inf
        self._pending_error: StoreError | None = None
        self.wanted = asyncio.Event()
        """The engine needs something of its node."""
        self.stopping = False
        self.serving = False
        self.complaints = Complaints()
        self.grant_of: Callable[[str], Grant | None] = lambda prefix: OPEN
        """The present rights of the token that has this prefix."""
        self.on_replied: Callable[[], None] | None = None
        self.crashed: asyncio.Future[None] = self._loop.create_future()

    def now(self) -> float:
        """The time by a steady clock."""
        return self._epoch + monotonic()

    @property
    def is_answering(self) -> bool:
        """Whether replies can leave."""
        return self.serving and self.now() < self._answering_until

    async def start(self) -> None:
        """Load the store, and begin to serve."""
        await self._load()
        self._catch_up()

    async def stop(self) -> None:
        """Stop serving. Sessions are not ended: their holds are in the store, for when the server is back."""
        self.serving, self.stopping = False, True
        if self._alarm is not None:
            self._alarm.cancel()
        if self._committing is not None:
            await asyncio.wait([self._committing])
        self._hang_up_all()

    def supervise(self, name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a task in the background. If it fails, the server stops, loudly."""

        def ended(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and isinstance(fault := task.exception(), Exception):
                self._crash(fault)

        task = self._loop.create_task(work, name=name)
        task.add_done_callback(ended)
        return task

    def connect(self, transport: Transport, grant: Grant, address: str) -> Connection:
        """Open a connection."""
        connection = Connection(grant, address, self.now())
        if self.serving:
            self._transports[connection] = transport
        else:
            self._loop.call_soon(transport.hang_up)
        return connection

    def receive(self, connection: Connection, data: bytes) -> None:
        """Act on a frame."""
        if self.serving and connection in self._transports:
            try:
                self.engine.receive(connection, data, self._read_clocks())
            except Exception:
                log.exception("a request met a fault in the server")
                self.engine.dispatcher.reject(
                    connection, LindaError("the request met a fault in the server; its log has the details")
                )
            self._flush(connection)

    def pace(self, connection: Connection, paused: bool) -> None:
        """Pause or resume a connection's requests."""
        if self.serving and connection in self._transports:
            self.engine.dispatcher.pace(connection, paused)
            self._loop.call_soon(self._ring)

    def reject(self, connection: Connection, error: LindaError) -> None:
        """End a connection with an error."""
        if self.serving and connection in self._transports:
            self.engine.dispatcher.reject(connection, error)
            self._flush()

    def expel(self, grant: Grant, error: LindaError) -> None:
        """End every connection of a token."""
        for connection in [connection for connection in self._transports if connection.grant is grant]:
            self.reject(connection, error)

    def disconnect(self, connection: Connection) -> None:
        """Note that a connection is lost."""
        if self._transports.pop(connection, None) is not None and self.serving:
            self.engine.disconnect(connection, self.now())
            self._flush()

    def act(self, change: Callable[[], object]) -> None:
        """Change the engine, and see to what comes of it."""
        if self.serving:
            self.engine.advance(self.now())
            self.engine.perform(change)
            self._flush()

    async def perform(self, change: Callable[[], object]) -> None:
        """Like `act`, but return only once the change is made, or the engine has been replaced."""
        made = asyncio.Event()

        def make() -> None:
            change()
            made.set()

        if self.serving:
            self._performing.add(made)
            self.act(make)
            await made.wait()
            self._performing.discard(made)

    def answer_until(self, deadline: float) -> None:
        """Let replies leave until a node's lease might end."""
        self._answering_until = max(self._answering_until, deadline)
        self.act(lambda: None)

    async def checkpoint(self) -> None:
        """Return once all that the engine has done so far is committed, or the engine has been replaced."""
        for _ in range(2):  # the commit in flight, and one with all that has happened since it began
            if self.serving:
                self._flush(everything=True)
            if self._committing is not None:
                await asyncio.wait([self._committing])

    async def advance(self, seconds: float) -> None:
        """Move the calendar on, for a test. It stops at each deadline, until all that is due there has happened."""
        while self.serving:
            self._ring()
            now, clock = self.now(), self.engine.state.clock
            if not clock.tasks and clock.calendar.next > clock.wall:
                if not seconds:
                    return await self.checkpoint()
                leap = min(seconds, clock.calendar.next - clock.wall)
                seconds, self._ahead = seconds - leap, self._ahead + leap
                self.engine.set_clock(now, now + clock.skew + leap)
            await asyncio.sleep(0)
        raise Unavailable("the server has stopped")

    async def start_afresh(self, why: str) -> None:
        """Replace the engine with an empty one, as a node must that has lost its lease."""
        self._pending_error = Fenced(why)
        await self.checkpoint()

    async def _load(self) -> None:
        records = [] if self._clustered else await self.store.load()
        placement = ClusterPlacement(self.wanted.set) if self._clustered else None
        if placement and hasattr(self, "engine"):  # a client may say hello before the node has joined again
            placement.roster = self.engine.state.placement.roster
        self._answering_until, self._pending_error = -inf if self._clustered else inf, None
        began, wall = self.now(), time() + self._ahead
        self.engine = Engine(began, self.store.id, records, self.limits, self._max_memory, placement, wall)
        self.engine.dispatcher.on_refusal, self.engine.state.schedules.grant_of = self._complain, self.grant_of
        self.engine.state.sessions.listening_since += self.now() - began  # no lease runs while a large store is read
        self.serving = not self.stopping
        self.wanted.set()

    def _read_clocks(self) -> float:
        """Returns the steady time. If the system's clock has jumped against it, the engine is told first."""
        now, wall = self._epoch + monotonic(), time() + self._ahead
        if abs(wall - now - self.engine.state.clock.skew) > _CLOCK_STEP:
            self.engine.set_clock(now, wall)
        return now

    def _complain(self, connection: Connection, op: str | None, error: LindaError) -> None:
        if isinstance(error, EvalError):
            return  # that is an eval's result, and nobody's mistake
        who = {
            "client": connection.session.name if connection.session else None,
            "token": connection.grant.name,
            "address": connection.address,
        }
        self.complaints.file(error.code, str(error), op=op and op[:50], **who)

    def _catch_up(self) -> None:
        """Once a second: end connections that never said hello, read the clocks, and commit what has waited."""
        overdue = self.now() - self.limits.idle_seconds
        for connection in [each for each in self._transports if not each.session and each.opened < overdue]:
            if "hello" in connection.stops:
                continue  # it has come, and waits its turn
            self.reject(connection, self.limits.exceeded("idle_seconds", "no hello has come"))
        if self.serving:
            if not self.is_answering:
                # Clients are not to blame for their silence while they get no answers.
                self.engine.state.sessions.listening_since = self.now() + _CATCH_UP_EVERY
            self._read_clocks()
            self._flush(everything=True)
        if not self.stopping:
            self._loop.call_later(_CATCH_UP_EVERY, self._catch_up)

    def _flush(self, sender: Connection | None = None, everything: bool = False) -> None:
        """Begin a commit, or send the replies if they need none. Then set the alarm for the engine's next deadline."""
        if self._committing is None:
            if everything or self.engine.needs_commit:
                self._begin_commit(sender)
            elif not self._clustered or self.now() < self._answering_until:
                self._deliver(*self.engine.drain_replies())
        if (deadline := self.engine.deadline) < self._alarm_at:
            if self._alarm is not None:
                self._alarm.cancel()
            self._alarm_at, delay = deadline, deadline - self.now()
            self._alarm = self._loop.call_later(delay, self._ring) if delay > 0 else self._loop.call_soon(self._ring)

    def _ring(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        self._alarm, self._alarm_at = None, inf
        if self.serving:
            try:
                self.engine.advance(self._read_clocks())
            except Exception as fault:
                self._crash(fault)
            else:
                self._flush()

    def _begin_commit(self, sender: Connection | None) -> None:
        """Commit on the loop's next turn, so that other clients can share the commit; or at once, for a lone writer."""
        batch, alone, self._last_writer = None, sender is not None and sender is self._last_writer, sender
        if alone and not (self._postponed or self._pending_error or self._clustered):
            batch = self.engine.drain(everything=True)
            try:
                if self.store.commit_now(batch.changes):
                    return self._deliver(batch.replies, batch.cut)
            except StoreError as error:
                self._pending_error = error
            except Exception as fault:
                return self._crash(fault)
        self._committing = self._loop.create_task(self._commit(batch), name="linda-commit")
        return None

    async def _commit(self, batch: Batch | None = None) -> None:
        urgent = batch is not None or self.engine.needs_commit
        try:
            await self._store(batch or self.engine.drain(everything=True), urgent)
        except Exception as fault:
            self._crash(fault)
        self._committing = None
        if self.serving:
            self._flush()

    async def _store(self, batch: Batch, urgent: bool) -> None:
        changes = batch.changes
        if self._postponed:
            self._postponed.absorb(changes)
            changes, self._postponed = self._postponed, Changes()
        try:
            if self._pending_error is not None:
                raise self._pending_error
            # A commit proves the lease too. Until its node has joined, an engine has neither lease nor groups.
            if changes or (batch.replies and -inf < self._answering_until <= self.now()):
                await self.store.commit(changes)
        except StoreError as error:
            if urgent or self._clustered:
                return await self._reload(batch, error)
            self._postponed = changes
        return self._deliver(batch.replies, batch.cut)

    async def _reload(self, failed: Batch, error: StoreError) -> None:
        """After a failed commit, cut every connection and load a new engine, which refuses that batch's requests."""
        log.error("%s", error)
        refusals = self.engine.dispatcher.refusals | dict.fromkeys(
            () if isinstance(error, Fenced) else failed.effects, error
        )
        refusals = dict(list(refusals.items())[-_MOST_REFUSALS:])  # the oldest are of clients that never came back
        self.serving = False
        self._hang_up_all()
        while not self.stopping:
            try:
                await self._load()
            except StoreError as still:
                log.error("%s", still)
                await asyncio.sleep(_RELOAD_PAUSE)
            else:
                self.engine.dispatcher.refusals = refusals
                return

    def _deliver(self, replies: dict[Connection, list[Any]], cut: list[Connection]) -> None:
        for connection, some in replies.items():
            if transport := self._transports.get(connection):
                transport.deliver(some)
        for connection in cut:
            if transport := self._transports.pop(connection, None):
                transport.hang_up()
        if self.on_replied and replies:
            self.on_replied()

    def _hang_up_all(self) -> None:
        self.engine.close()
        for made in self._performing:
            made.set()
        transports, self._transports = self._transports, {}
        for transport in transports.values():
            transport.hang_up()

    def _crash(self, fault: Exception) -> None:
        self.serving = False
        if not self.crashed.done():
            self.crashed.set_exception(fault)
