"""Patterns, selectors and Siena filters, as users write them; and what a pattern matches."""

from functools import lru_cache
from typing import Any, NamedTuple

from linda.errors import InvalidGuard, InvalidTemplate, InvalidValue
from linda.limits import UNLIMITED
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.match.values.native import canonical
from linda_client._api.match import Match, matches_of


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
        try:
            self.params = {name: canonical(value) for name, value in params.items()}
        except InvalidValue as error:
            raise InvalidTemplate(f"a parameter of the pattern: {error}") from None
        self.text, self.parts = text, parse_parts(text, frozenset(params))
        self.classes: dict[str, type] = {}

    def __repr__(self) -> str:
        return f"pattern({self.text!r}{''.join(f', {name}={value!r}' for name, value in self.params.items())})"

    @property
    def names(self) -> list[str]:
        """What a guard can name: the parts, and whatever is bound outside windows."""
        bound = [parse_template(part.text, self.params).names for part in self.parts if part.window is None]
        return [part.name for part in self.parts] + [name for names in bound for name in names]

    def match(self, rows: list[Any], forms: list[str], event: bool = False) -> Match:
        members, rest = [], iter(rows)
        parts = [part for part in self.parts if not part.negated]
        for part, text in zip(parts, forms, strict=False):
            template = BoundTemplate(parse_template(text, self.params, UNLIMITED), self.params, self.classes)
            found = matches_of([next(rest) for _ in range(part.window or 1)], template)
            for each in found:
                each._is_event = event
            members.append(found[0] if part.window is None else found)
        return _joined(tuple(part.name for part in parts), members, max(rows, key=lambda row: row[0]), event)


def pattern(text: str, /, **params: Any) -> Pattern:
    """Several tuples or events at once, such as `pattern("fork(a) as left, fork(b) as right", a=1, b=2)`."""
    return Pattern(text, params)


class _Joined(Match):
    """Its items are the parts' matches, a list of them for a window. Its `meta` is that of the newest."""

    _names: tuple[str, ...] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        return _joined, (self._names, tuple(self), (self._row[0], (), *self._row[2:]), self._is_event)

    def __getattr__(self, name: str) -> Any:
        if name in (bindings := self._bindings()):
            return bindings[name]
        raise AttributeError(f"this match has no {name!r}: its pattern has {', '.join(bindings)}")

    def _bindings(self) -> dict[str, Any]:
        shared = {name: value for part in self if isinstance(part, Match) for name, value in part._bindings().items()}
        return shared | dict(zip(self._names, self, strict=True))


def _joined(names: tuple[str, ...], members: Any, row: Any, event: bool) -> Match:
    match = _class_for(names)(members)
    match._row, match._is_event = row, event
    return match


@lru_cache(256)
def _class_for(names: tuple[str, ...]) -> type[Match]:
    def part(at: int) -> property:
        return property(lambda match: tuple.__getitem__(match, at))

    return type("Match", (_Joined,), {name: part(at) for at, name in enumerate(names)} | {"_names": names})
