"""From a frame to its requests' handlers, and from their results to replies.

A request that cannot finish is run again from its start. A *waiter* is run when something relevant changes. One whose
handler raised `Unready` is run when a task has ended, or if that was `Busy`, when its turn at the lock has come.

A request claims its space, so those of one connection keep their order within a causal group. One without a space
claims its session. It never overtakes an earlier request that waits for a lock, and nor does one in a transaction.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

from linda.engine.ops.connection import greet
from linda.engine.ops.explain import suspicion
from linda.engine.ops.table import HANDLERS
from linda.engine.sessions import lifecycle, offers
from linda.engine.state.access import Grant
from linda.engine.state.model import Call, Connection, Found, Outbox, Request, Session, Wait
from linda.engine.state.placement import Placement
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LindaError
from linda.limits import UNLIMITED
from linda.space.clock import Task, Unready
from linda.space.context import Context
from linda.space.space import Space
from linda.space.steps import Busy
from linda.wire import cbor, protocol
from linda.wire.message import Message, check_sizes, read_message, unseal
from linda.wire.messages.cancel import Cancel
from linda.wire.messages.write import Out
from linda.wire.names import check_space_name
from linda.wire.operations import OPERATIONS
from linda.wire.protocol import DONE
from linda.wire.rows import wire_rows

_SHORT = 4096  # bytes of a frame that is decoded without a pause
_SUSPICIOUS_AFTER = 10.0  # seconds of waiting, after which a likely mistake is pointed out
_REQUEST_EFFORT, _ROW_EFFORT, _GUARD_EFFORT, _SUSPICION_EFFORT = 20, 2, 100, 5000
_UNORDERED = ("ping", "consumed", "listen")  # they need not wait for their session's other requests
_FRAME = "a frame is [number, [acknowledged ids], request, ...]"
_UNDO_RETRY = 1.0
_REWRITE_RETRY = 0.05


class Dispatcher:
    """Checks requests, runs their handlers, and keeps and sends their results. Its public methods start steps."""

    def __init__(self, context: Context, placement: Placement, outbox: Outbox, store_id: str) -> None:
        self.state = state = State(context, placement, outbox, self._run)
        self._clock, self._journal, self._limits = context.clock, context.journal, context.limits
        self._steps, self._changes = context.steps, context.observers.changes
        self._send, self._notify, self._outcomes = outbox.send, state.waiters.notify, state.outcomes
        self._route = placement.route if placement.is_shared else None
        self._outbox, self.handlers = outbox, HANDLERS
        self.welcome: dict[str, Any] = {"store": store_id}
        """What the answer to a hello says of this server, beside what the engine knows."""
        self._short = min(_SHORT, self._limits.tuple_bytes + 1)  # nor can a short frame hold too large a tuple
        self._plan = plan = lru_cache(1024)(self._make_plan)
        context.observers.on_classes = plan.cache_clear
        self.effects: list[tuple[str, int]] = []
        """The sessions and requests whose outcomes depend on the next commit."""
        self.refusals: dict[tuple[str, int], LindaError] = {}
        """Requests whose commit failed. When retried they get that error, unless the store has their outcome."""
        self.on_refusal: Callable[[Connection, str | None, LindaError], None] = lambda connection, op, error: None

    def receive(self, connection: Connection, data: bytes) -> None:
        """Act on a frame. One that makes no sense ends the connection."""
        if len(data) < self._short and not connection.undecoded:
            self._steps.run(self._serve_frame, connection, data)
        else:
            if connection.session:
                connection.session.heard = self._clock.now
            connection.undecoded.append(data)
            if len(connection.undecoded) == 1:
                self._steps.run(self._serve_long_frames, connection)

    def pace(self, connection: Connection, paused: bool) -> None:
        """Stop a connection's requests while its client does not read the replies, so that those cannot pile up."""
        if paused:
            connection.stops.add("unread")
        else:
            self._restart(connection, "unread")

    def reject(self, connection: Connection, error: LindaError) -> None:
        """End a connection with an error."""
        self._steps.run(self._reject, connection, error)

    def disconnect(self, connection: Connection) -> None:
        """End a connection."""
        self._steps.run(lifecycle.disconnect, self.state, connection)

    # The rest run inside a step.

    def retry_stalled(self) -> None:
        """Run again the requests that were not ready."""
        stalled = self.state.waiters.stalled
        for call in list(stalled):
            self._steps.between(0)
            if call in stalled:
                del stalled[call]
                self._run(call)
                self._notify()

    def resubmit(self, request: Request) -> None:
        """Serve a request that routing had set aside."""
        if request.connection.open:
            self._serve(request.connection, [*request[1:]])

    def rewrite(self, session: Session) -> None:
        """Write a returning client's dormant tuples again. Each stays dormant until that has really been done."""
        state = self.state
        try:
            for seqs, args in state.ephemeral.rewrites(session) if session.connection else ():
                with suppress(LindaError):  # it no longer fits its space, which has been given an event class
                    call = Call(session, Call.REWRITE, Out.op, args, self._clock.now)
                    call.message = read_message(Out.op, args, UNLIMITED, state.spaces.classes)
                    HANDLERS[Out.op](state, call, call.message)
                state.ephemeral.drop(session, seqs)
        except Unready:
            self._clock.after(_REWRITE_RETRY, partial(self.rewrite, session))

    def _serve_frame(self, connection: Connection, data: bytes) -> None:
        requests = self._open(connection, data)
        if len(requests) == 1 and not (connection.backlog or connection.stops):
            self._serve(connection, *requests)
        else:
            connection.backlog += requests
            self._work_off(connection)

    def _serve_long_frames(self, connection: Connection) -> None:
        while connection.undecoded:
            self._steps.between(0)
            requests = self._open(connection, data := connection.undecoded[0])
            if len(data) > self._limits.tuple_bytes:
                requests = [*map(self._measured, requests)]
            connection.backlog += requests
            connection.undecoded.popleft()
        self._work_off(connection)

    def _open(self, connection: Connection, data: bytes) -> list[Any]:
        """The requests of a frame, once its acknowledgements are seen to."""
        try:
            frame: list[Any] = cbor.loads(data, self._limits)
            number, acknowledged, *requests = frame
            if number != (due := connection.frames + 1) or type(acknowledged) is not list:
                if type(number) is int and number < due:
                    return []
                raise _out_of_turn(number, acknowledged, due)
        except (LindaError, TypeError, ValueError) as error:
            self._reject(connection, error if isinstance(error, LindaError) else InvalidRequest(_FRAME))
            return []
        connection.frames = due
        if session := connection.session:
            session.heard = self._clock.now
            if acknowledged and connection.open:
                self._outcomes.forget(session, acknowledged)
        return requests

    def _measured(self, request: Any) -> Any:
        """A request from a frame that could hold too large a tuple. If it does, the error stands for its arguments."""
        match request:
            case [id, op, dict(args)]:
                try:
                    check_sizes(args, self._limits)
                except LindaError as error:
                    return [id, op, error]
        return request

    def _work_off(self, connection: Connection) -> None:
        """Serve a connection's backlog. A task goes on with it if this step runs out of time, or pauses."""
        backlog, steps, tasks = connection.backlog, self._steps, self._clock.tasks
        if len(backlog) > 2 * self._limits.calls and connection.task in tasks:
            self._reject(
                connection, self._limits.exceeded("calls", f"this client has {len(backlog):,} requests unread")
            )
        tasks[task := self._task_of(connection)] = None
        while backlog and not connection.stops:
            if steps.left < 0:
                return
            self._serve(connection, backlog.popleft())
        tasks.pop(task, None)

    def _task_of(self, connection: Connection) -> Task:
        connection.task = connection.task or partial(self._steps.run, self._work_off, connection)
        return connection.task

    def _restart(self, connection: Connection, stop: str) -> None:
        connection.stops.discard(stop)
        if connection.backlog:
            self._clock.tasks[self._task_of(connection)] = None

    def _reject(self, connection: Connection, error: LindaError) -> None:
        if connection.open:
            self.on_refusal(connection, None, error)
            self._send(connection, protocol.NO_CALL, protocol.FAILED, [error.code, str(error)])
            lifecycle.disconnect(self.state, connection)

    def _serve(self, connection: Connection, request: Any) -> None:
        try:
            id, op, args = request
        except (TypeError, ValueError):
            id = None
        if type(id) is not int or id < 1:
            self._reject(
                connection, InvalidRequest("a request is [id, operation, {arguments}], and its id is positive")
            )
        elif (session := connection.session) is None:
            connection.stops.add("hello")
            self._steps.attempt(partial(self._greet, connection, id, op, args))
        elif id in session.outcomes:
            self._answer(session, id, session.outcomes[id])
        elif id not in session.calls:
            self._run(Call(session, id, op, args, self._clock.now))
            self._notify()

    def _greet(self, connection: Connection, id: int, op: Any, args: Any) -> None:
        if not connection.open:
            return
        try:
            welcome = greet(self.state, connection, read_message(op, args, self._limits))
        except LindaError as error:
            self._reject(connection, error)
            return
        assert connection.session is not None
        self.rewrite(connection.session)
        self._send(connection, id, DONE, welcome | self.welcome)
        self._restart(connection, "hello")

    def _run(self, call: Call) -> None:
        session, id = call.session, call.id
        try:
            if call.message is not None:
                self._steps.begin(call.claim, session)
                call.stale = self._clock.now - call.asked >= offers.FRESH
            elif not self._admit(call, session):
                return
            result = self.handlers[call.op](self.state, call, call.message)
        except Unready as need:
            self._put_off(call, need)
        except LindaError as error:
            self._fail(call, error)
        else:
            if self._changes:
                self.state.waiters.publish()  # what a durable subscription stores is in the same commit
            if type(result) is Wait:
                self._wait(call, result)
            elif result is not None or id not in session.offers:
                if id in session.calls:
                    self.state.waiters.end(call)
                if result is not None and call.message.remembered and not _closes(call):
                    self._outcomes.remember(session, id, result, call.place)
                if self._journal.urgent and (id in session.outcomes or call.op == Cancel.op or _closes(call)):
                    self.effects.append((session.id, id))
                self._answer(session, id, result)

    def _admit(self, call: Call, session: Session) -> bool:
        """Parse a new request and check it. Returns False if it is to be served elsewhere, or later."""
        args, message = call.args, None
        if type(args) is bytes and type(call.op) is str:
            args, space, message = self._plan(session.grant, call.op, args)
        if (self._route or self.refusals) and not self._is_wanted_here(call, args):
            return False
        if message is None:
            space = _space_of(session.grant, call.op, args)
        if not space:
            call.claim = None if call.op in _UNORDERED else session
        elif (open_calls := len(session.calls) + len(session.outcomes)) < self._limits.calls:
            call.claim = space
        else:
            raise self._limits.exceeded("calls", f"this client has {open_calls:,} requests open")
        if session.blocked and (call.claim is session or (space and args.get("tx"))):
            earliest, step = next(iter(session.blocked.items()))
            if earliest is not call:
                raise Busy(step)
        self._steps.begin(call.claim, session)
        if session.offers:
            offers.withdraw(self.state, session, call.id)
        call.args, call.message = args, message or self._parse(call.op, args)
        return True

    def _is_wanted_here(self, call: Call, args: Any) -> bool:
        """Route a request, in a cluster; and refuse one whose commit has failed."""
        if self._route is not None:
            if (place := self._route(call.session, call.id, call.op, args)) is None:
                return False
            call.place = place
        if (call.session.id, call.id) not in self.refusals:
            return True
        self._refuse(call)
        return False

    def _make_plan(self, grant: Grant, op: str, sealed: bytes) -> tuple[Any, str | None, Message | None]:
        """Settle once what a repeated search needs: its arguments; and if it is valid and allowed, the rest."""
        args = unseal(op, sealed, self._limits)
        with suppress(LindaError):
            return args, _space_of(grant, op, args), self._parse(op, args)
        return args, None, None

    def _parse(self, op: Any, args: Any) -> Message:
        message = read_message(op, args, self._limits, self.state.spaces.classes)
        for query in message.guarded:
            self._steps.left -= _GUARD_EFFORT
            query.on_overrun = partial(self.state.spaces.count_overruns, args["space"], 1)
        return message

    def _refuse(self, call: Call) -> None:
        """Fail a request whose commit failed. One that gives tuples back is retried, or they would stay held."""
        if not (_closes(call) or (type(call.op) is str and call.op in OPERATIONS and OPERATIONS[call.op].gives_back)):
            error = self.refusals.pop((call.session.id, call.id))
            raise type(error)(f"{error} ({protocol.NO_ATTEMPT})")
        self._clock.after(_UNDO_RETRY, partial(self._readmit, call.session, call.id))

    def _readmit(self, session: Session, id: int) -> None:
        if self.refusals.pop((session.id, id), None):
            self._send(session.connection, id, protocol.AGAIN, None)

    def _put_off(self, call: Call, need: Unready) -> None:
        self.state.waiters.end(call)
        if call.session.connection is None:
            return  # it was cut during a pause, and its client will ask again
        if isinstance(need, Busy):
            call.session.calls[call.id], call.session.blocked[call] = call, need.step
            call.blocks += 1
            need.step.blocked.append(partial(self._unblock, call))
        elif not self.state.placement.postpone(call, need):
            self.state.waiters.stall(call)

    def _unblock(self, call: Call) -> None:
        """Run a call that has waited for a lock. One that has come for its offer is not stale, however long it took."""
        session, blocks = call.session, call.blocks
        if session.calls.get(call.id) is call and session.connection:
            del session.calls[call.id]
            call.stale = self._clock.now - call.asked >= offers.FRESH and call.id not in session.offers
            self._run(call)
            if call.blocks > blocks:
                return
        del session.blocked[call]

    def _wait(self, call: Call, wait: Wait) -> None:
        if call.wait is not None or call.session.connection is None:
            return  # woken in vain, it keeps its turn
        timeout = call.message.timeout if wait.is_timed else None
        if timeout is not None and call.asked + timeout <= self._clock.now:
            self._time_out(call, wait)
            return
        self.state.waiters.park(call, wait)
        if call.session.transactions:
            self.state.deadlocks.watch(call)
        if (wait.reads or wait.takes or wait.wants) and (timeout is None or timeout > _SUSPICIOUS_AFTER):
            call.timer = self._clock.timers.at(call.asked + _SUSPICIOUS_AFTER, partial(self._suspect, call, wait))
        else:
            self._set_timeout(call, wait)

    def _set_timeout(self, call: Call, wait: Wait) -> None:
        if call.message.timeout is not None and wait.is_timed:
            call.timer = self._clock.timers.at(call.asked + call.message.timeout, partial(self._time_out, call, wait))

    def _time_out(self, call: Call, wait: Wait) -> None:
        self._steps.claim(wait.space)  # a paused step may have a tuple for it
        if wait.error is None:
            self.state.waiters.end(call)
            self._answer(call.session, call.id, None)
        else:
            self._fail(call, wait.error)

    def _suspect(self, call: Call, wait: Wait) -> None:
        self._steps.claim(wait.space)
        self._set_timeout(call, wait)
        space = self.state.spaces.get(wait.space) or Space(wait.space, self.state.context)
        for query in getattr(call.message, "queries", ()):
            self._steps.left -= min(space.size * 10, _SUSPICION_EFFORT)
            if note := suspicion(space, query):
                self._send(call.session.connection, call.id, protocol.NOTE, note)

    def _answer(self, session: Session, id: int, result: Any) -> None:
        self._steps.left -= _REQUEST_EFFORT
        if type(result) is Found:
            self._steps.left -= _ROW_EFFORT * len(result.rows)
            result = [result.which, wire_rows(result.rows), result.more, result.forms or None]
        if session.connection is not None:
            self._outbox.replies[session.connection].append([id, DONE, result])

    def _fail(self, call: Call, error: LindaError) -> None:
        self._steps.left -= _REQUEST_EFFORT
        self.state.waiters.end(call)
        if (connection := call.session.connection) is not None:
            self.on_refusal(connection, call.op if type(call.op) is str else None, error)
        self._send(connection, call.id, protocol.FAILED, (error.code, str(error)))


def _closes(call: Call) -> bool:
    """Whether a request ends one of its client's subscriptions, and so gives back the events that this was sent.

    Its outcome is not kept. If it is repeated, so may the `subscribe` before it have been, which it must undo again.
    """
    return call.op == "unsubscribe" and type(call.args) is dict and "durable" not in call.args


def _space_of(grant: Grant, op: Any, args: Any) -> str | None:
    """The space that a request names, if any, once its right there has been checked."""
    if type(args) is dict and type(space := args.get("space")) is str:
        if not grant.is_total and type(op) is str and op in OPERATIONS:
            grant.require(OPERATIONS[op].right, check_space_name(space))
        return space
    if isinstance(args, LindaError):
        raise args
    return None


def _out_of_turn(number: Any, acknowledged: Any, due: int) -> InvalidRequest:
    is_frame = type(number) is int and type(acknowledged) is list
    return InvalidRequest(f"frame {number} came when frame {due} was due" if is_frame else _FRAME)
