"""What has changed since the last commit, as edits to one durable map.

A record's address is a scope (the space it belongs to, or `SERVER`), a kind and a key. Its value is plain data.
The store needs to know nothing else, and docs/storage.md lists what each kind holds.
"""

from typing import Any, TypeAlias

from linda.limits import UNLIMITED
from linda.match.row import Notes, Row
from linda.wire import cbor

SERVER = ""

Address: TypeAlias = tuple[str, str, int | str]
Changes: TypeAlias = dict[Address, Any]
"""The new value of each record that changed; None deletes it."""


class Journal:
    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self._changes: Changes = {}
        self.urgent = False

    def put(self, scope: str, kind: str, key: int | str, value: Any, *, urgent: bool = True) -> None:
        """A change that is not urgent is one that a restart would make again. It rides on the next commit."""
        if self.enabled:
            self._changes[scope, kind, key] = value
            self.urgent |= urgent

    def delete(self, scope: str, kind: str, key: int | str, *, urgent: bool = True) -> None:
        self.put(scope, kind, key, None, urgent=urgent)

    def drain(self, everything: bool = False) -> Changes:
        if not (self.urgent or everything):
            return {}
        changes, self._changes, self.urgent = self._changes, {}, False
        return changes


def pack_row(row: Row) -> Any:
    fields = cbor.pack_fields(row[1])
    if fields is row[1] and row[4] is None:
        return row
    return row[0], fields, row[2], row[3], row[4] and tuple(row[4])


def unpack_rows(stored: list[Any]) -> list[Row]:
    """Limits are not applied again: what was stored under generous ones must still open under strict ones."""
    tuples = cbor.unpack_many([row[1] for row in stored], UNLIMITED)
    shared: dict[Any, Any] = {}  # a label or a writer's name is kept once, however many rows have it
    share = shared.setdefault
    return [
        (seq, _share_label(fields, shared), time, share(source, source), notes and Notes(*notes))
        for fields, (seq, _, time, source, notes) in zip(tuples, stored, strict=True)
    ]


def _share_label(fields: tuple[Any, ...], shared: dict[Any, Any]) -> tuple[Any, ...]:
    label = fields[0]
    return (shared.setdefault(label, label), *fields[1:]) if type(label) is str else fields
