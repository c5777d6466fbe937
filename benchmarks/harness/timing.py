"""Timing the work, and not its preparation or its checking."""

from collections.abc import Callable
from time import perf_counter


class Stopwatch:
    """Adds up the time spent inside its `with` blocks."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._started = 0.0

    def __enter__(self) -> None:
        self._started = perf_counter()

    def __exit__(self, *error: object) -> None:
        self.seconds += perf_counter() - self._started


Lap = Callable[[Stopwatch], int]
"""Does some operations on the clock, checks them off it, and says how many they were."""


def seconds_each(lap: Lap, seconds: float) -> float:
    """The mean time of an operation, over as many laps as put `seconds` on the clock."""
    watch, operations = Stopwatch(), 0
    while watch.seconds < seconds:
        operations += lap(watch)
    return watch.seconds / operations
