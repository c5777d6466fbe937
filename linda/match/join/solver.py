"""The one join, for streams and stored tuples alike: it narrows each slot's candidates, and then chooses among them.

Narrowing strikes out the candidates that have no partner in a neighbouring slot, and never one that is in a match.
Where ties and links form no cycle and are the whole guard, hardly anything else is left, so a search that would try
every combination is instead a few passes over each list. Lists are oldest first, may be shared, and are never changed
in place.

Slots are filled from left to right, each with its oldest candidate first, so the first match found is the oldest. A
pinned slot has one candidate, and goes before all. When a slot runs out, the search jumps back to the latest slot
that had a share in that, since no other choice in between could help.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import heapify, heappop, heappush
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, TypeAlias

from linda import effort as meter
from linda.match.guard.budget import UNITS
from linda.match.join.entries import BARRED, EVENT, NUMBER, Entry, after
from linda.match.join.expansion import Formula
from linda.match.join.plan import Link, Member, Plan
from linda.match.row import Event

ENTRIES_PER_UNIT = 12  # that a comprehension passes over


class TooLong(Exception):
    """A search went past its budget, so whether there is a match is not known."""


class Effort:
    """What one search may spend. As for a guard, a unit is about a microsecond, and is counted and never timed.

    The spending is reported too, so a search may pause.
    """

    __slots__ = ("left",)

    def __init__(self, units: int = UNITS) -> None:
        self.left = units

    def spend(self, units: int) -> None:
        meter.spend(units)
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


Key: TypeAlias = tuple[Member, Member, Entry]
"""A member of a tie, and a peer that is already chosen, with its entry."""

Draw: TypeAlias = Callable[[int, list[Key], float], Iterator[Entry]]
"""For a slot that is not listed: its entries that may have these keys and are later than a number, oldest first."""


class Stage(NamedTuple):
    """The filling of one slot. Sets of slots are bits."""

    slot: int
    follows: bool  # it must be later than the slot to its left
    ties: list[tuple[Member, Member]]  # its members, each with a peer that is chosen before
    checks: list[tuple[Formula, int]]  # each with the slots that it reads
    narrowed_by: int


def stages(plan: Plan, pin: int | None) -> list[Stage]:
    order = sorted(range(plan.size), key=lambda slot: slot != pin)
    depth = {slot: index for index, slot in enumerate(order)}
    checks = defaultdict(list)
    for check in plan.checks:
        last = max(check.slots, key=depth.__getitem__, default=order[0])
        checks[last].append((check, sum(1 << slot for slot in check.slots)))
    firsts = [min(tie, key=lambda member: depth[member.slot]) for tie in plan.ties]

    def stage(slot: int) -> Stage:
        follows = slot != pin and slot != plan.parts[plan.part_of[slot]][0]
        ties = [(member, firsts[tie]) for tie, member in plan.ties_of[slot] if firsts[tie].slot != slot]
        before = {peer.slot for _, peer in ties} | ({slot - 1} if follows else set())
        return Stage(slot, follows, ties, checks[slot], sum(1 << each for each in before))

    return [stage(slot) for slot in order]


def enough(rivals: Sequence[Sequence[int]], lists: Candidates, effort: Effort) -> bool:
    """Whether slots that compete have an event each. Trying every way to seat too few would take factorial time."""
    for slots in rivals:
        short = [lists[slot] for slot in slots if slot in lists and len(lists[slot]) < len(slots)]
        effort.pass_over(sum(map(len, short)))
        if len({entry[NUMBER] for entries in short for entry in entries}) < len(short):
            return False
    return True


class Choosing:
    def __init__(self, plan: Plan, lists: Candidates, effort: Effort, draw: Draw | None = None) -> None:
        self._formulas, self._lists, self._effort, self._draw = plan.formulas, lists, effort, draw
        self._chosen: list[Entry] = [()] * plan.size
        self._events: list[Any] = [None] * plan.size
        self._blame = [0] * plan.size  # by slot: the slots whose choices have ruled out candidates for it
        self._holders: dict[tuple[str, int], int] = {}  # the slot of each chosen event, in the order of choosing
        self._tables: dict[int, dict[Any, list[Entry]]] = {}

    def oldest(self, stages: Sequence[Stage], pin: int | None) -> list[Event] | None:
        untried: list[Iterator[Entry]] = []
        while (depth := len(self._holders)) < len(stages):
            stage = stages[depth]
            if depth == len(untried):
                untried.append(self._candidates(stage))
                self._blame[stage.slot] = stage.narrowed_by
            if self._fill(stage, untried[depth]):
                continue
            culprits = self._blame[stage.slot] & ~(1 << stage.slot) & ~(0 if pin is None else 1 << pin)
            if not culprits:
                return None
            latest = culprits.bit_length() - 1
            self._blame[latest] |= culprits
            while self._holders.popitem()[1] != latest:
                pass
            del untried[len(self._holders) + 1 :]
        return self._events

    def _fill(self, stage: Stage, untried: Iterator[Entry]) -> bool:
        slot = stage.slot
        for entry in untried:
            self._effort.spend(1)
            event = self._events[slot] = entry[EVENT]
            holder = self._holders.get((event.space, event.number))
            objection = self._objection(stage) if holder is None else 1 << holder
            if objection is None:
                self._chosen[slot] = entry
                self._holders[event.space, event.number] = slot
                return True
            self._blame[slot] |= objection
        return False

    def _objection(self, stage: Stage) -> int | None:
        """The slots of the first check that fails, if one does."""
        for check, slots in stage.checks:
            verdict = self._formulas.run(check, self._events)
            self._effort.spend(self._formulas.work)
            if verdict is not True:
                return slots
        return None

    def _candidates(self, stage: Stage) -> Iterator[Entry]:
        self._effort.spend(4)
        number = self._chosen[stage.slot - 1][NUMBER] if stage.follows else -math.inf
        keys = [(member, peer, self._chosen[peer.slot]) for member, peer in stage.ties]
        if stage.slot not in self._lists:
            assert self._draw is not None
            return self._draw(stage.slot, keys, number)
        entries = self._keyed(stage.slot, keys) if keys else self._lists[stage.slot]
        return map(entries.__getitem__, range(after(entries, number), len(entries)))

    def _keyed(self, slot: int, keys: list[Key]) -> list[Entry]:
        if slot not in self._tables:
            self._effort.pass_over(2 * len(self._lists[slot]))
            key_of = itemgetter(*(member.cell for member, _, _ in keys))
            table = self._tables[slot] = defaultdict(list)
            for entry in self._lists[slot]:
                table[key_of(entry)].append(entry)
        wanted = tuple(entry[peer.cell] for _, peer, entry in keys)
        return self._tables[slot].get(wanted if len(wanted) > 1 else wanted[0], [])
