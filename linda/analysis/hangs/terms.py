"""Terms: what an expression is on one path through one call.

The value flow gives the set of all that an expression may ever be. A term says instead how it was computed, so that
two expressions can be known to be equal, to differ, or to be neighbours on a ring, without their values being known.
"""

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

_LARGEST = 64  # parts of a term, bits of a number, and characters of a text that is put together


@dataclass(frozen=True)
class Term:
    @property
    def age(self) -> int:
        """When the newest of its symbols was made. If that was within a loop, the term may vary with each turn."""
        return 0

    @property
    def size(self) -> int:
        return 1


@dataclass(frozen=True)
class Known(Term):
    value: Any
    type: type


@dataclass(frozen=True)
class Symbol(Term):
    """A value of which nothing is known, except that it equals itself."""

    name: Hashable
    made: int = 0
    below: Term | None = field(default=None, compare=False)  # it counts through the `range` of this
    random: bool = False
    outcome: bool = False  # it says which way a function went that operates on a space

    @property
    def age(self) -> int:
        return self.made


@dataclass(frozen=True)
class Derived(Term):
    """The result of an operator, a lookup or a pure function."""

    how: str
    parts: tuple[Term, ...]

    @property
    def age(self) -> int:
        return max((part.age for part in self.parts), default=0)

    @property
    def size(self) -> int:
        return 1 + sum(part.size for part in self.parts)


def known(value: Any) -> Known:
    return Known(value, type(value))


def items_of(term: Term | None) -> tuple[Term, ...] | None:
    """The items of a tuple or a list whose length is known."""
    return term.parts if isinstance(term, Derived) and term.how == "items" else None


def derive(how: str, parts: Sequence[Term]) -> Term | None:
    """Apply an operator, named as in `ast`, or a function. Returns None if the result is too large to keep."""
    if how in _FOLDS and (values := _values(parts)) is not None:
        try:
            return _term_of(_FOLDS[how](*values))
        except (ArithmeticError, LookupError, TypeError, ValueError):
            return None
    items = items_of(parts[0]) if parts else None
    if items is not None and how in ("list", "tuple", "reversed"):
        return Derived("items", items[::-1] if how == "reversed" else items)
    if (
        items
        and how == "Subscript"
        and isinstance(at := parts[1], Known)
        and at.value in range(-len(items), len(items))
    ):
        return items[int(at.value)]
    term = Derived(how, tuple(parts))
    return term if term.size <= _LARGEST else None


def symbols_in(term: Term) -> set[Symbol]:
    if isinstance(term, Derived):
        return {symbol for part in term.parts for symbol in symbols_in(part)}
    return {term} if isinstance(term, Symbol) else set()


def differ(first: Term | None, second: Term | None) -> bool:
    """Whether two terms are surely not equal."""
    return isinstance(first, Known) and isinstance(second, Known) and first.value != second.value


def ring_step(first: Term, second: Term) -> int | None:
    """How far round a ring the second is from the first: 1 for `forks[i]` and `forks[(i + 1) % n]`.

    None if they are not on a ring, or if `i` is seen not to go all the way round.
    """
    (base, start, modulus), (other_base, end, other_modulus) = _position(first), _position(second)
    if base == other_base and len(moduli := {modulus, other_modulus} - {None}) == 1:
        return end - start or None if not isinstance(base, Symbol) or base.below in (None, *moduli) else None
    if isinstance(first, Derived) and isinstance(second, Derived) and first.how == second.how in _ONE_TO_ONE:
        pairs = [pair for pair in zip(first.parts, second.parts, strict=False) if pair[0] != pair[1]]
        return ring_step(*pairs[0]) if len(pairs) == 1 else None
    return None


def _position(term: Term) -> tuple[Term, int, Term | None]:
    """A term as `(base + offset) % modulus`."""
    match term:
        case Derived("Mod", (inner, modulus)) if not (isinstance(inner, Known) and inner.type is str):
            return *_position(inner)[:2], modulus
        case Derived("Add", (base, Known(int(offset))) | (Known(int(offset)), base)):
            return base, offset, None
        case Derived("Sub", (base, Known(int(offset)))):
            return base, -offset, None
    return term, 0, None


def _values(terms: Sequence[Term]) -> list[Any] | None:
    values = []
    for term in terms:
        if isinstance(term, Known):
            values.append(term.value)
        elif (items := items_of(term)) is not None and (inner := _values(items)) is not None:
            values.append(tuple(inner))
        else:
            return None
    return values


def _term_of(value: Any) -> Term:
    if isinstance(value, tuple | list | str | bytes) and len(value) > _LARGEST:
        raise OverflowError
    if isinstance(value, int) and value.bit_length() > _LARGEST:
        raise OverflowError
    return Derived("items", tuple(map(_term_of, value))) if isinstance(value, tuple | list) else known(value)


def _on_numbers(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    """With a text, `*` and `%` could fill the memory."""
    return lambda left, right: function(+left, +right)


_FOLDS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "USub": operator.neg, "Not": operator.not_,
    "Mod": _on_numbers(operator.mod), "Mult": _on_numbers(operator.mul), "Subscript": operator.getitem,
    "Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le, "Gt": operator.gt,
    "GtE": operator.ge, "min": min, "max": max, "sorted": sorted, "len": len, "str": str,
    "JoinedStr": lambda *parts: "".join(map(str, parts)),
}  # fmt: skip
_ONE_TO_ONE = frozenset({"Attribute", "Subscript", "JoinedStr", "items", "str", "space"})
PURE = frozenset({"min", "max", "sorted", "len", "str", "list", "tuple", "reversed", "range"})
"""The built-in functions whose result depends on their arguments alone."""
