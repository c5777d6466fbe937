"""The requests that make, change, follow and end subscriptions."""

import re
from functools import partial
from itertools import groupby
from math import inf
from operator import itemgetter
from typing import Any

from linda import effort
from linda.engine.sessions import transactions
from linda.engine.state.model import Call, Session, Wait
from linda.engine.state.state import State
from linda.engine.state.subscribers import Durable, Member, describe, subscriber_name
from linda.errors import InvalidGuard, InvalidRequest, LimitExceeded, Unavailable
from linda.events.durable import Backlog
from linda.events.interest import Interest
from linda.events.notice import Notice, Packet
from linda.events.router import Subscription
from linda.events.terms import interest_in
from linda.match.query import make_query
from linda.match.row import Circumstances, Event, Row
from linda.space import search
from linda.wire import cbor, protocol
from linda.wire.messages.subscribe import Consumed, Listen, Redeliver, Subscribe, Subscriptions, Unsubscribe, Update
from linda.wire.names import principal
from linda.wire.rights import Right

_ACTUAL = re.compile(r"_\d+")  # the name of a parameter that a client has made for one of a template's actuals
_SUBSCRIPTION_EFFORT = 150
_MOST_LISTED = 200  # members of a group
_MOST_REPLAYED = 50_000  # existing tuples put through a pattern or a history, while their spaces are locked


def subscribe(state: State, call: Call, message: Subscribe) -> list[str]:
    """Make a subscription, and answer with each template's text. The client names it, so asking twice makes one."""
    subscribers, session, limits = state.subscribers, call.session, state.limits
    if member := subscribers.member(session, message.id):
        return member.forms
    subscribers.flush(session)  # if this is a repeat, word that the first was lost must come before the answer
    require_room(state, session, message)
    is_stored, former = message.stored_as is not None, subscribers.durable(message.space, message.stored_as)
    if is_stored and not former and len(subscribers.durables) >= limits.subscriptions:
        raise limits.exceeded("subscriptions", f"the server has {limits.subscriptions:,} durable subscriptions")
    right = Right.WRITE if is_stored or message.queue is not None else Right.READ  # these consume events
    state.reach(call, right, message.space)
    if is_stored and message.resume:
        _require_unchanged(former, subscriber_name(session, message.id), message)
    if former:
        session.grant.require_all(right, former.subscription.interest.spaces, describe(former.subscription.terms))
    state.steps.left -= _SUBSCRIPTION_EFFORT
    interest = interest_in(message, limits, partial(state.reach, call, right))
    if former and former.subscription.terms.group:
        _require_fit_for_group(former, message, interest)
    paid = former.subscription.cost if former else 0
    if not message.resume:  # a takeover pays only the difference, since its backlog may be what fills the memory
        state.memory.require(state.router.cost_of(message, interest.params), freed=paid)
    for space, _ in interest.sieves:
        state.spaces.to_write(space) if is_stored else state.spaces.to_read(space)
    existing = _existing(state, message, interest) if message.existing and not former else []
    spanned = [message.space, *interest.spaces]
    state.groups.tie_for_now(spanned, [] if is_stored else [name for name in spanned if name not in state.spaces])
    member = subscribers.join(session, message, call.args, interest, is_new=not message.resume)
    if message.resume and member.durable and member.durable.was_loaded and member.subscription.interest.forgetful:
        member.feed.note(protocol.GAP, None)
    _begin_with(state, member, existing)
    return interest.forms


def update(state: State, call: Call, message: Update) -> bool:
    """Change parameters. A mark in the stream tells the client which events were accepted before the change."""
    member = state.subscribers.member(call.session, message.id)
    if member is None:
        return False
    kind = "query" if member.subscription.terms.query else "pattern"
    args = member.durable.args if member.durable else member.args
    text, packed, where = args[kind]
    require_parameters(message, packed)
    params = {name: cbor.unpack(value, state.limits) for name, value in packed.items()} | message.params
    state.router.update(member.subscription, params)
    args = args | {kind: [text, packed | call.args["params"], where]}
    if member.subscription.terms.group is None:
        member.args = args
    if member.durable is not None:
        member.durable.args = args
        member.durable.backlog.revision += 1
    state.subscribers.save(member)
    member.feed.note(protocol.VERSION_MARK, message.version)
    return True


