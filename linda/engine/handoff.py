"""In a cluster: taking causal groups over from other nodes, and handing them off.

All that is durable about a group is in records of its own spaces. So its old owner drops it without a word to the
journal, and the new one recovers it. What is not durable is asked for again: waiting requests are told to repeat, and
subscribers to subscribe anew.

Whatever here grows with the groups or with the node may pause, and so is run by `Engine.perform`. A move locks the
groups that move, and no session: their clients go on with their other spaces.
"""

from collections.abc import Collection, Iterable
from typing import Any

from linda import effort
from linda.engine.engine import Engine
from linda.engine.recovery import recover
from linda.engine.routing import ClusterPlacement
from linda.engine.sessions import offers, transactions
from linda.engine.state.model import POOLS, Session
from linda.engine.state.state import State
from linda.engine.state.subscribers import Member
from linda.space.records import Runs
from linda.wire import protocol
from linda.wire.names import principal


class Mover:
    """What a node does to its engine, and asks of it."""

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.state.placement, ClusterPlacement)
        self.engine, self._state, self.placement = engine, engine.state, engine.state.placement
        self._totals = {"tuples": 0, "written": 0, "waiters": 0}

    def number_from(self, seq: int) -> None:
        """Use only seqs above this. They must rise within a space wherever it goes, and no two nodes may share one."""
        self._state.context.last_seq = max(self._state.context.last_seq, seq)

    def adopt(self, spaces: Collection[str], runs: Runs, seq: int) -> None:
        """Take over some groups, from their records. None is served until all are whole."""
        state, arrived = self._state, set(spaces)
        self._claim(spaces)
        self.number_from(seq)
        for session in recover(state, runs):
            state.steps.between(len(session.outcome_places))
            if session.connection is not None and not session.gone:
                self.engine.dispatcher.rewrite(session)  # it may have come back before its group did
                if outcomes := [id for id, place in session.outcome_places.items() if principal(place) in arrived]:
                    # Their acknowledgements may have gone to the former owner, too late.
                    self._send_roster(session, self.placement.roster | {"outcomes": outcomes})
        state.waiters.notify()
        for space in spaces:
            if space not in self.placement.owned:
                state.steps.between(5)
                self.placement.serve(sorted(self.group_of(space) & arrived))

    def hand_off(self, spaces: Collection[str]) -> set[str]:
        """Drop the groups of these spaces, which another node is to have. Returns all their spaces."""
        state, leaving = self._state, set[str]()
        self._claim(spaces)
        for space in spaces:
            if space not in leaving:
                leaving.update(state.groups.members(space))
        if not leaving:
            return leaving
        self.placement.owned -= leaving
        with state.context.journal.suspended():
            _drop(state, leaving)
            state.groups.discard(leaving)
        return leaving

    def group_of(self, space: str) -> set[str]:
        """The spaces of a space's group."""
        return set(self._state.groups.members(space))

    def retry_stalled(self) -> None:
        """Run again the requests that waited for the node."""
        with self.placement.quietly():
            self.engine.dispatcher.retry_stalled()

    def publish_roster(self, node: str, nodes: list[str], time: float) -> None:
        """Note the cluster's nodes, and tell the clients if they have changed."""
        former, self.placement.roster = self.placement.roster, {"node": node, "nodes": nodes, "time": time}
        for session in self._state.sessions.values() if nodes != former["nodes"] else ():
            self._send_roster(session, self.placement.roster)

    def vacant(self) -> set[str]:
        """The owned spaces in which there is nothing and nobody: they were only read, or have been dropped."""
        state = self._state
        uses = state.spaces, state.spaces.annexes, state.groups, state.evals.by_space
        vacant = {
            space
            for space in effort.each([*self.placement.owned])
            if not (any(space in use for use in uses) or state.subscribers.spanning(space))
        }
        if vacant:
            vacant.difference_update(_principals([*state.context.observers.awaited, *state.ephemeral.dormant]))
            for session in [*state.sessions.values()]:
                places = [*session.stored, *(call.place for call in session.calls.values())]
                vacant.difference_update(_principals(places))
                effort.spend(2 + min(len(places), effort.CHUNK))
        return vacant

    def lightest_first(self) -> list[str]:
        """The groups' names, by size. Those with subscribers come last."""
        state, name_of = self._state, self._state.groups.name_of
        sizes = dict.fromkeys(map(name_of, effort.each([*self.placement.owned])), 0)
        for space in effort.each([*state.spaces.values()]):
            if (name := name_of(space.name)) in sizes:
                sizes[name] += space.size
        watched = set(map(name_of, effort.each([*state.context.observers.watched])))
        return sorted(sorted(sizes, key=sizes.__getitem__), key=watched.__contains__)

    def measure(self) -> None:
        """Add up those figures of `load` that take a look at every space or session."""
        tuples = written = 0
        for space in effort.each([*self._state.spaces.values()]):
            if space.name not in POOLS:
                tuples, written = tuples + space.size, written + space.written
        waiters = sum(len(session.calls) for session in effort.each([*self._state.sessions.values()], 0.2))
        self._totals = {"tuples": tuples, "written": written, "waiters": waiters}

    def load(self) -> dict[str, Any]:
        """The figures that other nodes and operators see of this one. It costs nothing, so a renewal can ask."""
        groups = self._state.groups
        count = max(len(self.placement.owned) - len(groups) + groups.count, 0)  # it is low while groups move
        return {"groups": count, **self._totals, "clients": self._state.sessions.connected}

    def _claim(self, spaces: Iterable[str]) -> None:
        for space in spaces:
            self._state.steps.claim(space)

    def _send_roster(self, session: Session, roster: dict[str, Any]) -> None:
        self._state.outbox.send(session.connection, protocol.NO_CALL, protocol.ROSTER, roster)


