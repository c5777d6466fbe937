"""Counting work, so that no step of the engine holds up everyone else.

Code whose cost a user can multiply reports its effort here, in units of about a microsecond. When the engine is
running it and has used up its slice, the call *pauses*: others are served, and then it returns. Elsewhere, as in a
client, it returns at once. `linda/space/steps.py` has what others may do during a pause.

So never report effort in the middle of changing, or of iterating over, something that other spaces share.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from itertools import chain
from typing import TypeVar

T = TypeVar("T")

CHUNK = 1000
"""Items that are handled in one go. Fewer than this are not worth counting."""

METER: ContextVar[Callable[[int], None] | None] = ContextVar("meter", default=None)


def spend(units: int) -> None:
    """Report effort, and perhaps pause."""
    if meter := METER.get():
        meter(units)


def chunks(items: Sequence[T], cost: float = 1) -> Iterator[Sequence[T]]:
    """Slices of a sequence. Each item costs so much, and there may be a pause between slices."""
    for start in range(0, len(items), CHUNK):
        if start:
            spend(int(cost * CHUNK))
        yield items[start : start + CHUNK]


def each(items: Sequence[T], cost: float = 1) -> Iterable[T]:
    """Like `chunks`, but item by item."""
    return items if len(items) <= CHUNK else chain.from_iterable(chunks(items, cost))
