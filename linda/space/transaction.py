"""A transaction: tuples held, and writes drafted, until it commits or aborts.

All of it is in the journal, so a transaction outlives a restart. A draft is a row with a provisional seq, which
orders it among the transaction's other writes; it gets its place in the space, and its deadlines, at the commit.
"""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from linda.limits import DEFAULT_LIMITS
from linda.match.row import Fields, Metadata, Row
from linda.space.commons import Commons
from linda.space.journal import pack_row
from linda.space.shelf import Shelf
from linda.space.space import Space

_NO_DRAFTS = Shelf(Commons(0, DEFAULT_LIMITS))
"""Stands for a shelf until there is a draft to put on it. Most are never needed, and nothing changes an empty one."""


class Deferred(NamedTuple):
    """A request that takes effect at the commit."""

    space: Space
    message: Any
    cost: int


class Share:
    """What one transaction has in one space."""

    __slots__ = ("delayed", "held", "keys", "replaced", "space", "visible")

    def __init__(self, space: Space) -> None:
        self.space = space
        self.held: dict[int, Row] = {}
        self.replaced: set[int] = set()  # those of the held rows that were not taken, but are to be replaced
        self.visible = self.delayed = _NO_DRAFTS
        self.keys: list[tuple[Any, int, float | None]] = []  # the key, the number of its use, and how long it lasts

    @property
    def drafted(self) -> int:
        return self.visible.rows.size + self.delayed.rows.size

    def drafts(self) -> Sequence[Row]:
        if self.visible is self.delayed:
            return ()
        return [*self.visible.rows] if self.delayed is _NO_DRAFTS else [*self.visible.rows, *self.delayed.rows]

    def shelf_for(self, draft: Row) -> Shelf:
        if draft[4] and draft[4].due:
            if self.delayed is _NO_DRAFTS:
                self.delayed = Shelf(self.space.commons)
            return self.delayed
        if self.visible is _NO_DRAFTS:
            self.visible = Shelf(self.space.commons)
        return self.visible


