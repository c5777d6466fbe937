"""Every request of the framed protocol. A class's name, in snake case, is its operation; its fields are the arguments.

An argument that is null or absent takes its default. A `timeout` of None waits for ever, and `tx` is the id of the
request that began the transaction. Where a request names further spaces, its handler checks the rights on those.
`operations.py` has the other facts about each.
"""

from linda.wire import arguments as arg
from linda.wire.message import Message

# The connection


class Hello(Message):
    """The first request on a connection. It names the client, which outlives the connection."""

    client: arg.Word
    protocol: arg.Natural
    connection: arg.Natural = 0
    name: arg.Word = ""
    grace: arg.Seconds = 2.0
    keep: arg.Seconds = 600.0
    unsettled: arg.Ids | None = None
    position: arg.Pair | None = None


class Ping(Message):
    """Shows that both ends are there, which renews the client's leases."""


class Cancel(Message):
    """The caller of a request has left: end its wait, or give back what it took."""

    call: arg.Positive


class Bye(Message):
    """The client is leaving for good. Its transactions abort, at no cost of an attempt."""


# Tuples


class Out(Message):
    """Add tuples, all or none; past the space's capacity, that many of them."""

    space: arg.SpaceName
    tuples: arg.Tuples
    ttl: arg.Seconds | None = None
    delay: arg.Seconds | None = None
    ephemeral: arg.Flag = False
    replace: arg.OneQuery | None = None
    unless: arg.OneQuery | None = None
    once: arg.Value = None
    keys: arg.Keys = False
    once_for: arg.Seconds | None = None
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Take(Message):
    """Remove and return matches of any one of the queries."""

    space: arg.SpaceName
    queries: arg.Queries = ()
    pattern: arg.Unparsed | None = None
    limit: arg.Positive = 1
    order_by: arg.Word | None = None
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Read(Message):
    """Return matches of any one of the queries, newer than the seq `after`."""

    space: arg.SpaceName
    queries: arg.Queries = ()
    pattern: arg.Unparsed | None = None
    limit: arg.Positive = 1
    order_by: arg.Word | None = None
    state: arg.State = "visible"
    after: arg.Natural = 0
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Count(Message):
    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "visible"
    tx: arg.Positive | None = None


class Collect(Message):
    """Move or copy all matches to another space."""

    space: arg.SpaceName
    query: arg.OneQuery
    dest: arg.SpaceName
    copy: arg.Flag = False
    tx: arg.Positive | None = None


class WaitEmpty(Message):
    """Wait until no match is left in any state, save those held by the transactions `aside`."""

    space: arg.SpaceName
    query: arg.OneQuery
    aside: arg.Ids = ()
    timeout: arg.Seconds | None = None


class Forget(Message):
    """Release a `once` key."""

    space: arg.SpaceName
    key: arg.Value


# Spaces


class Explain(Message):
    space: arg.SpaceName
    query: arg.OneQuery


class Configure(Message):
    space: arg.SpaceName
    capacity: arg.Positive | None = None


class Stats(Message):
    space: arg.SpaceName


class Drop(Message):
    space: arg.SpaceName


class Spaces(Message):
    """List the spaces' names."""


class Waiters(Message):
    space: arg.SpaceName


class Holders(Message):
    space: arg.SpaceName


class Release(Message):
    """Abort the transaction that `holders` lists with this id, at no cost of an attempt."""

    space: arg.SpaceName
    holder: arg.Word


class Survey(Message):
    """A space's counts, at less cost than `stats`."""

    space: arg.SpaceName


class Kinds(Message):
    space: arg.SpaceName


class Browse(Message):
    """A page of matches newer than the seq `after`, as clipped notation."""

    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "visible"
    after: arg.Natural = 0


class Evaluators(Message):
    space: arg.SpaceName


class Revive(Message):
    """Move one tuple back from this space's dead space."""

    space: arg.SpaceName
    seq: arg.Positive


# Transactions


class Begin(Message):
    lease: arg.Seconds | None = None


class Claim(Message):
    """Begin a transaction with a take. `attempts` of 0 sets no end; a `hold` counts no attempts at all."""

    space: arg.SpaceName
    queries: arg.Queries = ()
    pattern: arg.Unparsed | None = None
    order_by: arg.Word | None = None
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None
    attempts: arg.Natural = 5
    backoff: arg.Seconds = 0.0
    hold: arg.Flag = False
    until_empty: arg.Flag = False
    until: arg.OneQuery | None = None
    aside: arg.Ids = ()


