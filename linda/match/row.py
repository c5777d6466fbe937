"""A tuple together with what the server knows about it.

A row is a bare Python tuple, not an object: a million of them take half the memory, and the garbage collector
stops tracking them. Rows never change, and they sort by age, since `seq` comes first and is unique in a space.
"""

from typing import Any, NamedTuple, TypeAlias


class Metadata(NamedTuple):
    """What only some rows have."""

    expires: float | None = None
    due: float | None = None  # hidden until then
    attempts: int = 0  # claims of it that have failed
    error: str | None = None  # why it is in a dead space
    owner: str | None = None  # the client with which an ephemeral tuple goes
    terms: Any = None  # the options with which that client wrote it, to write it again when the client returns
    announced: bool = False  # it has been visible before, so the end of its delay is no news
    unfinished: bool = False  # of a failed eval: some fields only describe what was to be computed
    origin: Any = None  # of a dead event: see `engine/state/origins.py`
    take_told: int = 0  # after an undone take: subscriptions up to this seq have heard of that take; not stored


Fields: TypeAlias = tuple[Any, ...]
Row: TypeAlias = tuple[int, Fields, float, str, Metadata | None]
"""seq, fields, time of the commit in seconds since the epoch, name of the writer, metadata."""

NO_METADATA = Metadata()


class Event(NamedTuple):
    """Something that happened to a row."""

    number: int  # the order of events
    time: float
    kind: str  # "out", "in" or "expire"
    space: str
    row: Row
    reply: str | None = None  # where the answer to a request goes


class Circumstances(NamedTuple):
    """What a subscription's guard can see beside the row."""

    now: float
    kind: str
    prev: Row | None = None
    last: Row | None = None
