"""Records as bytes: CBOR, with a checksum, since SQLite notices damage to its own structure but not to a value.

A record's checksum covers its address too: under a damaged key, a tuple would outlive its own deletion.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat
from typing import Any, TypeAlias
from zlib import crc32

from linda.errors import LindaError
from linda.limits import UNLIMITED
from linda.space.journal import Address, Changes
from linda.wire import cbor

Run: TypeAlias = tuple[str, str, list[Any], list[Any]]
"""A scope, a kind, and the keys and the values of some of its records."""


class Damaged(Exception):
    pass


def seal_commit(changes: Changes) -> tuple[bytes, int]:
    """A value of null is a deletion."""
    data = cbor.dumps(_runs(changes))
    return data, crc32(data)


def unseal_commit(data: Any, checksum: Any) -> Changes:
    (runs,) = _decode([data], [0], (checksum,))
    return {
        (scope, kind, key): value for scope, kind, keys, values in runs for key, value in zip(keys, values, strict=True)
    }


def seal_record(address: Address, value: Any) -> tuple[Any, ...]:
    scope, kind, key = address
    data = cbor.dumps(value)
    return scope, kind, key, data, crc32(data, crc32(f"{scope} {kind} {key}".encode()))


def unseal_records(rows: list[Any]) -> Run:
    """The rows are sealed records of one scope and kind."""
    scope, kind = rows[0][:2]
    _, _, keys, blobs, checksums = zip(*rows, strict=True)
    seeds = map(crc32, map(str.encode, map(str, keys)), repeat(crc32(f"{scope} {kind} ".encode())))
    return scope, kind, list(keys), _decode(blobs, seeds, checksums)


def surviving(changes: Changes) -> list[Run]:
    """Copies of the records that these changes leave in place. Whoever loads a value is free to alter it."""
    runs = _runs({address: value for address, value in changes.items() if value is not None})
    return list(map(tuple, cbor.loads(cbor.dumps(runs), UNLIMITED)))


def grouped(addresses: Iterable[Address]) -> dict[tuple[str, str], list[Any]]:
    groups: dict[tuple[str, str], list[Any]] = {}
    for scope, kind, key in addresses:
        groups.setdefault((scope, kind), []).append(key)
    return groups


def _runs(changes: Changes) -> list[Run]:
    return [
        (scope, kind, keys, [changes[scope, kind, key] for key in keys])
        for (scope, kind), keys in grouped(changes).items()
    ]


def _decode(blobs: Sequence[Any], seeds: Iterable[int], checksums: tuple[Any, ...]) -> list[Any]:
    """They are decoded as one array, which is far quicker."""
    try:
        if tuple(map(crc32, blobs, seeds)) != checksums:
            raise Damaged("a record does not match its checksum")
        values: list[Any] = cbor.loads(b"".join(chain([b"\x9f"], blobs, [b"\xff"])), UNLIMITED)
    except (TypeError, LindaError):
        raise Damaged("a record cannot be decoded") from None
    return values
