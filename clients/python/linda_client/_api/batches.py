"""Cutting any number of tuples into the fewest requests."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from linda.errors import InvalidValue
from linda.limits import Limits
from linda.match.values.native import canonical_many
from linda.wire import cbor
from linda.wire.tables import table_of
from linda_client._api.queries import nested_documents
from linda_client._protocol.arguments import plain

KeyOf = Callable[[Any], Any] | None

_GULP = 1000  # tuples converted at a time
_only_sequences = frozenset({tuple, list}).issuperset


class Piece(NamedTuple):
    rows: list[Any]
    keys: list[Any]
    encoded: cbor.Encoded | None  # the rows, if measuring them has left that behind


def pieces(tuples: Iterable[Any], key_of: KeyOf, room: int, limits: Limits) -> Iterator[Piece]:
    """Pieces of at most `room` bytes. There is always one, though it may be empty."""
    piece, left = Piece([], [], None), room
    for run, size in _measured(tuples, key_of, room, limits):
        if size > left and piece.rows:
            yield piece
            piece, left = Piece([], [], None), room
        if piece.rows:
            piece.rows.extend(run.rows)
            piece.keys.extend(run.keys)
        piece, left = piece._replace(encoded=None) if piece.rows else run, left - size
    yield piece


def _measured(tuples: Iterable[Any], key_of: KeyOf, room: int, limits: Limits) -> Iterator[tuple[Piece, int]]:
    """Runs of tuples with their size. A run is a single tuple where sizes are near a limit."""
    if isinstance(tuples, str | bytes) or not hasattr(tuples, "__iter__"):
        raise InvalidValue(f"expected an iterable of tuples, not {type(tuples).__name__}")
    source, first = iter(tuples), 0
    while gulp := list(islice(source, _GULP)):
        rows, data = _encoded(gulp, first, limits)
        keys = [plain("once=", key_of(fields), limits) for fields in gulp] if key_of else []
        size = len(data) + (len(cbor.dumps(keys)) if keys else 0)
        if size <= min(limits.tuple_bytes, room // 64):
            yield Piece(rows, keys, cbor.Encoded(data)), size
        else:
            for at, fields in enumerate(rows):
                key = keys[at : at + 1]
                yield Piece([fields], key, None), _size(fields, first + at, limits) + len(cbor.dumps(key))
        first += len(gulp)


def _encoded(gulp: list[Any], first: int, limits: Limits) -> tuple[list[Any], bytes]:
    """A few flat tuples go as they are, since the server checks their one request whole. Else all is checked here."""
    sequences = _only_sequences(map(type, gulp))
    if first == 0 and len(gulp) < _GULP and sequences and (table := table_of(gulp)):
        with suppress(InvalidValue):
            if len(data := cbor.dumps(table)) < limits.request_bytes // 128:
                return list(map(tuple, gulp)), data
    if sequences and (copies := nested_documents(gulp, limits)):
        with suppress(InvalidValue):
            return copies, cbor.dumps(copies)
    rows: list[Any] = canonical_many(gulp, limits, first)
    if not cbor.is_flat(rows):
        rows = [cbor.pack_fields(fields) for fields in rows]
    return rows, cbor.dumps(rows)


def _size(fields: Any, number: int, limits: Limits) -> int:
    size = len(cbor.dumps(fields))
    if size > limits.tuple_bytes:
        raise limits.exceeded("tuple_bytes", f"tuple {number:,} has {size:,} bytes")
    return size
