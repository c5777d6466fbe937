"""Links: a relay has one for each of its subscriptions, to keep upstream in step with that subscription.

A subscription that judges each event by itself is *local*: it follows the space's summary, and the engine matches
events against it as any server would. One that depends on time or on earlier events can be judged only by the root, so
it is passed on as it is, and its notices are passed back.
"""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from time import thread_time
from typing import Any, cast
from weakref import WeakKeyDictionary

from linda import effort
from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.engine.state.subscribers import Member
from linda.errors import LindaError, Unavailable
from linda.events.interest import Interest
from linda.events.notice import Notice, Packet
from linda.limits import UNLIMITED
from linda.match.covering import Region
from linda.match.query import Query, make_query
from linda.match.row import Circumstances, Event
from linda.match.template.classes import Classes, parse_class
from linda.match.template.notation import parse_template
from linda.relay.summary import Summary, Want
from linda.relay.upstream import News, Tap, Upstream
from linda.space.observers import RowChange
from linda.wire import cbor, protocol
from linda.wire.messages.subscribe import Subscribe

# A subscription is passed on if it has one of these options, or if its guard reads one of these names.
_FOR_THE_ROOT = ("priority", "by", "strict", "within", "keep", "aggregate", "attempts", "backoff", "pull")
_CONTEXT_FOR_THE_ROOT = frozenset({"prev", "last", "now"})
_REST = 4  # a round that nobody waits for is put off by this many times the CPU time of the last one

_Spawn = Callable[[Coroutine[Any, Any, None]], "asyncio.Task[None]"]


@dataclass(eq=False)
class Errand:
    """Something that a request waits for upstream to do. It is also the topic on which the request waits."""

    params: dict[str, Any] | None = None  # an update's new parameters, in their wire form
    version: int = 0
    is_done: bool = False
    refusal: LindaError | None = None


class Relay:
    """What all links share: the engine's state, the upstream, and a channel for each space."""

    def __init__(self, state: State, upstream: Upstream, spawn: _Spawn) -> None:
        self.state, self.upstream, self.spawn = state, upstream, spawn
        self._channels: dict[str, Channel] = {}

    def channel(self, space: str) -> "Channel":
        """A space's channel, which is made if need be."""
        if space not in self._channels:
            self._channels[space] = Channel(self, space, partial(self._channels.pop, space))
        return self._channels[space]


class Channel:
    """One space's local subscriptions: runs the rounds of their summary, and gives the engine its taps' events."""

    def __init__(self, relay: Relay, space: str, on_empty: Callable[[], object]) -> None:
        self._relay, self._space, self._on_empty = relay, space, on_empty
        self._summary = Summary(self._tap, partial(relay.upstream.catch_up, space), self._strand)
        self._rounds: asyncio.Task[None] | None = None
        self._asked = asyncio.Event()
        self._latest: tuple[int, float, str] | None = None

    async def put(self, link: "Link", want: Want) -> None:
        """Add a link to the summary, or change what it wants. Returns once the root sends those events."""
        done = self._summary.put(link, want)
        self._asked.set()
        self._start_rounds()
        await done

    def remove(self, link: "Link") -> None:
        """Stop asking for what a link wanted."""
        self._summary.remove(link)
        self._start_rounds()

    def hear(self, news: News, extra: dict[str, Any] | None) -> None:
        """Give an event to the engine, unless it is a request or a repeat.

        An event comes once for each entry of the summary that wants it, and those copies come one after another.
        """
        (row,) = news.wire
        notes = row[4] or {}
        if (event := (row[0], row[2], notes.get("kind", "out"))) != self._latest and not notes.get("reply"):
            self._latest = event
            self._relay.state.context.observers.changes.append(RowChange(self._space, event[2], news.rows))

    def hear_of_gap(self, missed: int | None) -> None:
        """Report a gap to every local subscription, since any of them may have wanted the lost events."""
        self._latest = None
        for subscription in effort.each(self._relay.state.router.on(self._space), 10):
            if isinstance(link := subscription.interest, Link) and link.sieves:
                link.hear_of_gap(None)

    def hear_of_end(self, tap: Tap, reason: str) -> None:
        self._summary.lose(tap, Unavailable(reason))
        if self._summary.has_work:
            self._start_rounds()

    def _strand(self, link: "Link", cause: LindaError) -> None:
        self._relay.upstream.later(self._space, partial(link.expel, str(cause)))

    def _tap(self, want: Want) -> Tap:
        args = {"space": self._space, "query": [want.text, want.params, want.where], "on": [*want.kinds]}
        return Tap(self._relay.upstream, args, self)

    def _start_rounds(self) -> None:
        self._rounds = self._rounds or self._relay.spawn(self._run_rounds())

    async def _run_rounds(self) -> None:
        """Run rounds until the summary has no work left.

        When the widest follower leaves, a round looks at all the others again. So a round that nobody waits for is put
        off a little, and deals with many departures at once.
        """
        while self._summary.has_work:
            began = thread_time()
            await self._summary.run_round()
            await asyncio.sleep(0)
            if not self._summary.is_awaited:
                self._asked.clear()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._asked.wait(), min(_REST * (thread_time() - began), 1))
        self._rounds = None
        if self._summary.is_empty:
            self._on_empty()


