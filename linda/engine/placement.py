"""In a cluster: the spaces that this engine owns, and what it needs to be told about the others.

Every request has a *place*: its `at`, or else its `space`. One whose place is not owned is a *stray*, and lies unread
until the space is adopted or its owner is known. One that is in its place but reaches for a foreign space is put off
until the two are on one node. The engine only says so here; its node does the asking.

A link's requests for one place keep their order. So once one has been redirected, those behind it are too, even if the
place has come here meanwhile, until the client sends one of them back.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from math import inf
from typing import Any, NamedTuple

from linda.engine.calls import Call, Link
from linda.space.commons import Unready
from linda.space.journal import SERVER
from linda.wire.names import check_space_name, principal

_MOST_REDIRECTED = 10_000  # places remembered for one link; a request that is out of turn comes within moments


class Foreign(Unready):
    """A request needs spaces that are not here."""

    def __init__(self, spaces: Iterable[str]) -> None:
        self.spaces = set(spaces)


class Stray(NamedTuple):
    link: Link
    id: int
    op: Any
    args: Any
    weighty: bool


class Directory(NamedTuple):
    """The whole cluster's spaces, as they were at some time."""

    time: float
    spaces: list[str]
    groups: dict[str, str]


class Placement:
    def __init__(self, wake: Callable[[], None]) -> None:
        self.owned: set[str] = set()
        self.strays: dict[str, list[Stray]] = {}
        self.gatherings: dict[str, set[str]] = {}
        """The spaces that must come to each place."""
        self.wants_directory = False
        self.directory = Directory(-inf, [], {})
        self.roster: dict[str, Any] = {"node": "", "nodes": [], "time": 0}
        """What clients are told of the cluster."""
        self._wake = wake

    @contextmanager
    def quietly(self) -> Iterator[None]:
        """For running requests again: that they still need something is no reason for another round at once."""
        wake, self._wake = self._wake, lambda: None
        try:
            yield
        finally:
            self._wake = wake

    def owns(self, space: str) -> bool:
        return space in self.owned or not (name := principal(space)) or name in self.owned

    def require(self, spaces: Iterable[str]) -> None:
        if foreign := {principal(space) for space in spaces if not self.owns(space)}:
            raise Foreign(foreign)

    def lay_aside(self, place: str, stray: Stray) -> None:
        stray.link.strays += 1
        self.strays.setdefault(principal(place), []).append(stray)
        self._wake()

    def pick_up(self, space: str) -> list[Stray]:
        strays = self.strays.pop(space, [])
        for stray in strays:
            stray.link.strays -= 1
        return [stray for stray in strays if stray.link.open]

    def redirect(self, space: str) -> list[Stray]:
        """Pick up the strays that are about to be sent to another node."""
        strays = self.pick_up(space)
        for link, id, _, args, _ in strays:
            if len(link.redirected) >= _MOST_REDIRECTED:
                del link.redirected[next(iter(link.redirected))]
            link.redirected.setdefault(place_of(args), set()).add(id)
        return strays

    def is_in_turn(self, link: Link, place: str, id: int) -> bool:
        """Whether a request for a place that is here cannot overtake one that was redirected."""
        redirected = link.redirected.get(place)
        if redirected is not None and id not in redirected:
            redirected.add(id)
            return False
        link.redirected.pop(place, None)
        return True

    def gather(self, place: str, spaces: set[str]) -> None:
        self.gatherings.setdefault(principal(place), set()).update(spaces)
        self._wake()

    def consult(self, call: Call) -> Directory:
        if self.directory.time < call.asked:
            self.wants_directory = True
            self._wake()
            raise Unready
        return self.directory


def place_of(args: Any) -> str:
    if type(args) is not dict:
        return SERVER
    place = (args.get("at") if args.get("tx") or not args.get("space") else None) or args.get("space")
    return SERVER if place is None else check_space_name(place)
