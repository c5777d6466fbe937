"""The requests that read and count tuples."""

from linda.wire import arguments as arg
from linda.wire.message import Message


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
    aside: arg.Ids = ()


class Count(Message):
    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "visible"
    tx: arg.Positive | None = None


class WaitEmpty(Message):
    """Wait until no match is left in any state, save those held by the transactions `aside`."""

    space: arg.SpaceName
    query: arg.OneQuery
    aside: arg.Ids = ()
    timeout: arg.Seconds | None = None
