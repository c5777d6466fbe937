"""A subscription to a template that also keeps aggregates of the recent events.

The aggregates are put after the event's own fields, and so the guard, `prev` and `last` read them as they do formals.
"""

from typing import Any

from linda import effort
from linda.events.interest import Outlet, TemplateInterest
from linda.events.notice import Notice, Packet
from linda.limits import Limits
from linda.match.aggregates import Window, parse_aggregates
from linda.match.query import Measure, make_query
from linda.match.row import Circumstances, Event, Row
from linda.match.template.classes import Classes
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.memory import ITEM, REMEMBERED
from linda.wire import cbor
from linda.wire.messages.subscribe import Subscribe

_TIDY = 1.0  # the fewest seconds between two looks for old events, while no new one comes


class AggregateInterest(TemplateInterest):
    """An interest in the events that fit a template, and whose aggregates pass a guard."""

    def __init__(self, terms: Subscribe, limits: Limits, classes: Classes) -> None:
        assert terms.aggregate is not None and terms.within is not None
        self._texts = terms.aggregate
        super().__init__(terms, limits, classes)
        self._window = Window([each.function for each in self._aggregates], terms.within, limits.remembered)
        self._timer: Timer | None = None

    @property
    def weight(self) -> int:
        window = self._window
        return super().weight + window.weight + len(window) * ITEM + window.keys * REMEMBERED * len(self._texts)

    @property
    def forgotten(self) -> int:
        return self._window.dropped

    @property
    def overruns(self) -> int:
        return sum(each.overruns for each in (self._guard, *(each.of for each in self._aggregates)) if each)

    def start(self, context: Context, outlet: Outlet) -> None:
        self._context = context

    def stop(self) -> None:
        self._context.clock.timers.cancel(self._timer)

    def set_back(self, seconds: float) -> None:
        self._window.set_back(seconds)

    def update(self, params: dict[str, Any]) -> None:
        (text, _, where), limits, names = self._source, self._limits, tuple(self._texts)
        query = make_query(text, None, params, limits, self._classes)
        aggregates = parse_aggregates(self._texts, query, limits)
        guard, rank = (None if each is None else query.measure(each, limits, names) for each in (where, self._priority))
        self._query, self._aggregates, self._guard, self._rank = query, aggregates, guard, rank
        self.forms, self.params, self.sieves = [query.form.text], params, [(self._terms.space, query)]
        self.stateful = self.forgetful = True
        self._looks_back = any(not each.context.isdisjoint(("prev", "last")) for each in (guard, rank) if each)

    def consider(self, event: Event, passed: Any, packet: Packet) -> Notice | None:
        row, around = event.row, Circumstances(event.time, event.kind)
        numbers = [1 if each.of is None else _measured(each.of, row, around) for each in self._aggregates]
        values = self._window.push(event.time, self._track(row), numbers)
        if self._timer is None:
            self._await_expiry()
        event = event._replace(row=(row[0], (*row[1], *values), *row[2:]))
        if self._looks_back:
            extra = self._judge_after_history(event, packet)
        else:
            extra = self._ranked(event.row, around) if self._accepts(event.row, around) else None
        if extra is None:
            return None
        named = {name: cbor.pack(value) for name, value in zip(self._texts, values, strict=True)}
        return Notice(packet, extra | {"aggregates": named}, self._key(row))

    def _accepts(self, row: Row, around: Circumstances) -> bool:
        return self._guard is None or _measured(self._guard, row, around) is True

    def _await_expiry(self) -> None:
        """Set a timer to drop old events, so that a subscription which hears no more frees its memory."""
        clock, window = self._context.clock, self._window
        self._timer = clock.after(max(window.next_expiry - clock.wall, _TIDY), self._expire) if window else None

    def _expire(self) -> None:
        self._context.steps.claim(self._terms.space)
        self._window.expire(self._context.clock.wall)
        self._context.memory.charge(self, self.weight)
        self._await_expiry()


def _measured(measure: Measure, row: Row, around: Circumstances) -> Any:
    value = measure(row, around)
    effort.spend(5 + measure.work)
    return value
