"""Those whom the engine serves: sessions, their connections and transactions, and their requests in progress."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from linda.engine.state.access import OPEN, Grant
from linda.errors import LeaseLost, LindaError
from linda.match.join.pattern import Pattern
from linda.match.query import Query
from linda.match.row import Row
from linda.space import records
from linda.space.clock import Task, Timer
from linda.space.context import Context
from linda.space.memory import SESSION
from linda.space.records import SERVER
from linda.space.space import Space
from linda.space.steps import Step
from linda.space.transaction import Transaction
from linda.wire import protocol

# A space with a slash in its name is the engine's own, since no client can name it.
JOBS = "/jobs"  # evals' active fields
REPLIES = "/replies"  # the answers to requests
POOLS = (JOBS, REPLIES)


class Connection:
    """One connection of a client. Frames arrive on it in order, until it is cut."""

    def __init__(self, grant: Grant = OPEN, address: str = "", opened: float = 0) -> None:
        self.grant, self.address, self.opened = grant, address, opened
        self.session: Session | None = None
        self.frames = 0
        self.open = True
        self.undecoded: deque[bytes] = deque()  # a long frame, and those behind it
        self.backlog: deque[Any] = deque()  # requests not yet looked at
        self.stops: set[str] = set()  # the reasons not to look at them now
        self.task: Task | None = None  # that works them off
        self.unrouted = 0  # its requests that wait to learn their owner, or are postponed
        self.postponed: dict[str, list[Request]] = {}  # by place: the requests that wait for a space from another node
        self.redirected: dict[str, set[int]] = {}  # by place: the requests that were sent to another node


class Request(NamedTuple):
    """A request that has not been parsed yet."""

    connection: Connection
    id: int
    op: Any
    args: Any


class Policy(NamedTuple):
    """Which tuples a claim took, and what becomes of them after a failed attempt."""

    taken: Sequence[Sequence[Any]]  # a space and a seq each; only a pattern takes more than one
    attempts: int
    backoff: float


class OpenTransaction(Transaction):
    """A session's transaction, with the terms on which it stays open. Its id is that of the request that began it."""

    timer: Timer | None = None  # for its lease
    waiting: "Call | None" = None  # the latest request that has had to wait inside it

    def __init__(
        self, session: "Session", id: int, context: Context, lease: float | None, policy: Policy | None, place: str
    ) -> None:
        super().__init__(f"{session.id}/{id}", context)
        self.session, self.id, self.lease, self.policy, self.place = session, id, lease, policy, place
        self.first = self.latest = place
        """The first space that it used, and the latest that it has tied to that one."""
        self.evals: dict[Hashable, str] = {}
        """The ids of the evals that it will start, by space and id, and by space and `once` key."""
        self.on_close: list[Callable[[], None]] = []
        self.began = context.clock.now  # or when the server last started

    @property
    def runs_job(self) -> bool:
        """Whether it is an evaluator's claim."""
        return self.policy is not None and self.policy.taken[0][0] == JOBS


class Offer(NamedTuple):
    """Rows set aside for a taker, until it shows that it is still there."""

    rows: list[tuple[Space, list[Row]]]
    timer: Timer
    topics: Sequence[Hashable]  # on which its taker waited


@dataclass(eq=False, slots=True)
class Session:
    """The engine's side of one client. It outlives the client's connections."""

    id: str
    name: str
    grace: float
    keep: float  # how long its outcomes are remembered after it leaves
    heard: float
    outcome_kind: str  # of its outcomes' records
    keyed: bool  # it stands for an Idempotency-Key, and never cancels a request
    grant: Grant = OPEN  # that of its latest connection
    generation: int = 0  # the client's number for that connection
    connection: Connection | None = None
    stored: set[str] = field(default_factory=set)  # the places that have a record of it
    gone: bool = False
    said_goodbye: bool = False
    leeway: float = 0  # added to its grace and leases until it has found this server, which loaded it from the store
    timer: Timer | None = None  # while it is away: what happens to it next
    calls: dict[int, "Call"] = field(default_factory=dict)
    blocked: dict["Call", Step] = field(default_factory=dict)  # its calls that wait for a lock, in order of arrival
    offers: dict[int, Offer] = field(default_factory=dict)
    outcomes: dict[int, Any] = field(default_factory=dict)
    outcome_places: dict[int, str] = field(default_factory=dict)  # unless `SERVER`
    void: dict[int, set[int]] = field(default_factory=dict)  # by take: the seqs that undoing it must not bring back
    transactions: dict[int, OpenTransaction] = field(default_factory=dict)
    released: list[int] = field(default_factory=list)  # its transactions that an operator has ended
    dormant: dict[int, tuple[str, Row]] = field(default_factory=dict)  # by seq: the ephemeral tuples that went with it

    def transaction(self, id: int) -> OpenTransaction:
        """Its open transaction with this id. Raises `LeaseLost` if there is none."""
        if id not in self.transactions:
            why = "its lease ran out, or its client was away for longer than its grace"
            raise LeaseLost(
                f"this transaction is over: {'an operator released it' if id in self.released else why}. "
                "What it held has gone back, and nothing that it wrote was kept"
            )
        return self.transactions[id]


