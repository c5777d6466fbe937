"""The stored form of everything that is durable: one class for each kind of record. docs/storage.md lists them too.

A record's address is its `scope` (a space's name, or `SERVER`), its `kind` and its `key`. Its value is plain data: its
other fields as an array, or bare if there is only one. Rows are too many to be objects, and have functions instead.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, ClassVar, Self, TypeAlias, dataclass_transform

from linda.limits import UNLIMITED
from linda.match.row import Metadata, Row
from linda.match.values.packed import PackedFields
from linda.wire import cbor
from linda.wire.documents import are_documents
from linda.wire.rows import rows_in, table_of_rows

SERVER = ""
ROW = "row"
_STORED_METADATA = 8  # fields, and then the origin if there is one
_OUTCOME = "outcome/"

Key: TypeAlias = int | str
Runs: TypeAlias = Iterable[tuple[str, str, list[Any], list[Any]]]
"""Records as a store loads them, in any order. A run has a scope, a kind, some keys and their values."""

_KINDS: dict[str, type["Record"]] = {}


@dataclass_transform()
@dataclass
class Record:
    """One entry of the durable map."""

    kind: ClassVar[str]
    _value: ClassVar[Callable[[Any], Any]]
    _is_bare: ClassVar[bool]
    scope: str
    key: Any

    def __init_subclass__(cls, kind: str) -> None:
        names = [field.name for field in fields(dataclass(cls))][2:]
        cls.kind, cls._value, cls._is_bare, _KINDS[kind] = kind, attrgetter(*names), len(names) == 1, cls

    def pack(self) -> Any:
        """Its value, as it is stored."""
        return type(self)._value(self)

    @classmethod
    def unpack(cls, scope: str, key: Key, stored: Any) -> Self:
        """The record that has this stored value."""
        return cls(scope, key, *([stored] if cls._is_bare else stored))


class Counter(Record, kind="counter"):
    """The highest seq that may have been used."""

    reserved: int


class Space(Record, kind="space"):
    """A space's settings, which are `{"capacity": n}`."""

    settings: dict[str, Any]


class EventClass(Record, kind="class"):
    """An advertised class, under its label."""

    text: str


class Index(Record, kind="index"):
    """An index that `prepare` asked for, under its template."""

    pinned: bool = True


class Group(Record, kind="group"):
    """The causal group of a space that is not alone."""

    name: str


class Session(Record, kind="client"):
    """A session, under its id, in each scope where it has other records."""

    name: str
    grace: float
    keep: float


class Outcome(Record, kind=_OUTCOME):
    """A request's result, under its id. The session's id is part of the kind. See `pack_found`."""

    session: str
    result: Any = None
    found: Sequence[Any] = ()  # in place of a take's result: space, which, rows, more, transaction, spaces, templates
    void: Sequence[int] = ()  # the seqs that undoing that take must not bring back


class Transaction(Record, kind="transaction"):
    """An open transaction, under its name: its session's id, a slash, and the id of the request that began it."""

    lease: float | None
    policy: Sequence[Any] | None  # a claim's: taken, attempts, backoff


class Eval(Record, kind="eval"):
    """An eval, under its id."""

    source: str
    attempts: int
    jobs: list[Any]  # position, seq and times raised, for each
    state: str
    error: str | None
    ended: float | None
    seq: int
    fields: Any  # packed
    # Format 1 has none of the rest.
    terms: dict[str, Any] | None = None  # those of its options that are not the usual, packed
    born: int = 0
    submitted: float | None = None
    owner: str = ""
    function: str = ""
    active: Sequence[Any] = ()  # position, module and packed payload, for each field that has no job
    due: float | None = None
    attempt: int = 0
    cause: Sequence[Any] | None = None  # the error's type and message, and whether it is that of an awaited eval
    result: str = "kept"
    stop: bool = False
    aliases: Sequence[str] = ()


class Schedule(Record, kind="schedule"):
    """A schedule, under its name."""

    request: str
    args: bytes  # in CBOR
    cron: str | None
    every: float | None
    tz: str
    source: str
    token: str  # the prefix of its ids
    owners: list[str]
    next: float
    last: float | None = None


class Hold(Record, kind="hold"):
    """A row that a transaction holds, under its seq."""

    transaction: str
    replaced: bool  # it is held for a `replace`, and not for a take


