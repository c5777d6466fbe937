"""Everything that the engine knows, and the table of the functions that act on it."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any, TypeVar, get_type_hints

from linda.engine.calls import Call, Client, Link, Tenure
from linda.engine.groups import Groups
from linda.engine.placement import Placement
from linda.engine.waiting import Waiting
from linda.errors import LeaseLost
from linda.match.template.classes import Classes
from linda.space.commons import Commons, Unready
from linda.space.journal import SERVER
from linda.space.space import Pool, Space
from linda.space.transaction import Transaction
from linda.wire import protocol
from linda.wire.message import NO_CLASSES, Message
from linda.wire.rights import Right

if TYPE_CHECKING:
    from linda.engine.evals import Evals
    from linda.engine.subscribers import Subscribers

# A space with a slash in its name is the engine's own, since no client can name it.
JOBS = "/jobs"  # evals' active fields
REPLIES = "/replies"  # the answers to requests
POOLS = (JOBS, REPLIES)

_SPACE_BYTES = 2500

Handler = TypeVar("Handler", bound=Callable[..., Any])

HANDLERS: dict[type[Message], Callable[["State", Call, Any], Any]] = {}
"""A handler returns its request's result, or a `Wait`. If it raises, or returns None, it has changed nothing."""

DEFERRED: dict[type[Message], Callable[["State", Client, Any], None]] = {}
"""What to do with a request that a transaction has kept for its commit."""


def handler(function: Handler) -> Handler:
    HANDLERS[get_type_hints(function)["message"]] = function
    return function


def at_commit(function: Handler) -> Handler:
    DEFERRED[get_type_hints(function)["message"]] = function
    return function


class State:
    evals: "Evals"
    subscribers: "Subscribers"

    def __init__(self, commons: Commons, retry: Callable[[Call], None]) -> None:
        self.commons = commons
        self.limits = commons.limits
        self.placement: Placement | None = None
        self.spaces: dict[str, Space] = {}
        self._own_spaces = 0
        self.clients: dict[str, Client] = {}
        self.connected = self.keyed = 0
        """How many of the clients have a link, and how many stand for an Idempotency-Key."""
        self.undoable: dict[str, dict[tuple[Client, int], int]] = {}
        """By space: the takes that a `cancel` could still undo, each with the latest seq of its time."""
        self.waiting = Waiting(commons, retry, lambda news: self.subscribers.router.announce(news))
        self.groups = Groups(commons.journal, lambda moved: self.subscribers.regroup(moved))
        self.stalled: dict[Call, None] = {}
        """Requests that wait for a chore."""
        self.replies: dict[Link, list[Any]] = {}
        self.cut: list[Link] = []
        self.sleepers: dict[str, dict[int, Client]] = {}
        """By space and seq: whose each dormant tuple is."""
        self.awake_since = commons.now
        """Clients are not blamed for their silence before this: the server was not listening."""

    def space(self, name: str) -> Space:
        """The space of that name, with no deadline overdue. It is made if need be, so this is for writes."""
        space = self.spaces.get(name)
        if space is None:
            self.require_here([name])
            if "/" not in name and (named := len(self.spaces) - self._own_spaces) >= self.limits.spaces:
                raise self.limits.exceeded("spaces", f"{name!r} would be space number {named + 1:,}")
            return self.space_regardless(name)
        if space.next_deadline <= self.commons.wall and not space.sweep():
            self.commons.chores[space.sweep] = None
            raise Unready
        return space

    def view(self, name: str) -> Space:
        """Like `space`, for a request that adds nothing. A space that does not exist is empty, and is not made."""
        if (space := self.spaces.get(name)) is not None:
            return space if space.next_deadline > self.commons.wall else self.space(name)
        self.require_here([name])
        return Space(name, self.commons)

    def is_in_use(self, name: str) -> bool:
        return name in self.spaces or name in self.commons.awaited or name in self.commons.watched

    def names_in_use(self) -> list[str]:
        """The spaces that exist, and then those that somebody only waits on or subscribes to."""
        names = dict.fromkeys(chain(self.spaces, self.commons.awaited, self.commons.watched))
        return [name for name in names if name and "/" not in name]

    def space_regardless(self, name: str) -> Space:
        """For writes that cannot be refused or put off, such as a claimed tuple's move to the dead."""
        space = self.spaces.get(name)
        if space is None:
            space = self.spaces[name] = (Pool if name in POOLS else Space)(name, self.commons)
            self._own_spaces += "/" in name
            self.commons.memory.used += 0 if name in POOLS else _SPACE_BYTES
            space.configure(None, urgent=False)
        return space

    def remove_space(self, space: Space) -> None:
        """A space that an open transaction uses is emptied, but stays."""
        space.clear()
        if not space.shares:
            del self.spaces[space.name]
            self._own_spaces -= "/" in space.name
            self.commons.memory.used -= _SPACE_BYTES
            self.commons.journal.delete(space.name, "space", 0)

    def count_overruns(self, name: str, overruns: int) -> None:
        if space := self.spaces.get(name):
            space.overruns += overruns

    def classes_of(self, name: Any) -> Classes:
        space = self.spaces.get(name) if type(name) is str else None
        return NO_CLASSES if space is None else space.classes

    def reach(self, call: Call, right: Right, space: str) -> Classes:
        """A request uses a space beside its own. Returns the event classes there."""
        if not call.client.grant.is_total:
            call.client.grant.require(right, space)
        self.require_here([space])
        return self.classes_of(space)

    def require_here(self, spaces: Iterable[str]) -> None:
        if self.placement is not None:
            self.placement.require(spaces)

    def tenure(self, client: Client, id: int) -> Tenure:
        tenure = client.tenures.get(id)
        if tenure is None:
            raise LeaseLost(
                "this transaction is over: its lease ran out, or its client was away for longer than its grace. "
                "What it held has gone back, and nothing that it wrote was kept"
            )
        return tenure

    def transaction(self, call: Call) -> Transaction | None:
        id = call.message.tx
        if id is None:
            return None
        tenure = self.tenure(call.client, id)
        if call.message.facts.right > Right.READ or not tenure.home or tenure.home in self.spaces:
            self.involve(tenure, call.message.space)
        return tenure.tx

    def tie(self, spaces: Iterable[str]) -> None:
        """Make one group of the spaces that a search spans. Those that do not exist get no trace of it."""
        self.groups.merge([space for space in spaces if space in self.spaces])

    def involve(self, tenure: Tenure, space: str) -> None:
        """A transaction ties together all the spaces that it uses."""
        if not tenure.home:
            tenure.home = space
        elif space != tenure.home and space != tenure.last and space in self.spaces:
            self.groups.tie(tenure.home, space)
            tenure.last = space

    def send(self, client: Client, id: int, status: int, body: Any) -> None:
        if client.link is not None:
            self.replies.setdefault(client.link, []).append([id, status, body])

    def end(self, call: Call) -> None:
        """The call waits no longer, for whatever reason."""
        if call.client.calls.pop(call.id, None) is not None:
            self.waiting.unpark(call)
            self.stalled.pop(call, None)
            self.commons.timers.cancel(call.timer)

    def ask_again(self, call: Call) -> None:
        self.end(call)
        self.send(call.client, call.id, protocol.AGAIN, None)

    def store_client(self, client: Client, scope: str = SERVER) -> None:
        """A client goes to the store with the first thing of its own that does, in each scope."""
        if scope not in client.stored:
            client.stored.add(scope)
            self.commons.journal.put(scope, "client", client.id, (client.name, client.grace, client.keep))
