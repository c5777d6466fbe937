"""A transaction: tuples held, and writes drafted, until it commits or aborts.

All of it is in the journal, so a transaction outlives a restart. A draft is a row with a provisional seq, which
orders it among the transaction's other writes; it gets its place in the space, and its deadlines, at the commit.
"""

from collections.abc import Callable, Sequence
from itertools import count, groupby, repeat
from operator import itemgetter
from typing import Any, NamedTuple

from linda import effort
from linda.match.row import Fields, Metadata, Row
from linda.space import records
from linda.space.context import Context
from linda.space.memory import TRANSACTION
from linda.space.shelf import Shelf
from linda.space.space import Share, Space

_SEQ, _FIELDS = itemgetter(0), itemgetter(1)


class Deferred(NamedTuple):
    """A request that takes effect at the commit."""

    space: Space
    message: Any
    args: dict[str, Any]
    perform: Callable[[], None]


class Transaction:
    """What one transaction holds and has drafted, in each space that it uses."""

    def __init__(self, name: str, context: Context) -> None:
        self.name = name
        self.shares: dict[Space, Share] = {}
        self.deferred: dict[int, Deferred] = {}
        self.bytes_taken = self.bytes_written = 0
        """What its commit will free, and what it will add, if memory is limited."""
        self._deferred_size = 0
        self._context = context
        self._journal, self._memory = context.journal, context.memory
        self._memory.add(self, TRANSACTION)

    @property
    def size(self) -> int:
        """How many tuples it holds and writes."""
        return self._deferred_size + sum(len(share.held) + share.drafted for share in self.shares.values())

    def share(self, space: Space) -> Share:
        """Its share of a space, which is made if need be."""
        share = self.shares.get(space)
        if share is None:
            share = self.shares[space] = Share()
            space.shares[share] = self
        return share

    def hold(self, space: Space, rows: Sequence[Row], replaced: bool = False, shelf: Shelf | None = None) -> None:
        """Hide committed rows from everyone, until it ends."""
        share = self.share(space)
        space.hold(rows, shelf)
        for row in effort.each(rows, 5):
            share.held[row[0]] = row
            if self._journal.enabled:
                self._journal.put(records.Hold(space.scope_of(row), row[0], self.name, replaced))
        if self._memory.limit is not None:
            self.bytes_taken += self._price(rows)
        if replaced:
            share.replaced.update(map(_SEQ, rows))

    def let_go(self, space: Space, seqs: Sequence[int]) -> list[Row]:
        """Drop its record of held rows. Returns those that still exist, for the caller to release or remove."""
        rows = [*filter(None, map(self.share(space).held.pop, effort.each(seqs), repeat(None)))]
        if self._journal.enabled:
            for row in effort.each(rows, 2):
                self._journal.delete(space.scope_of(row), records.Hold.kind, row[0])
        if self._memory.limit is not None:
            self.bytes_taken -= self._price(rows)
        return [*filter(space.held.has, effort.each(rows, 3))]

    def write(self, space: Space, tuples: Sequence[Fields], source: str, metadata: Metadata | None) -> None:
        """Draft new tuples."""
        first, now = self._context.seqs(len(tuples)), self._context.clock.wall
        self.draft(space, [*zip(count(first), effort.each(tuples), repeat(now), repeat(source), repeat(metadata))])

    def draft(self, space: Space, rows: Sequence[Row]) -> None:
        """Add rows to its drafts."""
        share = self.share(space)
        space.drafted += len(rows)
        for row in effort.each(rows, 8):
            share.shelf_for(row, self._context).add([row])
            if self._journal.enabled:
                self._journal.put(records.Draft(space.name, row[0], self.name, records.pack_row(row)))
        if self._memory.limit is not None:
            self._charge(self._price(rows))

    def undraft(self, space: Space, rows: Sequence[Row]) -> None:
        """Remove some of its drafts."""
        share = self.share(space)
        for row in effort.each(rows, 4):
            share.shelf_for(row, self._context).remove([row])
        self._write_off(space, rows)

    def _write_off(self, space: Space, drafts: Sequence[Row]) -> None:
        space.drafted -= len(drafts)
        if self._journal.enabled:
            for row in effort.each(drafts, 2):
                self._journal.delete(space.name, records.Draft.kind, row[0])
        if self._memory.limit is not None:
            self._charge(-self._price(drafts))
        space.note_room()

    def reserve(self, space: Space, key: Any, lasting: float | None, seq: int = 0) -> None:
        """Use a `once` key: others are refused from now on, and an abort frees it."""
        self.share(space).keys.append((key, space.keys.use(key, None, (self.name, lasting), seq), lasting))

    def defer(
        self, space: Space, message: Any, args: dict[str, Any], perform: Callable[[], None], seq: int = 0
    ) -> None:
        """Keep a request for the commit, which calls `perform`. A restart reads it again from its `args`."""
        seq = seq or self._context.seqs()
        self.share(space)
        self.deferred[seq] = Deferred(space, message, args, perform)
        self._deferred_size += len(getattr(message, "tuples", ())) or 1
        self._charge(self._memory.cost_of_request(args))
        self._journal.put(records.Deferred(space.name, seq, self.name, message.op, args))

    def commit(self) -> None:
        """Apply it: takes first, then writes and deferred requests in the order in which they were made."""
        writes: list[tuple[int, Any, Any]] = [*zip(self.deferred, repeat(None), self.deferred.values())]
        for space, share in self.shares.items():
            if share.held:
                self._commit_takes(space, share)
            if share.keys:
                self._commit_keys(space, share)
            if share.visible is not share.delayed:
                drafts = self._remove_drafts(space, share)
                writes += zip(map(_SEQ, drafts), repeat(space), effort.each(drafts))
        self._close()
        writes.sort()
        for (space, source, metadata), run in groupby(effort.each(writes, 2), _batch):
            if space is None:
                for _, _, deferred in run:
                    deferred.perform()
                    effort.spend(50)
            else:
                space.add([row[1] for _, _, row in run], source, metadata)
                effort.spend(10)

    def abort(self) -> None:
        """Give back what it holds, and discard what it wrote."""
        for space, share in self.shares.items():
            space.release(self.let_go(space, list(share.held)))
            for key, seq, _ in effort.each(share.keys, 5):
                if space.keys.is_use(key, seq):
                    space.keys.forget(key)
            if share.visible is not share.delayed:
                self._remove_drafts(space, share)
        self._close()

    def _price(self, rows: Sequence[Row]) -> int:
        return sum(map(self._memory.cost, map(_FIELDS, effort.each(rows, 3))))

    def _charge(self, cost: int) -> None:
        self.bytes_written += cost
        self._memory.add(self, cost)

    def _commit_takes(self, space: Space, share: Share) -> None:
        if share.replaced and (replaced := self.let_go(space, sorted(share.replaced))):
            space.remove(replaced, space.held)
        if taken := self.let_go(space, list(share.held)):
            space.take(taken, space.held)

    def _commit_keys(self, space: Space, share: Share) -> None:
        for key, seq, lasting in effort.each(share.keys, 10):
            if space.keys.is_use(key, seq):
                space.keys.use(key, None if lasting is None else self._context.clock.wall + lasting, seq=seq)

    def _remove_drafts(self, space: Space, share: Share) -> Sequence[Row]:
        self._write_off(space, drafts := share.drafts())
        share.discard_drafts()
        return drafts

    def _close(self) -> None:
        for space, share in self.shares.items():
            del space.shares[share]
        if self.deferred:
            for seq, deferred in effort.each([*self.deferred.items()]):
                self._journal.delete(deferred.space.name, records.Deferred.kind, seq)
        self._memory.free(self)


def _batch(write: tuple[int, Any, Any]) -> tuple[Any, Any, Any]:
    _, space, row = write
    return (None, None, None) if space is None else (space, row[3], row[4])
