"""The request that withdraws another, whose caller has left."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Cancel(Message):
    """The caller of a request has left: end its wait, or give back what it took."""

    call: arg.Positive
