"""Runs as bytes: CBOR, with a checksum, since SQLite notices damage to its own structure but not to a value.

A record's checksum covers its address too: under a damaged key, a tuple would outlive its own deletion.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, compress, repeat
from operator import is_not, not_
from typing import Any, TypeAlias
from zlib import crc32

from linda.errors import LindaError
from linda.limits import UNLIMITED
from linda.space.journal import Address, Changes
from linda.space.records import ROW, Key
from linda.wire import cbor
from linda.wire.rows import rows_in, table_of_rows

Run: TypeAlias = tuple[str, str, list[Any], list[Any]]
"""A scope, a kind, and the keys and the values of some of its records."""


class Damaged(Exception):
    pass


def encode_commit(changes: Changes) -> tuple[bytes, int]:
    data = cbor.dumps([_spell(scope, kind, records) for (scope, kind), records in changes.items()])
    return data, crc32(data)


def decode_commit(data: Any, checksum: Any) -> Changes:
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
    keys, values = list(records), list(records.values())
    kept = list(map(is_not, values, repeat(None)))
    if all(kept):
        return [], keys, values
    return list(compress(keys, map(not_, kept))), list(compress(keys, kept)), list(compress(values, kept))


def encode_record(address: Address, value: Any) -> tuple[Any, ...]:
    scope, kind, key = address
    data = cbor.dumps(value)
    return scope, kind, key, data, crc32(data, crc32(f"{scope} {kind} {key}".encode()))


def decode_records(rows: list[Any]) -> Run:
    """The rows are encoded records of one scope and kind."""
    scope, kind = rows[0][:2]
    _, _, keys, blobs, checksums = zip(*rows, strict=True)
    seeds = map(crc32, map(str.encode, map(str, keys)), repeat(crc32(f"{scope} {kind} ".encode())))
    return scope, kind, list(keys), _decode(blobs, seeds, checksums)


def surviving(changes: Changes) -> list[Run]:
    """Copies of the records that these changes leave in place. Whoever loads a value is free to alter it."""
    runs = [[*run, *split(records)[1:]] for run, records in changes.items()]
    return [tuple(run) for run in cbor.loads(cbor.dumps(runs), UNLIMITED) if run[2]]


def _spell(scope: str, kind: str, records: dict[Key, Any]) -> list[Any]:
    deleted, keys, values = split(records)
    table = table_of_rows(values) if kind == ROW and values and type(values[0]) is tuple else None
    return [scope, kind, deleted, keys, table or values]


def _decode(blobs: Sequence[Any], seeds: Iterable[int], checksums: tuple[Any, ...]) -> list[Any]:
    """They are decoded as one array, which is far quicker."""
    try:
        if tuple(map(crc32, blobs, seeds)) != checksums:
            raise Damaged("a record does not match its checksum")
        values: list[Any] = cbor.loads(b"".join(chain([b"\x9f"], blobs, [b"\xff"])), UNLIMITED)
    except (TypeError, LindaError):
        raise Damaged("a record cannot be decoded") from None
    return values
