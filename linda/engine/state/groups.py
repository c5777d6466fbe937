"""Causal groups: the spaces whose events must be seen in one order.

Every space starts as a group of its own. Groups merge, so the result is the same in whatever order programs arrive,
until an operator splits one or a space is dropped (see `departures.py`).

A group is named after one of its spaces, and each of them has a record of that name. A new name thus costs as much as
the group is large, so in a merge the largest keeps its own.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from zlib import crc32

from linda.space import records
from linda.space.context import Context
from linda.wire.names import principal


@dataclass(eq=False, slots=True)
class _Group:
    name: str
    spaces: dict[str, None]


class Groups:
    """The causal groups. `changed` is told of the spaces whose group has a new name."""

    def __init__(self, context: Context, changed: Callable[[list[str]], None]) -> None:
        self._journal, self._watched, self._changed = context.journal, context.observers.watched, changed
        self._of: dict[str, _Group] = {}  # for each space that is not alone
        self.count = 0
        """How many groups have more than one space."""
        self.loose: dict[str, object] = {}
        """The spaces that are to leave their groups once nothing ties them, each with what a drop has left of it."""

    def __len__(self) -> int:
        return len(self._of)

    def __contains__(self, space: str) -> bool:
        return space in self._of

    def name_of(self, space: str) -> str:
        """The name of a space's group."""
        group = self._of.get(space) or self._of.get(space := principal(space))
        return group.name if group else space

    def members(self, space: str) -> Collection[str]:
        """The spaces of a space's group."""
        return self._group_of(principal(space)).spaces.keys()

    def names(self) -> dict[str, str]:
        """The group's name, for each space that is not alone."""
        return {space: group.name for space, group in self._of.items()}

    def merge(self, spaces: Iterable[str], for_good: bool = True) -> None:
        """Make one group of these spaces' groups."""
        names = dict.fromkeys(filter(None, map(principal, spaces)))
        for name in names if for_good and self.loose else ():
            self.loose.pop(name, None)
        groups = dict.fromkeys(map(self._group_of, names))
        if len(groups) > 1:
            host = min(groups, key=self._precedence)
            self.count += 1 - sum(len(group.spaces) > 1 for group in groups)
            if len(host.spaces) == 1:
                self._enter(host, [host.name])
            newcomers = [space for group in groups if group is not host for space in group.spaces]
            self._enter(host, newcomers)
            self._changed(newcomers)

    def tie(self, one: str, other: str) -> None:
        """Merge the groups of two spaces, which mostly are together already."""
        if self._of.get(one, one) is not self._of.get(other):
            self.merge((one, other))

    def tie_for_now(self, spaces: list[str], missing: Iterable[str]) -> None:
        """Merge for a subscription. Those of the spaces that do not exist, and were alone, are loose."""
        alone = [space for space in map(principal, missing) if space not in self._of]
        self.merge(spaces, for_good=False)
        self.loose.update((space, None) for space in alone if space in self._of)

    def split(self, spaces: Iterable[str]) -> None:
        """Set these spaces apart from the rest of their groups. Those that were together stay so."""
        parts: dict[_Group, dict[str, None]] = {}
        for space in sorted(map(principal, spaces)):
            if group := self._of.get(space):
                parts.setdefault(group, {})[space] = None
                group.spaces.pop(space, None)
        for rest, leaving in parts.items():
            part = _Group(rest.name, leaving)
            self._of.update(dict.fromkeys(leaving, part))
            self.count += 1
            self._settle(part)
            self._settle(rest)

    def restore(self, names: dict[str, str]) -> None:
        """Load groups, from each space's group's name."""
        groups = {name: _Group(name, {}) for name in set(names.values())}
        self.count += len(groups)
        for space in sorted(names):
            self._of[space] = group = groups[names[space]]
            group.spaces[space] = None

    def discard(self, spaces: Iterable[str]) -> None:
        """Drop whole groups, which have gone to another node."""
        for space in spaces:
            self.loose.pop(space, None)
            if group := self._of.pop(space, None):
                del group.spaces[space]
                self.count -= not group.spaces

    def _group_of(self, space: str) -> _Group:
        return self._of.get(space) or _Group(space, {space: None})

    def _precedence(self, group: _Group) -> tuple[int, bool, str]:
        return -len(group.spaces), group.name not in self._watched, group.name

    def _settle(self, group: _Group) -> None:
        """See to one part of a group that was split."""
        if group.spaces and group.name not in group.spaces:
            group.name, spaces = min(group.spaces, key=self._transience), list(group.spaces)
            self._enter(group, spaces)
            self._changed(spaces)
        if len(group.spaces) < 2:
            self.count -= 1
            for space in group.spaces:
                del self._of[space]
                self.loose.pop(space, None)
                self._journal.delete(space, records.Group.kind, 0)

    def _transience(self, space: str) -> tuple[bool, int]:
        """Spaces tend to leave in order of name or of age, so a name chosen by either would be the next to go."""
        return space not in self._watched, crc32(space.encode())

    def _enter(self, group: _Group, spaces: list[str]) -> None:
        for space in spaces:
            self._of[space], group.spaces[space] = group, None
            self._journal.put(records.Group(space, 0, group.name))
