"""Values that are their own plain data: scalars, lists and dicts with str keys, as in a JSON document.

Most payloads are such. Converting one calls a function for every value in it, several times on its way. Recognising
one goes a level at a time, mostly at the speed of C, and then it needs no converting at all.
"""

import marshal
from collections.abc import Iterable, Sequence
from gc import get_referents  # of lists and dicts, these are their items
from operator import length_hint
from typing import Any

from linda.effort import CHUNK
from linda.limits import Limits
from linda.match.values.canonical import SCALARS, Pace

_CONTAINERS = frozenset({list, dict})
_KINDS = SCALARS | _CONTAINERS
_SIZED = _CONTAINERS | {str, bytes}
_FEW = 100  # values in a level, which are not worth reporting
_all_text = frozenset({str}).issuperset


def are_documents(values: Sequence[Any], nesting: int, pace: Pace = iter) -> bool:
    """Whether all are documents, with containers at most `nesting` deep. They must be trees, as decoded data is."""
    if len(values) > CHUNK:
        starts = range(0, len(values), CHUNK)
        return all(are_documents([*pace(values[start : start + CHUNK])], nesting, pace) for start in starts)
    while (kinds := set(map(type, values))) <= _KINDS:
        if kinds <= SCALARS:
            return True
        if (nesting := nesting - 1) < 0 or (dict in kinds and not _all_text(map(type, _keys(values)))):
            break
        if len(values := get_referents(*values)) > _FEW:
            return are_documents(values if len(values) > CHUNK else [*pace(values)], nesting, pace)
    return False


def has_no_tags(plain: Any) -> bool:
    """Whether plain data that a server has sent is its own value. `marshal` refuses whatever is not built in."""
    try:
        return bool(marshal.dumps(plain))
    except ValueError:
        return False


def _keys(values: Iterable[Any]) -> set[Any]:
    return set().union(*filter(dict.__instancecheck__, values))


def copy_documents(tuples: Iterable[Iterable[Any]], limits: Limits) -> list[list[Any]] | None:
    """Copies of a user's tuples if they hold only documents, surely within the limits on size, depth and digits.

    What is checked is the copy, which no other thread can change. A container that comes twice may be in a cycle, or
    be vast when written out, and is left to the general conversion.
    """
    copies = list(map(list, tuples))
    level: list[Any] = copies
    room, seen = limits.tuple_bytes, set[int]()
    for _ in range(limits.nesting + 1):
        keys, items = _contents(level)
        kinds = set(map(type, items))
        if not (kinds <= _KINDS and _all_text(map(type, keys))):
            return None
        room -= sum(map(len, keys)) + (0 if kinds.isdisjoint(_SIZED) else sum(map(length_hint, items)))
        if room < 0 or (int in kinds and not _are_small(filter(int.__instancecheck__, items), limits)):
            return None
        if kinds <= SCALARS:
            return copies
        parents, level = level, []
        for parent in parents:
            for place, item in parent.items() if type(parent) is dict else enumerate(parent):
                if type(item) in _CONTAINERS:
                    if id(item) in seen:
                        return None
                    seen.add(id(item))
                    parent[place] = copy = item.copy()
                    level.append(copy)
    return None


def _contents(values: Iterable[Any]) -> tuple[list[Any], list[Any]]:
    """The keys and the items of all the containers among these values."""
    keys: list[Any] = []
    items: list[Any] = []
    for value in values:
        if type(value) is dict:
            keys += value
            items += value.values()
        elif type(value) is list:
            items += value
    return keys, items


def _are_small(integers: Iterable[int], limits: Limits) -> bool:
    """Whether all fit in 64 bits, and surely in the limit on digits: a number has no more digits than bits."""
    return max(map(int.bit_length, integers)) <= min(64, limits.digits)
