"""The durable map in PostgreSQL's tables.

As in SQLite, a commit goes to a log, which is folded into `records` now and then. Each node has a log of its
own, and a record changes in one log only: a group changes hands just after a fold. A record's *home* is the space by
which it is loaded. Addresses are bytes, since users' text may hold what PostgreSQL's text cannot.
"""

import asyncio
from collections.abc import Iterable, Iterator
from hashlib import sha256
from itertools import groupby, islice
from typing import Any

from linda.errors import StoreError
from linda.limits import UNLIMITED
from linda.space.journal import Changes
from linda.space.records import Group, Key, Space
from linda.store import encoding
from linda.store.postgres.database import BULK_PATIENCE, Connection
from linda.wire import cbor
from linda.wire.names import principal

LISTED = (Space.kind, Group.kind)
"""The kinds that every node reads. They skip the log."""

_PIECE = 20_000
_DECODED = 500  # records in one turn of the event loop
_FEW = 100
_LONGEST_KEY = 32
_NEWEST = "SELECT digest FROM linda.records WHERE home = $1 AND scope = $2 AND kind = $3 ORDER BY digest DESC LIMIT 1"
_DELETE = """
    DELETE FROM linda.records USING unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[]) AS gone(h, s, k, d)
    WHERE home = h AND scope = s AND kind = k AND digest = d
"""
_WRITE = """
    INSERT INTO linda.records
    SELECT * FROM unnest($1::text[], $2::bytea[], $3::bytea[], $4::bytea[], $5::bytea[], $6::bytea[], $7::bigint[])
    ON CONFLICT (home, scope, kind, digest) DO UPDATE SET value = excluded.value, checksum = excluded.checksum
"""
_READ = "SELECT scope, kind, key, value, checksum FROM linda.records WHERE {} ORDER BY home, scope, kind, digest"


async def apply(connection: Connection, changes: Changes, patience: float = BULK_PATIENCE) -> None:
    """Write changes to `records`, in statements small enough that the event loop is not held up."""
    for part in encoding.parts(changes):
        if deletions := await _deletions(connection, part):
            await connection.execute(_DELETE, *zip(*deletions, strict=True), timeout=patience)
        for rows in encoding.batches(_writes(part), _PIECE):
            await connection.execute(_WRITE, *zip(*rows, strict=True), timeout=patience)
        await asyncio.sleep(0)  # in case it needed none


async def fold(connection: Connection, node: int, changes: Changes | None = None, upto: int = 0) -> None:
    """Move a node's log into `records`, in a transaction that has locked the node's row.

    A node gives its own `changes`, and the number of the last entry in them. Others read them from its log.
    """
    if changes is None:
        changes = await logged(connection, node)
        upto = await connection.fetchval("SELECT coalesce(max(number), 0) FROM linda.log WHERE node = $1", node)
    await apply(connection, changes)
    await connection.execute(
        "DELETE FROM linda.log WHERE node = $1 AND number <= $2", node, upto, timeout=BULK_PATIENCE
    )


async def logged(connection: Connection, node: int | None = None) -> Changes:
    """The changes that are not yet folded, of one node or of all."""
    rows = await connection.fetch(
        """SELECT changes, checksum FROM linda.log JOIN linda.nodes ON node = fence
        WHERE number > folded AND node = coalesce($1, node) ORDER BY number""",
        node,
        timeout=BULK_PATIENCE,
    )
    return await asyncio.to_thread(_replay, rows)


def _replay(entries: list[Any]) -> Changes:
    changes = Changes()
    for entry in entries:
        changes.absorb(_undamaged(encoding.decode_commit, *entry))
    return changes


async def read(connection: Connection, homes: Iterable[str] | None = None) -> list[Any]:
    """The rows of `records` for these spaces, or for all."""
    if homes is None:
        return list(await connection.fetch(_READ.format("true"), timeout=3600))
    return list(await connection.fetch(_READ.format("home = any($1)"), list(homes), timeout=3600))


async def listed(connection: Connection) -> tuple[list[str], dict[str, str]]:
    """Every space, and the group of each that is not alone."""
    found = await decode(await connection.fetch(_READ.format("kind IN ('space', 'group')"), timeout=BULK_PATIENCE))
    groups = {scope: values[0] for scope, kind, _, values in found if kind == Group.kind}
    return [scope for scope, kind, _, _ in found if kind == Space.kind], groups


async def decode(rows: list[Any]) -> list[encoding.Run]:
    """The runs of these rows, which are used up. The event loop has a turn after each piece."""
    found: list[encoding.Run] = []
    rows.reverse()
    while rows:
        found += runs([rows.pop() for _ in range(min(len(rows), _DECODED))])
        await asyncio.sleep(0)
    return found


def runs(rows: list[Any], overridden: Changes | None = None) -> Iterator[encoding.Run]:
    """Decode rows of `records`, but for those that `overridden` changes."""
    for (scope, kind), group in groupby(rows, lambda row: (row[0].decode(), row[1].decode())):
        newer = (overridden or Changes()).get((scope, kind), {})
        while piece := list(islice(group, _PIECE)):
            keys = cbor.loads(b"".join([b"\x9f", *(row[2] for row in piece), b"\xff"]), UNLIMITED)
            encoded = [(scope, kind, k, row[3], row[4]) for k, row in zip(keys, piece, strict=True) if k not in newer]
            if encoded:
                yield _undamaged(encoding.decode_records, encoded)


async def _deletions(connection: Connection, changes: Changes) -> list[tuple[Any, ...]]:
    """The addresses to delete. Most were never folded, which a number above the highest shows without a search."""
    rows = []
    for (scope, kind), records in changes.items():
        run, keys = (principal(scope), scope.encode(), kind.encode()), encoding.split(records)[0]
        if len(keys) > _FEW and set(map(type, keys)) == {int}:
            newest = await connection.fetchval(_NEWEST, *run) or b""
            keys = list(filter(int.from_bytes(newest).__ge__, keys))  # type: ignore[arg-type]
        rows += [(*run, _digest(key)) for key in keys]
    return rows


def _writes(changes: Changes) -> Iterator[tuple[Any, ...]]:
    for (scope, kind), records in changes.items():
        run = principal(scope), scope.encode(), kind.encode()
        for key, value in zip(*encoding.split(records)[1:], strict=True):
            yield *run, _digest(key), cbor.dumps(key), *encoding.encode_record((scope, kind, key), value)[3:]


def _digest(key: Key) -> bytes:
    """A key in a short form for the table's index, since a key such as a template's text may be of any length."""
    if isinstance(key, int):
        return key.to_bytes(8, signed=True)
    text = key.encode()
    return b"text key " + (text if len(text) < _LONGEST_KEY else sha256(text).digest())


def _undamaged(decode: Any, *encoded: Any) -> Any:
    try:
        return decode(*encoded)
    except encoding.Damaged as damage:
        raise StoreError(f"the store is damaged ({damage}); restore it from a backup") from None
