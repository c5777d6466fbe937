"""The spaces that exist. A write makes one, and a read does not."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

from linda.engine.state.model import POOLS
from linda.engine.state.placement import Placement
from linda.match.row import Fields, Metadata, Row
from linda.match.template.classes import NO_CLASSES, Classes
from linda.space import records
from linda.space.context import Context
from linda.space.memory import SPACE
from linda.space.multimap import unlist
from linda.space.space import Pool, Space
from linda.wire.clipping import clipped
from linda.wire.names import principal


class Spaces(dict[str, Space]):
    """Every space, by name, the engine's own included."""

    def __init__(self, context: Context, placement: Placement) -> None:
        self._context, self._placement, self._observers = context, placement, context.observers
        self._own = 0
        self.followers: dict[str, Sequence[Callable[[Row, bool], None]]] = {}
        """By pool: what is told of the rows of each of its shelves."""
        self.annexes: dict[str, dict[str, None]] = {}
        """By principal space: the names of those that go with it, such as its dead space."""

    def to_write(self, name: str) -> Space:
        """The space of that name, in which nothing that has expired is seen. It is made if need be."""
        space = self.get(name)
        if space is None:
            self._placement.require([name])
            if "/" not in name and (named := len(self) - self._own) >= self._context.limits.spaces:
                raise self._context.limits.exceeded("spaces", f"{name!r} would be space number {named + 1:,}")
            return self.regardless(name)
        if space.next_deadline <= self._context.clock.wall:
            space.deadlines.catch_up()
        return space

    def to_read(self, name: str) -> Space:
        """Like `to_write`, for a request that adds nothing. A space that does not exist is empty, and is not made."""
        if (space := self.get(name)) is not None:
            return space if space.next_deadline > self._context.clock.wall else self.to_write(name)
        self._placement.require([name])
        return Space(name, self._context)

    def regardless(self, name: str) -> Space:
        """The space for a write that cannot be refused or put off, such as a claimed tuple's move to the dead."""
        space = self.get(name)
        if space is None:
            space = self[name] = (
                Pool(name, self._context, self.followers.get(name, ())) if name in POOLS else Space(name, self._context)
            )
            self._own += "/" in name
            if (owner := principal(name)) != name:
                self.annexes.setdefault(owner, {})[name] = None
            self._context.memory.add(name, 0 if name in POOLS else SPACE)
            space.configure(None, urgent=False)
        return space

    def remove(self, space: Space) -> None:
        """Remove a space. One that an open transaction uses is emptied, but stays."""
        space.clear()
        if not space.shares:
            del self[space.name]
            self._own -= "/" in space.name
            if (owner := principal(space.name)) != space.name:
                unlist(self.annexes, owner, space.name)
            self._context.memory.free(space.name)
            self._context.journal.delete(space.name, records.Space.kind, 0)

    def bury(
        self, name: str, fields: Fields, source: str, error: str, unfinished: bool = False, origin: Any = None
    ) -> None:
        """Write a tuple to a space's dead space."""
        metadata = Metadata(error=clipped(error), unfinished=unfinished, origin=origin)
        self.regardless(f"{name}.dead").add([fields], source, metadata)

    def is_in_use(self, name: str) -> bool:
        """Whether a space exists, or somebody waits on it or subscribes to it."""
        return name in self or name in self._observers.awaited or name in self._observers.watched

    def in_use(self) -> list[str]:
        """The names of all the clients' spaces that are in use."""
        names = dict.fromkeys(chain(self, self._observers.awaited, self._observers.watched))
        return [name for name in names if name and "/" not in name]

    def classes(self, name: Any) -> Classes:
        """The event classes that are advertised in a space."""
        space = self.get(name) if type(name) is str else None
        return NO_CLASSES if space is None else space.classes

    def count_overruns(self, name: str, overruns: int) -> None:
        """Note that guards went over their budget in a space."""
        if space := self.get(name):
            space.overruns += overruns
