"""Requests that wait, and which of them to run again when something changes.

A new row is put to the index of templates, so it meets only the waiters that it could satisfy: first all the
readers, then the takers from the longest-waiting on, for as long as it is still there. Any other reason to wait
is a topic, which whoever causes it announces.
"""

from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable
from itertools import count, filterfalse
from operator import attrgetter
from typing import NamedTuple

from linda.engine.state.model import Call, Outbox, Wait
from linda.engine.state.spaces import Spaces
from linda.events.durable import Backlog
from linda.events.requests import Address
from linda.events.router import Router
from linda.match.query_index import QueryIndex, accepting
from linda.match.row import Row
from linda.space.context import Context
from linda.space.memory import WAITER
from linda.space.multimap import unlist
from linda.space.space import Space
from linda.wire import protocol

ROOM = "room"

_TICKET = attrgetter("ticket")


class Queue(NamedTuple):
    """A topic that comes up when its space changes. Its calls run in turn, until one has to go on waiting."""

    space: str
    need: Hashable  # `ROOM`; or what the calls have in common, so that the first one's answer is that of them all


class Waiters:
    """The calls that could not finish. `retry` runs one again."""

    def __init__(
        self, context: Context, spaces: Spaces, router: Router, outbox: Outbox, retry: Callable[[Call], None]
    ) -> None:
        self._context, self._spaces, self._router, self._outbox, self._retry = context, spaces, router, outbox, retry
        self._observers, self._steps = context.observers, context.steps
        self.stalled: dict[Call, None] = {}
        """Those that were not ready, and wait for a task or for another node."""
        self._readers: dict[str, QueryIndex[Call]] = {}
        self._takers: dict[str, QueryIndex[Call]] = {}
        self._spare: deque[QueryIndex[Call]] = deque(maxlen=8)  # empty, but with the shapes last waited for
        self._topics: dict[Hashable, OrderedDict[Call, None]] = {}
        self._by_space: dict[str, dict[Call, None]] = context.observers.awaited
        self._queues: dict[str, dict[Queue, None]] = {}
        self._tickets = count(1)

    def on(self, space: str) -> list[Call]:
        """The calls that wait in a space."""
        return list(self._by_space.get(space, ()))

    def queued_with(self, topics: Iterable[Hashable]) -> list[Call]:
        """The calls in the queues among these topics."""
        return [call for topic in topics if type(topic) is Queue for call in self._topics.get(topic, ())]

    def park(self, call: Call, wait: Wait) -> None:
        """Keep a call until something that it waits for happens."""
        call.session.calls[call.id], call.wait, call.ticket = call, wait, next(self._tickets)
        memory = self._context.memory
        if memory.limit is not None:
            queries = [query for each in (wait, *wait.elsewhere) for query in (*each.reads, *each.takes)]
            compiled = sum(memory.cost_of_text(query.form.text, query.where) for query in queries)
            memory.charge(call, WAITER + memory.cost_of_request(call.args) + compiled)
        for each in (wait, *wait.elsewhere):
            self._file(call, each)

    def stall(self, call: Call) -> None:
        """Keep a call that was not ready."""
        call.session.calls[call.id], self.stalled[call] = call, None

    def end(self, call: Call) -> None:
        """Stop keeping a call, for whatever reason."""
        if call.session.calls.pop(call.id, None) is not None:
            self.stalled.pop(call, None)
            self._context.clock.timers.cancel(call.timer)
            wait, call.wait = call.wait, None
            if wait is not None:
                self._context.memory.free(call)
                for each in (wait, *wait.elsewhere):
                    self._unfile(call, each)

    def ask_again(self, call: Call) -> None:
        """End a call, and tell its client to send it again."""
        self.end(call)
        self._outbox.send(call.session.connection, call.id, protocol.AGAIN, None)

    def _file(self, call: Call, wait: Wait) -> None:
        self._by_space.setdefault(wait.space, {})[call] = None
        self._steps.left -= 2 * len(wait.topics)
        for indexes, queries in ((self._readers, wait.reads), (self._takers, wait.takes)):
            for query in queries:
                if wait.space not in indexes:
                    indexes[wait.space] = self._spare.pop() if self._spare else QueryIndex()
                indexes[wait.space].add(query, call)
        for topic in wait.topics:
            self._topics.setdefault(topic, OrderedDict())[call] = None
            if type(topic) is Queue:
                self._queues.setdefault(topic.space, {})[topic] = None
            elif type(topic) is Address:
                self._router.requests.attend(topic)

    def _unfile(self, call: Call, wait: Wait) -> None:
        self._steps.left -= len(wait.topics)
        for indexes, queries in ((self._readers, wait.reads), (self._takers, wait.takes)):
            for query in queries:
                index = indexes[wait.space]
                index.remove(query, call)
                if not index:
                    del indexes[wait.space]
                    if index.is_light:
                        self._spare.append(index)
        for topic in wait.topics:
            del self._topics[topic][call]
            if not self._topics[topic]:
                del self._topics[topic]
                if type(topic) is Queue:
                    unlist(self._queues, topic.space, topic)
                elif type(topic) is Address:
                    self._router.requests.leave(topic)
            elif topic == (wait.space, ROOM):
                self.announce(topic)  # the next writer may need less room than this one
        unlist(self._by_space, wait.space, call)

    def announce(self, topic: Hashable, space: str | None = None) -> None:
        """Have the calls that wait on a topic run again, before anyone else can use this space."""
        if topic in self._topics:
            self._observers.announced[topic] = space

    def takers_of(self, space: str, row: Row) -> list[Call]:
        """The calls that would take a row, in their turn."""
        index = self._takers.get(space)
        groups = index.candidates(row[1]) if index else []
        return sorted({call for query, calls in groups if query.accepts(row) for call in calls}, key=_TICKET)

    def publish(self) -> None:
        """Tell the subscriptions of the present unit's changes."""
        while self._observers.changes:
            self._router.announce(self._observers.changes.popleft())

    def notify(self) -> None:
        """Run the waiters that recent changes concern, and those that their changes concern in turn.

        Subscriptions hear of a change before any waiter can act on it, so that a cause comes before its effect.
        """
        observers = self._observers
        while observers.changes or observers.appeared or observers.announced:
            if observers.changes:
                self.publish()
            elif observers.appeared:
                self._tell(next(iter(observers.appeared)))
            else:
                self._serve_topic(*observers.announced.popitem())

    def _tell(self, name: str) -> None:
        appeared = self._observers.appeared.pop(name)
        appeared.sort()
        for indexes, serve in ((self._readers, self._serve_readers), (self._takers, self._serve_takers)):
            for row in appeared:
                if name not in indexes:
                    break
                self._steps.between(4, name)
                if name in indexes and (space := self._spaces.get(name)) and space.visible.has(row):
                    serve(space, row)
        if name in self._queues:
            self._serve_topic(Queue(name, ROOM), name)
            self._observers.announced.update(dict.fromkeys(self._queues.get(name, ()), name))

    def _serve_readers(self, space: Space, row: Row) -> None:
        for call in [call for calls in accepting(self._readers[space.name].candidates(row[1]), row) for call in calls]:
            self._wake(call, row, space.name)

    def _serve_takers(self, space: Space, row: Row) -> None:
        passed: set[Call] = set()  # takers that the row did not satisfy after all
        groups = accepting(self._takers[space.name].candidates(row[1]), row)
        while firsts := [first for calls in groups if (first := next(filterfalse(passed.__contains__, calls), None))]:
            passed.add(call := min(firsts, key=_TICKET))
            self._wake(call, row, space.name)
            if not space.visible.has(row):
                return
            self._steps.left -= len(groups) + len(passed) // 20

    def _serve_topic(self, topic: Hashable, space: str | None) -> None:
        if type(topic) is Backlog:
            self._steps.between(5, space)
            topic.pump()
            return
        if type(topic) is not Queue:
            for call in list(self._topics.get(topic, ())):
                self._wake(call, None, space)
            return
        while queue := self._topics.get(topic):
            self._wake(call := next(iter(queue)), None, topic.space)
            if call.wait is not None:
                return

    def _wake(self, call: Call, hint: Row | None, space: str | None) -> None:
        self._steps.between(20, space)
        if call.wait is not None:
            call.hint = hint
            self._retry(call)
            call.hint = None
