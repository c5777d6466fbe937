"""Finds a pattern among stored tuples.

A part may match millions, so nothing is fetched before it is needed. A part with few matches is listed, and its keys
then fetch the parts that are tied to it. The others are drawn one tuple at a time, by the keys already chosen.
What the join knows about a part is written into its query, where the indexes of a space can use it.

The budget grows with the tuples of the parts that are tied. So a join by equalities has enough at any size, and pauses
as it goes; a search that tries every combination runs out.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from linda.errors import InvalidGuard, LimitExceeded
from linda.limits import Limits
from linda.match.guard.budget import UNITS
from linda.match.join.entries import BARRED, NUMBER, Entry, after, number_of
from linda.match.join.pattern import Part, Pattern
from linda.match.join.plan import Field, Member
from linda.match.join.solver import Choosing, Effort, Key, Narrowing, TooLong, enough, stages
from linda.match.query import Query, make_query
from linda.match.row import Event
from linda.match.template.form import Form
from linda.match.template.tokens import scan
from linda.match.values.canonical import key
from linda.match.values.order import UNORDERED, ordinal


class Restriction(NamedTuple):
    field: Field
    symbol: str  # a comparison, or "is" for the sameness of a repeated name
    value: Any


def serves(value: Any) -> bool:
    """Whether an index can find what a guard compares with this value."""
    return type(value) not in (list, tuple) and ordinal(value) != UNORDERED


def narrower(query: Query, restrictions: Sequence[Restriction], limits: Limits) -> Query:
    """A query for at least those matches of a guardless one that meet the restrictions."""
    if not restrictions:
        return query
    form = query.form
    shape = tuple((field, symbol, serves(value)) for field, symbol, value in restrictions)
    text, where, names = _written(form, shape, limits)
    params = {name: query.params[name] for name in form.parameters}
    params.update(zip(names, (value for _, _, value in restrictions), strict=True))
    try:
        return make_query(text, where, params, limits)
    except (InvalidGuard, LimitExceeded):  # a formal's name may be one that a guard refuses, or the text too long
        return query


@lru_cache(256)
def _written(
    form: Form, shape: tuple[tuple[Field, str, bool], ...], limits: Limits
) -> tuple[str, str | None, list[str]]:
    """The template, the guard, and the name of each restriction's parameter."""
    prefix = "key_"
    while prefix in form.text:
        prefix += "_"
    names = [f"{prefix}{index}" for index in range(len(shape))]
    actuals: dict[int, str] = {}
    for (field, symbol, _), name in zip(shape, names, strict=True):
        if symbol == "is" and len(path := form.paths[field.formal]) == 1:
            actuals[path[0]] = name
    conjuncts = [
        f"{field.formal}{''.join(f'[{step!r}]' for step in field.steps)} {symbol.replace('is', '==')} {name}"
        for (field, symbol, served), name in zip(shape, names, strict=True)
        if served and form.paths[field.formal][0] not in actuals
    ]
    return _with_actuals(form.text, actuals, limits), " and ".join(conjuncts) or None, names


def _with_actuals(text: str, actuals: dict[int, str], limits: Limits) -> str:
    *label, fields = scan(text, limits)
    for position in sorted(actuals, reverse=True):
        item = fields.items[position - len(label)]
        text = text[: item[0].start] + actuals[position] + text[item[-1].end :]
    return text


__all__ = ["TooLong", "find_stored", "may_complete"]

Fetch: TypeAlias = Callable[[Part, Query], Iterable[Event]]

