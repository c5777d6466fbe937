"""Many tuples of one length, as one array of all their fields: `{"width": 2, "fields": ["a", 1, "a", 2]}`.

cbor2 spends more on opening an array than on a short tuple's fields, so a table travels three times as fast.
"""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from linda.effort import CHUNK
from linda.limits import Limits
from linda.match.row import Fields
from linda.match.values.canonical import SCALARS, pace_under
from linda.match.values.packed import PackedFields
from linda.wire import cbor

FEWEST = 5  # tuples that are worth a table


def table_of(tuples: Sequence[Sequence[Any]]) -> dict[str, Any] | None:
    """The tuples as a table; or None, unless there are enough, of one length, with only scalars."""
    if len(tuples) < FEWEST or len(set(map(len, tuples))) != 1 or not tuples[0]:
        return None
    if PackedFields in map(type, tuples):
        return None
    fields = list(chain.from_iterable(tuples))
    return {"width": len(tuples[0]), "fields": fields} if SCALARS.issuperset(map(type, fields)) else None


def lines(table: dict[str, Any]) -> Iterator[Fields]:
    """The tuples of a table that is known to be sound."""
    return zip(*[iter(table["fields"])] * table["width"], strict=True)


def tuples_in(plain: Any, limits: Limits) -> list[Fields] | None:
    """The tuples of a table in a request, checked; or None if it is not a table."""
    match plain:
        case {"width": int(width), "fields": list(fields)} if 0 < width <= len(fields) and not len(fields) % width:
            if len(fields) <= 4 * CHUNK and width <= limits.fields and SCALARS.issuperset(map(type, fields)):
                fields[::width] = cbor.shared_labels(fields[::width])
                return list(lines(plain))
            starts = pace_under(limits)(range(0, len(fields), width))
            return cbor.unpack_many([fields[at : at + width] for at in starts], limits)
    return None
