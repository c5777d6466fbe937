"""Values that are their own plain data: scalars, lists and dicts with str keys, as in a JSON document.

Most payloads are such. Converting one calls a function for every value in it, several times on its way. Recognising
one goes a level at a time, mostly at the speed of C, and then it needs no converting at all.
"""

from collections.abc import Callable, Sequence, Set
from operator import length_hint
from typing import Any, TypeAlias

from linda.limits import Limits
from linda.match.values import SCALARS

_KINDS = SCALARS | {list, dict}
_TEXT = frozenset({str})
_SIZED = frozenset({str, bytes, list, dict})

_Judge: TypeAlias = Callable[[Sequence[Any], Set[type]], bool]


def are_documents(values: Sequence[Any], nesting: int, admits: _Judge | None = None) -> bool:
    """`admits` is shown each level, with its types, before it is opened; and at last the keys."""
    keys: list[Any] = []
    while (kinds := set(map(type, values))) <= _KINDS and (admits is None or admits(values, kinds)):
        if kinds <= SCALARS:
            return _TEXT.issuperset(map(type, keys)) and (admits is None or admits(keys, _TEXT))
        if nesting <= 0:
            break
        below: list[Any] = []
        for value in values:
            if type(value) is dict:
                keys += value
                below += value.values()
            elif type(value) is list:
                below += value
        values, nesting = below, nesting - 1
    return False


def are_safe_to_encode(objects: Sequence[Any], limits: Limits) -> bool:
    """For a user's own objects, which may hold themselves, or one string a million times. False only means unsure."""
    room, bits = limits.tuple_bytes, min(limits.digits, 64)

    def admits(level: Sequence[Any], kinds: Set[type]) -> bool:
        nonlocal room
        if not kinds.isdisjoint(_SIZED):
            room -= sum(map(length_hint, level))
        integers = filter(int.__instancecheck__, level)
        return room >= 0 and (int not in kinds or max(map(int.bit_length, integers)) <= bits)

    return are_documents(objects, limits.nesting, admits)
