"""What a topic's module declares."""

import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.harness.stage import Stage

Trial = Callable[[], float]
"""Does one round's work, checks it with `expect`, and gives a figure in the benchmark's unit."""


class Skipped(Exception):
    """Something that a contestant needs is not to be had here."""


class Failed(Exception):
    """A contestant did not do its work, so its figures count for nothing."""


@dataclass(frozen=True)
class Contestant:
    name: str
    prepare: Callable[[Stage], Trial]
    unit: str | None = None  # if it is not the benchmark's


@dataclass(frozen=True)
class Benchmark:
    """Its score is the first contestant's median over the second's, or a lone contestant's median itself.

    Any further contestants are shown for comparison.
    """

    name: str  # "topic.case"
    title: str
    unit: str
    contestants: Sequence[Contestant]

    @property
    def topic(self) -> str:
        return self.name.partition(".")[0]


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Failed(f"{what} should be {reprlib.repr(wanted)}, not {reprlib.repr(found)}")
