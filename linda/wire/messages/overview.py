"""The requests that look over all the spaces of one server, or of one node."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Overview(Message):
    """Count what is in the spaces whose names have some text, and list a page of them.

    They are sorted by name, or by one of their counts with the largest first. The page begins after the space named
    `after`, which had the count `below`.
    """

    containing: arg.Text = ""
    sort: arg.Word = "name"
    after: arg.Text = ""
    below: arg.Natural = 0


class Attention(Message):
    """List what an operator may have to see to: in all spaces, or `only` in one."""

    only: arg.SpaceName | None = None