def _principals(names: list[str]) -> Iterable[str]:
    return map(principal, effort.each(names, 0.5))


def _among(names: Iterable[str], leaving: set[str]) -> list[str]:
    """Those of these names that go with the spaces that are leaving. They are copied before any pause."""
    return [name for name in effort.each([*names], 0.5) if principal(name) in leaving]


def _drop(state: State, leaving: set[str]) -> None:
    """What all groups share is looked through once, however many are leaving."""
    spaces = sorted(leaving)
    for space in effort.each(spaces):
        _unsubscribe(state, space)
    for name in _among(state.context.observers.awaited, leaving):
        for call in state.waiters.on(name):
            if call.wait is not None:
                state.waiters.ask_again(call)
            effort.spend(15)
    for session in [*state.sessions.values()]:
        _part_with(state, session, leaving)
    for name in _among(state.ephemeral.dormant, leaving):
        state.ephemeral.drop_in(name)
    for pool in filter(None, map(state.spaces.get, POOLS)):
        for row in effort.each([row for shelf in pool.shelves for row in shelf.rows], 0.5):
            if principal(row[1][0]) in leaving and (found := pool.locate(row[0])):
                pool.remove([found[0]], found[1])
                effort.spend(10)
    for space in spaces:
        for run in effort.each([*state.evals.by_space.get(space, ())], 3):
            state.evals.remove(run)
        for each in filter(None, map(state.spaces.get, [space, *state.spaces.annexes.get(space, ())])):
            state.schedules.clear_space(each.name)
            state.spaces.remove(each)
        effort.spend(25)


def _unsubscribe(state: State, space: str) -> None:
    """Subscribers go first, or they would be told that their durable subscriptions have ended."""
    subscribers = state.subscribers
    for who in sorted(subscribers.spanning(space), key=lambda who: not isinstance(who, Member)):
        if who in subscribers.spanning(space):
            if isinstance(who, Member):
                subscribers.leave(who)
                who.feed.stream.add([protocol.LEFT, who.feed.id, None])
            else:
                subscribers.discard(who.subscription.terms.space, who.subscription.terms.stored_as or "")
        effort.spend(30)


def _part_with(state: State, session: Session, leaving: set[str]) -> None:
    """The session is not locked, so whatever is found in it may be gone after a pause."""
    for call in effort.each([*session.calls.values()], 2):
        if principal(call.place) in leaving and session.calls.get(call.id) is call:
            state.waiters.ask_again(call)
    for id, offer in list(session.offers.items()):
        if any(principal(space.scope_of(rows[0])) in leaving for space, rows in offer.rows):
            offers.withdraw(state, session, id)
    for tx in list(session.transactions.values()):
        if principal(tx.place) in leaving and tx.id in session.transactions:
            transactions.abort(state, tx)
            effort.spend(40)
    for outcomes in effort.chunks([*session.outcome_places.items()], 2):
        state.outcomes.forget(session, [id for id, place in outcomes if principal(place) in leaving])
    session.stored.difference_update(_among(session.stored, leaving))
    effort.spend(5)
