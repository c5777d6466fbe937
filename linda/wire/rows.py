"""A tuple as the server sends it: [seq, fields, time, source, metadata or null]. Many may go as a table."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

from linda.limits import UNLIMITED
from linda.match.row import Event, Metadata, Row
from linda.wire import cbor, tables, tags


def wire_row(row: Row) -> list[Any]:
    """A row as it is sent. It is made of lists, since cbor2 takes several times longer over a tuple."""
    seq, fields, time, source, metadata = row
    failed = (
        metadata and (metadata.attempts or metadata.error) and {"attempts": metadata.attempts, "error": metadata.error}
    )
    return [seq, [*cbor.pack_fields(fields)], time, source, failed or None]


def row_in(wire: Sequence[Any]) -> Row:
    """The row that `wire_row` was given, as far as it was sent."""
    seq, fields, time, source, notes = wire
    metadata = notes and Metadata(attempts=notes.get("attempts", 0), error=notes.get("error"))
    return seq, cbor.unpack_fields(fields, UNLIMITED), time, source, metadata


def events_in(rows: Sequence[Any], order: Sequence[int]) -> list[Event]:
    """The events of a pattern's notice, as far as a guard can tell."""
    kinds = [(row[4] or {}).get("kind", "out") for row in rows]
    return [Event(n, row[2], kind, "", row_in(row)) for n, kind, row in zip(order, kinds, rows, strict=False)]


def wire_rows(rows: list[Row]) -> Any:
    """Rows as they are sent: a table if they suit one, and otherwise a list."""
    return [wire_row(rows[0])] if len(rows) == 1 else table_of_rows(rows) or [*map(wire_row, rows)]


def table_of_rows(rows: Sequence[Row]) -> dict[str, Any] | None:
    """Rows as a table; or None, if they have metadata or their tuples do not suit one."""
    if len(rows) >= tables.FEWEST:
        seqs, tuples, times, sources, metadata = zip(*rows, strict=True)
        if not any(metadata) and (table := tables.table_of(tuples)):
            return table | {"seqs": list(seqs), "times": _column(times), "sources": _column(sources)}
    return None


def rows_in(plain: Any) -> list[Any]:
    """The rows of a list, or of a table. A table's rows hold scalars, and need no unpacking."""
    if type(plain) is list:
        return plain
    if not cbor.is_flat([plain["fields"]]):  # an int past 64 bits is a scalar, but arrives as a tag
        plain = plain | {"fields": [*map(tags.restore_int, plain["fields"])]}
    times, sources = (each if type(each) is list else repeat(each) for each in (plain["times"], plain["sources"]))
    return list(zip(plain["seqs"], tables.lines(plain), times, sources, repeat(None)))


def _column(values: tuple[Any, ...]) -> Any:
    return values[0] if values.count(values[0]) == len(values) else list(values)
