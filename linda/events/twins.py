"""Subscriptions to one pattern, on equal terms, that remember the same events. One search serves them all.

A new subscription remembers nothing, so it can join only twins that remember nothing either. Twins part, each side
with its own copy of what they remembered, when one is updated or an event reaches only some of them.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from linda.events.interest import Interest, PatternInterest
from linda.match.join.stream import Matcher
from linda.space.context import Context
from linda.wire import cbor
from linda.wire.messages.subscribe import Subscribe


class _Twin(Protocol):
    """What this module needs of a subscription."""

    terms: Subscribe
    interest: Interest


_TwinT = TypeVar("_TwinT", bound=_Twin)


@dataclass(eq=False, slots=True)
class Twins(Generic[_TwinT]):
    """Subscriptions whose interests share one matcher. It is charged to this object."""

    matcher: Matcher
    members: dict[_TwinT, None]
    likeness: Hashable = None


class Families(Generic[_TwinT]):
    """All the twins, and which of them a new subscription may join."""

    def __init__(self, context: Context) -> None:
        self._memory, self._steps = context.memory, context.steps
        self._open: dict[Hashable, Twins[_TwinT]] = {}
        self.of: dict[_TwinT, Twins[_TwinT]] = {}

    def add(self, subscription: _TwinT) -> None:
        """Let a new subscription share the matcher of its twins, if it is of a kind that can."""
        terms, interest = subscription.terms, subscription.interest
        if type(interest) is not PatternInterest or terms.stored_as or terms.queue or terms.priority or terms.existing:
            return
        likeness = _likeness(terms, interest)
        twins = self._open.get(likeness)
        if twins is None or not twins.matcher.is_blank:
            twins = self._open[likeness] = Twins(interest.matcher, {}, likeness)
        self._enter(subscription, twins)

    def remove(self, subscription: _TwinT) -> None:
        """Take a subscription out of its twins, if it has any."""
        if (twins := self.of.pop(subscription, None)) is not None:
            del twins.members[subscription]
            if not twins.members:
                self._memory.free(twins)
                self._close(twins)

    def single_out(self, subscription: _TwinT) -> None:
        """Give a subscription a matcher that nobody shares or will, since its terms are about to change."""
        if subscription in self.of:
            self._close(self.part(self.of[subscription], (subscription,)))

    def part(self, twins: Twins[_TwinT], chosen: Collection[_TwinT]) -> Twins[_TwinT]:
        """Split off the chosen twins, with a copy of the matcher, and return them. If all are chosen, none moves."""
        self._steps.left -= len(twins.members) // 10
        leaving = [member for member in twins.members if member in chosen]
        if len(leaving) == len(twins.members):
            return twins
        parted: Twins[_TwinT] = Twins(twins.matcher.copy(), {})
        for member in leaving:
            del twins.members[member]
            self._enter(member, parted)
        self._memory.charge(parted, leaving[0].interest.weight)
        self._steps.left -= parted.matcher.remembered
        return parted

    def _enter(self, subscription: _TwinT, twins: Twins[_TwinT]) -> None:
        assert isinstance(subscription.interest, PatternInterest)
        subscription.interest.matcher = twins.matcher
        twins.members[subscription], self.of[subscription] = None, twins

    def _close(self, twins: Twins[_TwinT]) -> None:
        if self._open.get(twins.likeness) is twins:
            del self._open[twins.likeness]


def _likeness(terms: Subscribe, interest: Interest) -> Hashable:
    """A key that is equal for twins. It has the parameters encoded, since a guard can tell equal values apart."""
    assert terms.pattern is not None
    params = cbor.dumps({name: cbor.pack(value) for name, value in interest.params.items()})
    options = terms.by, terms.strict, terms.within, terms.keep, frozenset(terms.on)
    return terms.space, terms.pattern.text, repr(terms.pattern.where), params, tuple(interest.forms), options
