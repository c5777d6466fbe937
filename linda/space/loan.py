"""Rows of a space that somebody keeps for later. They cost no more memory, unless they leave the space meanwhile."""

from collections.abc import Sequence

from linda.match.row import Row
from linda.space.rows import Rows
from linda.space.space import Space


class Loan:
    def __init__(self, space: Space, rows: Sequence[Row]) -> None:
        self._space, self._memory = space, space.commons.memory
        self._rows = Rows(rows)
        self._charged: dict[int, int] = {}  # by seq
        space.loans[self] = None

    def __len__(self) -> int:
        return self._rows.size

    def pop(self) -> Row:
        """The oldest, which is then kept no longer."""
        row = self._rows.oldest()
        self._rows.remove([row])
        self._memory.used -= self._charged.pop(row[0], 0)
        if not self:
            self.end()
        return row

    def outlast(self, removed: Sequence[Row]) -> None:
        for row in removed:
            if row[0] not in self._charged and self._rows.get(row[0]) is row:
                self._charged[row[0]] = cost = self._memory.cost(row[1])
                self._memory.used += cost

    def end(self) -> None:
        self._space.loans.pop(self, None)
        self._memory.used -= sum(self._charged.values())
        self._rows, self._charged = Rows(), {}
