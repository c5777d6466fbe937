"""The requests that take tuples, for good or in a claim."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Take(Message):
    """Remove and return matches of any one of the queries. `aside` are the transactions that wait with it."""

    space: arg.SpaceName
    queries: arg.Queries = ()
    pattern: arg.Unparsed | None = None
    limit: arg.Positive = 1
    order_by: arg.Word | None = None
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None
    aside: arg.Ids = ()


class Clear(Message):
    """Remove the matches that nobody holds, and tell nobody: only those of one `cause` or `seq`, if it is given."""

    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "any"
    cause: arg.Text | None = None
    seq: arg.Positive | None = None


class Claim(Message):
    """Begin a transaction with a take. `attempts` of 0 sets no end; a `hold` counts no attempts at all.

    A match is passed over while `at_once` others that have its value of `by` are in progress. With `subscription`
    the claim is for the next event in the backlog of that subscription of the client's.
    """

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
    by: arg.Word | None = None
    at_once: arg.Positive = 1
    subscription: arg.Positive | None = None
