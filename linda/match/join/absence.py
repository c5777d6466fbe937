"""The `not` part of a pattern: which events *veto* a match of its other parts."""

from collections.abc import Hashable, Sequence

from linda import effort
from linda.match.join.entries import BARRED, Entry
from linda.match.join.plan import Member, Plan
from linda.match.row import Event


class Veto:
    """`plan` has the joins and the conjuncts that name the part, which is its last.

    A match and an event have *keys*, made of the terms that the plan wants equal. Only equal keys can make a veto.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan, self._slot = plan, plan.size - 1
        self._ties: list[tuple[Member, Member]] = [
            (tie[0], tie[-1]) for tie in plan.ties if tie[0].slot < self._slot == tie[-1].slot
        ]

    def key_of_match(self, events: Sequence[Event]) -> Hashable:
        """The key of a match of the other parts."""
        return tuple([self._entry(own.slot, events[own.slot])[own.cell] for own, _ in self._ties])

    def key_of_event(self, event: Event) -> Hashable | None:
        """The key of an event that fits the part's template; or None if the guard rules it out, whatever the match."""
        entry = self._entry(self._slot, event)
        return None if entry[BARRED] else tuple([entry[own.cell] for _, own in self._ties])

    def holds(self, events: Sequence[Event], event: Event) -> bool:
        """Whether an event vetoes a match."""
        self.plan.formulas.now = event.time
        return self.plan.holds([*events, event])

    def _entry(self, slot: int, event: Event) -> Entry:
        entry, work = self.plan.entry(self.plan.part_of[slot], event, 0)
        effort.spend(work)
        return entry
