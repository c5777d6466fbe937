"""Patterns, selectors and Siena filters, as users write them; and what a pattern matches."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from linda.errors import InvalidGuard, InvalidTemplate, InvalidValue
from linda.limits import UNLIMITED
from linda.match.template.form import Form
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.match.values.adapters import BUILT_IN, adapter_of
from linda.match.values.native import canonical
from linda_client._api.match import Match, Reader, match_class, matches_of

if TYPE_CHECKING:
    from linda.match.join.parts import PartSyntax


class Filter(NamedTuple):
    """A guard in another language than Python's."""

    language: str
    text: str


def selector(text: str) -> Filter:
    """A guard written as a JMS message selector, for `where=`."""
    return _checked(Filter("selector", text))


def siena(text: str) -> Filter:
    """A guard written as a Siena filter, one constraint a line, for `where=`."""
    return _checked(Filter("siena", text))


def _checked(guard: Filter) -> Filter:
    from linda.match.query import check_filter

    if not isinstance(guard.text, str):
        raise InvalidGuard(f"{guard.language}() takes text, not {type(guard.text).__name__}")
    check_filter(*guard)
    return guard


class Pattern:
    """Several templates that must match together. `pattern` makes them."""

    def __init__(self, text: str, params: dict[str, Any]) -> None:
        from linda.match.join.parts import parse_parts

        if not isinstance(text, str):
            raise InvalidTemplate(f"pattern() takes notation in a str, not a {type(text).__name__}")
        self.classes = {name: _record_class(name, value) for name, value in params.items() if isinstance(value, type)}
        try:
            self.params = {name: canonical(value) for name, value in params.items() if name not in self.classes}
        except InvalidValue as error:
            raise InvalidTemplate(f"a parameter of the pattern: {error}") from None
        self.text, self.parts = text, parse_parts(text, frozenset(self.params))

    def __repr__(self) -> str:
        given = [f"{name}={value!r}" for name, value in self.params.items()]
        given += [f"{name}={cls.__name__}" for name, cls in self.classes.items()]
        return f"pattern({', '.join([repr(self.text), *given])})"

    @property
    def names(self) -> list[str]:
        """What a guard can name: the parts, and whatever is bound outside windows."""
        bound = [parse_template(part.text, self.params).names for part in self.parts if part.window is None]
        return [part.name for part in self.parts] + [name for names in bound for name in names]

    @property
    def _matched(self) -> tuple["PartSyntax", ...]:
        """The parts that a match has: all but one with `not`. It is not stored, since released pickles lack it."""
        return self.parts[:-1] if self.parts[-1].negated else self.parts

    def match(self, rows: list[Any], forms: list[str]) -> Match:
        """The match of stored tuples. `forms` are the parts' templates, as the server has read them."""
        slots = zip(rows, self._slots(forms), strict=True)
        return self._join([matches_of([row], template)[0] for row, (template, _) in slots])

    def _slots(self, forms: list[str]) -> list[tuple[BoundTemplate, str | None]]:
        """For each tuple of a match: its template, and the space that its part names."""
        return [
            (BoundTemplate(parse_template(text, self.params, UNLIMITED), self.params, self.classes), part.space)
            for part, text in zip(self._matched, forms, strict=False)
            for _ in range(part.window or 1)
        ]

    def _arrange(self, slots: Sequence[Any]) -> dict[str, Any]:
        """Group a match's items, one for each tuple, by the names of their parts. A window gets a list."""
        rest = iter(slots)
        return {
            part.name: next(rest) if part.window is None else [next(rest) for _ in range(part.window)]
            for part in self._matched
        }

    def _join(self, matches: list[Match]) -> Match:
        """The match that consists of these, one for each tuple."""
        parts, newest = self._arrange(matches), max(matches, key=lambda match: match._row[0])
        return _joined(tuple(parts), parts.values(), newest._row, newest._is_event)


def _record_class(name: str, cls: type) -> type:
    adapter = adapter_of(cls)
    if adapter is None:
        raise InvalidTemplate(
            f"the pattern's {name}={cls.__name__} is neither a value nor a record class, such as a dataclass: "
            "write a formal's type in the text, as in ?n:int"
        )
    if adapter.name != name and adapter.name not in BUILT_IN:
        raise InvalidTemplate(
            f"the records of {cls.__name__} are called {adapter.name}: write that in place of {name}, "
            "both in the pattern's text and as the keyword"
        )
    return cls


def pattern(text: str, /, **params: Any) -> Pattern:
    """Several tuples or events at once, such as `pattern("fork(a) as left, fork(b) as right", a=1, b=2)`.

    A keyword may also give a record class, whose records are then rebuilt: `pattern("tick[4](?q:Quote)", Quote=Quote)`.
    """
    return Pattern(text, params)


class _Joined(Match):
    """Its items are the parts' matches, a list of them for a window. Its `meta` is that of the newest."""

    _names: tuple[str, ...] = ()
    _flattened: Sequence[Match] = ()  # kept apart, since its receiver may change a window

    def __reduce__(self) -> tuple[Any, ...]:
        return _joined, (self._names, tuple(self), (self._row[0], (), *self._row[2:]), self._is_event)

    def _events(self) -> Sequence[Match]:
        return self._flattened


def _joined(names: tuple[str, ...], members: Any, row: Any, event: bool) -> Match:
    match: Any = _class_for(names, *[None if type(each) is list else each._form for each in members])(members)
    match._row, match._is_event = row, event
    match._flattened = [one for each in members for one in (each if type(each) is list else (each,))]
    joined: Match = match
    return joined


@lru_cache(256)
def _class_for(names: tuple[str, ...], *forms: Form | None) -> type[Match]:
    def part(at: int) -> Reader:
        return lambda match: tuple.__getitem__(match, at)

    def formal(at: int, name: str) -> Reader:
        return lambda match: (own := tuple.__getitem__(match, at))._readers[name](own)

    formals = {name: formal(at, name) for at, form in enumerate(forms) if form for name in form.names}
    return match_class(_Joined, formals | {name: part(at) for at, name in enumerate(names)}, _names=names)