_ROUNDS = ((16, UNITS // 25), (400, UNITS // 5), (3000, UNITS))
"""The longest list, and the most work, of each attempt. Most searches succeed among the first few tuples."""
_QUERY_UNITS = 40
_ROW_UNITS = 3
_ALLOWANCE = 100  # units that a tuple of a tied part adds to the budget, for each slot in which it may be looked up
_KEYED_TAPES = 4000  # that are kept


def find_stored(pattern: Pattern, fetch: Fetch) -> list[Event] | None:
    """The oldest way to fill a pattern. `fetch` gives a query's matches in a part's space, oldest first and lazily."""
    return None if pattern.off else _Stored(pattern, fetch).oldest()


def may_complete(pattern: Pattern, fetch: Fetch, part: int, event: Event) -> bool:
    """False if no way to fill a pattern has this event in this part. It visits only what could go with the event."""
    if pattern.off or not pattern.parts[part].query.accepts(event.row):
        return False
    plan, stored = pattern.plan(), _Stored(pattern, fetch)
    entry, _ = plan.entry(part, event, 0)
    try:
        return any(stored.oldest(slot, entry) for slot in plan.parts[part])
    except TooLong:
        return True


class _Tape:
    """What a query has given so far, to be read again."""

    def __init__(self, part: int, events: Iterable[Event], allowance: int) -> None:
        self.part, self.allowance = part, allowance
        self.entries: list[Entry] = []
        self.ahead = iter(events)


class _Stored:
    def __init__(self, pattern: Pattern, fetch: Fetch) -> None:
        self._pattern, self._plan, self._fetch = pattern, pattern.plan(), fetch
        self._tapes: dict[Hashable, _Tape] = {}
        self._keyed_tapes: dict[Hashable, _Tape] = {}
        self._longest, self._effort = 0, Effort()
        self._earned = 0  # allowances, which are for the last attempt
        self._last = False
        self._bounds = [
            [
                Restriction(field, symbol, value)
                for field, symbol, constant in bounds
                if serves(value := self._plan.formulas.run(constant, ()))
            ]
            for bounds in self._plan.bounds
        ]

    def oldest(self, pin: int | None = None, pinned: Entry = ()) -> list[Event] | None:
        """The oldest match; or, with an entry pinned to a slot, one that may have a window out of order."""
        left, self._last = UNITS, False
        for longest, units in _ROUNDS[:-1]:
            try:
                return self._attempt(longest, units, pin, pinned)
            except TooLong:
                left -= units - self._effort.left
        self._last = True
        return self._attempt(_ROUNDS[-1][0], left + self._earned, pin, pinned)

    def _attempt(self, longest: int, units: int, pin: int | None, pinned: Entry) -> list[Event] | None:
        self._longest, self._effort = longest, Effort(units)
        lists = Narrowing(self._plan, self, self._effort).candidates(pin, pinned)
        if lists is None or not enough(self._pattern.rivals, lists, self._effort):
            return None
        return Choosing(self._plan, lists, self._effort, self._draw).oldest(stages(self._plan, pin), pin)

    def whole(self, slot: int) -> list[Entry] | None:
        return self._listed(self._tape(slot, []), self._longest)

    def keyed(self, member: Member, peer: Member, peers: list[Entry]) -> list[Entry] | None:
        self._effort.pass_over(len(peers))
        keys = set(map(itemgetter(peer.cell), peers))
        # A query for each key is dearer than reading a few tuples for each.
        entries = self._listed(self._tape(member.slot, []), min(self._longest, 8 * len(peers)))
        if entries is None:
            entries = self._by_keys(member, peer, peers)
        return None if entries is None else [entry for entry in entries if entry[member.cell] in keys]

    def _by_keys(self, member: Member, peer: Member, peers: list[Entry]) -> list[Entry] | None:
        if len(peers) * _QUERY_UNITS > self._effort.left // 2:
            return None
        found: dict[int, Entry] = {}
        for entry in peers:
            restrictions = self._restrictions([(member, peer, entry)])
            listed = self._listed(self._tape(member.slot, restrictions), self._longest)
            if listed is None:
                return None
            self._effort.pass_over(len(listed))
            found.update((each[NUMBER], each) for each in listed)
            if len(found) > self._longest:
                return None
        return sorted(found.values(), key=number_of)

    def _draw(self, slot: int, keys: list[Key], number: float) -> Iterator[Entry]:
        tape = self._tape(slot, self._restrictions(keys))
        index = after(tape.entries, number)
        while index < len(tape.entries) or self._advance(tape):
            entry = tape.entries[index]
            index += 1
            self._effort.spend(1)
            fits = entry[NUMBER] > number and not entry[BARRED] >> slot & 1
            if fits and all(entry[member.cell] == chosen[peer.cell] for member, peer, chosen in keys):
                yield entry

    def _restrictions(self, keys: list[Key]) -> list[Restriction]:
        found = []
        for member, peer, chosen in keys:
            value = chosen[peer.cell + 1]
            if member.field is None:
                continue
            if member.joined and peer.joined and member.field == peer.field:
                found.append(Restriction(member.field, "is", value))
            elif serves(value):
                found.append(Restriction(member.field, "==", value))
        return found

    def _tape(self, slot: int, keyed: list[Restriction]) -> _Tape:
        tapes = self._keyed_tapes if keyed else self._tapes
        index, restrictions = self._plan.part_of[slot], [*keyed, *self._bounds[slot]]
        self._effort.spend(2 + len(restrictions))
        name = index, *((field, symbol, key(value)) for field, symbol, value in restrictions)
        if name not in tapes:
            self._effort.spend(_QUERY_UNITS)
            if len(self._keyed_tapes) >= _KEYED_TAPES:
                self._keyed_tapes.clear()
            part = self._pattern.parts[index]
            query = narrower(part.query, restrictions, self._pattern.limits)
            allowance = _ALLOWANCE * self._plan.size if self._plan.ties_of[slot] and not keyed else 0
            tapes[name] = _Tape(index, self._fetch(part, query), allowance)
        return tapes[name]

    def _listed(self, tape: _Tape, longest: int) -> list[Entry] | None:
        while len(tape.entries) <= longest:
            if not self._advance(tape):
                return tape.entries
        return None

    def _advance(self, tape: _Tape) -> bool:
        """Read one more entry, if there is one."""
        for event in tape.ahead:
            # An actual in place of a formal has taken that formal's type out of the query.
            if self._pattern.parts[tape.part].query.accepts(event.row):
                entry, work = self._plan.entry(tape.part, event, 0)
                tape.entries.append(entry)
                if self._last:
                    self._effort.left += tape.allowance
                else:
                    self._earned += tape.allowance
                self._effort.spend(_ROW_UNITS + work)
                return True
            self._effort.spend(_ROW_UNITS)
        return False
