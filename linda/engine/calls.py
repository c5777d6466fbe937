"""The engine's view of those it serves: clients, their connections, and their requests in progress."""

from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linda.engine.access import OPEN, Grant
from linda.errors import LindaError
from linda.match.query import Query
from linda.match.row import Row
from linda.space.journal import SERVER, pack_rows, unpack_rows
from linda.space.space import Space
from linda.space.timers import Timer
from linda.space.transaction import Transaction


class Link:
    """One connection: frames arrive on it in order until it is cut."""

    def __init__(self, grant: Grant = OPEN, address: str = "", opened: float = 0) -> None:
        self.grant, self.address, self.opened = grant, address, opened
        self.client: Client | None = None
        self.frames = 0
        self.open = True
        self.backlog: deque[Any] = deque()  # requests not yet looked at
        self.weighty = False  # one of them came in a frame that could hold too large a tuple
        self.strays = 0  # its requests that wait to learn where their place is, or are put off
        self.put_off: dict[str, list[Any]] = {}  # by place: the requests that wait for a space from another node
        self.redirected: dict[str, set[int]] = {}  # by place: the requests that were sent to another node
        self.paused = False  # its replies are not being read, so no more are made


class Policy(NamedTuple):
    """Which tuples a claim took, and what becomes of them after a failed attempt."""

    taken: Sequence[Sequence[Any]]  # a space and a seq each; only a pattern takes more than one
    attempts: int
    backoff: float


@dataclass(eq=False, slots=True)
class Tenure:
    """A client's open transaction, and the terms on which it stays open."""

    id: int
    tx: Transaction
    lease: float | None
    policy: Policy | None
    scope: str  # of its record
    timer: Timer | None = None
    home: str = ""  # the first space that it used
    last: str = ""
    began: float = 0  # or when the server last started


class Offer(NamedTuple):
    """Rows set aside for a taker, until it shows that it is still there."""

    places: list[tuple[Space, list[Row]]]
    timer: Timer


@dataclass(eq=False, slots=True)
class Client:
    id: str
    name: str
    grace: float
    keep: float  # how long its outcomes are remembered after it leaves
    heard: float
    outcome_kind: str  # of its outcomes' records
    grant: Grant = OPEN  # that of its latest link
    connection: int = 0
    link: Link | None = None
    stored: set[str] = field(default_factory=set)  # the scopes that have a record of it
    may_undo: bool = True
    gone: bool = False
    said_goodbye: bool = False
    leeway: float = 0  # added to its grace and leases until it has found this server, which loaded it from the store
    timer: Timer | None = None  # while it is away: what happens to it next
    calls: dict[int, "Call"] = field(default_factory=dict)
    offers: dict[int, Offer] = field(default_factory=dict)
    outcomes: dict[int, Any] = field(default_factory=dict)
    filed: dict[int, str] = field(default_factory=dict)  # the scopes of its outcomes' records, unless `SERVER`
    void: dict[int, set[int]] = field(default_factory=dict)  # by take: the seqs that undoing it must not bring back
    tenures: dict[int, Tenure] = field(default_factory=dict)
    dormant: dict[int, tuple[str, Row]] = field(default_factory=dict)  # by seq: the ephemeral tuples that went with it


@dataclass(eq=False, slots=True)
class Wait:
    """What a request answers when it cannot finish yet: the changes after which it is worth running again."""

    space: str = ""
    reads: Sequence[Query] = ()
    takes: Sequence[Query] = ()
    topics: Sequence[Hashable] = ()
    error: LindaError | None = None  # for the timeout; without one, the answer then is None
    elsewhere: Sequence["Wait"] = ()  # the same call's interest in other spaces
    cost: int = 0  # the bytes that are charged for it while it is parked


class Call:
    """One request. The class holds what is true of one that has not had to wait, as most never do."""

    REWRITE = 0
    """The id of the server's own request that writes a returning client's ephemeral tuples."""

    place = SERVER  # in a cluster, the space with which it and its outcome go
    wait: Wait | None = None
    ticket = 0  # its place in the queue
    timer: Timer | None = None
    hint: Row | None = None  # the row that woke it, which is the oldest that it matches

    def __init__(self, client: Client, id: int, message: Any, args: dict[str, Any], asked: float) -> None:
        self.client, self.id, self.asked = client, id, asked
        self.message = message
        self.args = args  # the message as it came


class Found(NamedTuple):
    """The result of a read or a take. For a take it is also all that is needed to give the rows back."""

    space: str
    which: int  # the query that they match
    rows: list[Row]
    more: bool = False  # the reply was cut short for its size
    tx: int | None = None
    spaces: Sequence[str] = ()  # for a pattern: the space of each row
    forms: Sequence[str] = ()  # the templates, where the client cannot know them: an advertised class fills in `...`

    def places(self) -> list[tuple[str, list[Row]]]:
        if not self.spaces:
            return [(self.space, self.rows)]
        return [(space, [row]) for space, row in zip(self.spaces, self.rows, strict=True)]

    def packed(self) -> Any:
        rest = self[3:] if any(self[3:]) else ()
        return [self.space, self.which, pack_rows(self.rows), *rest]

    @classmethod
    def unpacked(cls, stored: Any) -> "Found":
        return cls(stored[0], stored[1], unpack_rows(stored[2]), *stored[3:])
