"""From a frame to its requests' handlers, and from their results to replies.

A request that cannot finish is run again from its start. A *waiter* is run when something relevant changes. A *stalled*
request, whose handler raised `Unready`, is run when a task has ended.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from linda.engine.ops.connection import greet
from linda.engine.ops.explain import suspicion
from linda.engine.ops.table import HANDLERS
from linda.engine.sessions import lifecycle, offers
from linda.engine.state.access import EVERY_SPACE
from linda.engine.state.model import Call, Connection, Found, Outbox, Request, Session, Wait
from linda.engine.state.placement import Placement
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LindaError
from linda.limits import UNLIMITED
from linda.space.clock import Unready
from linda.space.context import Context
from linda.space.space import Space
from linda.wire import protocol
from linda.wire.message import check_sizes, read_message, unsealer
from linda.wire.messages.cancel import Cancel
from linda.wire.messages.write import Out
from linda.wire.operations import OPERATIONS
from linda.wire.protocol import DONE
from linda.wire.rows import wire_rows

_SUSPICIOUS_AFTER = 10.0  # seconds of waiting, after which a likely mistake is pointed out
_SLICE = 5000  # the effort spent on one connection before others have a turn, counted in rows answered
_REQUEST_EFFORT = 10
_UNDO_RETRY = 1.0
_REWRITE_RETRY = 0.05


class Dispatcher:
    """Checks requests, runs their handlers, and keeps and sends their results."""

    def __init__(self, context: Context, placement: Placement, outbox: Outbox, store_id: str) -> None:
        self.state = State(context, placement, outbox, self._run)
        self._clock, self._journal, self._limits = context.clock, context.journal, context.limits
        self._send, self._notify, self._unseal = outbox.send, self.state.waiters.notify, unsealer(context.limits)
        self._store_id = store_id
        self._effort = 0
        self.effects: list[tuple[str, int]] = []
        """The sessions and requests whose outcomes depend on the next commit."""
        self.refusals: dict[tuple[str, int], LindaError] = {}
        """Requests whose commit failed. When retried they get that error, unless the store has their outcome."""
        self.on_refusal: Callable[[Connection, str | None, LindaError], None] = lambda connection, op, error: None

    def receive(self, connection: Connection, frame: Any, size: int) -> None:
        """Act on a frame. One that makes no sense ends the connection."""
        if type(frame) is not list or len(frame) < 2 or type(frame[0]) is not int or type(frame[1]) is not list:
            return self.reject(connection, InvalidRequest("a frame is [number, [acknowledged ids], request, ...]"))
        number, acknowledged, *requests = frame
        if not connection.open or number <= connection.frames:
            return None
        connection.frames += 1
        if number != connection.frames:
            late = InvalidRequest(f"frame {number} came when frame {connection.frames} was due")
            return self.reject(connection, late)
        if session := connection.session:
            session.heard = self._clock.now
            self.state.outcomes.forget(session, acknowledged)
        if size > self._limits.tuple_bytes:
            connection.oversized = True
        if len(requests) == 1 and not (connection.backlog or connection.paused):
            return self._begin(connection, requests[0])
        return self._queue(connection, requests)

    def pace(self, connection: Connection, paused: bool) -> None:
        """Pause a connection's requests while its client does not read the replies, so that those cannot pile up."""
        connection.paused = paused
        if connection.backlog and not paused:
            self._clock.tasks[partial(self._work_off, connection)] = None

    def reject(self, connection: Connection, error: LindaError) -> None:
        """End a connection with an error."""
        if connection.open:
            self.on_refusal(connection, None, error)
            self._send(connection, protocol.NO_CALL, protocol.FAILED, [error.code, str(error)])
            self.disconnect(connection)

    def disconnect(self, connection: Connection) -> None:
        """End a connection."""
        lifecycle.disconnect(self.state, connection)
        self._notify()

    def retry_stalled(self) -> None:
        """Run again the requests that were not ready."""
        stalled = self.state.waiters.stalled
        for call in list(stalled):
            if call in stalled:
                del stalled[call]
                self._run(call)
                self._notify()

    def resubmit(self, request: Request) -> None:
        """Serve a request that routing had set aside."""
        if request.connection.open and request.connection.session is not None:
            self._request(request.connection.session, *request[1:])
            self._notify()

    def rewrite(self, session: Session) -> None:
        """Write a returning client's dormant tuples again. Each stays dormant until that has really been done."""
        state = self.state
        for seqs, args in state.ephemeral.rewrites(session) if session.connection else ():
            try:
                message = read_message(Out.op, args, UNLIMITED, state.spaces.classes)
                HANDLERS[Out.op](state, Call(session, Call.REWRITE, message, args, self._clock.now), message)
            except Unready:
                self._clock.after(_REWRITE_RETRY, partial(self.rewrite, session))
                return
            except LindaError:
                pass  # it no longer fits its space, which has been given an event class meanwhile
            state.ephemeral.drop(session, seqs)

    def _queue(self, connection: Connection, requests: list[Any]) -> None:
        behind = bool(connection.backlog)
        connection.backlog += requests
        if behind and (unread := len(connection.backlog)) > 2 * self._limits.calls:
            self.reject(connection, self._limits.exceeded("calls", f"this client has {unread:,} requests unread"))
        elif not behind and not self._work_off(connection):
            self._clock.tasks[partial(self._work_off, connection)] = None

    def _work_off(self, connection: Connection) -> bool:
        """A frame may hold any number of requests, so they are a task like any other, done a step at a time."""
        self._effort, backlog = 0, connection.backlog
        while backlog and connection.open and not connection.paused:
            if self._effort >= _SLICE:
                return False
            self._begin(connection, backlog.popleft())
        return True

    def _begin(self, connection: Connection, request: Any) -> None:
        if type(request) is not list or len(request) != 3 or type(request[0]) is not int or request[0] < 1:
            malformed = InvalidRequest("a request is [id, operation, {arguments}], and its id is positive")
            self.reject(connection, malformed)
        elif connection.session is None:
            self._greet(connection, *request)
        else:
            id, op, args = request
            self._request(connection.session, id, op, args, connection.oversized)
        if connection.oversized and not connection.backlog:
            connection.oversized = False
        self._notify()

    def _greet(self, connection: Connection, id: int, op: Any, args: Any) -> None:
        try:
            welcome = greet(self.state, connection, read_message(op, args, self._limits))
        except LindaError as error:
            return self.reject(connection, error)
        assert connection.session is not None
        self.rewrite(connection.session)
        return self._send(connection, id, DONE, welcome | {"store": self._store_id})

    def _request(self, session: Session, id: int, op: Any, args: Any, oversized: bool) -> None:
        if id in session.outcomes:
            return self._answer(session, id, session.outcomes[id])
        if id in session.calls:
            return None
        state, limits = self.state, self._limits
        if session.offers:
            offers.withdraw(state, session, id)
        try:
            message = None
            if type(args) is bytes and type(op) is str:
                message, args = self._unseal(op, args)
            if (place := state.placement.route(session, id, op, args, oversized)) is None:
                return None
            if self.refusals and (session.id, id) in self.refusals:
                return self._refuse(session, id, op)
            if message is None or state.spaces.classes(args.get("space")):
                message = read_message(op, args, limits, state.spaces.classes)
            if not session.grant.is_total and (right := message.facts.right):
                session.grant.require(right, getattr(message, "space", EVERY_SPACE))
            if (open_calls := len(session.calls) + len(session.outcomes)) >= limits.calls and "space" in args:
                raise limits.exceeded("calls", f"this client has {open_calls:,} requests open")
            if oversized:
                check_sizes(args, limits)
        except LindaError as error:
            return self._fail(session, id, error, op)
        for query in message.guarded:
            query.on_overrun = partial(state.spaces.count_overruns, args["space"], 1)
        call = Call(session, id, message, args, self._clock.now)
        if place:
            call.place = place
        return self._run(call)

    def _refuse(self, session: Session, id: int, op: Any) -> None:
        """A request that gives tuples back is tried later instead: if it failed, nobody would ever ask again."""
        if type(op) is not str or op not in OPERATIONS or not OPERATIONS[op].gives_back:
            error = self.refusals.pop((session.id, id))
            raise type(error)(f"{error} ({protocol.NO_ATTEMPT})")
        self._clock.after(_UNDO_RETRY, partial(self._readmit, session, id))

    def _readmit(self, session: Session, id: int) -> None:
        if self.refusals.pop((session.id, id), None):
            self._send(session.connection, id, protocol.AGAIN, None)

    def _run(self, call: Call) -> None:
        state, session, message = self.state, call.session, call.message
        try:
            result = HANDLERS[message.op](state, call, message)
        except Unready as need:
            state.waiters.end(call)
            if not state.placement.postpone(call, need):
                state.waiters.stall(call)
        except LindaError as error:
            state.waiters.end(call)
            self._fail(session, call.id, error, message.op)
        else:
            if type(result) is Wait:
                self._wait(call, result)
            elif (id := call.id) not in session.offers:
                if id in session.calls:
                    state.waiters.end(call)
                if message.facts.remembered and result is not None:
                    state.outcomes.remember(session, id, result, call.place)
                if self._journal.urgent and (id in session.outcomes or type(message) is Cancel):
                    self.effects.append((session.id, id))
                self._answer(session, id, result)

    def _wait(self, call: Call, wait: Wait) -> None:
        if call.wait is not None:
            return  # woken in vain, it keeps its turn
        timeout = call.message.timeout
        if timeout is not None and call.asked + timeout <= self._clock.now:
            self._time_out(call, wait)
            return
        self.state.waiters.park(call, wait)
        if (wait.reads or wait.takes) and (timeout is None or timeout > _SUSPICIOUS_AFTER):
            call.timer = self._clock.timers.at(call.asked + _SUSPICIOUS_AFTER, partial(self._suspect, call, wait))
        else:
            self._set_timeout(call, wait)

    def _set_timeout(self, call: Call, wait: Wait) -> None:
        if call.message.timeout is not None:
            call.timer = self._clock.timers.at(call.asked + call.message.timeout, partial(self._time_out, call, wait))

    def _time_out(self, call: Call, wait: Wait) -> None:
        self.state.waiters.end(call)
        if wait.error is None:
            self._answer(call.session, call.id, None)
        else:
            self._fail(call.session, call.id, wait.error, call.message.op)

    def _suspect(self, call: Call, wait: Wait) -> None:
        self._set_timeout(call, wait)
        space = self.state.spaces.get(wait.space) or Space(wait.space, self.state.context)
        for query in getattr(call.message, "queries", ()):
            if note := suspicion(space, query):
                self._send(call.session.connection, call.id, protocol.NOTE, note)

    def _answer(self, session: Session, id: int, result: Any) -> None:
        self._effort += _REQUEST_EFFORT
        if type(result) is Found:
            self._effort += len(result.rows)
            result = [result.which, wire_rows(result.rows), result.more, result.forms or None]
        self._send(session.connection, id, DONE, result)

    def _fail(self, session: Session, id: int, error: LindaError, op: Any) -> None:
        if session.connection is not None:
            self.on_refusal(session.connection, op if type(op) is str else None, error)
        self._send(session.connection, id, protocol.FAILED, (error.code, str(error)))
