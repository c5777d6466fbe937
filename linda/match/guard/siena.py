"""A Siena filter, read into a guard's tree.

A filter is constraints that must all hold, one to a line: a type, a name, an operator and a value. A constraint holds
only of a value that is there and has the type, whatever its operator.
"""

import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import Budget
from linda.match.guard.filters import Rule
from linda.match.guard.operators import RELATIONS
from linda.match.guard.parsing import check_characters, check_length, refusal

_BLANK = re.compile(r"[^\S\r\n]*")
_GAP = re.compile(r"[\s;]*")
_WORD = re.compile(r"[^\s;=!<>*]+")
_OPERATOR = re.compile(r"any\b|>\*|\*<|[=!<>]=|[=<>*]")
_VALUE = re.compile(r""""(?:[^"\\\r\n]|\\.)*+"|'(?:[^'\\\r\n]|\\.)*+'|[^\s;"'=<>][^\r\n;]*""")
_END = re.compile(r"[;\r\n]|\Z")
_DAY_FIRST = re.compile(r"([0-9]{1,2})\.([0-9]{1,2})\.([0-9]{4})(.*)")
_AFFIXES = {">*": "startswith", "*<": "endswith"}


def parse_siena(text: str, limits: Limits) -> tree.Node:
    check_length(text, limits)
    check_characters(text)
    return _Parser(text).filter()


def _float(written: str) -> float:
    if math.isnan(value := float(written)):
        raise ValueError(written)
    return value


def _boolean(written: str) -> bool:
    return bool(("false", "true").index(written.lower()))


def _time(written: str) -> date:
    if found := _DAY_FIRST.fullmatch(written):
        written = f"{found[3]}-{found[2]:0>2}-{found[1]:0>2}{found[4]}"
    try:
        return date.fromisoformat(written)
    except ValueError:
        return datetime.fromisoformat(written)


class _Type(NamedTuple):
    classes: tuple[type, ...]
    read: Callable[[str], Any]  # raises ValueError
    example: str
    operators: tuple[str, ...] = tuple(RELATIONS)


_TYPES = {
    "string": _Type((str,), str, "a string", (*RELATIONS, *_AFFIXES, "*")),
    "integer": _Type((int,), int, "a whole number"),
    "float": _Type((int, float, Decimal), _float, "a number"),
    "boolean": _Type((bool,), _boolean, "true or false", ("==", "!=")),
    "time": _Type((date, datetime), _time, "a date, such as 31.01.2000 or 2000-01-31, and perhaps a time of day"),
}
_ALIASES = {"int": "integer", "long": "integer", "double": "float", "bool": "boolean", "date": "time"}


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._start = self._end = 0  # of what was read last

    def filter(self) -> tree.Node:
        parts: list[tree.Node] = []
        self._read(_GAP, "a constraint")
        while self._end < len(self._text):
            parts += self._constraint()
            self._read(_END, "a new line or a semicolon")
            self._read(_GAP, "a constraint")
        return tree.And(*parts)

    def _constraint(self) -> list[tree.Node]:
        wanted = f"a type: {', '.join(_TYPES)}"
        word = self._read(_WORD, wanted).lower()
        kind = _TYPES.get(_ALIASES.get(word, word))
        if kind is None:
            raise self._expected(wanted)
        name = tree.Name(self._read(_WORD, "a name"), self._start)
        typed = Rule(lambda budget, value: type(value) in kind.classes, name)

        wanted = f"an operator for a value of type {word}: {' '.join(kind.operators)} any"
        written = self._read(_OPERATOR, wanted)
        symbol = "==" if written == "=" else written
        if symbol == "any":
            return [typed]
        if symbol not in kind.operators:
            raise self._expected(wanted)
        return [typed, self._condition(kind, name, symbol)]

    def _condition(self, kind: _Type, name: tree.Node, symbol: str) -> tree.Node:
        written = self._read(_VALUE, f"{kind.example}; any quotes must be closed").rstrip()
        quoted = written[0] in "\"'"
        try:
            value = kind.read(re.sub(r"\\(.)", r"\1", written[1:-1]) if quoted else written)
        except ValueError:
            raise self._expected(kind.example) from None
        if isinstance(value, date):
            return Rule(partial(_times_related, symbol), name, tree.Literal(value))
        if symbol in ("==", "!=") and "*" in written and not quoted:
            fits = tree.Call("like", name, tree.Literal(re.sub(r"[\\?]", r"\\\g<0>", written)))
            return fits if symbol == "==" else tree.Not(fits)
        if symbol in _AFFIXES:
            return tree.Call(_AFFIXES[symbol], name, tree.Literal(value))
        if symbol == "*":
            return tree.Comparison("in", tree.Literal(value), name)
        return tree.Comparison(symbol, name, tree.Literal(value))

    def _read(self, pattern: re.Pattern[str], wanted: str) -> str:
        blank = _BLANK.match(self._text, self._end)
        self._start = blank.end() if blank else self._end
        found = pattern.match(self._text, self._start)
        if found is None:
            raise self._expected(wanted)
        self._end = found.end()
        return found[0]

    def _expected(self, wanted: str) -> InvalidGuard:
        return refusal(self._text, self._start, f"expected {wanted}")


def _times_related(symbol: str, budget: Budget, value: Any, bound: date) -> bool:
    """A bound with no time of day stands for that whole day, by the value's own calendar."""
    if not isinstance(value, date):
        return False
    if isinstance(bound, datetime):
        return RELATIONS[symbol](_instant(value), _instant(bound))
    return RELATIONS[symbol](value.date() if isinstance(value, datetime) else value, bound)


def _instant(value: date) -> datetime:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
