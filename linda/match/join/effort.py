"""What one search may spend. As for a guard, a unit is about a microsecond, and is counted and never timed."""

from linda.match.guard.budget import UNITS

ENTRIES_PER_UNIT = 12  # that a comprehension passes over


class TooLong(Exception):
    """A search went past its budget, so whether there is a match is not known."""


class Effort:
    __slots__ = ("left",)

    def __init__(self, units: int = UNITS) -> None:
        self.left = units

    def spend(self, units: int) -> None:
        self.left -= units
        if self.left < 0:
            raise TooLong("the search for a match of a pattern is too much work")

    def pass_over(self, entries: int) -> None:
        self.spend(2 + entries // ENTRIES_PER_UNIT)
