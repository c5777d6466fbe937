"""Which events a subscription wants: those of a template and its guard, or those that complete a pattern."""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from linda import effort
from linda.errors import InvalidRequest
from linda.events.notice import Notice, Packet
from linda.limits import Limits
from linda.match.join.pattern import make_pattern
from linda.match.join.stream import Matcher
from linda.match.query import MISSING, Measure, Query, make_query, reach
from linda.match.row import Circumstances, Event, Row
from linda.match.template.classes import Classes
from linda.match.template.form import Path
from linda.match.values.canonical import key
from linda.space.context import Context
from linda.space.memory import REMEMBERED
from linda.wire import cbor
from linda.wire.messages.subscribe import Subscribe
from linda.wire.rows import wire_row

ClassesOf = Callable[[str], Classes]


class Outlet(Protocol):
    """Where a subscription's notices go."""

    @property
    def ready(self) -> bool:
        """Whether a notice would reach somebody now."""

    def offer(self, notice: Notice) -> None: ...

    def miss(self) -> None:
        """An event was lost before it became a notice."""

    def status(self) -> dict[str, Any]:
        """Whether anyone is `connected`, how many `members` are, and how many notices `lag` or were `dropped`."""


class Interest(ABC):
    """What a subscription wants, and what it remembers in order to tell."""

    sieves: list[tuple[str, Query]]
    """For the index: spaces and queries. An event is considered only if it passes one of them."""
    spaces: list[str]
    """The space of each event in one of its notices, and then that of a part with `not`."""
    size = 1
    """How many events a notice has."""
    forms: list[str]
    """The text of each template, after an advertised class has filled in its `...`."""
    params: dict[str, Any]
    off = False
    """Its guard is false whatever the event, so it is not filed."""
    stateful = False
    """It must see each event that fits its templates, in order."""
    forgetful = False
    """It needs some of what it remembers, and a restart or a move loses that."""
    plain = False
    """An event that passes its sieve is told as it is, with nothing more to consider."""
    pending = 0
    """How many absences have yet to fire."""

    _terms: Subscribe
    _by: Path | None  # where the value of `by` is, in the first event of a notice

    @property
    @abstractmethod
    def weight(self) -> int:
        """Roughly the bytes of the events that it remembers."""

    @property
    @abstractmethod
    def overruns(self) -> int:
        """How often the guard went over its budget, since it was given these parameters."""

    @property
    def forgotten(self) -> int:
        """How many events it has dropped before their time, to make room."""
        return 0

    @abstractmethod
    def update(self, params: dict[str, Any]) -> None:
        """Take other parameters, or raise and change nothing."""

    @abstractmethod
    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        """The notice that an event causes, if any. `passed` are the positions of the sieves that let it through."""

    def start(self, context: Context, outlet: Outlet) -> None:  # noqa: B027 - most have no timers
        """Begin. Until `stop`, it may act when no event has come."""

    def stop(self) -> None:  # noqa: B027
        """Cancel its timers."""

    def set_back(self, seconds: float) -> None:  # noqa: B027
        """The clock that stamps events has been set back."""

    def _by_value(self, row: Row) -> Any:
        value = None if self._by is None else reach(row[1], self._by)
        return None if value is MISSING else value

    def _key(self, row: Row) -> tuple[Any, ...]:
        """The key of the notice that begins with this row."""
        return () if self._by is None or self._terms.group is None else (self._by_value(row),)


class _Track(NamedTuple):
    """The history of one `by` value."""

    prev: Row | None = None
    last: Row | None = None
    last_weight: int = 0
    weight: int = 0  # of both, which may be one row


_NO_HISTORY = _Track()


