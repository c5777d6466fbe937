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
_Edit: TypeAlias = tuple[tuple[str, str], dict[Key, Any]]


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
        self.durable = self.enabled = enabled
        self.shared = False
        """In a cluster only what belongs to some space is stored, since nobody would ever load the rest."""
        self._changes = Changes()
        self._held: list[Changes] = []
        self.edits: list[_Edit] = []
        """The latest changes, in order."""
        self.sealed = 0
        """How many of those are from before the present unit of work."""
        self.urgent = False

    def put(self, record: Record, urgent: bool = True) -> None:
        """Write a record."""
        if self.enabled:
            self.edits.append(((record.scope, record.kind), {record.key: record.pack()}))
            self.urgent |= urgent

    def put_packed(self, scope: str, kind: str, key: Key, value: Any) -> None:
        """Write a record's stored value, urgently. The caller has checked that the journal is enabled."""
        self.edits.append(((scope, kind), {key: value}))
        self.urgent = True

    def put_now(self, record: Record) -> None:
        """Write a record that others may rely on, even if the present unit pauses."""
        if self.enabled:
            self.edits.insert(self.sealed, ((record.scope, record.kind), {record.key: record.pack()}))
            self.sealed, self.urgent = self.sealed + 1, True

    def delete(self, scope: str, kind: str, key: Key, urgent: bool = True) -> None:
        """Delete a record."""
        if self.enabled:
            self.edits.append(((scope, kind), {key: None}))
            self.urgent |= urgent

    def put_rows(self, scope: str, rows: Sequence[Row], urgent: bool) -> None:
        """Write rows. The caller has checked that the journal is enabled."""
        if len(rows) == 1:
            self.edits.append(((scope, ROW), {rows[0][0]: pack_row(rows[0])}))
        else:
            self.edits.append(((scope, ROW), dict(zip(map(_SEQ, rows), pack_each(rows), strict=True))))
        self.urgent |= urgent

    def delete_rows(self, scope: str, rows: Sequence[Row], urgent: bool) -> None:
        """Delete rows. The caller has checked that the journal is enabled."""
        self.edits.append(((scope, ROW), dict.fromkeys(map(_SEQ, rows))))
        self.urgent |= urgent

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Record nothing for a while: the engine is loading what the store has, or forgetting it."""
        enabled, self.enabled = self.enabled, False
        try:
            yield
        finally:
            self.enabled = enabled

    def hold_back(self, held: Changes | None) -> Changes:
        """Keep the present unit's edits out of commits, with those that it has `held` already."""
        unsealed, self.edits = self.edits[self.sealed :], self.edits[: self.sealed]
        self.seal()
        if held is None:
            self._held.append(held := Changes())
        for run, records in unsealed:
            held[run].update(records)
        return held

    def release(self, held: Changes) -> None:
        """Let held edits be committed, before those that are still in `edits`."""
        self._held = [other for other in self._held if other is not held]
        for run, records in held.items():
            if self._changes.setdefault(run, records) is not records:
                self._changes[run].update(records)

    def seal(self) -> None:
        """Make all the edits part of the next commit. Each overrides what is held for the same record."""
        changes = self._changes
        for held in self._held:
            for run, records in self.edits:
                for key in records if run in held else ():
                    held[run].pop(key, None)
        for run, records in self.edits:
            if changes.setdefault(run, records) is not records:
                changes[run].update(records)
        self.edits, self.sealed = [], 0

    def drain(self, everything: bool = False) -> Changes:
        """Hand over the changes, if any is urgent or `everything` is wanted."""
        if not (self.urgent or everything):
            return Changes()
        self.seal()
        changes, self._changes, self.urgent = self._changes, Changes(), False
        return Changes({run: changes[run] for run in changes if principal(run[0])}) if self.shared else changes
