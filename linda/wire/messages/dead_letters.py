"""The requests that retry dead tuples. Each names the living space, and looks in its dead space."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Retry(Message):
    """Send the matches back to where they died: only those of one `subscription`, `cause` or `seq`, if it is given."""

    space: arg.SpaceName
    query: arg.OneQuery
    subscription: arg.Word | None = None
    cause: arg.Text | None = None
    seq: arg.Positive | None = None


class Revive(Message):
    """Send one tuple back."""

    space: arg.SpaceName
    seq: arg.Positive