class Check(Message):
    """Fail with `lease_lost` unless the transaction is open."""

    tx: arg.Positive


class Commit(Message):
    tx: arg.Positive


class Abort(Message):
    """With an `error`, a claim's attempt has failed, and if that is `fatal`, its last."""

    tx: arg.Positive
    error: arg.Text | None = None
    fatal: arg.Flag = False
    delay: arg.Seconds = 0.0


# Evals


class Eval(Message):
    """Add `tuple` once its `active` fields are computed: by the server if the module is null, else by evaluators."""

    space: arg.SpaceName
    id: arg.Word
    tuple: arg.Tuple
    active: arg.ActiveFields = ()
    attempts: arg.Natural = 1
    owner: arg.Word = ""
    tx: arg.Positive | None = None


class EvalState(Message):
    space: arg.SpaceName
    id: arg.Word


class EvalResult(Message):
    space: arg.SpaceName
    id: arg.Word
    timeout: arg.Seconds | None = None


class EvalCancel(Message):
    space: arg.SpaceName
    id: arg.Word


class Work(Message):
    """Claim an active field: any of this `owner`, or one of these modules from the first space that has one."""

    owner: arg.Word | None = None
    spaces: arg.SpaceNames = ()
    modules: arg.Words = ()
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None


class Finish(Message):
    """Commit the claim of an active field with its value, or with the traceback of what the function raised."""

    tx: arg.Positive
    value: arg.Value = None
    error: arg.Text | None = None


# Events


class Publish(Message):
    """Notify subscriptions, or only those with a name in `to`. An answer goes to the address `reply`."""

    space: arg.SpaceName
    tuples: arg.Tuples
    to: arg.Words | None = None
    reply: arg.Word | None = None
    tx: arg.Positive | None = None


class Reply(Message):
    space: arg.SpaceName
    to: arg.Word
    value: arg.Value = None


class Answer(Message):
    """Wait for the first reply to an address."""

    space: arg.SpaceName
    to: arg.Word
    timeout: arg.Seconds | None = None


class Advertise(Message):
    space: arg.SpaceName
    text: arg.Text


class Advertised(Message):
    space: arg.SpaceName


class Subscribe(Message):
    """Make the client's subscription number `id`, to either a query or a pattern.

    With `resume` the client makes one again that it has lost. A durable one must not have had another subscriber since.
    """

    space: arg.SpaceName
    id: arg.Positive
    query: arg.Unparsed | None = None
    pattern: arg.Unparsed | None = None
    on: arg.Kinds = ("out",)
    existing: arg.Flag = False
    names: arg.Words = ()
    queue: arg.Word | None = None
    durable: arg.Word | None = None
    buffer: arg.Positive = 10_000
    priority: arg.Text | None = None
    by: arg.Word | None = None
    strict: arg.Flag = False
    within: arg.Seconds | None = None
    keep: arg.Positive | None = None
    resume: arg.Flag = False


class Update(Message):
    """Change some of a subscription's parameters. The stream marks the place with `version`."""

    id: arg.Positive
    params: arg.Params
    version: arg.Natural = 0


class Listen(Message):
    """Wait until the stream has an entry for this subscription past the one numbered `received`."""

    id: arg.Positive
    epoch: arg.Natural
    received: arg.Natural
    timeout: arg.Seconds | None = None


class Consumed(Message):
    """Report the entries received, each subscription's total of events consumed, and the durable events handled."""

    epoch: arg.Natural
    received: arg.Natural
    counts: arg.Pairs = ()
    handled: arg.Pairs = ()


class Redeliver(Message):
    """An attempt to handle a durable event has failed."""

    id: arg.Positive
    token: arg.Positive
    error: arg.Text = ""


class Unsubscribe(Message):
    """End the client's subscription `id`; or a space's `durable` one, for good."""

    id: arg.Positive | None = None
    space: arg.SpaceName | None = None
    durable: arg.Word | None = None


class Subscriptions(Message):
    space: arg.SpaceName


# Causal groups


class ListGroups(Message):
    """List the causal groups, each as its spaces' names, sorted."""


class Merge(Message):
    """Make each list of spaces part of one causal group."""

    groups: arg.SpaceGroups


class Split(Message):
    """Set these spaces apart from the rest of their groups."""

    spaces: arg.SpaceGroup


class Prepare(Message):
    """Build and keep the index that would serve a template, whatever its parameters."""

    space: arg.SpaceName
    template: arg.Text
