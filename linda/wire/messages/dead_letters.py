"""The request that retries a dead tuple."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Revive(Message):
    """Move one tuple back from this space's dead space."""

    space: arg.SpaceName
    seq: arg.Positive