class TemplateInterest(Interest):
    """An interest in the events that fit a template and its guard."""

    _rank: Measure | None

    def __init__(self, terms: Subscribe, limits: Limits, classes: Classes) -> None:
        assert terms.query is not None
        self._terms, self._source, self._limits, self._classes = terms, terms.query, limits, classes
        self._history: OrderedDict[Hashable, _Track] = OrderedDict()
        self.spaces, self._priority, self._weight = [terms.space], terms.priority, 0
        self.update(terms.query.params)
        self._by = self._query.form.path_to(terms.by)
        if terms.by is not None and self._by is None:
            raise InvalidRequest(f"by={terms.by!r} must name a formal of {self._query.template}")

    @property
    def weight(self) -> int:
        return self._weight

    @property
    def overruns(self) -> int:
        return self._query.overruns

    def __str__(self) -> str:
        return str(self._query.template)

    def update(self, params: dict[str, Any]) -> None:
        """Compile the query. One that reads `prev` or `last` must see every event, so its sieve has no guard."""
        (text, _, where), terms = self._source, self._terms
        query = make_query(text, where, params, self._limits, self._classes, events=True)
        self._rank = None if self._priority is None else query.measure(self._priority, self._limits)
        self._query, self.forms, self.params = query, [query.form.text], params
        context = query.context if self._rank is None else query.context | self._rank.context
        self.stateful = self.forgetful = not context.isdisjoint(("prev", "last"))
        self.plain = not self.stateful and self._rank is None and None in (terms.group, terms.by)
        sieve = make_query(query.form.text, None, params, self._limits) if self.stateful else query
        self.sieves = [(terms.space, sieve)]
        self.off = query.off and not self.stateful

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        if not self.stateful:
            extra = self._ranked(event.row, Circumstances(event.time, event.kind)) if self._rank else None
        elif (extra := self._judge_after_history(event, packet)) is None:
            return None
        return Notice(packet, extra, self._key(event.row))

    def _accepts(self, row: Row, around: Circumstances) -> bool:
        before = self._query.work
        accepted = self._query.accepts(row, around)
        effort.spend(self._query.work - before)
        return accepted

    def _track(self, row: Row) -> Hashable:
        return key(self._by_value(row))

    def _ranked(self, row: Row, around: Circumstances) -> dict[str, Any]:
        return {"rank": cbor.pack(self._rank(row, around))} if self._rank else {}

    def _judge_after_history(self, event: Event, packet: Packet) -> dict[str, Any] | None:
        """Judge an event with `prev` and `last`, and remember it. Returns its notice's extras, or None if rejected."""
        row = event.row
        prev, last, last_weight, weight = self._history.pop(track := self._track(row), _NO_HISTORY)
        around = Circumstances(event.time, event.kind, prev, last)
        accepted = self._accepts(row, around)
        own = REMEMBERED + packet.cost
        self._history[track] = (
            _Track(row, row, own, own) if accepted else _Track(row, last, last_weight, own + last_weight)
        )
        self._weight += self._history[track].weight - weight
        if len(self._history) > self._limits.remembered:
            self._weight -= self._history.popitem(last=False)[1].weight
        if not accepted:
            return None
        earlier = {"prev": prev and wire_row(prev), "last": last and wire_row(last)}  # for a recheck
        return earlier | self._ranked(row, around)


class PatternInterest(Interest):
    """An interest in the events that complete a pattern.

    It is never `off`: while its guard is switched off it must still remember events, for when it is switched on.
    """

    stateful = forgetful = True

    def __init__(self, terms: Subscribe, limits: Limits, classes: ClassesOf) -> None:
        assert terms.pattern is not None
        self._terms, self._source, self._limits, self._classes = terms, terms.pattern, limits, classes
        self._compile(terms.pattern.params)
        keep = terms.keep or 1000
        self.matcher = Matcher(self._pattern, terms.by, terms.strict, terms.within, keep, limits.remembered)
        self._by, self.size = self._pattern.parts[0].query.form.path_to(terms.by), self._pattern.size

    @property
    def weight(self) -> int:
        return self.matcher.remembered * REMEMBERED + self.matcher.weight

    @property
    def overruns(self) -> int:
        return self.matcher.overruns

    @property
    def forgotten(self) -> int:
        return self.matcher.dropped

    def __str__(self) -> str:
        return self._source.text

    def update(self, params: dict[str, Any]) -> None:
        self._compile(params)
        self.matcher.update(self._pattern)

    def set_back(self, seconds: float) -> None:
        self.matcher.set_back(seconds)

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        events = self.matcher.push(event, sorted(passed))
        return None if events is None else self._notice(events, event.time)

    def _notice(self, events: list[Event], now: float) -> Notice:
        extra: dict[str, Any] = {"order": [each.number for each in events]}
        if self._rank:
            extra["rank"] = cbor.pack(self._rank(events, now))
        if self._pattern.negated:
            extra["absence"] = True
        return Notice(Packet.of(events), extra, self._key(events[0].row))

    def _compile(self, params: dict[str, Any]) -> None:
        terms, (text, _, where) = self._terms, self._source
        pattern = make_pattern(text, where, params, self._limits, lambda at: self._classes(at or terms.space), True)
        self._rank = None if terms.priority is None else pattern.measure(terms.priority, self._limits)
        self._pattern, self.params, parts = pattern, params, pattern.written
        self.sieves = [(part.space or terms.space, part.query) for part in parts]
        self.spaces = [part.space or terms.space for part in parts for _ in range(part.window or 1)]
        self.forms = [part.query.form.text for part in parts]
