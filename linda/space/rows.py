"""Rows in order of age."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator, Sequence
from itertools import chain, compress, islice
from operator import itemgetter, not_

from linda.match.row import Row

_SEQ = itemgetter(0)
_CHUNK = 512  # short enough that deleting from a chunk's front is one small memmove


class Rows:
    """A sorted list tuned for a queue's traffic: new rows join at the end and leave from the front, often in batches.

    `SortedList` would do, but it has no quick way to add or remove a batch, and weighs 500 bytes when nearly empty.
    """

    __slots__ = ("_chunks", "_floors", "size")

    def __init__(self, rows: Sequence[Row] = ()) -> None:
        self._chunks: list[list[Row]] = []  # none is empty
        self._floors: list[int] = []  # no seq in a chunk is below its floor, or reaches the next one's
        self.size = 0
        if rows:
            self.add(rows)

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Row]:
        return chain.from_iterable(self._chunks)

    def oldest(self) -> Row:
        """The first row."""
        return self._chunks[0][0]

    def after(self, seq: int) -> Iterator[Row]:
        """The rows newer than `seq`. Like any iterator over the rows, it is good until they change."""
        at = bisect_right(self._floors, seq) - 1
        if at < 0:
            return iter(self)
        chunk = self._chunks[at]
        rest = chain.from_iterable(islice(self._chunks, at + 1, None))
        return chain(chunk[bisect_left(chunk, (seq + 1,)) :], rest)

    def get(self, seq: int) -> Row | None:
        """The row with this seq, if it is here."""
        at = bisect_right(self._floors, seq) - 1
        if at < 0:
            return None
        chunk = self._chunks[at]
        if chunk[0][0] == seq:
            return chunk[0]
        place = bisect_left(chunk, (seq,))
        return chunk[place] if place < len(chunk) and chunk[place][0] == seq else None

    def add(self, rows: Sequence[Row]) -> None:
        """Add rows, which are given oldest first."""
        chunks = self._chunks
        self.size += len(rows)
        if chunks and rows[0][0] < chunks[-1][-1][0]:
            for row in rows:
                self._insert(row)
        elif chunks and len(chunks[-1]) + len(rows) <= _CHUNK:
            chunks[-1] += rows
        elif len(rows) == 1:
            chunks.append([*rows])
            self._floors.append(rows[0][0])
        else:
            for start in range(0, len(rows), _CHUNK):
                chunks.append(list(rows[start : start + _CHUNK]))
                self._floors.append(rows[start][0])

    def remove(self, rows: Sequence[Row]) -> None:
        """Remove rows that are here."""
        count = len(rows)
        self.size -= count
        front = self._chunks[0]
        if front[0] is rows[0] and front[:count] == rows:
            self._cut(0, 0, count)
            return
        if count > _CHUNK and count > self.size // 8:
            self._rebuild_without(rows)
            return
        for row in rows:
            at = bisect_right(self._floors, row[0]) - 1
            chunk = self._chunks[at]
            place = 0 if chunk[0] is row else bisect_left(chunk, row[:1])
            self._cut(at, place, place + 1)

    def _rebuild_without(self, rows: Sequence[Row]) -> None:
        kept: list[Row] = []
        if self.size:
            gone = set(map(_SEQ, rows))
            kept += compress(self, map(not_, map(gone.__contains__, map(_SEQ, self))))
        self._chunks, self._floors, self.size = [], [], 0
        if kept:
            self.add(kept)

    def _insert(self, row: Row) -> None:
        at = max(bisect_right(self._floors, row[0]) - 1, 0)
        chunk = self._chunks[at]
        self._floors[at] = min(self._floors[at], row[0])
        insort(chunk, row)
        if len(chunk) > 2 * _CHUNK:
            self._chunks[at : at + 1] = chunk[:_CHUNK], chunk[_CHUNK:]
            self._floors.insert(at + 1, chunk[_CHUNK][0])

    def _cut(self, at: int, start: int, stop: int) -> None:
        chunk = self._chunks[at]
        del chunk[start:stop]
        if not chunk:
            del self._chunks[at], self._floors[at]
