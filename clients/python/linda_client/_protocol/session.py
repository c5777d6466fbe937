"""The client's half of the protocol, with no I/O and no clock.

A call is sent on every new connection until its reply comes. That is safe because the server keeps the outcome until
the call is *settled*: its caller has the result, and an acknowledgement says so. A call whose caller leaves is
*abandoned* instead, and the server is told to give back whatever it took.

The shell around it reports `opened`, `received` and `lost`, calls `tick` a few times a second, and sends whatever
`outgoing` returns. Only `submit` and `settle` may be called without the shell's lock. Ctrl-C may strike in the
middle of any method, so each leaves things such that `lost` puts them right.

A cluster has one of these for each node. Any of them takes any call, and passes it to the right one.
"""

from collections import deque
from collections.abc import Iterable
from functools import partial
from itertools import count
from math import inf
from struct import Struct
from typing import Any

from linda.errors import LindaError, OutcomeUnknown, Unavailable, error_from
from linda.limits import DEFAULT_LIMITS, Limits
from linda.wire import cbor, protocol
from linda.wire.protocol import DONE
from linda_client._protocol.arguments import Sealed
from linda_client._protocol.call import Call
from linda_client._protocol.heartbeat import OVERDUE, Pulse
from linda_client._protocol.inbox import Inbox
from linda_client._protocol.router import Cluster

_ENVELOPE = 4096  # bytes of a frame that are kept for its number and acknowledgements
_ACKS = 400
_HEAD = partial(Struct("!BBQ").pack, 0x9F, 0x1B)  # CBOR by hand: an array of indefinite length, and a 64-bit integer
_REQUEST = partial(Struct("!BBQ").pack, 0x83, 0x1B)


