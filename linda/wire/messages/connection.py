"""The requests that open a connection, keep it alive and end a session."""

from linda.wire import arguments as arg
from linda.wire.message import Message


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


class Bye(Message):
    """The client is leaving for good. Its transactions abort, at no cost of an attempt."""
