"""Finds a pattern in a stream of events.

- Events come in the order of their numbers. Each is remembered for every part whose template it fits, whatever the
  guard says of it now, until it is used, outlives `within`, or is dropped to make room.
- A match includes the event that has just come. That is the latest of all, so it can only end a part.
"""

import copy
import math
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from linda import effort as meter
from linda.errors import InvalidRequest
from linda.match.guard.ranges import MISSING, reach
from linda.match.join.entries import EVENT, NUMBER, TURN, Entry, number_of
from linda.match.join.pattern import Part, Pattern
from linda.match.join.plan import Member, Plan
from linda.match.join.solver import Choosing, Effort, Narrowing, Stage, enough, stages
from linda.match.row import Event
from linda.match.template.form import Path
from linda.match.values.canonical import key, weigh
from linda.match.values.printing import glimpse


class Pool:
    """The events that a stream remembers for one part and one `by` value, oldest first.

    Entries are made when a search first needs them, at that search's cost, so an update costs nothing at once.
    """

    __slots__ = ("_edition", "_indexes", "_raw", "_turns", "entries")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._raw: list[Entry] = []  # later than all of `entries`, and good only up to their turn
        self._indexes: dict[int, dict[Hashable, list[Entry]]] = {}  # by cell, then key
        self._turns = 0
        self._edition = 0

    def __len__(self) -> int:
        return len(self.entries) + len(self._raw)

    def copy(self) -> "Pool":
        """A pool of the same entries, whose indexes are made again when they are needed."""
        other = copy.copy(self)
        other.entries, other._raw, other._indexes = self.entries.copy(), self._raw.copy(), {}
        return other

    def oldest(self) -> int:
        number: int = (self.entries or self._raw)[0][NUMBER]
        return number

    def add(self, event: Event) -> None:
        self._turns += 1
        self._raw.append((event, event.number, self._turns))

    def remove(self, number: int) -> None:
        if self._raw and number >= self._raw[0][NUMBER]:
            _extract(self._raw, number)
            return
        entry = _extract(self.entries, number)
        for cell, index in self._indexes.items():
            _extract(index[entry[cell]], number)
            if not index[entry[cell]]:
                del index[entry[cell]]

    def prepare(self, plan: Plan, part: int, edition: int, effort: Effort) -> None:
        """Make the entries that are lacking, or are of an earlier edition of the plan. TooLong loses none of that."""
        if edition != self._edition:
            self._raw, self.entries, self._indexes, self._edition = self.entries + self._raw, [], {}, edition
        done = 0
        try:
            for raw in self._raw:
                entry, work = plan.entry(part, raw[EVENT], raw[TURN])
                self.entries.append(entry)
                for cell, index in self._indexes.items():
                    index.setdefault(entry[cell], []).append(entry)
                done += 1
                effort.spend(work)
        finally:
            del self._raw[:done]

    def keyed(self, cell: int, keys: set[Hashable]) -> list[Entry]:
        if cell not in self._indexes:
            self._indexes[cell] = {}
            for entry in self.entries:
                self._indexes[cell].setdefault(entry[cell], []).append(entry)
        index = self._indexes[cell]
        lists = [index[key] for key in keys if key in index]
        return lists[0] if len(lists) == 1 else sorted(chain.from_iterable(lists), key=number_of)


def _extract(entries: list[Entry], number: int) -> Entry:
    return entries.pop(bisect_left(entries, number, key=number_of))


class _Memory(NamedTuple):
    time: float
    places: dict[int, Hashable]  # the parts that still remember the event, each with its `by` value's key
    fitted: int  # how many there were at first
    weight: int


