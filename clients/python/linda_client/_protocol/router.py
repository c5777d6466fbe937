"""Which session a call goes by: the only one, or in a cluster that of the node which owns its *place*, or routing key.

The client stays connected to every node, under one id and one series of request ids. So wherever a group goes, its
holds and outcomes find their client there, and a call can simply be sent again by another session. That happens when
a node answers *moved*, or drops out of the roster. A node that is merely silent is waited for.

Methods yield what the I/O layer must do, and it does each before it asks for the next: so no call is routed to a
session that has no connection. The caller holds the connections' lock, except for `submit` and `post`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from linda_client._protocol.session import Call, ClientSession, Roster, settle, settle_when_done

_MOST_ROUTES = 100_000


class Open(NamedTuple):
    """An action: make a connection for this new session."""

    session: ClientSession


class Flush(NamedTuple):
    """An action: send this session's frames soon."""

    session: ClientSession


Actions: TypeAlias = Iterator[Open | Flush]


class Router:
    """A client's sessions, and the node at which each place was last found."""

    def __init__(self, seed: ClientSession) -> None:
        """`seed` leads to the address that the user gave. It is kept even while its node is not in the roster."""
        self.sessions = [seed]
        self.submit: Callable[[Call, float], Call] = seed.submit  # until a roster shows that there is a choice
        self._members: dict[str, ClientSession] = {}
        self._routes: dict[str, ClientSession] = {}
        self._roster_time = 0.0
        self._turn = 0

    def post(self, call: Call, now: float) -> Call:
        """Submit a call that nobody waits for."""
        call.wake = settle_when_done
        return self.submit(call, now)

    def abandon(self, calls: list[Call], now: float) -> list[Call]:
        """Undo the calls of an operation that has failed, or whose caller has left. Returns the calls that do so."""
        calls = [call for call in calls if call.id]
        settle(call for call in calls if call.done and not call.needs_undoing)
        undoing = [undo for call in calls if (undo := call.via.undo(call, now))]
        for call in calls:
            self._post_unrouted(call.via, now)
        return undoing

    def unsettled(self) -> list[int]:
        """The ids whose outcomes must be kept, on whichever node they are."""
        calls = [call for session in self.sessions for call in list(session.calls.values())]
        return [call.id for call in calls] + [call.args["call"] for call in calls if call.op == "cancel"]

    def react(self, session: ClientSession, now: float) -> Actions:
        """Act on the rosters, redirects and unrouted calls that a session has gathered."""
        while session.rosters:
            self.submit = self._submit_by_route
            yield from self._follow(session.rosters.popleft(), now)
        self._post_unrouted(session, now)
        if session.redirects:
            yield from self._hand_over(session, now)
        session.needs_routing = bool(session.redirects)

    def tick(self, session: ClientSession, now: float) -> Actions:
        """Do what a session needs from time to time, before its own `tick`."""
        if session.calls and session.retired and self._members and session not in self._members.values():
            yield from self._retire(session, now)  # a thread chose this node, without the lock, just as it left
        yield from self.react(session, now)  # the last call that a hand-over waited for may have been abandoned
        if session.inherited:
            session.acknowledge_inherited(self.unsettled())

    def _submit_by_route(self, call: Call, now: float) -> Call:
        if not hasattr(call, "via"):
            call.via = self._route(call)
        if call.args.get("lease"):
            for session in self.sessions:
                session.heartbeat.keep_up(call.args["lease"])
        return call.via.submit(call, now)

    def _post_unrouted(self, session: ClientSession, now: float) -> None:
        while session.unrouted:
            self.post(session.unrouted.popleft(), now)

    def _route(self, call: Call) -> ClientSession:
        """Choose a call's session: where its place was last found, or else each node in turn."""
        if (place := call.place) and (session := self._routes.get(place)):
            return session
        members = list(self._members.values()) or self.sessions[:1]
        choice = [session for session in members if session.ready] or members
        self._turn += 1
        session = choice[self._turn % len(choice)]
        if place:
            if len(self._routes) >= _MOST_ROUTES:
                self._routes.clear()
            session = self._routes.setdefault(place, session)  # so that the calls for a place keep their order
        return session

    def _hand_over(self, session: ClientSession, now: float) -> Actions:
        """Send on the calls for a place that has moved, in order, once its old node has returned them all."""
        calls: dict[str, list[Call]] = {place: [] for place in session.redirects}
        for call in list(session.calls.values()):
            if not call.done and call.place in calls:
                calls[call.place].append(call)
        for place, leaving in calls.items():
            returned = [call for call in leaving if call.sent_on != session.connection]
            if len(returned) == len(leaving) or not session.revision:  # an older node may keep some
                yield from self._admit(node := session.redirects.pop(place), now)
                (heir := self._members[node]).adopt(returned)
                yield Flush(heir)
                self._routes[place] = heir  # last, so that another thread's new call comes behind these

    def _follow(self, roster: Roster, now: float) -> Actions:
        if roster.time > self._roster_time and roster.nodes:
            self._roster_time = roster.time
            for node in roster.nodes:
                yield from self._admit(node, now)
            for node in sorted(self._members.keys() - roster.nodes):
                yield from self._retire(self._members.pop(node), now)

    def _admit(self, node: str, now: float) -> Actions:
        if node not in self._members:
            if (session := self.sessions[0]).node != node:
                yield Open(session := session.sibling(node, now))
                self.sessions = [*self.sessions, session]
            self._members[node] = session

    def _retire(self, gone: ClientSession, now: float) -> Actions:
        self._routes = {place: session for place, session in list(self._routes.items()) if session is not gone}
        if gone is not self.sessions[0]:
            self.sessions = [session for session in self.sessions if session is not gone]
        shares: dict[ClientSession, list[Call]] = {}
        for call in gone.retire(now):
            shares.setdefault(self._route(call), []).append(call)
        for heir, calls in shares.items():
            heir.adopt(calls)
            yield Flush(heir)
