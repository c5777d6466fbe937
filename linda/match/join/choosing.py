"""Chooses an event for each slot: the one join, for streams and stored tuples alike.

Slots are filled from left to right, each with its oldest candidate first, so the first match found is the oldest. A
pinned slot has one candidate, and goes before all. When a slot runs out, the search jumps back to the latest slot
that had a share in that, since no other choice in between could help.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from linda.match.join.entries import EVENT, NUMBER, Entry, after
from linda.match.join.expansion import Formula
from linda.match.join.narrowing import Candidates, Effort
from linda.match.join.plan import Member, Plan
from linda.match.row import Event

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