class Link(Interest):
    """The interest of one subscription here. The router files it only if it is local, once the root covers it."""

    plain = True
    weight = overruns = 0
    member: Member

    def __init__(self, relay: Relay, terms: Subscribe, args: dict[str, Any], spaces: list[str]) -> None:
        self._relay, self._terms, self._kind = relay, terms, "query" if terms.query else "pattern"
        self._args = {name: value for name, value in args.items() if name not in ("id", "resume", "at")}
        self.spaces, self.sieves, self.forms, self.params = spaces, [], [], {}
        self.opening = Errand()
        self.errands: WeakKeyDictionary[Call, Errand] = WeakKeyDictionary()
        """By the call that waits for each. After a cut all are asked anew, so that updates keep their order."""
        self._waiting: list[Errand] = []
        self._task: asyncio.Task[None] | None = None
        self._classes: Classes = {}
        self._tap: Tap | None = None  # its own subscription upstream, unless it is local
        self._updates: list[Errand] = []  # those that are not yet finished
        self._coming: Query | None = None  # its query as it will be after those updates
        self._is_local = self._has_stopped = self._has_withheld = False

    @property
    def parameters(self) -> dict[str, Any]:
        """Its parameters, in their wire form."""
        return cast(dict[str, Any], self._args[self._kind][1])

    def begin(self, member: Member) -> None:
        """Ask upstream for its events."""
        self.member, self._task = member, self._relay.spawn(self._work())

    def ask(self, call: Call, errand: Errand) -> None:
        """Queue an update; or, without parameters, a wait for all that the root has sent so far."""
        self.errands[call] = errand
        self._waiting.append(errand)
        if errand.params is not None:
            self._updates.append(errand)
            self._anticipate()
        self._task = self._task or self._relay.spawn(self._work())

    def stop(self) -> None:
        self._has_stopped = True
        if self._task is not None:
            self._task.cancel()
        if self._tap is not None:
            self._tap.close()
        if self._is_local:
            self._relay.channel(self._terms.space).remove(self)
        del self.member  # a server seldom collects cycles
        self._task = self._tap = None

    def update(self, params: dict[str, Any]) -> None:
        """Take the new parameters. `_finish` has set the sieves already."""
        self.params = params

    def consider(self, event: Event, passed: Sequence[int], packet: Packet) -> Notice | None:
        """Pass an event on, unless an unfinished update rejects it: the subscriber would only discard it."""
        if self._coming is None or self._coming.accepts(event.row, Circumstances(event.time, event.kind)):
            return Notice(packet)
        self._has_withheld = True
        return None

    def hear(self, news: News, extra: dict[str, Any] | None) -> None:
        if not (self._has_stopped or any(row[4] and row[4].get("reply") for row in news.wire)):
            self.member.feed.offer(Notice(Packet(news.wire, news.cost), extra))

    def hear_of_gap(self, missed: int | None) -> None:
        if not self._has_stopped:
            self.member.feed.note(protocol.GAP, missed)

    def hear_of_end(self, tap: Tap, reason: str) -> None:
        self.expel(reason)

    def expel(self, reason: str) -> None:
        """End the subscription here, since upstream has."""
        if not self._has_stopped:
            self._relay.state.subscribers.expel(self.member, f"the relay's upstream has ended it: {reason}")

    def _anticipate(self) -> None:
        """Compile the unfinished updates, so that they narrow the subscription at once. Widening waits for the root."""
        self._coming = None
        if self._updates and self.sieves:
            changes = {name: value for errand in self._updates for name, value in (errand.params or {}).items()}
            with suppress(LindaError):  # its errand will say why
                self._coming = self._compile(self.parameters | changes)
        self.plain = self._coming is None

    async def _work(self) -> None:
        """Subscribe upstream, then do the errands. Queued updates go as one, or each alone if that is refused."""
        if not self.forms:
            await self._run([self.opening], self._open())
        while self._waiting:
            errands, self._waiting = self._waiting, []
            await self._run(errands, self._follow(errands))
        self._task = None

    async def _run(self, errands: list[Errand], work: Coroutine[Any, Any, Query | None]) -> None:
        query = refusal = None
        try:
            query = await work
        except LindaError as error:
            refusal = error
        if refusal and len(errands) > 1:
            for errand in errands:
                await self._run([errand], self._follow([errand]))
            return
        self._relay.upstream.later(self._terms.space, partial(self._finish, errands, query, refusal))

    async def _open(self) -> Query | None:
        """Join the summary and return the query, if the subscription is local. Otherwise open a tap of its own."""
        source, upstream = self._terms.query, self._relay.upstream
        if source is not None and not any(is_given(self._terms, option) for option in _FOR_THE_ROOT):
            if isinstance(source.where, dict) or parse_template(source.text, source.params, UNLIMITED).open:
                texts = await upstream.ask("advertised", {"space": self._terms.space})
                self._classes = {(each := parse_class(text, UNLIMITED)).label: each for text in texts}
            if _CONTEXT_FOR_THE_ROOT.isdisjoint((query := self._compile(self.parameters)).context):
                self._is_local = True
                await self._follow_summary(query, self.parameters)
                self.forms = [query.form.text]
                return query
        self._tap = Tap(upstream, self._args, self)
        self.forms = await self._tap.open()
        return None

    async def _follow(self, errands: list[Errand]) -> Query | None:
        """Do some errands upstream. Returns the new query, if they change a local subscription."""
        if not self.forms:
            raise self.opening.refusal or LindaError("the subscription was refused")
        changes = {name: value for errand in errands for name, value in (errand.params or {}).items()}
        params, query = self.parameters | changes, None
        if changes and self._tap is not None:
            await self._tap.update(changes)
        elif changes:
            await self._follow_summary(query := self._compile(params), params)
        text, _, where = self._args[self._kind]
        self._args[self._kind] = [text, params, where]
        if any(errand.params is None for errand in errands):
            await self._relay.upstream.catch_up(self._terms.space)
        return query

    def _compile(self, params: dict[str, Any]) -> Query:
        (text, _, where), limits = self._args["query"], self._relay.state.limits
        values = {name: cbor.unpack(value, limits) for name, value in params.items()}
        return make_query(text, where, values, limits, self._classes, events=True)

    async def _follow_summary(self, query: Query, params: dict[str, Any]) -> None:
        (text, _, where), kinds = self._args["query"], tuple(sorted(set(self._terms.on)))
        await self._relay.channel(self._terms.space).put(self, Want(Region(query, kinds), text, params, where, kinds))

    def _finish(self, errands: list[Errand], query: Query | None, refusal: LindaError | None) -> None:
        """Apply upstream's answer to some errands. This runs in the engine, after the events that came before it."""
        state = self._relay.state
        if query is not None and not self._has_stopped:
            self.sieves, self.off = [(self._terms.space, query)], query.off
            state.router.update(self.member.subscription, query.params)
        if self._updates:
            if refusal and self._has_withheld:
                self.hear_of_gap(None)
            self._updates = [errand for errand in self._updates if errand not in errands]
            self._has_withheld &= bool(self._updates) and not refusal
            self._anticipate()
        for errand in errands:
            errand.is_done, errand.refusal = True, errand.refusal or refusal
            if errand.params is not None and not (refusal or self._has_stopped):
                self.member.feed.note(protocol.VERSION_MARK, errand.version)
            state.waiters.announce(errand)


def is_given(terms: Subscribe, option: str) -> bool:
    """Whether a subscription has an option."""
    value = getattr(terms, option)
    return not (value is None or value is False or value in ((), []))
