"""From an event to the subscriptions that want it.

Subscriptions are filed in the same kind of index as waiters, so an event meets only those whose actuals, equalities
and ranges it satisfies. One whose guard is switched off is not filed at all. Nor does an event meet every member of
a queue, or every subscriber when it is addressed to a few. Twins, which remember the same events, share one search.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from itertools import chain, count
from operator import attrgetter
from typing import Any, TypeAlias, cast

from sortedcontainers import SortedKeyList

from linda import effort
from linda.events.durable import Backlog
from linda.events.interest import Interest, Outlet, PatternInterest
from linda.events.notice import Notice, Packet
from linda.events.requests import Address, Held, Requests
from linda.events.twins import Families, Twins
from linda.match.join.solver import TooLong
from linda.match.query import Query
from linda.match.query_index import QueryIndex, accepting
from linda.match.row import Circumstances, Event
from linda.space.context import Context
from linda.space.memory import SUBSCRIPTION
from linda.space.multimap import unlist
from linda.space.observers import RowChange
from linda.wire.messages.subscribe import Subscribe

_FEW = 32  # addressees of an event; more are found sooner by the index
_AGE, _TURN = attrgetter("age"), attrgetter("served", "age")


@dataclass(eq=False, slots=True)
class Subscription:
    """An interest, and the outlet to which its notices go."""

    terms: Subscribe
    interest: Interest
    outlet: Outlet
    age: int = 0  # a seq, taken when it was made
    served: int = 0  # when its queue last chose it
    cost: int = 0  # in bytes, beside what its interest remembers
    filed: list[tuple[str, Query]] = field(default_factory=list)
    cohort: "_Cohort | None" = None
    lapsed: dict[int, Held] = field(default_factory=dict)  # by number: the requests that it is to withdraw


class _Cohort:
    """Members of one queue that want just the same events. They are filed as one."""

    def __init__(self, likeness: Hashable, terms: Subscribe) -> None:
        self.likeness, self.terms = likeness, terms
        self.members: SortedKeyList[Subscription, tuple[int, int]] = SortedKeyList(key=_TURN)

    def next_in_turn(self, to: frozenset[str] | None) -> Subscription | None:
        """The first of those addressed that is ready, or else the first of those addressed."""
        first = None
        for member in self.members:
            if to is None or not to.isdisjoint(member.terms.names):
                if member.outlet.ready:
                    return member
                first = first or member
        return first


_Entry: TypeAlias = tuple[Subscription | _Cohort, int]
"""Who is filed, and under which of its sieves."""

_Stored: TypeAlias = dict[Backlog, list[Notice]]
"""The notices that one change has for each group. They are stored together, which costs far less."""


class Router:
    """Every subscription, filed by the events that it wants."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._indexes: dict[str, QueryIndex[_Entry]] = {}
        self._by_space: dict[str, dict[Subscription, None]] = {}
        self._by_name: dict[str, dict[Subscription, None]] = {}
        self._cohorts: dict[Hashable, _Cohort] = {}
        self._clock = count(1)
        self._families: Families[Subscription] = Families(context)
        self.requests: Requests[Subscription] = Requests(context)

    def on(self, space: str) -> list[Subscription]:
        """The subscriptions that were made in a space."""
        return list(self._by_space.get(space, ()))

    def cost_of(self, terms: Subscribe, params: dict[str, Any]) -> int:
        """The bytes charged for a subscription, beside the events that it remembers."""
        memory, source = self._context.memory, terms.query or terms.pattern
        if memory.limit is None or source is None:
            return SUBSCRIPTION
        compiled = memory.cost_of_text(source.text, source.where, terms.priority, terms.aggregate)
        return SUBSCRIPTION + compiled + memory.cost((params, terms.names))

    def add(self, subscription: Subscription) -> None:
        """Start a subscription, and file it."""
        subscription.interest.start(self._context, subscription.outlet)
        self._families.add(subscription)
        subscription.age = self._context.seqs()
        self._by_space.setdefault(subscription.terms.space, {})[subscription] = None
        for name in subscription.terms.names:
            self._by_name.setdefault(name, {})[subscription] = None
        self._file(subscription)

    def remove(self, subscription: Subscription) -> None:
        """Stop a subscription, and refund its memory."""
        self._unfile(subscription)
        unlist(self._by_space, subscription.terms.space, subscription)
        for name in set(subscription.terms.names):
            unlist(self._by_name, name, subscription)
        self._families.remove(subscription)
        subscription.interest.stop()
        self._context.memory.free(subscription.interest)

    def update(self, subscription: Subscription, params: dict[str, Any]) -> None:
        """Give a subscription other parameters, and file it again."""
        self._families.single_out(subscription)
        subscription.interest.update(params)
        self._unfile(subscription)
        self._file(subscription)

    def set_back(self, seconds: float) -> None:
        """Tell each interest that the clock has been set back. Twins share a matcher, so only one of them is told."""
        everyone = chain.from_iterable(self._by_space.values())
        for subscription in {self._families.of.get(each, each): each for each in everyone}.values():
            subscription.interest.set_back(seconds)

    def renew(self, address: Address) -> None:
        """Deliver a request again to the patterns that have withdrawn it, since its caller is about to wait again."""
        for event, parts in self.requests.renew(address).values():
            now = self._context.clock.wall
            passed = {
                each: sieves
                for each, sieves in parts.items()
                if each in self._by_space.get(each.terms.space, ())
                and (each.terms.within is None or now - event.time <= each.terms.within)
            }
            self._deliver(event._replace(number=self._context.seqs(), time=now), passed)

    def announce(self, change: RowChange) -> None:
        """Make an event of each changed row, and deliver it to the subscriptions that want it."""
        index = self._indexes.get(change.space)
        if index is None:
            return
        now = self._context.clock.wall
        around = Circumstances(now, change.kind)
        addressees = None if change.to is None else self._addressees(change.space, change.to)
        stored: _Stored = {}
        for row in effort.each(change.rows, 3):
            passed: dict[Subscription, list[int]] = {}
            for entries in accepting(index.candidates(row[1]) if addressees is None else addressees, row, around):
                for who, sieve in entries:
                    if change.kind not in who.terms.on:
                        continue
                    if not isinstance(who, Subscription):
                        if member := who.next_in_turn(change.to):
                            passed.setdefault(member, []).append(sieve)
                    elif change.to is None or not change.to.isdisjoint(who.terms.names):
                        passed.setdefault(who, []).append(sieve)
            if row[4] and row[4].take_told and change.kind == "in":
                passed = {each: sieves for each, sieves in passed.items() if self._age(each) > row[4].take_told}
            if passed:
                event = Event(self._context.seqs(), now, change.kind, change.space, row, change.reply)
                self._deliver(event, passed, stored)
                effort.spend(8 + 3 * len(passed))
        for backlog, notices in stored.items():
            for some in effort.chunks(notices, 0):
                backlog.store(some)

    def notice(self, subscription: Subscription, event: Event, passed: list[int], packet: Packet) -> Notice | None:
        """What one subscription is to be told of an event, if anything. A search that takes too long is a gap."""
        interest = subscription.interest
        if not interest.stateful:
            return interest.consider(event, passed, packet)
        twins = self._families.of.get(subscription)
        everyone = twins.members if twins else (subscription,)
        if subscription.lapsed:
            _withdraw_lapsed(subscription, everyone)
        try:
            return interest.consider(event, passed, packet)
        except TooLong:
            for each in everyone:
                each.outlet.miss()
            return None
        finally:
            self._context.memory.charge(twins or interest, interest.weight)
            effort.spend(50)

    def _age(self, subscription: Subscription) -> int:
        """The seq at which a subscription began. For a member of a queue, that of the queue's oldest member."""
        queue = subscription.terms.queue
        members = [each for each in self.on(subscription.terms.space) if each.terms.queue == queue] if queue else []
        self._context.steps.left -= len(members)
        return min(each.age for each in members or [subscription])

    def _addressees(self, space: str, names: frozenset[str]) -> list[tuple[Query, Collection[_Entry]]] | None:
        """What to try in place of the index's candidates, if these names are those of only a few."""
        named = [self._by_name.get(name, {}) for name in names]
        if sum(map(len, named)) > _FEW:
            return None
        return [
            (query, [(subscription, sieve)])
            for subscription in dict.fromkeys(chain.from_iterable(named))
            for sieve, (watched, query) in enumerate(subscription.filed)
            if watched == space
        ]

    def _notices(
        self, event: Event, passed: dict[Subscription, list[int]], packet: Packet
    ) -> list[tuple[Subscription, Notice]]:
        """What each subscription is to be told.

        Notices of the same events are side by side, and share one packet, so that a stream carries them as one entry.
        """
        plain, families = Notice(packet), self._families
        single: list[tuple[Subscription, Notice]] = []
        matches: dict[Hashable, tuple[Packet, list[tuple[Subscription, Notice]]]] = {}
        found: dict[Twins[Subscription] | None, Notice | None] = {}
        for subscription in effort.each(sorted(passed, key=_AGE), 2) if len(passed) > 1 else passed:
            if subscription.interest.plain:
                single.append((subscription, plain))
                continue
            if (twins := families.of.get(subscription)) is None or twins not in found:
                twins = twins and families.part(twins, passed)
                found[twins] = self.notice(subscription, event, passed[subscription], packet)
            if (notice := found[twins]) is None:
                continue
            if notice.extra is None or "order" not in notice.extra:
                single.append((subscription, notice))
            else:
                shared, alike = matches.setdefault(tuple(notice.extra["order"]), (notice.packet, []))
                alike.append((subscription, notice if notice.packet is shared else notice._replace(packet=shared)))
        return single + [each for _, alike in matches.values() for each in alike] if matches else single

    def _deliver(self, event: Event, passed: dict[Subscription, list[int]], stored: _Stored | None = None) -> None:
        """Offer an event's notices, to only one member of each queue. Those of groups go to `stored`, if given."""
        notices = self._notices(event, passed, packet := Packet.of([event]))
        if event.reply is not None and (holders := [each for each in passed if _remembers(each.interest, event)]):
            self.requests.hold(event, packet.cost, holders)
        queues: dict[tuple[str, str], list[tuple[Subscription, Notice]]] = {}
        for subscription, notice in effort.each(notices, 1) if len(notices) > 1 else notices:
            terms = subscription.terms
            if terms.group is not None and stored is not None:
                stored.setdefault(cast(Backlog, subscription.outlet), []).append(notice)
            elif terms.queue is None:
                subscription.outlet.offer(notice)
            else:
                queues.setdefault((terms.space, terms.queue), []).append((subscription, notice))
        for members in queues.values():
            chosen, notice = min(members, key=lambda member: (not member[0].outlet.ready, member[0].served))
            if chosen.cohort is not None:
                chosen.cohort.members.remove(chosen)
            chosen.served = next(self._clock)
            if chosen.cohort is not None:
                chosen.cohort.members.add(chosen)
            chosen.outlet.offer(notice)

    def _file(self, subscription: Subscription) -> None:
        subscription.cost = self.cost_of(subscription.terms, subscription.interest.params)
        self._context.memory.charge(subscription, subscription.cost)
        subscription.filed = [] if subscription.interest.off else subscription.interest.sieves
        cohort = subscription.cohort = self._cohort_for(subscription)
        if cohort is not None:
            cohort.members.add(subscription)
            if len(cohort.members) > 1:
                return
        for sieve, (space, query) in enumerate(subscription.filed):
            if space not in self._indexes:
                self._indexes[space] = QueryIndex()
                self._context.observers.watched.add(space)
            self._indexes[space].add(query, (cohort or subscription, sieve))
            self._count_expiry_watcher(subscription, space, 1)

    def _unfile(self, subscription: Subscription) -> None:
        self._context.memory.free(subscription)
        if (cohort := subscription.cohort) is not None:
            cohort.members.remove(subscription)
            if cohort.members:
                return
            del self._cohorts[cohort.likeness]
        for sieve, (space, query) in enumerate(subscription.filed):
            self._indexes[space].remove(query, (cohort or subscription, sieve))
            self._count_expiry_watcher(subscription, space, -1)
            if not self._indexes[space]:
                del self._indexes[space]
                self._context.observers.watched.remove(space)

    def _count_expiry_watcher(self, subscription: Subscription, space: str, more: int) -> None:
        if "expire" in subscription.terms.on:
            watched = self._context.observers.expiry_watched
            watched[space] += more
            if not watched[space]:
                del watched[space]

    def _cohort_for(self, subscription: Subscription) -> _Cohort | None:
        terms = subscription.terms
        if terms.queue is None or not (subscription.interest.plain and subscription.filed):
            return None
        likeness = terms.space, terms.queue, tuple(terms.on), subscription.filed[0][1].identity
        return self._cohorts.get(likeness) or self._cohorts.setdefault(likeness, _Cohort(likeness, terms))


def _remembers(interest: Interest, event: Event) -> bool:
    return isinstance(interest, PatternInterest) and event.number in interest.matcher


def _withdraw_lapsed(subscription: Subscription, twins: Collection[Subscription]) -> None:
    assert isinstance(subscription.interest, PatternInterest)
    for number in [*subscription.lapsed]:
        parts = subscription.interest.matcher.withdraw(number)
        for each in twins:
            if held := each.lapsed.pop(number, None):
                held.withdrawn_from = parts