@dataclass(eq=False, slots=True)
class Wait:
    """What a handler answers when it cannot finish yet: the changes after which it is worth running again."""

    space: str = ""
    reads: Sequence[Query] = ()
    takes: Sequence[Query] = ()
    topics: Sequence[Hashable] = ()
    wants: Sequence[Query] = ()  # what it would take, if that is left to one of its topics
    error: LindaError | None = None  # for the timeout; without one, the answer then is None
    is_timed: bool = True  # it ends at the request's `timeout`
    elsewhere: Sequence["Wait"] = ()  # the same call's interest in other spaces
    pattern: Pattern | None = None  # of which the queries are the parts


class Call:
    """A request in progress. The class holds what is true of one that has not had to wait, as most never do."""

    REWRITE = 0
    """The id of the server's own request that writes a returning client's ephemeral tuples."""

    place = SERVER  # in a cluster, the space with which it and its outcome go
    message: Any = None  # once it has been parsed
    claim: Hashable = None  # its space, or else its session
    blocks = 0  # how often it has had to wait for a lock
    stale = False  # it has waited so long that its caller may be gone
    wait: Wait | None = None
    is_warned = False  # of a deadlock
    ticket = 0  # its turn among the waiters
    timer: Timer | None = None
    hint: Row | None = None  # the row that woke it, which is the oldest that it matches

    def __init__(self, session: Session, id: int, op: Any, args: Any, asked: float) -> None:
        self.session, self.id, self.op = session, id, op
        self.args, self.asked = args, asked


class Found(NamedTuple):
    """The result of a read or a take. For a take it is also all that is needed to give the rows back."""

    space: str
    which: int  # the query that they match
    rows: list[Row]
    more: bool = False  # the reply was cut short for its size
    tx: int | None = None
    spaces: Sequence[str] = ()  # for a pattern: the space of each row
    forms: Sequence[str] = ()  # the templates, where the client cannot know them: an advertised class fills in `...`

    def by_space(self) -> list[tuple[str, list[Row]]]:
        """The rows, with the spaces that they were in."""
        if not self.spaces:
            return [(self.space, self.rows)]
        return [(space, [row]) for space, row in zip(self.spaces, self.rows, strict=True)]


class Outbox:
    """The replies that wait for the next commit, and the connections to be closed after them."""

    def __init__(self) -> None:
        self.replies: dict[Connection, list[Any]] = defaultdict(list)
        self.cut: list[Connection] = []

    def send(self, connection: Connection | None, id: int, status: int, body: Any) -> None:
        """Add a reply. One for a session that has no connection is dropped, since its client will ask again."""
        if connection is not None:
            self.replies[connection].append([id, status, body])


class Sessions(dict[str, Session]):
    """Every session, by id."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.connected = self.keyed = 0
        self.listening_since = context.clock.now
        """Clients are not blamed for their silence before this."""

    def add(self, id: str, name: str, grace: float, keep: float) -> Session:
        """Make a session."""
        now, kind = self._context.clock.now, records.outcome_kind(id)
        session = self[id] = Session(id, name, grace, keep, now, kind, is_keyed(id))
        self.keyed += session.keyed
        self._context.memory.add(session, SESSION)
        return session

    def remove(self, session: Session) -> None:
        """Remove a session that has nothing left."""
        del self[session.id]
        self.keyed -= session.keyed
        self._context.memory.add(session, -SESSION)

    def store(self, session: Session, place: str = SERVER) -> None:
        """Record a session with a space, or with the `SERVER`, when the first thing of its own is recorded there."""
        if place not in session.stored:
            session.stored.add(place)
            self._context.journal.put_now(records.Session(place, session.id, session.name, session.grace, session.keep))


def is_keyed(id: str) -> bool:
    """Whether a session's id is that of an Idempotency-Key."""
    return id[:-64].endswith(protocol.KEYED)
