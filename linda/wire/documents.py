"""Values that are their own plain data: scalars, lists and dicts with str keys, as in a JSON document.

Most payloads are such. Converting one calls a function for every value in it, several times on its way. Recognising
one goes a level at a time, mostly at the speed of C, and then it needs no converting at all.
"""

from collections.abc import Callable, Sequence
from sys import getsizeof
from typing import Any

from linda.limits import Limits
from linda.match.values import SCALARS

_KINDS = SCALARS | {list, dict}
_all_text = frozenset({str}).issuperset


def are_documents(values: Sequence[Any], nesting: int, admits: Callable[[Sequence[Any]], bool] | None = None) -> bool:
    """`admits` is shown each level before it is opened, and then the keys."""
    keys: list[Any] = []
    while (kinds := set(map(type, values))) <= _KINDS and (admits is None or admits(values)):
        if kinds <= SCALARS:
            return _all_text(map(type, keys)) and (admits is None or admits(keys))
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
    room = limits.tuple_bytes

    def admits(level: Sequence[Any]) -> bool:
        nonlocal room
        room -= sum(map(getsizeof, level))
        return room >= 0 and max(map(int.bit_length, filter(int.__instancecheck__, level)), default=0) <= limits.digits

    return are_documents(objects, limits.nesting, admits)
