"""Rows in one state (visible, held or delayed), and the indexes that follow them."""

from collections.abc import Callable, Sequence

from linda.match.row import Row
from linda.space.context import Context
from linda.space.indexes import Indexes
from linda.space.rows import Rows


class Shelf:
    """Rows by age, with their indexes."""

    __slots__ = ("expired_by", "indexes", "rows", "shared")

    def __init__(self, context: Context) -> None:
        self.shared = False
        """All spaces use it, so it is never locked, and a search of it must not pause."""
        self.expired_by = 0.0
        """While the sweep is behind: the time. Searches pass over the rows that have expired by then."""
        self.rows = Rows()
        self.indexes = Indexes(self.rows, context)

    def add(self, rows: Sequence[Row]) -> None:
        """Add rows, which are given oldest first."""
        self.rows.add(rows)
        if self.indexes:
            self.indexes.follow(rows, added=True)

    def remove(self, rows: Sequence[Row]) -> None:
        """Remove rows that are here."""
        self.rows.remove(rows)
        if self.indexes:
            self.indexes.follow(rows, added=False)

    def has(self, row: Row) -> bool:
        """Whether this very row is here."""
        return self.rows.get(row[0]) is row


class FollowedShelf(Shelf):
    """A shelf that reports each row as it comes and goes."""

    __slots__ = ("_follow",)

    def __init__(self, context: Context, follow: Callable[[Row, bool], None]) -> None:
        super().__init__(context)
        self._follow = follow

    def add(self, rows: Sequence[Row]) -> None:
        super().add(rows)
        for row in rows:
            self._follow(row, True)

    def remove(self, rows: Sequence[Row]) -> None:
        super().remove(rows)
        for row in rows:
            self._follow(row, False)