class ClientSession:
    def __init__(self, id: str, name: str, reconnect: float | None, grace: float, now: float) -> None:
        self.id = id
        self._obey(DEFAULT_LIMITS)
        self.shell: Any = None
        """What does its I/O. In a cluster that is asked to `dial` other nodes, and to `hasten` their frames."""
        self.cluster: Cluster | None = None
        self.node: str | None = None
        self.retired = False
        """Its node has left the cluster since this connection was opened."""
        self.ready = False
        """The server has answered the hello on this connection."""
        self.refusal: LindaError | None = None
        """Why the server ended the last connection, if it said."""
        self.inbox = Inbox()
        self.notes: deque[str] = deque()
        self._patience = inf if reconnect is None else reconnect
        self._keep = min(max(600.0, 2 * self._patience), 86_400.0)
        self._hello: dict[str, Any] = {
            "client": id,
            "protocol": protocol.VERSION,
            "name": name,
            "grace": grace,
            "keep": self._keep,
        }
        self._ids, self._connections = count(1), count(1)
        self._calls: dict[int, Call] = {}  # the unsettled ones
        self._unsent: deque[Call] = deque()
        self._acks: list[int] = []
        self._revision = 0
        self._leaving: dict[str, str] = {}  # the places that have moved, each with its new node
        self._inherited: set[int] = set()  # outcomes that this node has loaded, and may never hear of otherwise
        self._greeting: Call | None = None
        self._connection = self._frames = 0
        self._connected = False
        self._store: str | None = None
        self._upset: LindaError | None = None  # for the next call
        self._away_since = now
        self.pulse = Pulse(now)

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent) or self.inbox.due

    @property
    def glance(self) -> float:
        """How long the shell may go without a `tick`."""
        return min(0.25, self.pulse.heartbeat / 2)

    @property
    def was_welcomed(self) -> bool:
        return self._store is not None

    @property
    def peers(self) -> list["ClientSession"]:
        """This one and, in a cluster, the others."""
        return [self] if self.cluster is None else self.cluster.protocols

    def sibling(self, node: str, now: float) -> "ClientSession":
        """The same client, to another node."""
        other = ClientSession(self.id, self._hello["name"], self._patience, self._hello["grace"], now)
        other.cluster, other.node, other.inbox, other.notes = self.cluster, node, self.inbox.sibling(), self.notes
        other._ids, other._connections, other.pulse.heartbeat = self._ids, self._connections, self.pulse.heartbeat
        other._obey(self.limits)
        return other

    def submit(self, call: Call, now: float) -> Call:
        if self.cluster is not None:
            if not hasattr(call, "via"):
                call.via = self.cluster.route(call)
            if call.via is not self:
                return call.via.submit(call, now)
        id, args = next(self._ids), call.args
        call.id, call.started, call.via = id, now, self
        if "timeout" in args and args["timeout"] is not None:
            call.deadline = now + args["timeout"]
        if args.get("lease"):
            for peer in self.peers:
                peer.pulse.heartbeat = min(peer.pulse.heartbeat, args["lease"] / 4)
        call.encoded = data = _REQUEST(id) + args.encoded if type(args) is Sealed else cbor.dumps([id, call.op, args])
        if len(data) > self.room:
            raise self.limits.exceeded("request_bytes", f"the request has {len(data):,} bytes")
        if self._upset is not None and call.wake is not _settle_quietly:
            error, self._upset = self._upset, None
            raise error
        if call.op == "subscribe":
            self.inbox.take_in(args["id"])
        self._calls[id] = call
        self._unsent.append(call)
        return call

    def post(self, call: Call, now: float, via: "ClientSession | None" = None) -> Call:
        """Submit a call that nobody waits for. It is retried for as long as it takes."""
        call.wake = _settle_quietly
        if via is not None:
            call.via = via
        return self.submit(call, now)

    def take_on(self, calls: list[Call]) -> None:
        """Calls that a node has returned, or has left unanswered. They go before any that are waiting to be sent."""
        for call in calls:
            former, call.via, call.sent_on = call.via, self, call.sent_on and -1
            self._calls[call.id] = call
            if former is not self:
                former._calls.pop(call.id, None)
            if call.op == "subscribe":
                self.inbox.take_in(call.args["id"])
        self._unsent.extendleft(reversed(calls))
        self.shell.hasten()

    def retire(self, now: float) -> list[Call]:
        """Returns the calls that other nodes must have instead, those that renew its subscriptions among them."""
        self.retired = True
        renewals = [self.post(Call("subscribe", args), now, self) for args in self.inbox.lose_all()]
        for call in list(self._calls.values()):
            if not call.place and call.facts.local:
                call.end(True)
        self._unsent.clear()
        self._leaving.clear()
        return [call for call in dict.fromkeys([*renewals, *self._calls.values()]) if not call.done]

    def settle(self, calls: Iterable[Call]) -> None:
        """Their operation has ended, and its caller has the result."""
        for call in calls:
            via = call.via
            if via._calls.pop(call.id, None) is not None and call.result is not None and call.facts.remembered:
                via._acks.append(call.id)

    def go_on(self, calls: list[Call]) -> None:
        """Their operation makes another call. What it has taken stays unsettled, so that all can be given back."""
        if not calls[-1].is_revocable:
            self.settle([calls.pop()])

    def abandon(self, calls: list[Call], now: float) -> list[Call]:
        """Their operation has failed, or its caller has left. Returns the calls that undo it."""
        calls = [call for call in calls if call.id]
        self.settle(call for call in calls if call.done and not call.needs_undoing)
        return [undo for call in calls if (undo := call.via._undo(call, now))]

    def _undo(self, call: Call, now: float) -> Call | None:
        """Returns the call that undoes it, if one is needed. Until that is done, the outcome must not be forgotten."""
        if call.id not in self._calls:
            return None
        if undo := call.undoing():
            undo.undoes = call.id
            self.post(undo, now, None if self.retired and call.place else self)
        call.done, call.wake = True, None
        del self._calls[call.id]
        return undo

    def opened(self, now: float) -> None:
        self._connection, self.retired = next(self._connections), False
        self._connected, self._frames, self.pulse.pinged, self.refusal = True, 0, now, None
        self._acks.clear()
        self._leaving.clear()
        where = {"connection": self._connection, "position": [self.inbox.epoch, self.inbox.received]}
        self._greeting = Call("hello", self._hello | where | {"unsettled": self._unsettled()})
        self._greeting.id = next(self._ids)

    def lost(self, now: float) -> None:
        if self.ready:
            self._away_since = now
        self._connected = self.ready = False

    def outgoing(self, now: float) -> bytes | None:
        """The next frame to send."""
        if not self.ready:
            if not self._connected or self._frames or self._greeting is None:
                return None
            self._frames, self.pulse.spoke = 1, now
            return cbor.dumps([1, [], [self._greeting.id, "hello", self._greeting.args]])
        requests, room, unsent, acks = [], self.room, self._unsent, self._acks[:_ACKS]
        if self.inbox.due or (self.inbox.drained and unsent):
            self._post_first(self.inbox.requests(), now)
        while unsent and (room := room - len(unsent[0].encoded)) >= 0:
            call = unsent.popleft()
            if call.via is not self or (self._leaving and call.place in self._leaving):
                continue  # it has gone to another node, or will with the others for its place
            if not call.done and call.sent_on != self._connection:
                if call.deadline != inf and now - call.started > 0.01:
                    call.encoded = cbor.dumps((call.id, call.op, call.args | {"timeout": max(call.deadline - now, 0)}))
                call.sent_on = self._connection
                requests.append(call.encoded)
        if requests or len(acks) == _ACKS:
            del self._acks[: len(acks)]
            self._frames, self.pulse.spoke = self._frames + 1, now
            return b"".join([_HEAD(self._frames), cbor.dumps(acks), *requests, b"\xff"])
        return self.outgoing(now) if unsent and len(unsent[0].encoded) <= self.room else None

    def received(self, data: bytes, now: float) -> None:
        for id, status, body in cbor.loads_trusted(data):
            call = self._calls.get(id)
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
            elif status == protocol.MOVED and self.cluster is not None:
                call.sent_on, self._leaving[call.place] = -1, body
            else:
                call.sent_on = -1
                self._unsent.append(call)
        if self._leaving:
            self._hand_over()
        if self.ready:
            self.pulse.heard, self.pulse.pinged = now, None

    def tick(self, now: float) -> bool:
        """Give up on the calls whose time is over, and keep the connection tested. Returns False if it seems dead."""
        pulse = self.pulse
        pulse.tick(now)
        if self.cluster is not None and self._calls:
            self.cluster.rescue(self, now)
        if self._leaving:
            self._hand_over()  # the last call that it waited for may have been abandoned
        if self._inherited:
            settled = self._inherited.difference(self._unsettled())
            self._inherited -= settled
            self._acks += sorted(settled)
        self.inbox.tick()
        waiting = [call for call in list(self._calls.values()) if not call.done and call.wake is not _settle_quietly]
        overdue = False
        for call in waiting:
            overdue |= call.deadline < now
            if call.started < call.deadline < now - OVERDUE and (not self.ready or pulse.is_late(now)):
                self._give_up(call, now, "did not answer in time")
            elif not self.ready and max(call.started, self._away_since) + self._patience <= now:
                self._give_up(call, now, f"stayed away for {self._patience:g} s")
        if self.ready and pulse.begin_ping(now, bool(waiting), overdue, bool(self._acks)):
            self.post(Call("ping", {}), now, self)
        return not self._connected or not (self.retired or pulse.is_dead(now))

    def fail_all(self, error: LindaError, now: float) -> None:
        for call in list(self._calls.values()):
            if not call.done and call.wake is not _settle_quietly:
                self._withdraw(call, now, type(error)(*error.args))

    def _unsettled(self) -> list[int]:
        """The ids whose outcomes must be kept, on whichever node they are."""
        calls = [call for peer in self.peers for call in list(peer._calls.values())]
        return [call.id for call in calls] + [call.args["call"] for call in calls if call.op == "cancel"]

    def _hand_over(self) -> None:
        """The calls for a place that has moved go together and in order, once this node has returned them all."""
        assert self.cluster is not None
        calls: dict[str, list[Call]] = {place: [] for place in self._leaving}
        for call in list(self._calls.values()):
            if not call.done and call.place in calls:
                calls[call.place].append(call)
        for place, leaving in calls.items():
            returned = [call for call in leaving if call.sent_on != self._connection]
            if len(returned) == len(leaving) or not self._revision:  # an older node may keep some
                self.cluster.moved(place, self._leaving.pop(place), returned)

    def _post_first(self, requests: list[tuple[str, dict[str, Any]]], now: float) -> None:
        """What the inbox has to say is older than any unsent call. Each is queued twice, and sent once."""
        self._unsent.extendleft(reversed([self.post(Call(op, args), now, self) for op, args in requests]))

    def _obey(self, limits: Limits) -> None:
        self.limits = limits
        self.room = max(limits.request_bytes - _ENVELOPE, limits.request_bytes // 2)
        """The size of the largest request."""

    def _withdraw(self, call: Call, now: float, error: LindaError | None) -> None:
        """End a call for its caller, while the server may yet act on it."""
        wake, call.error = call.wake, error
        self._undo(call, now)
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
        elif status == protocol.ROSTER and self.cluster is not None:
            self._inherited.update(body.get("outcomes", ()))
            self.cluster.hear(body, now)
        elif self._greeting is not None and id == self._greeting.id and self._connected:
            self._welcome(body, now)

    def _welcome(self, welcome: dict[str, Any], now: float) -> None:
        if roster := welcome.get("cluster"):
            if self.node not in (None, roster["node"]):  # a balancer has led to another node than before
                self.shell.address, self.retired = self.node, True
                return
            self.node, self.cluster = roster["node"], self.cluster or Cluster(self, self.shell.dial)
        self._obey(Limits(**{name: value for name, value in welcome["limits"].items() if name in Limits._fields}))
        calls = [call for call in list(self._calls.values()) if not call.done]
        if self._store not in (None, welcome["store"]):
            self._mourn(calls, now)
        elif not welcome["known"] and now - self.pulse.heard > self._keep:
            for call in calls:
                if call.sent_on and call.facts.remembered:
                    self._give_up(call, now, "forgot this client, which was away for too long,")
        for call in calls:
            if len(call.encoded) > self.room:
                call.end(None, self.limits.exceeded("request_bytes", "the request is larger"))
        self._revision = welcome.get("revision", 0)
        self.inbox.resumes = bool(self._revision) and self._store in (None, welcome["store"])
        self._store = welcome["store"]
        self._unsent.extendleft(reversed(calls))
        self._post_first([("subscribe", args) for args in self.inbox.resume(welcome["stream"])], now)
        self.ready, self.inbox.resumes = True, bool(self._revision)
        if roster and self.cluster is not None:
            self._inherited.update(welcome["outcomes"])
            self.cluster.hear(roster, now)

    def _mourn(self, calls: list[Call], now: float) -> None:
        """The server is back without the old one's data. Whoever is waiting is told, or else the next caller."""
        error = Unavailable("the server has restarted with another store, or in memory: the earlier tuples are gone")
        if any(call.wake is not _settle_quietly for call in calls):
            self.fail_all(error, now)
        else:
            self._upset = error


def _settle_quietly(call: Call) -> None:
    call.via.settle([call])
    if call.undoes:
        call.via._acks.append(call.undoes)
    if call.op == "subscribe":
        call.via.inbox.renewed(call.args["id"], call.error)
