"""The requests that show spaces, their tuples, and who waits, holds and works in them."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Spaces(Message):
    """List the spaces' names."""


class Stats(Message):
    space: arg.SpaceName


class Survey(Message):
    """A space's counts, at less cost than `stats`."""

    space: arg.SpaceName


class Kinds(Message):
    space: arg.SpaceName


class Browse(Message):
    """A page of matches newer than the seq `after`, as clipped notation.

    With `cause`, only those that died of it. With `seq`, only that one, and unclipped unless it is very large.
    """

    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "visible"
    after: arg.Natural = 0
    cause: arg.Text | None = None
    seq: arg.Positive | None = None


class Causes(Message):
    """Count the matches in a space's dead space by the cause of their death."""

    space: arg.SpaceName
    query: arg.OneQuery


class Waiters(Message):
    space: arg.SpaceName


class Holders(Message):
    space: arg.SpaceName


class Deadlocks(Message):
    """List the cycles of transactions that wait for each other on this server."""


class Evaluators(Message):
    space: arg.SpaceName
