"""Records as bytes: CBOR, with a checksum, since SQLite notices damage to its own structure but not to a value."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any
from zlib import crc32

from linda.errors import LindaError
from linda.limits import UNLIMITED
from linda.space.journal import Address, Changes
from linda.wire import cbor


class Damaged(Exception):
    pass


def sealed(value: Any) -> tuple[bytes, int]:
    data = cbor.dumps(value)
    return data, crc32(data)


def unsealed(data: Any, checksum: Any) -> Any:
    return decode_run([(None, data, checksum)])[1][0]


def decode_run(rows: list[Any]) -> tuple[list[Any], list[Any]]:
    """The keys and the values of (key, data, checksum) rows. They are decoded as one array, which is far quicker."""
    keys, blobs, checksums = zip(*rows, strict=True)
    try:
        if tuple(map(crc32, blobs)) != checksums:
            raise Damaged("a record does not match its checksum")
        return list(keys), cbor.loads(b"".join(chain([b"\x9f"], blobs, [b"\xff"])), UNLIMITED)
    except (TypeError, LindaError):
        raise Damaged("a record cannot be decoded") from None


def grouped(addresses: Iterable[Address]) -> dict[tuple[str, str], list[Any]]:
    groups: dict[tuple[str, str], list[Any]] = {}
    for scope, kind, key in addresses:
        groups.setdefault((scope, kind), []).append(key)
    return groups


def flattened(changes: Changes) -> list[Any]:
    """A commit as [scope, kind, keys, values] runs; a value of null is a deletion."""
    return [
        (scope, kind, keys, [changes[scope, kind, key] for key in keys])
        for (scope, kind), keys in grouped(changes).items()
    ]


def unflattened(runs: list[Any]) -> Changes:
    return {
        (scope, kind, key): value for scope, kind, keys, values in runs for key, value in zip(keys, values, strict=True)
    }


def runs_of(changes: Changes) -> Iterator[tuple[str, str, list[Any], list[Any]]]:
    """The records that decoded changes leave in place."""
    return iter(flattened({address: value for address, value in changes.items() if value is not None}))
