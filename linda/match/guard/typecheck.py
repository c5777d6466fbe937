"""Finds a guard that no tuple can pass, given only the types that its names may have.

It errs towards silence: whatever it does not understand may be true.
"""

from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import product
from types import NoneType
from typing import TypeAlias
from uuid import UUID

from linda.errors import LindaError
from linda.limits import DEFAULT_LIMITS
from linda.match.guard import tree
from linda.match.guard.operators import NUMBERS, SEQUENCES, SETS
from linda.match.guard.parsing import NOW, parse
from linda.match.guard.ranges import MEMBERS
from linda.match.values.canonical import Array, Record

Types: TypeAlias = frozenset[type]
"""What a part may evaluate to. If that is nothing, it is always unknown."""

_RESULTS: dict[str, type] = {kind.__name__: kind for kind in (date, datetime, timedelta, Decimal, UUID)}
_RESULTS |= {"len": int, "weekday": int}
_TEXT: Types = frozenset({str, bytes})
_RECEIVERS: dict[str, Types] = {
    **dict.fromkeys(("startswith", "endswith", "lower", "upper", "strip", "like", "matches"), _TEXT),
    "weekday": frozenset(MEMBERS),
}


def why_never_true(text: str, names: Mapping[str, Types], formals: tuple[str, ...]) -> str | None:
    """Why the guard is never true, if the types of its formals show that. A name that is left out may be anything."""
    try:
        root = parse(text, DEFAULT_LIMITS, True)
    except LindaError:  # whoever runs it will say so
        return None
    return _Check({NOW: frozenset({datetime}), **names}, frozenset(formals)).obstacle(root)


class _Check:
    def __init__(self, names: Mapping[str, Types], formals: frozenset[str]) -> None:
        self._names, self._formals = names, formals
        self._unknown = ""  # why the latest part that has no value has none

    def obstacle(self, node: tree.Node) -> str | None:
        if node.names.isdisjoint(self._formals):
            return None
        match node:
            case tree.And():
                return next(filter(None, map(self.obstacle, node.parts)), None)
            case tree.Or():
                causes = [*map(self.obstacle, node.parts)]
                return causes[0] if all(causes) else None
            case tree.Comparison(symbol=symbol):
                return self._mismatch(symbol, self._types(node.left), self._types(node.right))
        types = self._types(node.parts[0] if isinstance(node, tree.Not) else node)
        if types is None or bool in types:
            return None
        return f"{_listed(types)} is neither true nor false" if types else self._unknown

    def _mismatch(self, symbol: str, left: Types | None, right: Types | None) -> str | None:
        if frozenset() in (left, right):
            return self._unknown
        if left is None or right is None or symbol in ("!=", "in"):
            return None
        if any(_comparable(symbol, *pair) for pair in product(left, right)):
            return None
        return f"{_listed(left)} and {_listed(right)} {'are never equal' if symbol == '==' else 'have no order'}"

    def _types(self, node: tree.Node) -> Types | None:
        match node:
            case tree.Literal(value=value):
                return frozenset({type(value)})
            case tree.Name(name=name):
                return self._names.get(name)
            case tree.Lookup(key=tree.Literal(value=key)):
                return self._member(self._types(node.container), key)
            case tree.Call(function=name):
                first = self._types(node.parts[0]) if name in _RECEIVERS else None
                if first and first.isdisjoint(_RECEIVERS[name]):
                    self._unknown = f"`{name}` cannot take {_listed(first)}"
                    return frozenset()
                return frozenset({_RESULTS[name]}) if name in _RESULTS else None
        return None

    def _member(self, owners: Types | None, key: object) -> Types | None:
        if not owners:
            return owners
        if owners & {dict, Record} or (owners & SEQUENCES and type(key) is int):
            return None
        if any(key in MEMBERS.get(owner, ()) for owner in owners):
            return frozenset({int})
        self._unknown = f"{_listed(owners)} has no member {key!r:.40}"
        return frozenset()


def _comparable(symbol: str, a: type, b: type) -> bool:
    if {a, b} <= NUMBERS:
        return True
    return a is b if symbol == "==" else {a, b} <= SETS or (a is b and a not in (dict, Array, NoneType))


def _listed(types: Types) -> str:
    return " or ".join(sorted("None" if kind is NoneType else kind.__name__ for kind in types))