class Matcher:
    """`by` is a formal of every part, or a dotted path into one. `most` bounds the events kept over all its values."""

    def __init__(
        self,
        pattern: Pattern,
        by: str | None = None,
        strict: bool = False,
        within: float | None = None,
        keep: int = 1000,
        most: int = 1_000_000,
    ) -> None:
        _check_options(pattern, strict, within, keep)
        self._by, self._strict, self._within, self._keep, self._most = by, strict, within, keep, most
        self._groups: dict[Hashable, list[Pool]] = {}
        self._memories: OrderedDict[int, _Memory] = OrderedDict()  # by number
        self._clock = -math.inf  # the latest time seen, since a clock may step back
        self._lag = 0.0  # by how much the clock is known to have been set back
        self._edition = 0
        self.dropped = 0
        self.weight = 0
        """The weight of the tuples that it remembers."""
        self._adopt(pattern)

    @property
    def remembered(self) -> int:
        return len(self._memories)

    @property
    def overruns(self) -> int:
        return self._pattern.overruns

    @property
    def is_blank(self) -> bool:
        """Whether it remembers no event, and has no drop or overrun to report."""
        return not (self._memories or self.dropped or self.overruns)

    def __contains__(self, number: int) -> bool:
        return number in self._memories

    def copy(self) -> "Matcher":
        """A matcher that remembers the same events, and shares no state with this one."""
        other = copy.copy(self)
        other._groups = {group: [pool.copy() for pool in pools] for group, pools in self._groups.items()}
        other._memories = OrderedDict(
            (n, each._replace(places=each.places.copy())) for n, each in self._memories.items()
        )
        return other

    def withdraw(self, number: int) -> list[int]:
        """Forget an event. Returns the parts that still remembered it."""
        parts = [*self._memories[number].places] if number in self._memories else []
        if parts:
            self._forget(number)
        return parts

    def update(self, pattern: Pattern) -> None:
        """Go on with the same text and other parameters. Remembered events stay."""
        basis = self._plan.basis
        self._adopt(pattern)
        self._edition += self._plan.basis != basis

    def set_back(self, seconds: float) -> None:
        """The clock that stamps events has been set back. That must not make `within` last longer."""
        self._lag += seconds

    def push(self, event: Event, parts: Sequence[int]) -> list[Event] | None:
        """The match that an event completes, given the parts that it fits. After TooLong it is still remembered."""
        self._expire(event.time)
        places = self._remember(event, parts)
        match = None if self._plan.off else self._oldest_match(event, places)
        is_spent = self._plan.size == 1 and places  # no later match could have it
        for used in match or ([event] if is_spent else ()):
            self._forget(used.number)
        return match

    def _oldest_match(self, event: Event, places: dict[int, Hashable]) -> list[Event] | None:
        self._plan.formulas.now = event.time
        effort = Effort()
        ways = [way for part, group in places.items() if (way := self._search(part, self._groups[group], effort))]
        return min(ways, key=lambda way: [each.number for each in way], default=None)

    def _adopt(self, pattern: Pattern) -> None:
        self._paths = None if self._by is None else [_path(part, self._by) for part in pattern.parts]
        self._pattern, self._plan = pattern, pattern.plan(self._strict)
        self._stages: dict[int, list[Stage]] = {}  # by the pinned slot

    def _search(self, part: int, pools: list[Pool], effort: Effort) -> list[Event] | None:
        plan = self._plan
        effort.pass_over(4 * plan.size)
        if any(len(pool) < len(slots) for pool, slots in zip(pools, plan.parts, strict=True)):
            return None
        for index, pool in enumerate(pools):
            pool.prepare(plan, index, self._edition, effort)
        pin = plan.parts[part][-1]
        lists = Narrowing(plan, _Remembered(plan, pools, effort), effort).candidates(pin, pools[part].entries[-1])
        if lists is None or not enough(self._pattern.rivals, lists, effort):
            return None
        if pin not in self._stages:
            effort.spend(4 * (plan.size + len(plan.checks)))
            self._stages[pin] = stages(plan, pin)
        return Choosing(plan, lists, effort).oldest(self._stages[pin], pin)

    def _remember(self, event: Event, parts: Sequence[int]) -> dict[int, Hashable]:
        values = [None if self._paths is None else reach(event.row[1], self._paths[part]) for part in parts]
        places = {part: key(value) for part, value in zip(parts, values, strict=True) if value is not MISSING}
        if not places:
            return places
        memory = self._memories[event.number] = _Memory(self._clock, places, len(places), weigh(event.row[1]))
        self.weight += memory.weight
        for part, group in places.items():
            if group not in self._groups:
                self._groups[group] = [Pool() for _ in self._pattern.parts]
            pool = self._groups[group][part]
            pool.add(event)
            if len(pool) > self._keep:
                self._drop(pool.oldest(), [part])
        if len(self._memories) > max(self._most, 1):
            number, memory = next(iter(self._memories.items()))
            self._drop(number, list(memory.places))
        return places

    def _expire(self, time: float) -> None:
        self._clock = max(self._clock, time + self._lag)
        while self._within is not None and self._memories:
            number, memory = next(iter(self._memories.items()))
            if self._clock - memory.time <= self._within:
                return
            self._forget(number)
            meter.spend(8)

    def _drop(self, number: int, parts: list[int]) -> None:
        memory = self._memories[number]
        self.dropped += len(memory.places) == memory.fitted  # once, however many parts it is dropped from in turn
        self._forget(number, parts)

    def _forget(self, number: int, parts: list[int] | None = None) -> None:
        places = self._memories[number].places
        for part in parts or list(places):
            group = places.pop(part)
            self._groups[group][part].remove(number)
            if not any(self._groups[group]):
                del self._groups[group]
        if not places:
            self.weight -= self._memories.pop(number).weight


class _Remembered(NamedTuple):
    """The pools of one `by` value, as a source of entries."""

    plan: Plan
    pools: list[Pool]
    effort: Effort

    def whole(self, slot: int) -> list[Entry]:
        return self.pools[self.plan.part_of[slot]].entries

    def keyed(self, member: Member, peer: Member, peers: list[Entry]) -> list[Entry]:
        keys = set(map(itemgetter(peer.cell), peers))
        entries = self.pools[self.plan.part_of[member.slot]].keyed(member.cell, keys)
        self.effort.pass_over(len(peers) + (4 * len(entries) if len(keys) > 1 else 0))
        return entries


def _path(part: Part, by: str) -> Path:
    if (path := part.query.form.path_to(by)) is None:
        raise InvalidRequest(f"by must name a formal of every part, but {part.name} does not bind {glimpse(by)}")
    return path


def _check_options(pattern: Pattern, strict: bool, within: float | None, keep: int) -> None:
    if type(strict) is not bool:
        raise InvalidRequest(f"strict must be True or False, not {glimpse(strict)}")
    if within is not None and (type(within) not in (int, float) or not within >= 0):
        raise InvalidRequest(f"within must be a number of seconds, 0 or more, not {glimpse(within)}")
    least = max(part.window or 1 for part in pattern.parts)
    if type(keep) is not int or keep < least:
        raise InvalidRequest(f"keep must be a whole number, at least {least} for this pattern, not {glimpse(keep)}")
