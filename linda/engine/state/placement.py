"""Which spaces this engine owns. A lone server owns them all; `routing.py` has a cluster's answer."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from linda.engine.state.model import Call, Outbox, Request, Session
from linda.space.clock import Unready
from linda.space.context import Context
from linda.space.records import SERVER


class Directory(NamedTuple):
    """A cluster's spaces, and the group of each that is not alone, as they were at some time."""

    time: float
    spaces: list[str]
    groups: dict[str, str]


class Placement:
    """The placement of a lone server."""

    is_shared = False
    """Whether groups can move to other nodes. Then every transaction and outcome must belong to some space."""

    def __init__(self) -> None:
        self.roster: dict[str, Any] = {}
        """What clients are told of the cluster."""

    def attach(self, resubmit: Callable[[Request], None], context: Context, outbox: Outbox) -> None:
        """Take what is needed to redirect requests, and to serve them later."""

    def route(self, session: Session, id: int, op: Any, args: Any) -> str | None:
        """The place of a request that can be served here now; or None, if it has been redirected or set aside."""
        return SERVER

    def require(self, spaces: Iterable[str]) -> None:
        """Raise `Unready` unless these spaces are here."""

    def postpone(self, call: Call, need: Unready) -> bool:
        """Take over a call that needs spaces from other nodes. Returns whether it did."""
        return False

    def directory(self, call: Call, groups: Callable[[], dict[str, str]]) -> Directory:
        """The spaces of other nodes, and everyone's groups, no older than the call. May raise `Unready`."""
        return Directory(call.asked, [], groups())
