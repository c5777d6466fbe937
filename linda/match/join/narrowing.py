"""Finds each slot's candidates, and strikes out those that have no partner in a neighbouring slot.

Nothing that is in a match is ever struck out. Where ties and links form no cycle and are the whole guard, hardly
anything else is left, so a search that would try every combination is instead a few passes over each list.
Lists are oldest first, may be shared, and are never changed in place.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import itemgetter
from typing import Protocol, TypeAlias

from linda.match.guard.budget import UNITS
from linda.match.join.entries import BARRED, NUMBER, Entry, after
from linda.match.join.plan import Link, Member, Plan

ENTRIES_PER_UNIT = 12  # that a comprehension passes over


class TooLong(Exception):
    """A search went past its budget, so whether there is a match is not known."""


class Effort:
    """What one search may spend. As for a guard, a unit is about a microsecond, and is counted and never timed."""

    __slots__ = ("left",)

    def __init__(self, units: int = UNITS) -> None:
        self.left = units

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise TooLong("the search for a match of a pattern is too much work")

    def pass_over(self, entries: int) -> None:
        self.spend(2 + entries // ENTRIES_PER_UNIT)


Candidates: TypeAlias = dict[int, list[Entry]]
"""By slot. A slot is absent if it has too many to list."""

_PASSES = 4  # for each slot; a cycle of links could go on for as long as the lists are


class Source(Protocol):
    """Where entries come from. Lists are oldest first, and None stands for one that is too long."""

    def whole(self, slot: int) -> list[Entry] | None: ...

    def keyed(self, member: Member, peer: Member, peers: list[Entry]) -> list[Entry] | None:
        """The entries that have, as `member`, a key that one of `peers` has as `peer`."""


class Narrowing:
    def __init__(self, plan: Plan, source: Source, effort: Effort) -> None:
        self._plan, self._source, self._effort = plan, source, effort
        self._lists: Candidates = {}
        self._keys: dict[int, int] = {}  # by tie: how many keys all its members are known to be within

    def candidates(self, pin: int | None, pinned: Entry) -> Candidates | None:
        """None if there is no match. The slot `pin` has only the entry `pinned`."""
        if pin is not None and not self._spread(pin, [pinned]):
            return None
        for slot in range(self._plan.size):
            whole = None if slot in self._lists else self._source.whole(slot)
            if whole is not None and not self._spread(slot, self._trimmed(slot, whole)):
                return None
        return self._lists if (pin is None or self._glance(pin)) and self._strike(pin) else None

    def _trimmed(self, slot: int, entries: list[Entry]) -> list[Entry]:
        """Leave room for the rest of the slot's window."""
        window = self._plan.parts[self._plan.part_of[slot]]
        kept = entries[slot - window[0] : max(0, len(entries) - (window[-1] - slot))]
        self._effort.pass_over(len(kept) // 4)
        return kept

    def _spread(self, start: int, entries: list[Entry]) -> bool:
        """List a slot, then all that are tied to it, by key. False as soon as one has no candidates."""
        if not self._admit(start, entries):
            return False
        reached = [start]
        for slot in reached:
            for tie, peer in self._plan.ties_of[slot]:
                if tie in self._keys:
                    continue
                peers, complete = self._lists[slot], True
                for member in self._plan.ties[tie]:
                    found = None if member.slot in self._lists else self._source.keyed(member, peer, peers)
                    if found is None:
                        complete &= member == peer
                    elif self._admit(member.slot, found):
                        reached.append(member.slot)
                    else:
                        return False
                self._keys[tie] = 1 if complete and len(peers) == 1 else 0
        return True

    def _admit(self, slot: int, entries: list[Entry]) -> bool:
        if slot in self._plan.choosy:
            self._effort.pass_over(len(entries))
            bit = 1 << slot
            entries = [entry for entry in entries if not entry[BARRED] & bit]
        self._lists[slot] = entries
        return bool(entries)

    def _glance(self, pin: int) -> bool:
        """Narrow the short lists by what the pinned event implies. That often spares any pass over the long ones."""
        lists = self._lists
        short = max(map(len, lists.values())) // 2
        for target, link in self._plan.implied(pin):
            if target in lists and len(lists[target]) <= short:
                lists[target] = _partnered(lists[target], lists[pin], [link], self._effort)
                if not lists[target]:
                    return False
        return True

    def _strike(self, pin: int | None) -> bool:
        """Let the shortest list that has changed narrow its neighbours, until none has. False if one is emptied."""
        lists, reserve = self._lists, self._effort.left // 3  # choosing may succeed at once, and must have its turn
        changed = [(len(entries), slot) for slot, entries in lists.items()]
        heapify(changed)
        passes = _PASSES * len(lists)
        while changed and passes and self._effort.left > reserve:
            length, slot = heappop(changed)
            if length != len(lists[slot]):
                continue
            passes -= 1
            for target, kept in self._revisions(slot, pin):
                if not kept:
                    return False
                if len(kept) < len(lists[target]):
                    lists[target] = kept
                    heappush(changed, (len(kept), target))
        return True

    def _revisions(self, slot: int, pin: int | None) -> Iterator[tuple[int, list[Entry]]]:
        lists, effort = self._lists, self._effort
        for tie, peer in self._plan.ties_of[slot]:
            if self._keys[tie] != 1:
                yield from self._within_keys(tie, peer)
        for target, links in self._plan.links[slot].items():
            if target != pin and target in lists:
                yield target, _partnered(lists[target], lists[slot], links, effort)

    def _within_keys(self, tie: int, peer: Member) -> Iterator[tuple[int, list[Entry]]]:
        lists = self._lists
        self._effort.pass_over(len(lists[peer.slot]))
        keys = set(map(itemgetter(peer.cell), lists[peer.slot]))
        if len(keys) == self._keys[tie]:
            return
        self._keys[tie] = len(keys)
        for member in self._plan.ties[tie]:
            if member != peer and member.slot in lists:
                self._effort.pass_over(len(lists[member.slot]))
                cell = member.cell
                yield member.slot, [entry for entry in lists[member.slot] if entry[cell] in keys]


def _partnered(targets: list[Entry], sources: list[Entry], links: Sequence[Link], effort: Effort) -> list[Entry]:
    """The targets for which some source meets the links, taken two at a time."""
    for link in links:
        effort.pass_over(len(sources) + len(targets))
        targets = _past_the_best(targets, sources, link)
    for link in links[1:] if targets and len(sources) > 1 else ():
        effort.pass_over(24 + 4 * len(sources) + 2 * len(targets))
        targets = _under_the_staircase(targets, sources, links[0], link)
    return targets


def _past_the_best(targets: list[Entry], sources: list[Entry], link: Link) -> list[Entry]:
    if link.target == NUMBER:
        if link.less:
            return targets[: after(targets, sources[-1][NUMBER] - 1)]
        return targets[after(targets, sources[0][NUMBER]) :]
    cell, cells = link.target, map(itemgetter(link.source), sources)
    if link.less:
        greatest = max(cells)
        return [entry for entry in targets if entry[cell] < greatest]
    least = min(cells)
    return [entry for entry in targets if entry[cell] > least]


def _under_the_staircase(targets: list[Entry], sources: list[Entry], first: Link, second: Link) -> list[Entry]:
    """Sorted for the first link, the sources that meet it are a run from one end. The best of that run decides."""
    sources = sorted(sources, key=itemgetter(first.source))
    places = list(map(itemgetter(first.source), sources))
    if first.less:
        cut, best = bisect_right, _best_so_far(reversed(sources), second)[::-1]
    else:
        cut, best = bisect_left, _best_so_far(sources, second)
    x, y = first.target, second.target
    if second.less:
        return [entry for entry in targets if entry[y] < best[cut(places, entry[x])]]
    return [entry for entry in targets if entry[y] > best[cut(places, entry[x])]]


def _best_so_far(sources: Iterable[Entry], link: Link) -> list[float]:
    cells = map(itemgetter(link.source), sources)
    return list(accumulate(cells, max, initial=-math.inf) if link.less else accumulate(cells, min, initial=math.inf))
