"""Causal groups: the spaces whose events must be seen in one order.

Every space starts as a group of its own. Groups only merge, so the result is the same in whatever order programs
arrive, until an operator splits one. A group is known by the least of its spaces' names.
"""

from collections.abc import Callable, Collection, Iterable

from linda.space import records
from linda.space.journal import Journal
from linda.wire.names import principal


class Groups:
    """The causal groups. `changed` is told of the spaces whose group has a new name."""

    def __init__(self, journal: Journal, changed: Callable[[list[str]], None]) -> None:
        self._journal, self._changed = journal, changed
        self._members: dict[str, list[str]] = {}
        """For each space that is not alone, its group: one list, shared, with the least name first."""
        self._provisional: set[str] = set()  # those that are in one only for a subscription, and did not exist

    def __len__(self) -> int:
        return len(self._members)

    def name_of(self, space: str) -> str:
        """The name of a space's group."""
        return self.members(space)[0]

    def members(self, space: str) -> list[str]:
        """The spaces of a space's group."""
        space = principal(space)
        return self._members.get(space) or [space]

    def merge(self, spaces: Collection[str], for_good: bool = True) -> None:
        """Make one group of these spaces' groups. It costs only as much as the groups that change their name."""
        if for_good and self._provisional:
            self._provisional.difference_update(map(principal, spaces))
        groups = {group[0]: group for group in map(self.members, spaces) if group[0]}
        if len(groups) > 1:
            host = groups.pop(min(groups))
            newcomers = sorted(space for group in groups.values() for space in group)
            self._enter(host, [*host, *newcomers] if len(host) == 1 else newcomers)
            host += newcomers
            self._changed(newcomers)

    def tie(self, one: str, other: str) -> None:
        """Merge the groups of two spaces, which mostly are together already."""
        if self._members.get(one, one) is not self._members.get(other):
            self.merge((one, other))

    def tie_for_now(self, spaces: list[str], missing: Iterable[str]) -> None:
        """Merge for a subscription. Those of the spaces that do not exist can leave again, by `untie`."""
        alone = [space for space in map(principal, missing) if space not in self._members]
        self.merge(spaces, for_good=False)
        self._provisional.update(space for space in alone if space in self._members)

    def untie(self, unused: Iterable[str]) -> None:
        """Set apart those of these spaces that were tied only for a subscription."""
        for space in unused if self._provisional else ():
            if space in self._provisional:
                self.split([space])

    def split(self, spaces: Iterable[str]) -> None:
        """Set these spaces apart from the rest of their groups. Those that were together stay so."""
        leaving = set(map(principal, spaces))
        for group in {group[0]: group for group in map(self.members, sorted(leaving))}.values():
            self._form(sorted(leaving.intersection(group)))
            self._form(sorted(set(group) - leaving))

    def restore(self, names: dict[str, str]) -> None:
        """Load groups, from each space's group's name."""
        groups: dict[str, list[str]] = {}
        for space in sorted(names):
            self._members[space] = groups.setdefault(names[space], [])
            self._members[space].append(space)

    def discard(self, spaces: Iterable[str]) -> None:
        """Drop groups that have gone to another node."""
        for space in spaces:
            self._members.pop(space, None)
            self._provisional.discard(space)

    def names(self) -> dict[str, str]:
        """The group's name, for each space that is not alone."""
        return {space: group[0] for space, group in self._members.items()}

    def _form(self, group: list[str]) -> None:
        moved = [space for space in group if self.name_of(space) != group[0]]
        if len(group) == 1:
            self._members.pop(group[0], None)
            self._provisional.discard(group[0])
            self._journal.delete(group[0], records.Group.kind, 0)
        else:
            self._enter(group, group)
        self._changed(moved)

    def _enter(self, group: list[str], spaces: list[str]) -> None:
        for space in spaces:
            if space not in self._members or self._members[space][0] != group[0]:
                self._journal.put(records.Group(space, 0, group[0]))
            self._members[space] = group
