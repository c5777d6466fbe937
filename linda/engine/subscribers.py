"""Who subscribes to what: clients' streams and feeds, and the durable subscriptions that outlive them.

A subscription is stored as the request that made it, with its present parameters, and is made again from that after
a restart. A transient one ends when its client is gone.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

from linda.engine.access import Grant
from linda.engine.calls import Client
from linda.engine.state import State
from linda.events.durable import Backlog
from linda.events.interest import Interest
from linda.events.router import Router, Subscription
from linda.events.stream import Feed, Stream
from linda.space.journal import SERVER
from linda.wire import cbor, protocol
from linda.wire.messages import Subscribe
from linda.wire.names import principal
from linda.wire.rights import Right


@dataclass(eq=False)
class Durable:
    subscription: Subscription
    backlog: Backlog
    args: dict[str, Any]
    subscriber: str | None = None  # the name of its latest, which is None in a record from before they were stored
    holder: "Member | None" = None


@dataclass(eq=False)
class Member:
    """One subscription of one client."""

    client: Client
    feed: Feed
    subscription: Subscription
    args: dict[str, Any]
    durable: Durable | None


class Subscribers:
    def __init__(self, state: State) -> None:
        self._state, self._journal = state, state.commons.journal
        self.router = Router(state.commons)
        self.streams: dict[Client, Stream] = {}
        self.members: dict[Client, dict[int, Member]] = {}
        self.durables: dict[tuple[str, str], Durable] = {}
        self.stirred: dict[Client, None] = {}
        """Clients whose streams have entries to send."""

    def stream(self, client: Client) -> Stream:
        if client not in self.streams:
            self.streams[client] = Stream(client.id, self._state.commons, partial(self._stir, client))
            self.streams[client].connected = client.link is not None
            self.members[client] = {}
        return self.streams[client]

    def member(self, client: Client, id: int) -> Member | None:
        return self.members[client].get(id) if client in self.members else None

    def join(self, client: Client, terms: Subscribe, args: dict[str, Any], interest: Interest) -> Member:
        stream = self.stream(client)
        feed = stream.feeds[terms.id] = Feed(terms.id, stream, terms.buffer)
        args = {name: value for name, value in args.items() if name not in ("existing", "resume")}
        if (group := self._state.groups.name_of(terms.space)) != terms.space:
            stream.add([protocol.GROUP, terms.id, group])
        if terms.durable is None:
            member = Member(client, feed, Subscription(terms, interest, feed), args, None)
            self.router.add(member.subscription)
        else:
            durable = self.keep(terms, args, interest)
            member = durable.holder = Member(client, feed, durable.subscription, args, durable)
            durable.subscriber = subscriber_name(client, terms.id)
            durable.backlog.attach(feed)
        self.members[client][terms.id] = member
        self._state.store_client(client)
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
        """Make a durable subscription, or take one over on these terms."""
        assert terms.durable is not None
        durable = self.durables.get((terms.space, terms.durable))
        if durable is None:
            backlog = Backlog(self._state.space_regardless(f"{terms.space}/durable/{terms.durable}"))
            backlog.revision = revision
            durable = self.durables[terms.space, terms.durable] = Durable(
                Subscription(terms, interest, backlog), backlog, args, subscriber
            )
            if subscriber is None and terms.pattern is None:
                backlog.drop_patterns()
            self.router.add(durable.subscription)
            return durable
        if durable.holder is not None:
            self.expel(durable.holder, f"another subscriber has taken over {terms.durable!r}")
        if _essence(args) != _essence(durable.args):
            former, spaces = durable.subscription, durable.subscription.interest.spaces
            self.router.remove(former)
            durable.subscription, durable.args = Subscription(terms, interest, durable.backlog), args
            if (
                spaces != durable.subscription.interest.spaces
                and len({*spaces, *durable.subscription.interest.spaces}) > 1
            ):
                durable.backlog.space.clear()  # its events are of other spaces, which the next subscriber may not read
            durable.backlog.revision += 1
            self.router.add(durable.subscription)
        return durable

    def save(self, member: Member) -> None:
        self._journal.put(SERVER, "subscription", subscriber_name(member.client, member.feed.id), member.args)
        if durable := member.durable:
            terms, durable.args = durable.subscription.terms, member.args
            stored = [member.args, durable.backlog.revision, durable.subscriber]
            self._journal.put(terms.space, "durable", str(terms.durable), stored)

    def leave(self, member: Member) -> None:
        id = member.feed.id
        del self.members[member.client][id]
        member.feed.close()
        if member.durable is None:
            self.router.remove(member.subscription)
        else:
            member.durable.holder = None
            member.durable.backlog.attach(None)
        self._journal.delete(SERVER, "subscription", subscriber_name(member.client, id))
        self._state.waiting.announce(member.feed)
        spanned = [member.subscription.terms.space, *member.subscription.interest.spaces]
        self._state.groups.untie(
            name for name in spanned if not self._state.is_in_use(name) and not self.router.on(name)
        )

    def expel(self, member: Member, reason: str) -> None:
        self.leave(member)
        member.feed.stream.add([protocol.ENDED, member.feed.id, reason])

    def discard(self, space: str, name: str) -> bool:
        """End a durable subscription, and drop its backlog."""
        durable = self.durables.pop((space, name), None)
        if durable is not None:
            if durable.holder is not None:
                self.expel(durable.holder, f"the durable subscription {name!r} was ended")
            self.router.remove(durable.subscription)
            self._state.remove_space(durable.backlog.space)
            self._journal.delete(space, "durable", name)
        return durable is not None

    def regroup(self, spaces: list[str]) -> None:
        """Tell the subscribers of these spaces of their new group, before any event that depends on it."""
        moved = set(spaces)
        for members in self.members.values() if moved else ():
            for id, member in members.items():
                if (space := principal(member.subscription.terms.space)) in moved:
                    member.feed.stream.add([protocol.GROUP, id, self._state.groups.name_of(space)])

    def disconnect(self, client: Client) -> None:
        if client in self.streams:
            self.streams[client].connected = False

    def dismiss(self, client: Client) -> None:
        for member in list(self.members.get(client, {}).values()):
            self.leave(member)
        if client in self.streams:
            self.streams.pop(client).close()
            self.stirred.pop(client, None)
            del self.members[client]

    def welcome(self, client: Client, position: Any) -> dict[str, Any]:
        """Resume a client's stream from `position`, and say which subscriptions it still has, and which had a gap.

        A restart forgets history and partial matches, so it is a gap for whatever depends on them.
        """
        stream = self.streams.get(client)
        if stream is None:
            return {"epoch": 0, "alive": [], "missed": []}
        epoch, received = position or (0, 0)
        stream.connected = True
        stream.resume(received if epoch == stream.epoch else 0)
        members, former = self.members[client], stream.inherited
        missed = []
        if former is not None and epoch != stream.epoch:
            whole = former == [epoch, received, True] if former else not received
            missed = [
                id
                for id, member in members.items()
                if member.subscription.interest.stateful or not (whole or member.durable)
            ]
        return {"epoch": stream.epoch, "alive": list(members), "missed": missed}

    def flush(self, client: Client) -> None:
        self.stirred.pop(client, None)
        if client.link is not None and (stream := self.streams.get(client)) and (unsent := stream.unsent()):
            first, entries = unsent
            if not client.grant.is_total:
                entries = [_disguised(entry, stream, client.grant) for entry in entries]
            self._state.send(client, protocol.NO_CALL, protocol.EVENTS, [stream.epoch, first, entries])

    def _stir(self, client: Client, feed: Feed | None) -> None:
        self.stirred[client] = None
        self._state.waiting.announce(feed)


def subscriber_name(client: Client, id: int) -> str:
    return f"{client.id}/{id}"


def _disguised(entry: list[Any], stream: Stream, grant: Grant) -> list[Any]:
    """A group is named after one of its spaces. A subscriber that may not read that one gets an alias."""
    if entry[0] != protocol.GROUP or grant.on(entry[2]) >= Right.READ:
        return entry
    return [*entry[:2], stream.aliases.setdefault(entry[2], f"#{stream.epoch}.{len(stream.aliases)}")]


def _essence(args: dict[str, Any]) -> bytes:
    return cbor.dumps(sorted((name, value) for name, value in args.items() if name not in ("id", "buffer") and value))
