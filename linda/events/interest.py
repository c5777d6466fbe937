"""Which events a subscription wants: those of a template and its guard, or those that complete a pattern."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from linda.errors import InvalidRequest
from linda.events.notice import Notice, Packet
from linda.limits import Limits
from linda.match.join.pattern import make_pattern
from linda.match.join.stream import Matcher
from linda.match.query import Query, make_query, reach
from linda.match.row import Circumstances, Event, Row
from linda.match.template.classes import Classes
from linda.match.values.canonical import key
from linda.space.memory import REMEMBERED
from linda.wire import cbor
from linda.wire.messages.subscribe import Subscribe
from linda.wire.rows import wire_row

ClassesOf = Callable[[str], Classes]


class Interest(Hashable, Protocol):
    """What a subscription wants, and what it remembers in order to tell."""

    sieves: list[tuple[str, Query]]
    """For the index: spaces and queries. An event is considered only if it passes one of them."""
    spaces: list[str]
    """The space of each event in one of its notices."""
    forms: list[str]
    """The text of each template, after an advertised class has filled in its `...`."""
    params: dict[str, Any]
    off: bool
    stateful: bool
    plain: bool
    """An event that passes its sieve is told as it is, with nothing more to consider."""

    @property
    def weight(self) -> int:
        """Roughly the bytes of the events that it remembers."""

    @property
    def overruns(self) -> int:
        """How often the guard went over its budget, since it was given these parameters."""

    def update(self, params: dict[str, Any]) -> None:
        """Take other parameters, or raise and change nothing."""

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        """`passed` are the positions of the sieves that let the event through."""


def interest_in(terms: Subscribe, limits: Limits, classes: ClassesOf) -> Interest:
    """The interest that a subscription's terms describe."""
    if (terms.query is None) == (terms.pattern is None):
        raise InvalidRequest("subscribe takes either a query or a pattern")
    for option, words in {"durable": [terms.durable], "queue": [terms.queue], "name": terms.names}.items():
        if "" in words:
            raise InvalidRequest(f"{option} must not be empty")
    if terms.pattern is not None:
        return PatternInterest(terms, limits, classes)
    if terms.strict or terms.within is not None or terms.keep is not None:
        raise InvalidRequest("strict, within and keep are options of a pattern, and this is a single template")
    return TemplateInterest(terms, limits, classes(terms.space))


class _Track(NamedTuple):
    """The history of one `by` value."""

    prev: Row | None = None
    last: Row | None = None
    last_weight: int = 0
    weight: int = 0  # of both, which may be one row


_UNTRODDEN = _Track()


class TemplateInterest:
    """An interest in the events that fit a template and its guard."""

    def __init__(self, terms: Subscribe, limits: Limits, classes: Classes) -> None:
        assert terms.query is not None
        self._terms, self._source, self._limits, self._classes = terms, terms.query, limits, classes
        self._history: OrderedDict[Hashable, _Track] = OrderedDict()
        self.spaces, self.weight = [terms.space], 0
        self.update(terms.query.params)
        self._by = None if terms.by is None else self._query.form.paths.get(terms.by)
        if terms.by is not None and self._by is None:
            raise InvalidRequest(f"by={terms.by!r} must name a formal of {self._query.template}")

    @property
    def overruns(self) -> int:
        return self._query.overruns

    def __str__(self) -> str:
        return str(self._query.template)

    def update(self, params: dict[str, Any]) -> None:
        """To know `prev`, it must see every event that fits its template, so then only that goes in the index."""
        text, _, where = self._source
        query = make_query(text, where, params, self._limits, self._classes, events=True)
        priority = self._terms.priority
        self._rank = None if priority is None else query.measure(priority, self._limits)
        self._query, self.forms, self.params = query, [query.form.text], params
        context = query.context if self._rank is None else query.context | self._rank.context
        self.stateful = not context.isdisjoint(("prev", "last"))
        self.plain = not self.stateful and self._rank is None
        sieve = make_query(query.form.text, None, params, self._limits) if self.stateful else query
        self.sieves = [(self._terms.space, sieve)]
        self.off = query.off and not self.stateful

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        if self.stateful:
            return self._consider_after_history(event, packet)
        if self._rank is None:
            return Notice(packet)
        return Notice(packet, {"rank": cbor.pack(self._rank(event.row, Circumstances(event.time, event.kind)))})

    def _consider_after_history(self, event: Event, packet: Packet) -> Notice | None:
        row = event.row
        track = None if self._by is None else key(reach(row[1], self._by))
        prev, last, last_weight, weight = self._history.pop(track, _UNTRODDEN)
        around = Circumstances(event.time, event.kind, prev, last)
        accepted = self._query.accepts(row, around)
        own = REMEMBERED + packet.cost
        self._history[track] = (
            _Track(row, row, own, own) if accepted else _Track(row, last, last_weight, own + last_weight)
        )
        self.weight += self._history[track].weight - weight
        if len(self._history) > self._limits.remembered:
            self.weight -= self._history.popitem(last=False)[1].weight
        if not accepted:
            return None
        extra: dict[str, Any] = {"prev": prev and wire_row(prev), "last": last and wire_row(last)}  # for a recheck
        return Notice(packet, extra | ({"rank": cbor.pack(self._rank(row, around))} if self._rank else {}))


class PatternInterest:
    """An interest in the events that complete a pattern."""

    stateful, plain = True, False
    off = False  # while its guard is switched off it must still remember events, for when it is switched on

    def __init__(self, terms: Subscribe, limits: Limits, classes: ClassesOf) -> None:
        assert terms.pattern is not None
        self._terms, self._source, self._limits, self._classes = terms, terms.pattern, limits, classes
        self._compile(terms.pattern.params)
        keep = terms.keep or 1000
        self.matcher = Matcher(self._pattern, terms.by, terms.strict, terms.within, keep, limits.remembered)

    @property
    def weight(self) -> int:
        return self.matcher.remembered * REMEMBERED + self.matcher.weight

    @property
    def overruns(self) -> int:
        return self._pattern.overruns

    def __str__(self) -> str:
        return self._source.text

    def update(self, params: dict[str, Any]) -> None:
        self._compile(params)
        self.matcher.update(self._pattern)

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        events = self.matcher.push(event, sorted(passed))
        if events is None:
            return None
        extra: dict[str, Any] = {"order": [each.number for each in events]}
        return Notice(
            Packet.of(events), extra | ({"rank": cbor.pack(self._rank(events, event.time))} if self._rank else {})
        )

    def _compile(self, params: dict[str, Any]) -> None:
        terms, (text, _, where) = self._terms, self._source
        pattern = make_pattern(text, where, params, self._limits, lambda at: self._classes(at or terms.space), True)
        self._rank = None if terms.priority is None else pattern.measure(terms.priority, self._limits)
        self._pattern, self.params = pattern, params
        self.sieves = [(part.space or terms.space, part.query) for part in pattern.parts]
        self.spaces = [part.space or terms.space for part in pattern.parts for _ in range(part.window or 1)]
        self.forms = [part.query.form.text for part in pattern.parts]
