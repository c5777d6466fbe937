"""From an event to the subscriptions that want it.

Subscriptions are filed in the same kind of index as waiters, so an event meets only those whose actuals, equalities
and ranges it satisfies. One whose guard is switched off is not filed at all.
"""

from dataclasses import dataclass, field
from itertools import count
from operator import attrgetter
from typing import Any, Protocol

from linda.events.interest import Interest
from linda.events.notice import Notice, Packet
from linda.match.index import QueryIndex
from linda.match.join.search import TooLong
from linda.match.query import Query
from linda.match.row import Circumstances, Event
from linda.space.commons import Commons, News
from linda.wire.messages import Subscribe

_SUBSCRIPTION_BYTES = 4000
_AGE = attrgetter("age")


class Outlet(Protocol):
    """Where a subscription's notices go."""

    @property
    def ready(self) -> bool:
        """Whether a notice would reach somebody now."""

    def offer(self, notice: Notice) -> None: ...

    def miss(self) -> None:
        """An event was lost before it became a notice."""

    def status(self) -> dict[str, Any]:
        """Whether anyone is `connected`, how many notices `lag` unconsumed, and how many were `dropped`."""


@dataclass(eq=False, slots=True)
class Subscription:
    terms: Subscribe
    interest: Interest
    outlet: Outlet
    age: int = 0
    served: int = 0  # when its queue last chose it
    cost: int = 0  # in bytes, beside what its interest remembers
    filed: list[tuple[str, Query]] = field(default_factory=list)


class Router:
    def __init__(self, commons: Commons) -> None:
        self._commons = commons
        self._indexes: dict[str, QueryIndex[tuple[Subscription, int]]] = {}
        self._by_space: dict[str, dict[Subscription, None]] = {}
        self._clock = count(1)

    def on(self, space: str) -> list[Subscription]:
        return list(self._by_space.get(space, ()))

    def cost_of(self, terms: Subscribe, params: dict[str, Any]) -> int:
        memory, source = self._commons.memory, terms.query or terms.pattern
        if memory.limit is None or source is None:
            return _SUBSCRIPTION_BYTES
        compiled = memory.cost_of_text(source.text, source.where, terms.priority)
        return _SUBSCRIPTION_BYTES + compiled + memory.cost((params, terms.names))

    def add(self, subscription: Subscription) -> None:
        subscription.age = next(self._clock)
        self._by_space.setdefault(subscription.terms.space, {})[subscription] = None
        self._file(subscription)

    def remove(self, subscription: Subscription) -> None:
        self._unfile(subscription)
        siblings = self._by_space[subscription.terms.space]
        del siblings[subscription]
        if not siblings:
            del self._by_space[subscription.terms.space]
        self._commons.memory.used -= subscription.interest.weight

    def update(self, subscription: Subscription, params: dict[str, Any]) -> None:
        subscription.interest.update(params)
        self._unfile(subscription)
        self._file(subscription)

    def announce(self, news: News) -> None:
        index = self._indexes.get(news.space)
        if index is None:
            return
        now = self._commons.now
        around = Circumstances(now, news.kind)
        for row in news.rows:
            passed: dict[Subscription, list[int]] = {}
            for query, members in index.candidates(row[1]):
                if query.accepts(row, around):
                    for subscription, sieve in members:
                        terms = subscription.terms
                        if news.kind in terms.on and (news.to is None or not news.to.isdisjoint(terms.names)):
                            passed.setdefault(subscription, []).append(sieve)
            if passed:
                self._deliver(Event(self._commons.seqs(), now, news.kind, news.space, row, news.reply), passed)

    def notice(self, subscription: Subscription, event: Event, passed: list[int], packet: Packet) -> Notice | None:
        interest = subscription.interest
        if not interest.stateful:
            return interest.consider(event, passed, packet)
        before = interest.weight
        try:
            return interest.consider(event, passed, packet)
        except TooLong:
            subscription.outlet.miss()
            return None
        finally:
            self._commons.memory.used += interest.weight - before

    def _deliver(self, event: Event, passed: dict[Subscription, list[int]]) -> None:
        plain = Notice(packet := Packet.of([event]))
        queues: dict[tuple[str, str], list[tuple[Subscription, Notice]]] = {}
        for subscription in sorted(passed, key=_AGE) if len(passed) > 1 else passed:
            interest = subscription.interest
            if notice := plain if interest.plain else self.notice(subscription, event, passed[subscription], packet):
                terms = subscription.terms
                if terms.queue is None:
                    subscription.outlet.offer(notice)
                else:
                    queues.setdefault((terms.space, terms.queue), []).append((subscription, notice))
        for members in queues.values():
            chosen, notice = min(members, key=lambda member: (not member[0].outlet.ready, member[0].served))
            chosen.served = next(self._clock)
            chosen.outlet.offer(notice)

    def _file(self, subscription: Subscription) -> None:
        subscription.cost = self.cost_of(subscription.terms, subscription.interest.params)
        self._commons.memory.used += subscription.cost
        subscription.filed = [] if subscription.interest.off else subscription.interest.sieves
        for sieve, (space, query) in enumerate(subscription.filed):
            if space not in self._indexes:
                self._indexes[space] = QueryIndex()
                self._commons.watched.add(space)
            self._indexes[space].add(query, (subscription, sieve))

    def _unfile(self, subscription: Subscription) -> None:
        self._commons.memory.used -= subscription.cost
        for sieve, (space, query) in enumerate(subscription.filed):
            self._indexes[space].remove(query, (subscription, sieve))
            if not self._indexes[space]:
                del self._indexes[space]
                self._commons.watched.remove(space)
