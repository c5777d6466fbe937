"""In a cluster: deciding whether this node serves a request, redirects it, or must first get more spaces.

A request's *place* is its `at`, or else its `space`. One whose place is not owned here lies *unrouted* until the space
is adopted or its owner is known. One that also needs a foreign space is *postponed* until the two are co-located. The
engine only notes these needs; its node asks the registry.

A connection's requests for one place keep their order. So once one has been redirected, those behind it are too, even
if the space has come here meanwhile, until the client sends one of them back.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from math import inf
from typing import Any

from linda.engine.state.model import Call, Connection, Outbox, Request, Session
from linda.engine.state.placement import Directory, Placement
from linda.space.clock import Unready
from linda.space.context import Context
from linda.space.records import SERVER
from linda.wire import protocol
from linda.wire.names import check_space_name, principal
from linda.wire.rights import Right

_MOST_REDIRECTED = 10_000  # places remembered for one connection; a request that is out of turn comes within moments
_FETCH = 0.05  # seconds; about what it takes a small group to come from another node
_QUIET = ContextVar("quiet", default=False)  # each step has its own, so a pause silences no other


class Foreign(Unready):
    """A request needs spaces that are not here."""

    def __init__(self, spaces: Iterable[str]) -> None:
        self.spaces = set(spaces)


class ClusterPlacement(Placement):
    """The spaces that one node owns, and what it needs to learn about the others. `wake` calls on the node."""

    is_shared = True

    def __init__(self, wake: Callable[[], None]) -> None:
        self.owned: set[str] = set()
        self.unrouted: dict[str, list[Request]] = {}
        self.wanted: dict[str, set[str]] = {}
        """By owned space: those that must be co-located with it."""
        self.wants_directory = False
        self.listing = Directory(-inf, [], {})
        self.roster = {"node": "", "nodes": [], "time": 0}
        self._call_node = wake

    def attach(self, resubmit: Callable[[Request], None], context: Context, outbox: Outbox) -> None:
        self._resubmit, self._clock, self._limits, self._outbox = resubmit, context.clock, context.limits, outbox

    def route(self, session: Session, id: int, op: Any, args: Any) -> str | None:
        if not (place := _place_of(args)):
            return SERVER
        connection, space = session.connection, args.get("space") or place
        assert connection is not None
        session.grant.require(Right.READ, place)
        session.grant.require(Right.READ, space if space == place else check_space_name(space))
        if self._owns(place) and place not in connection.postponed:
            if connection.redirected and not _is_in_turn(connection, place, id):
                self._outbox.send(connection, id, protocol.MOVED, self.roster["node"])
                return None
            if space == place or self._owns(space):
                return place
            self._co_locate(place, {principal(space)})  # a request cannot even be read without its event classes
        if connection.unrouted >= self._limits.calls:
            raise self._limits.exceeded("calls", f"this client has {connection.unrouted:,} requests open")
        request = Request(connection, id, op, args)
        if place in connection.postponed or self._owns(place):
            self._postpone(place, request)
        else:
            connection.unrouted += 1
            self.unrouted.setdefault(principal(place), []).append(request)
            self._wake()
        return None

    def require(self, spaces: Iterable[str]) -> None:
        if foreign := {principal(space) for space in spaces if not self._owns(space)}:
            raise Foreign(foreign)

    def postpone(self, call: Call, need: Unready) -> bool:
        if isinstance(need, Foreign):
            self._co_locate(call.place, need.spaces)
            if call.place and (connection := call.session.connection):
                self._postpone(call.place, Request(connection, call.id, call.message.op, call.args))
                return True
        return False

    def directory(self, call: Call, groups: Callable[[], dict[str, str]]) -> Directory:
        if self.listing.time < call.asked:
            self.wants_directory = True
            self._wake()
            raise Unready
        return self.listing

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """Run requests again without waking the node: that they still need something is no news."""
        token = _QUIET.set(True)
        try:
            yield
        finally:
            _QUIET.reset(token)

    def serve(self, group: list[str]) -> None:
        """Own a group that has come here, and serve its unrouted requests."""
        self.owned.update(group)
        for space in group:
            for request in self._pick_up(space):
                self._resubmit(request)

    def redirect(self, space: str, url: str) -> None:
        """Send the unrouted requests for a space to its owner."""
        for connection, id, _, args in self._pick_up(space):
            if len(connection.redirected) >= _MOST_REDIRECTED:
                del connection.redirected[next(iter(connection.redirected))]
            connection.redirected.setdefault(_place_of(args), set()).add(id)
            self._outbox.send(connection, id, protocol.MOVED, url)

    def _wake(self) -> None:
        if not _QUIET.get():
            self._call_node()

    def _owns(self, space: str) -> bool:
        return space in self.owned or not (name := principal(space)) or name in self.owned

    def _pick_up(self, space: str) -> list[Request]:
        requests = self.unrouted.pop(space, [])
        for request in requests:
            request.connection.unrouted -= 1
        return [request for request in requests if request.connection.open]

    def _co_locate(self, place: str, spaces: set[str]) -> None:
        self.wanted.setdefault(principal(place), set()).update(spaces)
        self._wake()

    def _postpone(self, place: str, request: Request) -> None:
        """Its connection's later requests for the same place queue behind it."""
        connection = request.connection
        if place not in connection.postponed:
            self._clock.after(_FETCH, partial(self._resume, connection, place))
        connection.postponed.setdefault(place, []).append(request)
        connection.unrouted += 1

    def _resume(self, connection: Connection, place: str) -> None:
        requests = connection.postponed.pop(place)
        connection.unrouted -= len(requests)
        for request in requests:
            self._resubmit(request)


def _place_of(args: Any) -> str:
    if type(args) is not dict:
        return SERVER
    place = (args.get("at") if args.get("tx") or not args.get("space") else None) or args.get("space")
    return SERVER if place is None else check_space_name(place)


def _is_in_turn(connection: Connection, place: str, id: int) -> bool:
    """Whether a request for a space that is here cannot overtake one that was redirected."""
    redirected = connection.redirected.get(place)
    if redirected is not None and id not in redirected:
        redirected.add(id)
        return False
    connection.redirected.pop(place, None)
    return True
