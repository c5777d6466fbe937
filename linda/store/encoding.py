"""Runs as bytes: CBOR, with a checksum, since SQLite notices damage to its own structure but not to a value.

A record's checksum covers its address too: under a damaged key, a tuple would outlive its own deletion.

A commit is one entry of a log, or several if it is large. Each entry reads as a commit does, and has different records
from the others, so a store need only write them in one transaction.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, repeat
from math import inf
from operator import is_not, not_
from typing import Any, TypeAlias
from zlib import crc32

from linda.errors import LindaError
from linda.limits import KIB, MIB, UNLIMITED
from linda.space.journal import Address, Changes
from linda.space.records import ROW, Key
from linda.wire import cbor
from linda.wire.rows import rows_in, table_of_rows

Run: TypeAlias = tuple[str, str, list[Any], list[Any]]
"""A scope, a kind, and the keys and the values of some of its records."""
Entry: TypeAlias = tuple[bytes, int]
"""A row of a log: encoded changes, and their checksum."""

_SMALL_RECORDS, _SMALL_BYTES = 1000, 256 * KIB
_PART_RECORDS, _PART_BYTES = 2000, 4 * MIB


class Damaged(Exception):
    """What a store holds is not what was written to it."""


def encode_commit(changes: Changes, room: float = inf) -> Entry:
    """Changes as one entry. It has no bytes if they would take more than `room`."""
    data = cbor.dumps_long([_spell(scope, kind, records) for (scope, kind), records in changes.items()], room)
    return data, crc32(data)


def encode_if_small(changes: Changes) -> Entry | None:
    """The one entry of a commit that is small enough to handle on the event loop."""
    if changes.size < _SMALL_RECORDS and (entry := encode_commit(changes, _SMALL_BYTES))[0]:
        return entry
    return None


def encode_entries(changes: Changes, most: int = _PART_RECORDS) -> Iterator[tuple[Changes, Entry]]:
    """The entries of a commit of any size, each with its changes. A vast record has an entry to itself."""
    for part in parts(changes, most):
        entry = encode_commit(part, _PART_BYTES if part.size > 1 else inf)
        yield from [(part, entry)] if entry[0] else encode_entries(part, max(part.size // 8, 1))


def is_one_vast_record(changes: Changes, data: bytes) -> bool:
    """Whether an entry has a single record, of more than a few megabytes."""
    return len(data) > _PART_BYTES and changes.size == 1


def parts(changes: Changes, most: int = _PART_RECORDS) -> Iterator[Changes]:
    """The changes, at most so many at a time. There is always a part, though it may be empty."""
    part, room = Changes(), most
    for run, records in changes.items():
        rest = iter(records.items())
        for first in rest:
            if not room:
                yield part
                part, room = Changes(), most
            part[run] = dict(chain([first], islice(rest, room - 1)))
            room -= len(part[run])
    yield part


def batches(rows: Iterable[tuple[Any, ...]], most: int) -> Iterator[list[tuple[Any, ...]]]:
    """Encoded records for one statement: at most so many, and not far past a few megabytes."""
    batch, room = [], _PART_BYTES
    for row in rows:
        batch.append(row)
        room -= len(row[-2])
        if room < 0 or len(batch) == most:
            yield batch
            batch, room = [], _PART_BYTES
    if batch:
        yield batch


def decode_commit(data: Any, checksum: Any) -> Changes:
    """The changes in an entry of a log. Raises `Damaged`."""
    changes = Changes()
    try:
        (runs,) = _decode([data], [0], (checksum,))
        for scope, kind, deleted, keys, values in runs:
            if type(values) is dict and values["width"] > len(values["fields"]):  # a width is allocated before use
                raise ValueError
            changes[scope, kind] = dict.fromkeys(deleted) | dict(zip(keys, rows_in(values), strict=True))
    except (TypeError, ValueError, LookupError, ArithmeticError, LindaError, RuntimeError):  # the last: a tag as a key
        raise Damaged("a commit in its log has the wrong shape") from None
    return changes


def split(records: dict[Key, Any]) -> tuple[list[Key], list[Key], list[Any]]:
    """The keys that are deleted, those that are written, and the values of those."""
    keys, values = [*records], [*records.values()]
    if not (deleted := values.count(None)):
        return [], keys, values
    if deleted == len(keys):
        return keys, [], []
    kept = list(map(is_not, values, repeat(None)))
    return list(compress(keys, map(not_, kept))), list(compress(keys, kept)), list(compress(values, kept))


def encode_record(address: Address, value: Any) -> tuple[Any, ...]:
    """A record as a row of a table: scope, kind, key, value and checksum."""
    scope, kind, key = address
    data = cbor.dumps(value) if kind == ROW else cbor.dumps_long(value)  # a row's large fields are encoded already
    return scope, kind, key, data, crc32(data, crc32(f"{scope} {kind} {key}".encode()))


def decode_records(rows: list[Any]) -> Run:
    """The run in some results of `encode_record`, which have one scope and kind. Raises `Damaged`."""
    scope, kind = rows[0][:2]
    _, _, keys, blobs, checksums = zip(*rows, strict=True)
    seeds = map(crc32, map(str.encode, map(str, keys)), repeat(crc32(f"{scope} {kind} ".encode())))
    return scope, kind, list(keys), _decode(blobs, seeds, checksums)


def surviving(changes: Changes) -> Iterator[Run]:
    """Copies of the records that these changes leave in place. Whoever loads a value is free to alter it."""
    for (scope, kind), records in chain.from_iterable(part.items() for part in parts(changes)):
        _, keys, values = split(records)
        if keys:
            yield scope, kind, keys, cbor.loads(cbor.dumps(values), UNLIMITED)


def _spell(scope: str, kind: str, records: dict[Key, Any]) -> list[Any]:
    deleted, keys, values = split(records)
    table = table_of_rows(values) if kind == ROW and values and type(values[0]) is tuple else None
    return [scope, kind, deleted, keys, table or values]


def _decode(blobs: Sequence[Any], seeds: Iterable[int], checksums: tuple[Any, ...]) -> list[Any]:
    """Check and decode values. They are decoded as one array, which is far quicker than one by one."""
    try:
        if tuple(map(crc32, blobs, seeds)) != checksums:
            raise Damaged("a record does not match its checksum")
        values: list[Any] = cbor.loads(b"".join(chain([b"\x9f"], blobs, [b"\xff"])), UNLIMITED)
    except (TypeError, LindaError):
        raise Damaged("a record cannot be decoded") from None
    return values
