"""Who subscribes to what: clients' streams and feeds, and the durable subscriptions and groups that outlive them.

A subscription is stored as the request that made it, with its present parameters, and is made again from that after
a restart. A transient one ends when its client is gone. A group is a durable subscription that has any number of
members at once, and so is called durable here too.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice, repeat
from typing import Any

from linda import effort
from linda.engine.state.access import Grant
from linda.engine.state.groups import Groups
from linda.engine.state.model import Outbox, Policy, Session, Sessions
from linda.engine.state.spaces import Spaces
from linda.engine.state.waiters import Waiters
from linda.events.durable import Backlog, Recipient, notice_in
from linda.events.interest import Interest
from linda.events.router import Router, Subscription
from linda.events.stream import Feed, Stream
from linda.limits import MIB, UNLIMITED
from linda.match.row import Fields, Row
from linda.space import records
from linda.space.context import Context
from linda.space.memory import SUBSCRIPTION
from linda.space.multimap import unlist
from linda.space.records import SERVER
from linda.space.space import Space
from linda.space.steps import Busy
from linda.wire import cbor, protocol
from linda.wire.messages.subscribe import Subscribe
from linda.wire.names import principal
from linda.wire.rights import Right

_FLUSHED_STREAMS, _FLUSHED_BYTES = 500, 2 * MIB
_BACKLOG = "/durable/"  # in the name of a backlog's space
_ATTEMPTS, _GROUP_BACKOFF = 5, 1.0
_DELIVERY = ("id", "buffer", "pull", "attempts", "backoff")  # the arguments that do not say which events are wanted


@dataclass(eq=False)
class Durable:
    """A durable subscription or a group, with or without members."""

    subscription: Subscription
    backlog: Backlog
    args: dict[str, Any]
    subscriber: str | None = None  # the name of its latest, which is None in a record from before they were stored
    members: dict["Member", None] = field(default_factory=dict)
    was_loaded: bool = False  # from the store, and so without the events that it remembered

    def policy(self, row: Row) -> Policy:
        """What becomes of a row of its backlog after a failed attempt."""
        attempts, backoff = self.args.get("attempts"), self.args.get("backoff")
        if backoff is None:
            backoff = _GROUP_BACKOFF if self.subscription.terms.group else 0
        return Policy([(self.backlog.space.name, row[0])], _ATTEMPTS if attempts is None else attempts, backoff)

    def tuples_in(self, row: Row) -> Iterator[tuple[str, Fields]]:
        """The events in a row of its backlog: the space and the tuple of each."""
        spaces = self.subscription.interest.spaces
        for space, event in zip(chain(spaces, repeat(spaces[0])), notice_in(row).packet.rows, strict=False):
            yield space, cbor.unpack_fields(event[1], UNLIMITED)


@dataclass(eq=False)
class Member:
    """One subscription of one session."""

    session: Session
    feed: Feed
    subscription: Subscription  # in a group, that of the newest member
    args: dict[str, Any]
    forms: list[str]  # its own templates
    durable: Durable | None = None
    recipient: Recipient = field(init=False)  # if it is durable


class Subscribers:
    """Every session's stream and subscriptions, and every durable subscription."""

    def __init__(
        self,
        context: Context,
        router: Router,
        sessions: Sessions,
        spaces: Spaces,
        groups: Groups,
        waiters: Waiters,
        outbox: Outbox,
    ) -> None:
        self._context, self._journal, self._router, self._sessions = context, context.journal, router, sessions
        self._spaces, self._groups, self._waiters, self._outbox = spaces, groups, waiters, outbox
        self.streams: dict[Session, Stream] = {}
        self.members: dict[Session, dict[int, Member]] = {}
        self.durables: dict[str, Durable] = {}
        """By the name of the backlog's space."""
        self.unflushed: dict[Session, None] = {}
        """Sessions whose streams have entries to send."""
        self.on_removed: Callable[[Iterable[str]], None] = lambda spaces: None
        """Is told of the spaces of a subscription that has ended."""
        self._by_space: dict[str, dict[Member | Durable, None]] = {}

    def spanning(self, space: str) -> Collection[Member | Durable]:
        """The subscriptions that involve a principal space, or one that goes with it."""
        return self._by_space.get(space, ())

    def stream(self, session: Session) -> Stream:
        """A session's stream, which is made if need be."""
        if session not in self.streams:
            self.streams[session] = Stream(session.id, self._context, partial(self._note_entry, session))
            self.streams[session].connected = session.connection is not None
            self.members[session] = {}
        return self.streams[session]

    def member(self, session: Session, id: int) -> Member | None:
        """A session's subscription with this id, if it has one. Its space is claimed."""
        if member := self.members.get(session, {}).get(id):
            self._context.steps.claim(member.subscription.terms.space)
        return member

    def spaces_of(self, session: Session) -> set[str]:
        """The spaces of a session's subscriptions."""
        return {member.subscription.terms.space for member in self.members.get(session, {}).values()}

    def durable(self, space: str, name: str | None) -> Durable | None:
        """A space's durable subscription or group of this name, if it has one."""
        return self.durables.get(_backlog_name(space, name)) if name else None

    def join(
        self, session: Session, terms: Subscribe, args: dict[str, Any], interest: Interest, is_new: bool
    ) -> Member:
        """Give a session a subscription. A member that only returns to its group does not change the group's terms."""
        stream, name = self.stream(session), subscriber_name(session, terms.id)
        feed = stream.feeds[terms.id] = Feed(terms.id, stream, terms.buffer)
        args = {name: value for name, value in args.items() if name not in ("existing", "resume")}
        if (group := self._groups.name_of(terms.space)) != terms.space:
            stream.add([protocol.GROUP, terms.id, group])
        if terms.stored_as is None:
            member = Member(session, feed, Subscription(terms, interest, feed), args, interest.forms)
            self._router.add(member.subscription)
        else:
            durable = (None if is_new else self.durable(terms.space, terms.group)) or self.keep(terms, args, interest)
            member = Member(session, feed, durable.subscription, args, interest.forms, durable)
            durable.members[member], durable.subscriber = None, name
            member.recipient = durable.backlog.attach(name, session.grace, feed, bool(terms.group), terms.pull)
            self._context.memory.add(member, SUBSCRIPTION if terms.group else 0)
        self.members[session][terms.id] = member
        self._list(member)
        self._sessions.store(session)
        self.save(member)
        return member

    def keep(
        self,
        terms: Subscribe,
        args: dict[str, Any],
        interest: Interest,
        revision: int = 0,
        subscriber: str | None = None,
    ) -> Durable:
        """Make a durable subscription, or go on with one on these terms."""
        name = _backlog_name(terms.space, terms.stored_as)
        durable = self.durables.get(name)
        if durable is None:
            backlog = Backlog(self._spaces.regardless(name))
            backlog.revision = revision
            durable = self.durables[name] = Durable(Subscription(terms, interest, backlog), backlog, args, subscriber)
            if subscriber is None and terms.pattern is None:
                backlog.drop_patterns()
            self._router.add(durable.subscription)
            self._list(durable)
            return durable
        for member in [*durable.members] if durable.subscription.terms.group is None else ():
            self.expel(member, f"another subscriber has taken over {terms.stored_as!r}")
        if _events_wanted(args) != _events_wanted(durable.args):
            former, spaces = durable.subscription, durable.subscription.interest.spaces
            self._router.remove(former)
            self._unlist(durable)
            durable.subscription = Subscription(terms, interest, durable.backlog)
            for member in durable.members:
                member.subscription = durable.subscription
            if spaces != interest.spaces and len({*spaces, *interest.spaces}) > 1:
                durable.backlog.space.clear()  # its events are of other spaces, which the next subscriber may not read
            durable.backlog.revision += 1
            self._router.add(durable.subscription)
            if not interest.pending:  # it has taken on none of the pending absences, so no event could end them
                durable.backlog.cancel_all()
            self._list(durable)
        durable.args = args
        return durable

    def save(self, member: Member) -> None:
        """Record a subscription as it is now."""
        self._journal.put(records.Subscription(SERVER, subscriber_name(member.session, member.feed.id), member.args))
        if durable := member.durable:
            terms, stored = durable.subscription.terms, (durable.args, durable.backlog.revision, durable.subscriber)
            self._journal.put(records.Durable(terms.space, terms.stored_as, *stored))

    def leave(self, member: Member) -> None:
        """End a session's subscription. A durable one goes on without it."""
        id = member.feed.id
        del self.members[member.session][id]
        member.feed.close()
        if member.durable is None:
            self._router.remove(member.subscription)
        else:
            del member.durable.members[member]
            member.durable.backlog.detach(member.recipient)
            self._context.memory.free(member)
        self._journal.delete(SERVER, records.Subscription.kind, subscriber_name(member.session, id))
        self._waiters.announce(member.feed)
        self._unlist(member)

    def expel(self, member: Member, reason: str) -> None:
        """End a session's subscription, and tell it why."""
        self.leave(member)
        member.feed.stream.add([protocol.ENDED, member.feed.id, reason])

    def discard(self, space: str, name: str) -> bool:
        """End a durable subscription, and drop its backlog."""
        durable = self.durables.pop(_backlog_name(space, name), None)
        if durable is not None:
            for member in effort.each([*durable.members], 40):
                self.expel(member, f"{describe(durable.subscription.terms)} was ended")
            for recipient in [*durable.backlog.recipients.values()]:
                durable.backlog.detach(recipient)
            self._router.remove(durable.subscription)
            self._unlist(durable)
            self._spaces.remove(durable.backlog.space)
            self._journal.delete(space, records.Durable.kind, name)
        return durable is not None

    def remove_abandoned(self, spaces: Iterable[Space]) -> None:
        """Remove those of these spaces that are backlogs which only a claim kept, after their subscriptions ended."""
        for space in spaces:
            if _BACKLOG in space.name and space.name not in self.durables and not space.shares:
                self._spaces.remove(space)

    def regroup(self, spaces: list[str]) -> None:
        """Tell the subscribers of these spaces of their new group, before any event that depends on it."""
        for space in spaces:
            for member in self.spanning(space):
                if isinstance(member, Member) and principal(member.subscription.terms.space) == space:
                    member.feed.stream.add([protocol.GROUP, member.feed.id, self._groups.name_of(space)])

    def disconnect(self, session: Session) -> None:
        """Note that a session's connection is cut."""
        if session in self.streams:
            self.streams[session].connected = False

    def dismiss(self, session: Session) -> None:
        """End all of a session's subscriptions, and its stream."""
        for member in effort.each([*self.members.get(session, {}).values()], 40):
            self.leave(member)
        if session in self.streams:
            self.streams.pop(session).close()
            self.unflushed.pop(session, None)
            del self.members[session]

    def welcome(self, session: Session, position: Any) -> dict[str, Any]:
        """Resume a client's stream from `position`, and say which subscriptions it still has, and which had a gap.

        A restart forgets history and partial matches, so it is a gap for whatever depends on them.
        """
        stream = self.streams.get(session)
        if stream is None:
            return {"epoch": 0, "alive": [], "missed": []}
        epoch, received = position or (0, 0)
        stream.connected = True
        stream.resume(received if epoch == stream.epoch else 0)
        members, former = self.members[session], stream.inherited
        if any(member.durable for member in members.values()):
            self._context.clock.after(0, partial(self._wake_all, session))
        missed = []
        if former is not None and epoch != stream.epoch:
            whole = former == [epoch, received, True] if former else not received
            missed = [
                id
                for id, member in members.items()
                if member.subscription.interest.forgetful or not (whole or member.durable)
            ]
        return {"epoch": stream.epoch, "alive": list(members), "missed": missed}

    def flush_some(self) -> None:
        """Send a slice's worth of the streams' new entries, shared fairly. A task comes back for the rest."""
        sessions = [*islice(self.unflushed, _FLUSHED_STREAMS)]
        for session in sessions:
            try:
                self.flush(session, _FLUSHED_BYTES // len(sessions))
            except Busy as busy:
                del self.unflushed[session]
                busy.step.blocked.append(partial(self._note_entry, session, None))
        if self.unflushed:
            self._context.clock.tasks[_nothing] = None

    def flush(self, session: Session, most: int = _FLUSHED_BYTES) -> None:
        """Send about so many bytes of what is new in a session's stream. Raises `Busy` if some may be uncommitted."""
        if self._context.steps.paused:
            for space in self.spaces_of(session):
                self._context.steps.require_settled(space)
        self.unflushed.pop(session, None)
        if session.connection is not None and (stream := self.streams.get(session)) and (unsent := stream.unsent(most)):
            first, entries = unsent
            if not session.grant.is_total:
                entries = [_disguised(entry, stream, session.grant) for entry in entries]
            self._outbox.send(session.connection, protocol.NO_CALL, protocol.EVENTS, [stream.epoch, first, entries])

    def _wake_all(self, session: Session) -> None:
        """Have the backlogs send to a session that is back, since a group sends nothing to a member that is away."""
        for id in [*self.members.get(session, ())]:
            if (member := self.member(session, id)) and member.durable:
                member.durable.backlog.wake(member.recipient)

    def _list(self, who: Member | Durable) -> None:
        for space in _spaces_of(who.subscription):
            self._by_space.setdefault(space, {})[who] = None

    def _unlist(self, who: Member | Durable) -> None:
        for space in (spaces := _spaces_of(who.subscription)):
            unlist(self._by_space, space, who)
        self.on_removed(spaces)

    def _note_entry(self, session: Session, feed: Feed | None) -> None:
        self.unflushed[session] = None
        self._waiters.announce(feed)


def _nothing() -> None:
    """The task that only makes the driver drain the engine again."""


def subscriber_name(session: Session, id: int) -> str:
    """The name of a session's subscription."""
    return f"{session.id}/{id}"


def describe(terms: Subscribe) -> str:
    """What a message calls a durable subscription or a group."""
    return f"the {'group' if terms.group else 'durable subscription'} {terms.stored_as!r}"


def _backlog_name(space: str, name: str | None) -> str:
    return f"{space}{_BACKLOG}{name}"


def _spaces_of(subscription: Subscription) -> Collection[str]:
    return dict.fromkeys(map(principal, [subscription.terms.space, *subscription.interest.spaces]))


def _disguised(entry: list[Any], stream: Stream, grant: Grant) -> list[Any]:
    """An entry with an alias for its causal group's name, if that is of a space which the subscriber may not read."""
    if entry[0] != protocol.GROUP or grant.on(entry[2]) >= Right.READ:
        return entry
    return [*entry[:2], stream.aliases.setdefault(entry[2], f"#{stream.epoch}.{len(stream.aliases)}")]


def _events_wanted(args: dict[str, Any]) -> bytes:
    """A subscription's arguments without those of delivery, in a form that can be compared."""
    return cbor.dumps(sorted((name, value) for name, value in args.items() if name not in _DELIVERY and value))
