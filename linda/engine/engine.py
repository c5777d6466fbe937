"""The engine: a deterministic machine that is handed frames and the time, and says what should happen.

Its driver calls `receive`, `disconnect` and `advance`, then `drain`. It must make a batch's changes durable before it
sends that batch's replies, and keep batches in order. If a commit fails, this engine knows things that the store does
not, and must be replaced by one recovered from the store.

A request that cannot finish is parked, and is run again from its start when something relevant changes.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from linda.engine import ephemeral, evals, inspecting, offers, outcomes, presence, recovery
from linda.engine.access import EVERY_SPACE
from linda.engine.calls import Call, Client, Found, Link, Wait
from linda.engine.handlers import HANDLERS
from linda.engine.placement import Foreign, Placement, Stray, place_of
from linda.engine.state import State
from linda.engine.subscribers import Subscribers
from linda.errors import InvalidRequest, LindaError
from linda.limits import DEFAULT_LIMITS, UNLIMITED, Limits
from linda.space.commons import Commons, Unready
from linda.space.journal import SERVER, Changes
from linda.space.space import Space
from linda.space.timers import Timers
from linda.wire import protocol
from linda.wire.message import check_sizes, read_message, unsealer
from linda.wire.messages import Cancel, Hello, Out
from linda.wire.names import check_space_name, principal
from linda.wire.operations import OPERATIONS
from linda.wire.protocol import DONE
from linda.wire.rights import Right
from linda.wire.rows import wire_rows

_SUSPICIOUS_AFTER = 10.0
_OVERSLEPT = 1.0
_SLICE = 5000  # the effort spent on one link before others have a turn, counted in rows answered
_REQUEST_EFFORT = 10
_UNDO_RETRY = 1.0
_ROUNDING = 1e-5  # seconds; more than a time loses on its way from one clock to the other
_FETCH = 0.05  # seconds; about what it takes a small group to come from another node, or an index to be built


class Batch(NamedTuple):
    changes: Changes
    replies: dict[Link, list[Any]]
    cut: list[Link]  # to be closed, after their replies
    effects: list[tuple[str, int]]  # the clients and requests whose outcomes stand or fall with the changes


class Engine:
    def __init__(
        self,
        now: float,
        store_id: str,
        records: recovery.Records | None = None,
        limits: Limits = DEFAULT_LIMITS,
        max_memory: int | None = None,
        placement: Placement | None = None,
        wall: float | None = None,
    ) -> None:
        """`records` are what a durable store holds, or None if nothing is to be journalled.

        `now` is always by a steady clock. `wall` is the same moment by the system's, if that differs.
        """
        self._store_id = store_id
        self._commons = Commons(now, limits, max_memory, durable=records is not None)
        self.state = State(self._commons, self._run)
        self.state.placement, self._commons.journal.shared = placement, placement is not None
        self.state.evals = evals.Evals(self.state)
        self.state.subscribers = Subscribers(self.state)
        self._limits, self._unseal, self._settle = limits, unsealer(limits), self.state.waiting.settle
        self._effort = 0
        self._effects: list[tuple[str, int]] = []
        self.refusals: dict[tuple[str, int], LindaError] = {}
        """Requests whose commit failed. When retried they get that error, unless the store has their outcome."""
        self.on_refusal: Callable[[Link, str | None, LindaError], None] = lambda link, op, error: None
        if wall is not None:
            self.set_clock(now, wall)
        if records is not None:
            recovery.recover(self.state, records)

    @property
    def deadline(self) -> float:
        """When `advance` should next be called."""
        commons = self._commons
        if commons.chores:
            return commons.now
        return min(commons.timers.next, commons.calendar.next - commons.skew + (commons.skew and _ROUNDING))

    @property
    def needs_commit(self) -> bool:
        return self._commons.journal.urgent

    def receive(self, link: Link, frame: Any, now: float, size: int = 0) -> None:
        """Act on a decoded frame of `size` bytes. A frame that makes no sense ends the connection."""
        self._set_time(now)
        if type(frame) is not list or len(frame) < 2 or type(frame[0]) is not int or type(frame[1]) is not list:
            return self.reject(link, InvalidRequest("a frame is [number, [acknowledged ids], request, ...]"))
        number, acknowledged, *requests = frame
        if not link.open or number <= link.frames:
            return None
        link.frames += 1
        if number != link.frames:
            return self.reject(link, InvalidRequest(f"frame {number} came when frame {link.frames} was due"))
        if client := link.client:
            client.heard = now
            outcomes.forget(self.state, client, acknowledged)
        if size > self._limits.tuple_bytes:
            link.weighty = True
        if len(requests) == 1 and not (link.backlog or link.paused):
            return self._take_up(link, requests[0])
        return self._queue(link, requests)

    def set_clock(self, now: float, wall: float) -> None:
        """The system's clock has been set, or the machine has slept: at `now` that clock shows `wall`."""
        self._set_time(now)
        commons = self._commons
        if wall < commons.wall:
            self.state.subscribers.router.set_back(commons.wall - wall)
        commons.skew, commons.wall = wall - commons.now, wall
        self._set_time(now)

    def pace(self, link: Link, paused: bool) -> None:
        """While a client does not read its replies, its requests wait, so that replies cannot pile up."""
        link.paused = paused
        if link.backlog and not paused:
            self._commons.chores[partial(self._work_off, link)] = None

    def reject(self, link: Link, error: LindaError) -> None:
        if link.open:
            self.on_refusal(link, None, error)
            self.state.replies.setdefault(link, []).append(
                [protocol.NO_CALL, protocol.FAILED, [error.code, str(error)]]
            )
            self.disconnect(link, self._commons.now)

    def disconnect(self, link: Link, now: float) -> None:
        self._set_time(now)
        presence.cut(self.state, link)
        self.state.waiting.settle()

    def advance(self, now: float) -> None:
        """Let time pass, and do one step of long work."""
        self._set_time(now)
        chores = self._commons.chores
        if chores:
            chore = next(iter(chores))
            del chores[chore]
            if not chore():
                chores[chore] = None
                self.state.waiting.settle()
                return
            self.state.waiting.settle()
            self.retry_stalled()

    def retry_stalled(self) -> None:
        for call in list(self.state.stalled):
            if call in self.state.stalled:
                del self.state.stalled[call]
                self._run(call)
                self._settle()

    def resubmit(self, stray: Stray) -> None:
        if stray.link.open and stray.link.client is not None:
            self._request(stray.link.client, stray.id, stray.op, stray.args, stray.weighty)
            self._settle()

    def revive(self, client: Client) -> None:
        """Write a returning client's dormant tuples again. Each stays dormant until that has really been done."""
        if client.link is None:
            return
        state = self.state
        for rows, args in ephemeral.rewrites(state, client):
            try:
                message = read_message(Out.op, args, UNLIMITED, state.classes_of)
                HANDLERS[Out](state, Call(client, Call.REWRITE, message, args, self._commons.now), message)
            except Unready:
                self._commons.timers.at(self._commons.now + _FETCH, partial(self.revive, client))
                return
            except LindaError:
                pass  # it no longer fits its space, which has been given an event class meanwhile
            ephemeral.drop_dormant(state, client, rows)

    def drain(self, everything: bool = False) -> Batch:
        """With `everything`, changes that could wait for a later commit come too."""
        replies, cut = self.drain_replies()
        effects, self._effects = self._effects, []
        return Batch(self._commons.journal.drain(everything), replies, cut, effects)

    def drain_replies(self) -> tuple[dict[Link, list[Any]], list[Link]]:
        """All of a batch that matters while nothing `needs_commit`."""
        state = self.state
        while state.subscribers.stirred:
            state.subscribers.flush(next(iter(state.subscribers.stirred)))
        drained = state.replies, state.cut
        state.replies, state.cut = {}, []
        return drained

    def _set_time(self, now: float) -> None:
        commons = self._commons
        if now > commons.now:
            commons.now, commons.wall = now, now + commons.skew
        if commons.calendar.next <= commons.wall:
            self._ring(commons.calendar, commons.wall)
        if commons.timers.next <= commons.now:
            if commons.now - commons.timers.next > _OVERSLEPT:
                self.state.awake_since = max(self.state.awake_since, commons.now)
            self._ring(commons.timers, commons.now)

    def _ring(self, timers: Timers, time: float) -> None:
        while action := timers.pop_due(time):
            action()
            self.state.waiting.settle()

    def _queue(self, link: Link, requests: list[Any]) -> None:
        behind = bool(link.backlog)
        link.backlog += requests
        if behind and len(link.backlog) > 2 * self._limits.calls:
            self.reject(link, self._limits.exceeded("calls", f"this client has {len(link.backlog):,} requests unread"))
        elif not behind and not self._work_off(link):
            self._commons.chores[partial(self._work_off, link)] = None

    def _work_off(self, link: Link) -> bool:
        """A frame may hold any number of requests, so they are a chore like any other, done a step at a time."""
        self._effort, backlog = 0, link.backlog
        while backlog and link.open and not link.paused:
            if self._effort >= _SLICE:
                return False
            self._take_up(link, backlog.popleft())
        return True

    def _take_up(self, link: Link, request: Any) -> None:
        if type(request) is not list or len(request) != 3 or type(request[0]) is not int or request[0] < 1:
            self.reject(link, InvalidRequest("a request is [id, operation, {arguments}], and its id is positive"))
        elif link.client is None:
            self._greet(link, *request)
        else:
            id, op, args = request
            self._request(link.client, id, op, args, link.weighty)
        if link.weighty and not link.backlog:
            link.weighty = False
        self._settle()

    def _greet(self, link: Link, id: int, op: Any, args: Any) -> None:
        try:
            hello = read_message(op, args, self.state.limits)
            if not isinstance(hello, Hello):
                raise InvalidRequest("the first request on a connection must be hello")
            welcome = presence.greet(self.state, link, hello)
        except LindaError as error:
            self.reject(link, error)
            return
        assert link.client is not None
        self.revive(link.client)
        self.state.send(link.client, id, DONE, welcome | {"store": self._store_id})

    def _request(self, client: Client, id: int, op: Any, args: Any, weighty: bool = False) -> None:
        if id in client.outcomes:
            return self._answer(client, id, client.outcomes[id])
        if id in client.calls:
            return None
        state, limits = self.state, self._limits
        if client.offers:
            offers.withdraw(state, client, id)
        try:
            message = None
            if type(args) is bytes and type(op) is str:
                message, args = self._unseal(op, args)
            place = SERVER if state.placement is None else place_of(args)
            if place and not self._is_here(client, place, id, op, args, weighty):
                return None
            if self.refusals and (client.id, id) in self.refusals:
                return self._refuse(client, id, op)
            if message is None or state.classes_of(args.get("space")):
                message = read_message(op, args, limits, state.classes_of)
            if not client.grant.is_total and (right := message.facts.right):
                client.grant.require(right, getattr(message, "space", EVERY_SPACE))
            if (open_calls := len(client.calls) + len(client.outcomes)) >= limits.calls and "space" in args:
                raise limits.exceeded("calls", f"this client has {open_calls:,} requests open")
            if weighty:
                check_sizes(args, limits)
        except LindaError as error:
            return self._fail(client, id, error, op)
        for query in message.guarded:
            query.on_overrun = partial(state.count_overruns, args["space"], 1)
        call = Call(client, id, message, args, self._commons.now)
        if place:
            call.place = place
        return self._run(call)

    def _is_here(self, client: Client, place: str, id: int, op: Any, args: Any, weighty: bool) -> bool:
        """In a cluster: whether this node can act on a request now. If it cannot, the request is seen to."""
        link, placement, space = client.link, self.state.placement, args.get("space") or place
        assert link is not None and placement is not None
        client.grant.require(Right.READ, place)
        client.grant.require(Right.READ, space if space == place else check_space_name(space))
        if placement.owns(place) and place not in link.put_off:
            if link.redirected and not placement.is_in_turn(link, place, id):
                self.state.send(client, id, protocol.MOVED, placement.roster["node"])
                return False
            if space == place or placement.owns(space):
                return True
            placement.gather(place, {principal(space)})  # a request cannot even be read without its event classes
        if link.strays >= self._limits.calls:
            raise self._limits.exceeded("calls", f"this client has {link.strays:,} requests open")
        keep = self._put_off if place in link.put_off or placement.owns(place) else placement.lay_aside
        keep(place, Stray(link, id, op, args, weighty))
        return False

    def _put_off(self, place: str, stray: Stray) -> None:
        """A request waits for a space from another node. Its link's later ones for the same place queue behind it."""
        link = stray.link
        if place not in link.put_off:
            self._commons.timers.at(self._commons.now + _FETCH, partial(self._resume, link, place))
        link.put_off.setdefault(place, []).append(stray)
        link.strays += 1

    def _resume(self, link: Link, place: str) -> None:
        strays = link.put_off.pop(place)
        link.strays -= len(strays)
        for stray in strays:
            self.resubmit(stray)

    def _refuse(self, client: Client, id: int, op: Any) -> None:
        """A request that gives tuples back is put off instead: if it failed, nobody would ever ask again."""
        if type(op) is not str or op not in OPERATIONS or not OPERATIONS[op].gives_back:
            error = self.refusals.pop((client.id, id))
            raise type(error)(f"{error} ({protocol.NO_ATTEMPT})")
        self._commons.timers.at(self._commons.now + _UNDO_RETRY, partial(self._readmit, client, id))

    def _readmit(self, client: Client, id: int) -> None:
        if self.refusals.pop((client.id, id), None):
            self.state.send(client, id, protocol.AGAIN, None)

    def _run(self, call: Call) -> None:
        state, client, message = self.state, call.client, call.message
        try:
            result = HANDLERS[type(message)](state, call, message)
        except Unready as need:
            state.end(call)
            if isinstance(need, Foreign) and state.placement is not None:
                state.placement.gather(call.place, need.spaces)
                if call.place and client.link is not None:
                    return self._put_off(call.place, Stray(client.link, call.id, message.op, call.args, False))
            client.calls[call.id] = call
            state.stalled[call] = None
        except LindaError as error:
            state.end(call)
            self._fail(client, call.id, error, message.op)
        else:
            if type(result) is Wait:
                self._wait(call, result)
            elif (id := call.id) not in client.offers:
                if id in client.calls:
                    state.end(call)
                if message.facts.remembered and result is not None:
                    outcomes.remember(state, client, id, result, call.place)
                if self._commons.journal.urgent and (id in client.outcomes or type(message) is Cancel):
                    self._effects.append((client.id, id))
                self._answer(client, id, result)

    def _wait(self, call: Call, wait: Wait) -> None:
        if call.wait is not None:
            return  # woken in vain, it keeps its place
        timeout = call.message.timeout
        if timeout is not None and call.asked + timeout <= self._commons.now:
            self._time_out(call, wait)
            return
        call.client.calls[call.id] = call
        self.state.waiting.park(call, wait)
        if (wait.reads or wait.takes) and (timeout is None or timeout > _SUSPICIOUS_AFTER):
            call.timer = self._commons.timers.at(call.asked + _SUSPICIOUS_AFTER, partial(self._suspect, call, wait))
        else:
            self._set_timeout(call, wait)

    def _set_timeout(self, call: Call, wait: Wait) -> None:
        if call.message.timeout is not None:
            call.timer = self._commons.timers.at(call.asked + call.message.timeout, partial(self._time_out, call, wait))

    def _time_out(self, call: Call, wait: Wait) -> None:
        self.state.end(call)
        if wait.error is None:
            self._answer(call.client, call.id, None)
        else:
            self._fail(call.client, call.id, wait.error, call.message.op)

    def _suspect(self, call: Call, wait: Wait) -> None:
        self._set_timeout(call, wait)
        space = self.state.spaces.get(wait.space) or Space(wait.space, self._commons)
        for query in getattr(call.message, "queries", ()):
            if note := inspecting.suspicion(space, query):
                self.state.send(call.client, call.id, protocol.NOTE, note)

    def _answer(self, client: Client, id: int, result: Any) -> None:
        self._effort += _REQUEST_EFFORT
        if type(result) is Found:
            self._effort += len(result.rows)
            result = [result.which, wire_rows(result.rows), result.more, result.forms or None]
        self.state.send(client, id, DONE, result)

    def _fail(self, client: Client, id: int, error: LindaError, op: Any) -> None:
        if client.link is not None:
            self.on_refusal(client.link, op if type(op) is str else None, error)
        self.state.send(client, id, protocol.FAILED, (error.code, str(error)))