class Draft(Record, kind="draft"):
    """An uncommitted write, under a provisional seq."""

    transaction: str
    row: Any  # packed


class Deferred(Record, kind="deferred"):
    """A request that takes effect at its transaction's commit, under a seq."""

    transaction: str
    op: str
    args: dict[str, Any]


class OnceKey(Record, kind="key"):
    """A `once` key that is in use, under a seq."""

    value: Any  # packed
    expires: float | None
    reservation: Sequence[Any] | None  # until the commit: the transaction, and its `once_for`


class Dormant(Record, kind="dormant"):
    """An ephemeral row whose session is gone, under its seq."""

    row: Any  # packed


class Durable(Record, kind="durable"):
    """A durable subscription or a group, under its name."""

    args: dict[str, Any]
    revision: int
    subscriber: str | None = None


class Sent(Record, kind="sent"):
    """A row of a group's backlog that has a key and is with a member, under its seq."""

    subscriber: str
    grace: float
    token: int


class Subscription(Record, kind="subscription"):
    """A session's subscription, under the session's id, a slash and its own."""

    args: dict[str, Any]


class Stream(Record, kind="stream"):
    """How far a session's stream of events has got, under the session's id."""

    epoch: int
    last: int
    caught_up: bool


IN_ORDER = list(_KINDS.values())
"""A record may refer to those of the kinds before its own."""


def outcome_kind(session: str) -> str:
    """The kind of one session's outcomes."""
    return _OUTCOME + session


def unpack(scope: str, kind: str, key: Key, stored: Any) -> Record | None:
    """The record, of any kind but `ROW`, that is stored at an address; or None if the kind is unknown."""
    if not kind.startswith(_OUTCOME):
        return _KINDS[kind].unpack(scope, key, stored) if kind in _KINDS else None
    session = kind.removeprefix(_OUTCOME)
    if type(stored) is not dict:
        return Outcome(scope, key, session, stored)
    space, which, rows, *rest = stored["found"]
    return Outcome(scope, key, session, None, (space, which, unpack_rows(rows), *rest), stored.get("void", ()))


def outlasts_sessions(kind: str, stored: Any) -> bool:
    """Whether a record means anything once every session has ended, as it has after a restore from a backup."""
    if kind == ROW:
        return stored[4] is None or Metadata(*stored[4]).owner is None
    if kind == OnceKey.kind:
        return OnceKey.unpack("", 0, stored).reservation is None
    return _KINDS.get(kind) in (Space, Eval, Schedule, Group, Index, EventClass, Durable)


def pack_row(row: Row) -> Any:
    """The stored form of a row."""
    fields = cbor.pack_fields(row[1])
    if fields is row[1] and row[4] is None:
        return row
    return row[0], fields, row[2], row[3], row[4] and row[4][: _STORED_METADATA + bool(row[4].origin)]


def pack_found(found: Sequence[Any], void: Sequence[int]) -> dict[str, Any]:
    """The stored form of a take's outcome."""
    space, which, rows, *rest = found
    stored = {"found": [space, which, pack_rows(rows), *(rest if any(rest) else ())]}
    return stored | {"void": void} if void else stored


def pack_rows(rows: Sequence[Row]) -> Any:
    """The stored form of several rows, which may be a table."""
    return table_of_rows(rows) or [*map(pack_row, rows)]


def unpack_rows(stored: Any) -> list[Row]:
    """Rows from their stored form. No limit applies: what generous ones let in must open under strict ones."""
    rows = rows_in(stored)
    tuples = cbor.unpack_many([row[1] for row in rows], UNLIMITED)
    share = dict[str, str]().setdefault  # a writer's name is kept once, however many rows have it
    return [
        (seq, fields, time, share(source, source), metadata and Metadata(*metadata))
        for fields, (seq, _, time, source, metadata) in zip(tuples, rows, strict=True)
    ]


def pack_each(rows: Sequence[Row]) -> Iterable[Any]:
    """The stored form of each row. Most batches are their own, and one look at all their fields shows it."""
    tuples = [*map(itemgetter(1), rows)]
    plain = not any(map(itemgetter(4), rows)) and PackedFields not in map(type, tuples)
    plain = plain and are_documents([*chain.from_iterable(tuples)], UNLIMITED.nesting)
    return rows if plain else map(pack_row, rows)