def listen(state: State, call: Call, message: Listen) -> bool | Wait:
    member = state.subscribers.member(call.session, message.id)
    if member is not None:
        feed, stream = member.feed, member.feed.stream
        received = message.received if message.epoch == stream.epoch else 0
        if feed.last_entry <= received:
            if message.epoch not in (0, stream.epoch):
                return True
            if member.durable:
                member.recipient.asks_until = inf if message.timeout is None else call.asked + message.timeout
                member.durable.backlog.wake(member.recipient)
            if feed.last_entry <= received:  # its backlog had nothing to send either
                return Wait(topics=[feed])
    state.subscribers.flush(call.session)  # the entries must arrive before this answer
    return True


def consumed(state: State, call: Call, message: Consumed) -> bool:
    """Note what a client has had. Counts are totals, and a token is handled only once, so a repeat does no harm."""
    subscribers = state.subscribers
    stream = subscribers.streams.get(call.session)
    if stream is None:
        return True
    freed: dict[int, None] = {}  # the subscriptions that may have room for more
    returned = message.returned if message.epoch == stream.epoch else ()
    for pairs, settle in (message.handled, Backlog.handled), (returned, Backlog.give_back):
        for id, run in groupby(effort.each(pairs, 5), itemgetter(0)):
            if (member := subscribers.member(call.session, id)) and member.durable:
                settle(member.durable.backlog, member.recipient, [token for _, token in run])
                freed[id] = None
    if message.epoch == stream.epoch:
        was_full = stream.full
        for space in subscribers.spaces_of(call.session) if was_full else ():
            state.steps.claim(space)  # a second run would not know that the stream was full
        stream.acknowledge(message.received)
        for id, total in message.counts:
            if feed := stream.feeds.get(id):
                feed.consumed = min(max(feed.consumed, total), feed.told)
        for feed in list(stream.behind):
            if subscribers.member(call.session, feed.id):
                feed.catch_up()
        freed |= dict.fromkeys(stream.feeds if was_full else (id for id, _ in message.counts))
    for id in freed:
        if (member := subscribers.member(call.session, id)) and member.durable:
            member.durable.backlog.wake(member.recipient)
    return True


def redeliver(state: State, call: Call, message: Redeliver) -> bool | None:
    member = state.subscribers.member(call.session, message.id)
    if member is None or member.durable is None:
        return None
    transactions.fail_event(state, member, message.token, message.error)
    member.recipient.count_handled(state.clock.now)
    member.durable.backlog.wake(member.recipient)
    return True


def unsubscribe(state: State, call: Call, message: Unsubscribe) -> bool:
    if message.durable is not None and message.space is not None:
        state.reach(call, Right.WRITE, message.space)
        return state.subscribers.discard(message.space, message.durable)
    if message.id is None:
        raise InvalidRequest("unsubscribe takes an id, or a space and a durable subscription's name")
    if member := state.subscribers.member(call.session, message.id):
        state.subscribers.leave(member)
    return member is not None


def subscriptions(state: State, call: Call, message: Subscriptions) -> list[dict[str, Any]]:
    """List subscriptions, but for patterns that span a space which the caller may not read."""
    grant = call.session.grant
    members: dict[Subscription, list[Member]] = {}
    for member in effort.each([*state.subscribers.spanning(principal(message.space))], 3):
        if isinstance(member, Member):
            members.setdefault(member.subscription, []).append(member)
    return [
        _describe(each) | {"subscribers": _subscribers(members.get(each, []))}
        for each in effort.each(state.router.on(message.space), 15)
        if grant.has_all(Right.READ, each.interest.spaces)
    ]


def require_room(state: State, session: Session, terms: Subscribe) -> None:
    """Raise `LimitExceeded` unless a session may have this subscription too."""
    limits = state.limits
    if len(state.subscribers.members.get(session, ())) >= limits.subscriptions:
        raise limits.exceeded("subscriptions", f"this client has {limits.subscriptions:,} subscriptions")
    if terms.buffer > limits.buffer:
        raise limits.exceeded("buffer", f"buffer is {terms.buffer:,}")


def require_parameters(message: Update, known: dict[str, Any]) -> None:
    """Raise `InvalidGuard` if an update names a parameter that its subscription lacks."""
    if unknown := sorted(message.params.keys() - known.keys()):
        raise InvalidGuard(f"the subscription has no parameter {unknown[0]}; it has {', '.join(known) or 'none'}")


