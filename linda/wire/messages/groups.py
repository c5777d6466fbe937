"""The requests that list, merge and split causal groups."""

from linda.wire import arguments as arg
from linda.wire.message import Message


class ListGroups(Message):
    """List the causal groups, each as its spaces' names, sorted."""


class Merge(Message):
    """Make each list of spaces part of one causal group."""

    groups: arg.SpaceGroups


class Split(Message):
    """Set these spaces apart from the rest of their groups."""

    spaces: arg.SpaceGroup
