"""The requests that need the admin right on a space."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Configure(Message):
    space: arg.SpaceName
    capacity: arg.Positive | None = None


class Drop(Message):
    space: arg.SpaceName


class Release(Message):
    """Abort the transaction that `holders` lists with this id, at no cost of an attempt."""

    space: arg.SpaceName
    holder: arg.Word


class Prepare(Message):
    """Build and keep the index that would serve a template, whatever its parameters."""

    space: arg.SpaceName
    template: arg.Text
