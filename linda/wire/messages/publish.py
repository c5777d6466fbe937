"""The requests that publish events, answer them and declare their classes."""

from linda.wire import arguments as arg
from linda.wire.message import Message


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
