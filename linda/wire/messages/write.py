"""The requests that write tuples."""

from linda.wire import arguments as arg
from linda.wire.message import Message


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


class Collect(Message):
    """Move or copy all matches to another space."""

    space: arg.SpaceName
    query: arg.OneQuery
    dest: arg.SpaceName
    copy: arg.Flag = False
    tx: arg.Positive | None = None


class Forget(Message):
    """Release a `once` key."""

    space: arg.SpaceName
    key: arg.Value
