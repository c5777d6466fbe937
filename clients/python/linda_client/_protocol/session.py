"""Calls, and the session that carries them to one server.

A call is sent on every new connection until its reply comes. That is safe because the server keeps the outcome until
the call is *settled*: its caller has the result, and an acknowledgement says so. A call whose caller leaves is
*abandoned* instead, and the server is told to give back whatever it took.

The connection reports `opened`, `received` and `lost`, calls `tick` a few times a second, and sends whatever
`outgoing` returns. Only `submit` and `settle` may be called without the connection's lock. Ctrl-C may strike in the
middle of any method, so each leaves things such that `lost` puts them right.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count
from math import inf
from struct import Struct
from typing import Any, NamedTuple

from linda.errors import LimitExceeded, LindaError, OutcomeUnknown, StoreError, Unavailable, error_from
from linda.limits import DEFAULT_LIMITS, Limits
from linda.wire import cbor, protocol
from linda.wire.operations import OPERATIONS, Operation
from linda.wire.protocol import DONE
from linda_client._protocol.arguments import Sealed
from linda_client._protocol.heartbeat import OVERDUE, Heartbeat
from linda_client._protocol.inbox import Inbox

_ENVELOPE = 4096  # bytes of a frame that are kept for its number and acknowledgements
_ACKS = 400
# CBOR by hand, which is quicker than cbor2 at arrays. A frame and its acknowledgements have no stated length.
_NUMBER = partial(Struct("!BQ").pack, 0x1B)
_FRAME = partial(Struct("!BBQ").pack, 0x9F, 0x1B)
_REQUEST = partial(Struct("!BBQ").pack, 0x83, 0x1B)
_OPEN, _CLOSE = b"\x9f", b"\xff"
_REMEMBERED = frozenset(op for op, facts in OPERATIONS.items() if facts.remembered)


class Call:
    """One request, and how far it has got."""

    via: "ClientSession"  # `submit` sets these three
    started: float
    encoded: bytes
    id = 0
    deadline = inf
    sent_on = 0  # the number of the last connection that carried it; -1 if it must be sent again
    done = False
    result: Any = None
    error: LindaError | None = None
    wake: "Callable[[Call], None] | None" = None
    undoes = 0  # an abandoned call, whose outcome can be forgotten once this one is done
    follows: "Call | None" = None  # the `begin` of its transaction

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        self.op = op
        self.args = args

    @property
    def facts(self) -> Operation:
        """What the protocol says of its operation."""
        return OPERATIONS[self.op]

    @property
    def cause(self) -> LindaError:
        """The error to raise. If its transaction could not begin, that says more than its own error."""
        assert self.error is not None
        return (self.follows and self.follows.error) or self.error

    @property
    def may_wait(self) -> bool:
        """Whether the server may hold the request until something happens."""
        return self.facts.waits and self.args.get("timeout") != 0

    @property
    def place(self) -> str:
        """The routing key: the space whose node must get the request, if any."""
        return self.args.get("at") or self.args.get("space") or ""

    def beside(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a request that must go wherever this one does."""
        return args | {"at": self.place} if self.place else args

    def end(self, result: Any, error: LindaError | None = None) -> None:
        """Record the first outcome, and wake the caller."""
        if not self.done:
            self.result = result
            self.error = error
            self.done = True
            if self.wake is not None:
                self.wake(self)

    @property
    def is_revocable(self) -> bool:
        """Whether it took something that a cancel can give back."""
        return self.facts.revocable and bool(self.result)

    @property
    def needs_undoing(self) -> bool:
        """Whether, being done, it has taken something, or has failed to end its transaction."""
        if self.op == "finish" and isinstance(self.error, LimitExceeded | StoreError):
            return False  # the evaluator finishes again, to report that or to retry
        return self.is_revocable or (self.error is not None and self.op in ("abort", "commit", "finish"))

    def undoing(self) -> "Call | None":
        """What to send when its caller has left, if anything."""
        if self.op in ("abort", "commit"):  # whatever became of it, the transaction must not stay open
            return Call("abort", self.args)
        if self.op == "finish":
            return Call("abort", self.beside({"tx": self.args["tx"]}))
        if self.op == "update":  # this end already judges events by it, so the server must come to agree
            return Call("update", self.args)
        return Call("cancel", self.beside({"call": self.id})) if self.sent_on else None