def _describe(subscription: Subscription) -> dict[str, Any]:
    terms, interest = subscription.terms, subscription.interest
    source = terms.query or terms.pattern
    assert source is not None
    return {
        "template": str(interest),
        "where": source.where,
        "params": {name: cbor.pack(value) for name, value in interest.params.items() if not _ACTUAL.fullmatch(name)},
        "on": list(terms.on),
        "name": terms.names[0] if terms.names else None,
        "queue": terms.queue,
        "durable": terms.stored_as,
        "group": terms.group,
        "by": terms.by,
        "within": terms.within,
        "aggregate": terms.aggregate,
        "forgotten": interest.forgotten,
        "pending": interest.pending,
        "overruns": interest.overruns,
        **subscription.outlet.status(),
    }


def _subscribers(members: list[Member]) -> list[dict[str, Any]]:
    """Who the members are, and how many events each has been sent, or has claimed, and has yet to finish."""

    def unfinished(member: Member) -> int:
        if member.durable is None:
            return member.feed.told - member.feed.consumed
        backlog = member.durable.backlog.space
        return len(member.recipient.sent) + sum(backlog in tx.shares for tx in member.session.transactions.values())

    return [
        {"client": each.session.name, "connected": each.feed.stream.connected, "unfinished": unfinished(each)}
        for each in members[:_MOST_LISTED]
    ]


def _require_unchanged(durable: Durable | None, subscriber: str, terms: Subscribe) -> None:
    """Raise `Unavailable` if a returning subscriber's durable subscription has been ended or taken over."""
    if durable is None or (terms.group and not durable.subscription.terms.group):
        raise Unavailable(f"{describe(terms)} was ended")
    if terms.durable and durable.subscriber not in (None, subscriber):
        raise Unavailable(f"another subscriber has taken over {terms.durable!r}")


def _require_fit_for_group(group: Durable, terms: Subscribe, interest: Interest) -> None:
    """Raise `InvalidRequest` unless a newcomer's notices have the same parts as those in the group's backlog."""
    name, spaces = group.subscription.terms.group, group.subscription.interest.spaces
    if terms.group is None:
        raise InvalidRequest(f"{name!r} is a group: join it with group={name!r}, or unsubscribe({name!r}) first")
    if (interest.spaces, interest.size) != (spaces, group.subscription.interest.size):
        raise InvalidRequest(
            f"the group {name!r} has a backlog of matches whose events are of {', '.join(map(repr, spaces)):.200}, and "
            f"this one has other parts: give it another group's name, or unsubscribe({name!r}) first"
        )


def _existing(state: State, terms: Subscribe, interest: Interest) -> list[Any]:
    """The tuples for `existing=True`: rows, or for a stateful interest (row, space, sieves passed), oldest first."""
    for space, _ in interest.sieves if "expire" in terms.on else ():
        state.spaces.to_read(space).deadlines.sweep_expired()  # else it would hear of their end after what followed
    if not interest.stateful:
        ((space, query),) = interest.sieves
        if not query.context:
            return search.find(state.spaces.to_read(space).visible, query, search.ALL)
        bare, around = make_query(query.form.text, None, query.params), Circumstances(state.clock.wall, "out")
        return [
            row
            for row in effort.each(search.find(state.spaces.to_read(space).visible, bare, search.ALL), 5)
            if query.accepts(row, around)
        ]
    found: dict[int, tuple[Row, str, list[int]]] = {}
    for sieve, (space, query) in enumerate(interest.sieves):
        for row in effort.each(search.find(state.spaces.to_read(space).visible, query, _MOST_REPLAYED + 1)):
            found.setdefault(row[0], (row, space, []))[2].append(sieve)
    if len(found) > _MOST_REPLAYED:
        raise LimitExceeded(
            f"with a pattern, aggregates, prev or last, existing=True takes up to {_MOST_REPLAYED:,} tuples"
        )
    return [found[seq] for seq in sorted(found)]


def _begin_with(state: State, member: Member, existing: list[Any]) -> None:
    """Give a new subscription the result of `_existing`, before any event."""
    subscription = member.subscription
    notice_of = partial(_notice_of, state, subscription)
    if subscription.interest.stateful:
        existing = [notice for entry in existing if (notice := notice_of(*entry))]
    if member.durable is not None:
        for item in effort.each(existing, 10):
            member.durable.backlog.offer(item if isinstance(item, Notice) else notice_of(item))
    elif existing and not isinstance(existing[0], Notice):
        member.feed.begin_with(state.spaces[subscription.terms.space].lend(existing), notice_of)
    else:
        member.feed.begin_with(existing, notice_of)


def _notice_of(state: State, subscription: Subscription, row: Row, space: str = "", passed: Any = (0,)) -> Any:
    event = Event(row[0], row[2], "out", space or subscription.terms.space, row)
    return state.router.notice(subscription, event, passed, Packet.of([event]))
