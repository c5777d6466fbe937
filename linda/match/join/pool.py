"""The events that a stream remembers for one part and one `by` value, oldest first."""

from bisect import bisect_left
from collections.abc import Hashable
from itertools import chain

from linda.match.join.effort import Effort
from linda.match.join.entries import EVENT, NUMBER, TURN, Entry, number_of
from linda.match.join.plan import Plan
from linda.match.row import Event


class Pool:
    """Entries are made when a search first needs them, at that search's cost, so an update costs nothing at once."""

    __slots__ = ("_edition", "_indexes", "_raw", "_turns", "entries")

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._raw: list[Entry] = []  # later than all of `entries`, and good only up to their turn
        self._indexes: dict[int, dict[Hashable, list[Entry]]] = {}  # by cell, then key
        self._turns = 0
        self._edition = 0

    def __len__(self) -> int:
        return len(self.entries) + len(self._raw)

    def oldest(self) -> int:
        number: int = (self.entries or self._raw)[0][NUMBER]
        return number

    def add(self, event: Event) -> None:
        self._turns += 1
        self._raw.append((event, event.number, self._turns))

    def remove(self, number: int) -> None:
        if self._raw and number >= self._raw[0][NUMBER]:
            _extract(self._raw, number)
            return
        entry = _extract(self.entries, number)
        for cell, index in self._indexes.items():
            _extract(index[entry[cell]], number)
            if not index[entry[cell]]:
                del index[entry[cell]]

    def prepare(self, plan: Plan, part: int, edition: int, effort: Effort) -> None:
        """Make the entries that are lacking, or are of an earlier edition of the plan. TooLong loses none of that."""
        if edition != self._edition:
            self._raw, self.entries, self._indexes, self._edition = self.entries + self._raw, [], {}, edition
        done = 0
        try:
            for raw in self._raw:
                entry, work = plan.entry(part, raw[EVENT], raw[TURN])
                self.entries.append(entry)
                for cell, index in self._indexes.items():
                    index.setdefault(entry[cell], []).append(entry)
                done += 1
                effort.spend(work)
        finally:
            del self._raw[:done]

    def keyed(self, cell: int, keys: set[Hashable]) -> list[Entry]:
        if cell not in self._indexes:
            self._indexes[cell] = {}
            for entry in self.entries:
                self._indexes[cell].setdefault(entry[cell], []).append(entry)
        index = self._indexes[cell]
        lists = [index[key] for key in keys if key in index]
        return lists[0] if len(lists) == 1 else sorted(chain.from_iterable(lists), key=number_of)


def _extract(entries: list[Entry], number: int) -> Entry:
    return entries.pop(bisect_left(entries, number, key=number_of))
