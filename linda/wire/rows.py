"""A tuple as the server sends it: [seq, fields, time, source, notes or null]."""

from operator import itemgetter
from typing import Any

from linda.match.row import Row
from linda.wire import cbor

_FIELDS, _NOTES = itemgetter(1), itemgetter(4)


def wire_row(row: Row) -> list[Any]:
    """Lists throughout: cbor2 takes several times longer over a tuple."""
    seq, fields, time, source, notes = row
    failed = notes and (notes.attempts or notes.error) and {"attempts": notes.attempts, "error": notes.error}
    return [seq, list(cbor.pack_fields(fields)), time, source, failed or None]


def wire_rows(rows: list[Row]) -> list[Any]:
    if len(rows) > 4 and not any(map(_NOTES, rows)) and cbor.is_flat(map(_FIELDS, rows)):
        return [[seq, [*fields], time, source, None] for seq, fields, time, source, _ in rows]
    return list(map(wire_row, rows))
