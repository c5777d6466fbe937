"""What has changed since the last commit, as edits to one durable map.

A record's address is a scope (the space it belongs to, or `SERVER`), a kind and a key. Its value is plain data.
The store needs to know nothing else, and docs/storage.md lists what each kind holds.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any, Self, TypeAlias

from linda.limits import UNLIMITED
from linda.match.row import Metadata, Row
from linda.wire import cbor
from linda.wire.documents import are_documents
from linda.wire.names import principal
from linda.wire.rows import rows_in, table_of_rows

SERVER = ""
_STORED_NOTES = 8
_SEQ, _FIELDS, _NOTES = itemgetter(0), itemgetter(1), itemgetter(4)

Key: TypeAlias = int | str
Address: TypeAlias = tuple[str, str, Key]


class Changes(dict[tuple[str, str], dict[Key, Any]]):
    """By scope and kind, and then by key: the new value of each record that changed. None deletes it."""

    def __missing__(self, run: tuple[str, str]) -> dict[Key, Any]:
        return self.setdefault(run, {})

    @classmethod
    def of(cls, records: Mapping[Address, Any]) -> Self:
        changes = cls()
        for (scope, kind, key), value in records.items():
            changes[scope, kind][key] = value
        return changes

    @property
    def size(self) -> int:
        return sum(map(len, self.values()))

    def records(self) -> Iterator[tuple[Address, Any]]:
        return (((scope, kind, key), value) for (scope, kind), run in self.items() for key, value in run.items())

    def absorb(self, later: "Changes") -> None:
        for run, records in later.items():
            self[run].update(records)


class Journal:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.shared = False
        """In a cluster only what belongs to some space is stored, since nobody would ever load the rest."""
        self._changes = Changes()
        self.urgent = False

    def put(self, scope: str, kind: str, key: Key, value: Any, urgent: bool = True) -> None:
        """A change that is not urgent is one that a restart would make again. It rides on the next commit."""
        if self.enabled:
            self._changes[scope, kind][key] = value
            self.urgent |= urgent

    def delete(self, scope: str, kind: str, key: Key, urgent: bool = True) -> None:
        if self.enabled:
            self._changes[scope, kind][key] = None
            self.urgent |= urgent

    def put_rows(self, space: str, rows: Sequence[Row], urgent: bool) -> None:
        if len(rows) == 1:
            self._changes[space, "row"][rows[0][0]] = pack_row(rows[0])
        else:
            plain = not any(map(_NOTES, rows)) and are_documents([*chain(*map(_FIELDS, rows))], UNLIMITED.nesting)
            self._changes[space, "row"].update(
                zip(map(_SEQ, rows), rows if plain else map(pack_row, rows), strict=True)
            )
        self.urgent |= urgent

    def delete_rows(self, space: str, rows: Sequence[Row], urgent: bool) -> None:
        self._changes[space, "row"].update(dict.fromkeys(map(_SEQ, rows)))
        self.urgent |= urgent

    def drain(self, everything: bool = False) -> Changes:
        if not (self.urgent or everything):
            return Changes()
        changes, self._changes, self.urgent = self._changes, Changes(), False
        return Changes({run: changes[run] for run in changes if principal(run[0])}) if self.shared else changes


def pack_row(row: Row) -> Any:
    fields = cbor.pack_fields(row[1])
    if fields is row[1] and row[4] is None:
        return row
    return row[0], fields, row[2], row[3], row[4] and row[4][:_STORED_NOTES]


def pack_rows(rows: Sequence[Row]) -> Any:
    return table_of_rows(rows) or [*map(pack_row, rows)]


def unpack_rows(stored: Any) -> list[Row]:
    """Limits are not applied again: what was stored under generous ones must still open under strict ones."""
    rows = rows_in(stored)
    tuples = cbor.unpack_many([row[1] for row in rows], UNLIMITED)
    share = dict[str, str]().setdefault  # a writer's name is kept once, however many rows have it
    return [
        (seq, fields, time, share(source, source), notes and Metadata(*notes))
        for fields, (seq, _, time, source, notes) in zip(tuples, rows, strict=True)
    ]