class Roster(NamedTuple):
    """The nodes of a cluster, as one of them saw it at `time`."""

    time: float
    nodes: list[str]


class ClientSession:
    """One client's dealings with one server, over any number of connections in turn."""

    def __init__(self, id: str, name: str, reconnect: float | None, grace: float, now: float) -> None:
        self.id = id
        self._set_limits(DEFAULT_LIMITS)
        self.node: str | None = None  # the server's own address, if it is part of a cluster
        self.misdirected = False  # a connection has led to another node, so the next ones must go to `node` itself
        self.retired = False  # this connection is of no more use: it is misdirected, or its node has left
        self.ready = False  # the server has answered the hello on this connection
        self.refusal: LindaError | None = None  # why the server ended the last connection, if it said
        self.needs_routing = False  # one of the next three is not empty
        self.rosters: deque[Roster] = deque()
        self.redirects: dict[str, str] = {}  # the places that have moved, each with its new node
        self.unrouted: deque[Call] = deque()  # calls that undo others, and that a retired session cannot send
        self.inbox = Inbox()
        self.notes: deque[str] = deque()  # the server's warnings for the user
        self._patience = inf if reconnect is None else reconnect  # seconds that a call waits for an absent server
        self._keep = min(max(600.0, 2 * self._patience), 86_400.0)  # seconds that the server keeps its outcomes
        self._hello: dict[str, Any] = {
            "client": id,
            "protocol": protocol.VERSION,
            "name": name,
            "grace": grace,
            "keep": self._keep,
        }
        self._ids, self._connections = count(1), count(1)
        self.calls: dict[int, Call] = {}  # the unsettled ones
        self._unsent: deque[Call] = deque()
        self._acks: list[int] = []
        self.revision = 0  # of the protocol, as the server's welcome gave it
        self.welcome: dict[str, Any] = {}  # the latest
        self.inherited: set[int] = set()  # outcomes that this node has loaded, and may never hear of otherwise
        self._greeting: Call | None = None
        self.connection = 0  # the number of the present one
        self._frames = count(1)
        self._connected = False
        self.store: str | None = None  # its id, which is the same at every address of a server or cluster
        self._pending_error: LindaError | None = None  # for the next call
        self._away_since = now
        self.heartbeat = Heartbeat(now)

    @property
    def has_unsent(self) -> bool:
        """Whether `outgoing` may have a frame."""
        return True if self._unsent else self.inbox.due

    @property
    def tick_interval(self) -> float:
        """How long the connection may go without a `tick`."""
        return min(0.25, self.heartbeat.interval / 2)

    @property
    def was_welcomed(self) -> bool:
        """Whether a server has ever answered its hello."""
        return self.store is not None

    def sibling(self, node: str, now: float) -> "ClientSession":
        """A session of the same client with another node, which shares this one's series of ids."""
        other = ClientSession(self.id, self._hello["name"], self._patience, self._hello["grace"], now)
        other.node, other.inbox, other.notes = node, self.inbox.sibling(), self.notes
        other._ids, other._connections = self._ids, self._connections
        other.heartbeat.interval = self.heartbeat.interval
        other._set_limits(self.limits)
        return other

    def submit(self, call: Call, now: float) -> Call:
        """Number and encode a call, and queue it for the next frame."""
        call.id = id = next(self._ids)
        call.started = now
        call.via = self
        args = call.args
        if "timeout" in args and args["timeout"] is not None:
            call.deadline = now + args["timeout"]
        if args.get("lease"):
            self.heartbeat.keep_up(args["lease"])
        call.encoded = data = _REQUEST(id) + args.encoded if type(args) is Sealed else cbor.dumps([id, call.op, args])
        if len(data) > self.room:
            raise self.limits.exceeded("request_bytes", f"the request has {len(data):,} bytes")
        if self._pending_error is not None and call.wake is not settle_when_done:
            error, self._pending_error = self._pending_error, None
            raise error
        if call.op == "subscribe":
            self.inbox.adopt(args["id"])
        self.calls[id] = call
        self._unsent.append(call)
        return call

    def post(self, call: Call, now: float) -> Call:
        """Submit a call that nobody waits for. It is retried for as long as it takes."""
        call.wake = settle_when_done
        return self.submit(call, now)

    def adopt(self, calls: list[Call]) -> None:
        """Take over calls from another session. They go before any that are waiting to be sent."""
        for call in calls:
            former, call.via, call.sent_on = call.via, self, call.sent_on and -1
            self.calls[call.id] = call
            if former is not self:
                former.calls.pop(call.id, None)
            if call.op == "subscribe":
                self.inbox.adopt(call.args["id"])
        self._unsent.extendleft(reversed(calls))

    def retire(self, now: float) -> list[Call]:
        """Give up this node. Returns its unanswered calls and its subscriptions' renewals, for other nodes."""
        self.retired = True
        renewals = [self.post(Call("subscribe", args), now) for args in self.inbox.lose_all()]
        for call in list(self.calls.values()):
            if not call.place and call.facts.local:
                call.end(True)
        self._end_listening()
        self._unsent.clear()
        self.redirects.clear()
        return [call for call in dict.fromkeys([*renewals, *self.calls.values()]) if not call.done]

    def undo(self, call: Call, now: float) -> Call | None:
        """Abandon a call, and return the one that undoes it, if any. The outcome is kept until that is done."""
        if call.id not in self.calls:
            return None
        if undo := call.undoing():
            undo.undoes = call.id
            if self.retired and call.place:
                self.unrouted.append(undo)
                self.needs_routing = True
            else:
                self.post(undo, now)
        call.done, call.wake = True, None
        del self.calls[call.id]
        return undo

    def opened(self, unsettled: list[int], now: float) -> None:
        """Begin a connection. Its hello names the `unsettled` calls, whose outcomes the server must keep."""
        self.connection, self.retired = next(self._connections), False
        self._connected, self._frames, self.heartbeat.pinged, self.refusal = True, count(1), now, None
        self._acks.clear()
        self.redirects.clear()
        where = {"connection": self.connection, "position": [self.inbox.epoch, self.inbox.received]}
        self._greeting = Call("hello", self._hello | where | {"unsettled": unsettled})
        self._greeting.id = next(self._ids)

    def lost(self, now: float) -> None:
        """Note that the connection has ended."""
        if self.ready:
            self._away_since = now
        self._connected = self.ready = False

    def outgoing(self, now: float) -> bytes | None:
        """The next frame to send."""
        if not self.ready:
            return self._greet(now)
        unsent = self._unsent
        if self.inbox.due or (self.inbox.drained and unsent):
            self._post_first(self.inbox.requests(), now)
        requests: list[bytes] = []
        room = self.room
        while unsent:
            call = unsent.popleft()
            if call.done or call.sent_on == self.connection:
                continue
            if call.via is not self or (self.redirects and call.place in self.redirects):
                continue  # it has gone to another node, or will with the others for its place
            if call.deadline is not inf and now - call.started > 0.01:
                call.encoded = cbor.dumps((call.id, call.op, call.args | {"timeout": max(call.deadline - now, 0)}))
            room -= len(call.encoded)
            if requests and room < 0:
                unsent.appendleft(call)
                break
            call.sent_on = self.connection
            requests.append(call.encoded)
        if not requests and len(self._acks) < _ACKS:
            return None
        acks = self._acks[:_ACKS]
        del self._acks[: len(acks)]
        self.heartbeat.spoke = now
        return b"".join([_FRAME(next(self._frames)), _OPEN, *map(_NUMBER, acks), _CLOSE, *requests, _CLOSE])

    def received(self, data: bytes, now: float) -> None:
        """Act on a frame from the server. Afterwards `needs_routing` says whether the router has work."""
        for id, status, body in cbor.loads_trusted(data):
            call = self.calls.get(id)
            if status == DONE and call is not None:
                call.end(body)
            elif status == protocol.NOTE:
                self.notes.append(body)
            elif status == protocol.EVENTS:
                self.inbox.receive(*body)
            elif call is None:
                self._about_connection(id, status, body, now)
            elif status == protocol.FAILED:
                call.end(None, error_from(*body))
            elif status == protocol.MOVED and self.node is not None:
                call.sent_on, self.redirects[call.place], self.needs_routing = -1, body, True
            else:
                call.sent_on = -1
                self._unsent.append(call)
        if self.ready:
            self.heartbeat.heard = now
            self.heartbeat.pinged = None

    def tick(self, now: float) -> bool:
        """Give up on the calls whose time is over, and keep the connection tested. Returns False if it seems dead."""
        heartbeat = self.heartbeat
        heartbeat.tick(now)
        self.inbox.tick(now)
        waiting = [call for call in list(self.calls.values()) if not call.done and call.wake is not settle_when_done]
        overdue = False
        for call in waiting:
            overdue |= call.deadline < now
            if call.started < call.deadline < now - OVERDUE and (not self.ready or heartbeat.is_late(now)):
                self._give_up(call, now, "did not answer in time")
            elif not self.ready and max(call.started, self._away_since) + self._patience <= now:
                self._give_up(call, now, f"stayed away for {self._patience:g} s")
        if self.ready and heartbeat.begin_ping(now, bool(waiting), overdue, bool(self._acks)):
            self.post(Call("ping", {}), now)
        return not self._connected or not (self.retired or heartbeat.is_dead(now))

    def acknowledge_inherited(self, unsettled: list[int]) -> None:
        """Let the server forget the outcomes that it loaded from another node, once their calls are settled."""
        settled = self.inherited.difference(unsettled)
        self.inherited -= settled
        self._acks += sorted(settled)

    def fail_all(self, error: LindaError, now: float) -> None:
        """End every call that somebody waits for with this error."""
        for call in list(self.calls.values()):
            if not call.done and call.wake is not settle_when_done:
                self._withdraw(call, now, type(error)(*error.args))

    def _greet(self, now: float) -> bytes | None:
        """The frame with this connection's hello, unless it has gone already."""
        if not self._connected or (hello := self._greeting) is None or hello.sent_on:
            return None
        hello.sent_on, self.heartbeat.spoke = self.connection, now
        return cbor.dumps([next(self._frames), [], [hello.id, "hello", hello.args]])

    def _post_first(self, requests: list[tuple[str, dict[str, Any]]], now: float) -> None:
        """Queue the inbox's requests ahead of the unsent calls, which are newer. Each is queued twice, sent once."""
        self._unsent.extendleft(reversed([self.post(Call(op, args), now) for op, args in requests]))

    def _set_limits(self, limits: Limits) -> None:
        self.limits = limits
        self.room = max(limits.request_bytes - _ENVELOPE, limits.request_bytes // 2)  # bytes, for one request

    def _withdraw(self, call: Call, now: float, error: LindaError | None) -> None:
        """End a call for its caller, while the server may yet act on it."""
        wake, call.error = call.wake, error
        self.undo(call, now)
        if wake is not None:
            wake(call)

    def _give_up(self, call: Call, now: float, why: str) -> None:
        error: LindaError | None
        if call.deadline < now and call.started < call.deadline and call.facts.waits:
            error = None  # a timeout like any other, since whatever it took is given back
        elif call.sent_on and call.facts.remembered:
            error = OutcomeUnknown(f"the server {why} after {call.op} was sent, so it may have happened")
        else:
            error = Unavailable(f"the server {why}; nothing was changed")
        self._withdraw(call, now, error)

    def _about_connection(self, id: int, status: int, body: Any, now: float) -> None:
        if status == protocol.FAILED and id == protocol.NO_CALL:
            self.refusal = error_from(*body)
            self.fail_all(self.refusal, now)
        elif status == protocol.ROSTER and self.node is not None:
            self._note_roster(body, body.get("outcomes", ()))
        elif self._greeting is not None and id == self._greeting.id and self._connected:
            self._welcome(body, now)

    def _welcome(self, welcome: dict[str, Any], now: float) -> None:
        if roster := welcome.get("cluster"):
            if self.node not in (None, roster["node"]):  # a balancer has led to another node than before
                self.misdirected = self.retired = True
                return
            self.node = roster["node"]
        self._set_limits(Limits(**{name: value for name, value in welcome["limits"].items() if name in Limits._fields}))
        calls = [call for call in list(self.calls.values()) if not call.done]
        if self.store not in (None, welcome["store"]):
            self._store_changed(calls, now)
        elif not welcome["known"] and now - self.heartbeat.heard > self._keep:
            for call in calls:
                if call.sent_on and call.facts.remembered:
                    self._give_up(call, now, "forgot this client, which was away for too long,")
        for call in calls:
            if len(call.encoded) > self.room:
                call.end(None, self.limits.exceeded("request_bytes", "the request is larger"))
        self.welcome, self.revision = welcome, welcome.get("revision", 0)
        self.inbox.resumes = bool(self.revision) and self.store in (None, welcome["store"])
        self.store = welcome["store"]
        self._unsent.extendleft(reversed(calls))
        self._post_first([("subscribe", args) for args in self.inbox.resume(welcome["stream"])], now)
        self.ready, self.inbox.resumes = True, bool(self.revision)
        self._end_listening()
        if roster:
            self._note_roster(roster, welcome["outcomes"])

    def _end_listening(self) -> None:
        """End each `listen` whose feed now has an item. The client made that gap itself, so no server will answer."""
        for call in list(self.calls.values()):
            if call.op == "listen" and self.inbox.feeds.get(call.args["id"]):
                call.end(True)

    def _note_roster(self, roster: dict[str, Any], outcomes: Iterable[int]) -> None:
        self.inherited.update(outcomes)
        self.rosters.append(Roster(roster["time"], roster["nodes"]))
        self.needs_routing = True

    def _store_changed(self, calls: list[Call], now: float) -> None:
        """Tell whoever is waiting, or else the next caller, that the server is back without its data."""
        error = Unavailable("the server has restarted with another store, or in memory: the earlier tuples are gone")
        if any(call.wake is not settle_when_done for call in calls):
            self.fail_all(error, now)
        else:
            self._pending_error = error


class Unreadable(Exception):
    """Ends an operation with `error`, yet gives back nothing that it took: that would only stop the next taker too."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def settle(calls: Iterable[Call]) -> None:
    """Acknowledge calls whose caller has the result, so that the server may forget their outcomes."""
    for call in calls:
        if call.via.calls.pop(call.id, None) and call.result is not None and call.op in _REMEMBERED:
            call.via._acks.append(call.id)


def settle_step(calls: list[Call]) -> None:
    """Settle an operation's last call before its next, unless it took tuples, which a cancel may yet give back."""
    if not calls[-1].is_revocable:
        settle([calls.pop()])


def settle_when_done(call: Call) -> None:
    """Settle a call that nobody waits for. This is such a call's `wake`."""
    settle([call])
    if call.undoes:
        call.via._acks.append(call.undoes)
    if call.op == "subscribe":
        call.via.inbox.renewed(call.args["id"], call.error)
