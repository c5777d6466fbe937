"""A tuple as the server sends it: [seq, fields, time, source, notes or null]."""

from typing import Any

from linda.match.row import Row
from linda.wire import cbor


def wire_row(row: Row) -> list[Any]:
    """Lists throughout: cbor2 takes several times longer over a tuple."""
    seq, fields, time, source, notes = row
    failed = notes and (notes.attempts or notes.error) and {"attempts": notes.attempts, "error": notes.error}
    return [seq, list(cbor.pack_fields(fields)), time, source, failed or None]
