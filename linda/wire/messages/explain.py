"""The request that says why a template finds nothing."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class Explain(Message):
    space: arg.SpaceName
    query: arg.OneQuery
