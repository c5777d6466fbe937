"""What has changed since the last commit, as edits to one durable map. `records.py` says what is in that map."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, Self, TypeAlias

from linda.match.row import Row
from linda.space.records import ROW, Key, Record, pack_each, pack_row
from linda.wire.names import principal

_SEQ = itemgetter(0)

Address: TypeAlias = tuple[str, str, Key]


class Changes(dict[tuple[str, str], dict[Key, Any]]):
    """By scope and kind, and then by key: the new value of each record that changed. None deletes it."""

    def __missing__(self, run: tuple[str, str]) -> dict[Key, Any]:
        return self.setdefault(run, {})

    @classmethod
    def of(cls, records: Mapping[Address, Any]) -> Self:
        """The changes that write these records."""
        changes = cls()
        for (scope, kind, key), value in records.items():
            changes[scope, kind][key] = value
        return changes

    @property
    def size(self) -> int:
        """How many records change."""
        return sum(map(len, self.values()))

    def records(self) -> Iterator[tuple[Address, Any]]:
        """Each address, with its new value."""
        return (((scope, kind, key), value) for (scope, kind), run in self.items() for key, value in run.items())

    def absorb(self, later: "Changes") -> None:
        """Add later changes, which override these."""
        for run, records in later.items():
            self[run].update(records)


class Journal:
    """The changes that the next commit must store.

    A change that is not *urgent* is one that a restart would make again, so no reply waits for it.
    """

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.shared = False
        """In a cluster only what belongs to some space is stored, since nobody would ever load the rest."""
        self._changes = Changes()
        self.urgent = False

    def put(self, record: Record, urgent: bool = True, kind: str = "") -> None:
        """Write a record. Only an outcome needs its `kind` given."""
        if self.enabled:
            self._changes[record.scope, kind or record.kind][record.key] = record.pack()
            self.urgent |= urgent

    def delete(self, scope: str, kind: str, key: Key, urgent: bool = True) -> None:
        """Delete a record."""
        if self.enabled:
            self._changes[scope, kind][key] = None
            self.urgent |= urgent

    def put_rows(self, scope: str, rows: Sequence[Row], urgent: bool) -> None:
        """Write rows. The caller has checked that the journal is enabled."""
        if len(rows) == 1:
            self._changes[scope, ROW][rows[0][0]] = pack_row(rows[0])
        else:
            self._changes[scope, ROW].update(zip(map(_SEQ, rows), pack_each(rows), strict=True))
        self.urgent |= urgent

    def delete_rows(self, scope: str, rows: Sequence[Row], urgent: bool) -> None:
        """Delete rows. The caller has checked that the journal is enabled."""
        self._changes[scope, ROW].update(dict.fromkeys(map(_SEQ, rows)))
        self.urgent |= urgent

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Record nothing for a while: the engine is loading what the store has, or forgetting it."""
        enabled, self.enabled = self.enabled, False
        try:
            yield
        finally:
            self.enabled = enabled

    def drain(self, everything: bool = False) -> Changes:
        """Hand over the changes, if any is urgent or `everything` is wanted."""
        if not (self.urgent or everything):
            return Changes()
        changes, self._changes, self.urgent = self._changes, Changes(), False
        return Changes({run: changes[run] for run in changes if principal(run[0])}) if self.shared else changes
