"""A subscription to what does not happen: a pattern whose last part has `not`.

A match of the other parts is *pending* until `within` after its first event. Then it fires, unless an event that fits
the last part has vetoed it. With a backlog, what is pending is a delayed row there. So it is stored, moves and fires
as any delayed tuple does, exactly once, and this interest is only an index of those rows, made again from them.
"""

from collections import OrderedDict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from linda import effort
from linda.events.durable import Backlog
from linda.events.interest import ClassesOf, Outlet, PatternInterest
from linda.events.notice import Notice, Packet
from linda.limits import Limits
from linda.match.join.absence import Veto
from linda.match.join.pattern import Part
from linda.match.query import MISSING, reach
from linda.match.row import Event
from linda.match.values.canonical import key
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.memory import REMEMBERED
from linda.space.multimap import unlist
from linda.wire.messages.subscribe import Subscribe
from linda.wire.rows import events_in


@dataclass(eq=False, slots=True)
class _Pending:
    """A match that has yet to fire."""

    events: list[Event]
    due: float
    weight: int
    params: dict[str, Any]  # those under which it matched
    seq: int  # of its row, if there is a backlog
    key: Hashable = None
    timer: Timer | None = None


class AbsenceInterest(PatternInterest):
    """An interest in the matches of a pattern that no event vetoes in time."""

    def __init__(self, terms: Subscribe, limits: Limits, classes: ClassesOf) -> None:
        super().__init__(terms, limits, classes)
        assert terms.within is not None and self._pattern.negated is not None
        self._within, self._weight, self._dropped, self.pending = terms.within, 0, 0, 0
        self._pending: dict[Hashable, dict[_Pending, None]] = {}
        # A veto may come before the last event of the match that it vetoes. So *early* ones are kept, by age and key.
        self._early: OrderedDict[int, tuple[Event, Hashable, int]] = OrderedDict()
        self._early_by_key: dict[Hashable, dict[int, Event]] = {}
        self._veto_by = self._pattern.negated.query.form.path_to(terms.by)
        self.forgetful = terms.stored_as is None or self.size > 1

    @property
    def weight(self) -> int:
        return super().weight + self._weight

    @property
    def forgotten(self) -> int:
        return super().forgotten + self._dropped

    def start(self, context: Context, outlet: Outlet) -> None:
        self._context, self._outlet = context, outlet
        self._backlog = outlet if isinstance(outlet, Backlog) else None
        parts = [part for part in self._pattern.parts for _ in range(part.window or 1)]
        for seq, (packet, extra, _), due in self._backlog.scheduled() if self._backlog else ():
            if len(events := events_in(packet.rows, (extra or {})["order"])) == len(parts):
                self._keep(_Pending([*map(_padded, events, parts)], due, REMEMBERED + packet.cost, self.params, seq))
        context.memory.charge(self, self.weight)

    def stop(self) -> None:
        for pending in effort.each(self._all_pending(), 2):
            self._context.clock.calendar.cancel(pending.timer)

    def update(self, params: dict[str, Any]) -> None:
        basis = self._veto.plan.basis
        super().update(params)
        if self._veto.plan.basis != basis:
            everything, self._pending = self._all_pending(), {}
            for pending in everything:
                self._file(pending)
                effort.spend(10)
            early = [event for event, _, _ in self._early.values()]
            for event in effort.each(early, 15):
                cost = self._forget_early(event.number)
                self._remember_early(event, self._key_of_event(event), cost)

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        """Cancel the pending matches that an event vetoes, and then see whether it begins one.

        In that order, an event of `beat(?host), not beat(?host)` ends one wait and begins the next.
        """
        self._expire_early(event.time)
        last = len(self.sieves) - 1
        if last in passed and (wanted := self._key_of_event(event)) is not None:
            for pending in effort.each([*self._pending.get(wanted, ())], 10):
                if event.time < pending.due and self._veto.holds(pending.events, event):
                    self._cancel(pending)
            if self.size > 1:
                self._remember_early(event, wanted, REMEMBERED + packet.cost)
        if events := self.matcher.push(event, sorted(part for part in passed if part != last)):
            self._begin(events, event.time)
        return None

    @property
    def _veto(self) -> Veto:
        assert self._pattern.veto is not None
        return self._pattern.veto

    def _begin(self, events: list[Event], now: float) -> None:
        """Make a match pending, unless an event since its first has vetoed it already."""
        first, own = min(events), {event.number for event in events}
        due = first.time + self._within
        for early in effort.each([*self._early_by_key.get(self._key_of_match(events), {}).values()], 10):
            is_meanwhile = early.number > first.number and early.number not in own and early.time < due
            if is_meanwhile and self._veto.holds(events, early):
                return
        notice = self._notice(events, now)
        seq = self._backlog.schedule(notice, due) if self._backlog else 0
        self._keep(_Pending(events, due, REMEMBERED * len(events) + notice.packet.cost, self.params, seq))

    def _keep(self, pending: _Pending) -> None:
        pending.timer = self._context.clock.calendar.at(pending.due, partial(self._fire, pending))
        self._weight += pending.weight
        self.pending += 1
        self._file(pending)

    def _file(self, pending: _Pending) -> None:
        pending.key = self._key_of_match(pending.events)
        self._pending.setdefault(pending.key, {})[pending] = None

    def _fire(self, pending: _Pending) -> None:
        context, now = self._context, self._context.clock.wall
        context.steps.claim(self._terms.space)
        self._forget(pending)
        context.memory.charge(self, self.weight)
        if self._backlog is None and (pending.params is self.params or self._pattern.holds(pending.events, now)):
            self._outlet.offer(self._notice(pending.events, now))

    def _cancel(self, pending: _Pending) -> None:
        self._context.clock.calendar.cancel(pending.timer)
        self._forget(pending)
        if self._backlog is not None:
            self._backlog.cancel(pending.seq)
        effort.spend(25)

    def _forget(self, pending: _Pending) -> None:
        self._weight -= pending.weight
        self.pending -= 1
        unlist(self._pending, pending.key, pending)

    def _all_pending(self) -> list[_Pending]:
        return [pending for alike in effort.each([*self._pending.values()], 2) for pending in alike]

    def _remember_early(self, event: Event, wanted: Hashable, cost: int) -> None:
        self._early[event.number] = event, wanted, cost
        self._early_by_key.setdefault(wanted, {})[event.number] = event
        self._weight += cost
        if len(self._early) > self._limits.remembered:
            self._forget_early(next(iter(self._early)))
            self._dropped += 1

    def _expire_early(self, now: float) -> None:
        while self._early and now - (oldest := next(iter(self._early.values()))[0]).time > self._within:
            self._forget_early(oldest.number)
            effort.spend(3)

    def _forget_early(self, number: int) -> int:
        _, wanted, cost = self._early.pop(number)
        self._weight -= cost
        unlist(self._early_by_key, wanted, number)
        return cost

    def _key_of_match(self, events: list[Event]) -> Hashable:
        return self._veto.key_of_match(events), self._veto_by and self._by and _key_at(events[0], self._by)

    def _key_of_event(self, event: Event) -> Hashable | None:
        tied = self._veto.key_of_event(event)
        return None if tied is None else (tied, self._veto_by and _key_at(event, self._veto_by))


def _key_at(event: Event, path: tuple[Any, ...]) -> Hashable:
    return value if (value := reach(event.row[1], path)) is MISSING else key(value)


def _padded(event: Event, part: Part) -> Event:
    """An event with `MISSING` for the fields that it lacks, because it was stored under an earlier template."""
    fields = (row := event.row)[1]
    lacking = max((path[0] for path in part.query.form.paths.values()), default=0) + 1 - len(fields)
    return event._replace(row=(row[0], (*fields, *[MISSING] * lacking), *row[2:])) if lacking > 0 else event