class Transaction:
    def __init__(self, name: str, commons: Commons) -> None:
        self.name = name
        self.shares: dict[Space, Share] = {}
        self.deferred: dict[int, Deferred] = {}
        self.bytes_taken = self.bytes_written = 0
        """What its commit will free, and what it will add."""
        self._deferred_size = 0
        self._commons = commons
        self._journal = commons.journal

    @property
    def size(self) -> int:
        return self._deferred_size + sum(len(share.held) + share.drafted for share in self.shares.values())

    def share(self, space: Space) -> Share:
        share = self.shares.get(space)
        if share is None:
            share = self.shares[space] = Share(space)
            space.shares[share] = None
        return share

    def hold(self, space: Space, rows: Sequence[Row], replaced: bool = False, shelf: Shelf | None = None) -> None:
        share = self.share(space)
        space.hold(rows, shelf)
        for row in rows:
            share.held[row[0]] = row
            self.bytes_taken += self._commons.memory.cost(row[1])
            self._journal.put(space.scope_of(row), "hold", row[0], (self.name, replaced))
        if replaced:
            share.replaced.update(row[0] for row in rows)

    def let_go(self, space: Space, seqs: Sequence[int]) -> list[Row]:
        """Stop answering for held rows. Returns those that still exist, for the caller to release or remove."""
        held = self.share(space).held
        rows = [held.pop(seq) for seq in seqs if seq in held]
        for row in rows:
            self._journal.delete(space.scope_of(row), "hold", row[0])
            self.bytes_taken -= self._commons.memory.cost(row[1])
        return [row for row in rows if space.held.has(row)]

    def write(self, space: Space, tuples: Sequence[Fields], source: str, notes: Metadata | None) -> None:
        first, now = self._commons.seqs(len(tuples)), self._commons.wall
        self.draft(space, [(seq, fields, now, source, notes) for seq, fields in enumerate(tuples, first)])

    def draft(self, space: Space, rows: Sequence[Row]) -> None:
        share = self.share(space)
        space.drafted += len(rows)
        for row in rows:
            share.shelf_for(row).add([row])
            self._charge(self._commons.memory.cost(row[1]))
            if self._journal.enabled:
                self._journal.put(space.name, "draft", row[0], (self.name, pack_row(row)))

    def undraft(self, space: Space, rows: Sequence[Row]) -> None:
        share = self.share(space)
        for row in rows:
            share.shelf_for(row).remove([row])
        self._write_off(space, rows)

    def _write_off(self, space: Space, drafts: Sequence[Row]) -> None:
        space.drafted -= len(drafts)
        for row in drafts:
            self._charge(-self._commons.memory.cost(row[1]))
            self._journal.delete(space.name, "draft", row[0])
        space.stir()

    def reserve(self, space: Space, key: Any, lasting: float | None, seq: int = 0) -> None:
        """Use a `once` key: others are refused from now on, and an abort frees it."""
        self.share(space).keys.append((key, space.keys.use(key, None, (self.name, lasting), seq), lasting))

    def defer(self, space: Space, message: Any, request: tuple[str, Any], seq: int = 0) -> None:
        """`request` is the message as it came, from which a restart reads it again."""
        seq = seq or self._commons.seqs()
        self.share(space)
        self.deferred[seq] = deferred = Deferred(space, message, self._commons.memory.cost_of_request(request[1]))
        self._deferred_size += len(getattr(message, "tuples", ())) or 1
        self._charge(deferred.cost)
        self._journal.put(space.name, "deferred", seq, (self.name, *request))

    def commit(self, perform: Callable[[Deferred], None]) -> None:
        """Takes first, then writes and deferred requests in the order in which they were made."""
        writes: list[tuple[int, Any, Any]] = [(seq, None, deferred) for seq, deferred in self.deferred.items()]
        for space, share in self.shares.items():
            if share.held:
                self._commit_takes(share)
            if share.keys:
                self._commit_keys(share)
            writes += [(row[0], space, row) for row in share.drafts()]
        self._close()
        writes.sort()
        for (space, source, notes), run in groupby(writes, _batch):
            if space is None:
                for _, _, deferred in run:
                    perform(deferred)
            else:
                space.add([row[1] for _, _, row in run], source, notes)

    def abort(self) -> None:
        for space, share in self.shares.items():
            space.release(self.let_go(space, list(share.held)))
            for key, seq, _ in share.keys:
                if space.keys.is_use(key, seq):
                    space.keys.forget(key)
        self._close()

    def _charge(self, cost: int) -> None:
        self.bytes_written += cost
        self._commons.memory.used += cost

    def _commit_takes(self, share: Share) -> None:
        space = share.space
        if share.replaced and (replaced := self.let_go(space, sorted(share.replaced))):
            space.remove(replaced, space.held)
        if taken := self.let_go(space, list(share.held)):
            space.take(taken, space.held)

    def _commit_keys(self, share: Share) -> None:
        for key, seq, lasting in share.keys:
            if share.space.keys.is_use(key, seq):
                share.space.keys.use(key, None if lasting is None else self._commons.wall + lasting, seq=seq)

    def _close(self) -> None:
        for space, share in self.shares.items():
            if share.visible is not share.delayed:
                self._write_off(space, share.drafts())
                for shelf in (share.visible, share.delayed):
                    if shelf.indexes:
                        shelf.discard_indexes()
                share.visible = share.delayed = _NO_DRAFTS
            del space.shares[share]
        for seq, deferred in self.deferred.items():
            self._charge(-deferred.cost)
            self._journal.delete(deferred.space.name, "deferred", seq)


def _batch(write: tuple[int, Any, Any]) -> tuple[Any, Any, Any]:
    _, space, row = write
    return (None, None, None) if space is None else (space, row[3], row[4])
