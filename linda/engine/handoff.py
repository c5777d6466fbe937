"""In a cluster: taking causal groups over from other nodes, and handing them off.

All that is durable about a group is in records of its own spaces. So its old owner drops it without a word to the
journal, and the new one recovers it. What is not durable is asked for again: waiting requests are told to repeat, and
subscribers to subscribe anew.
"""

from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

from linda.engine.engine import Engine
from linda.engine.recovery import recover
from linda.engine.routing import ClusterPlacement
from linda.engine.sessions import offers, transactions
from linda.engine.state.model import POOLS, Session
from linda.engine.state.state import State
from linda.space.records import Runs
from linda.wire import protocol
from linda.wire.names import principal

Inside = Callable[[str], bool]


class Mover:
    """What a node does to its engine, and asks of it."""

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.state.placement, ClusterPlacement)
        self.engine, self._state, self.placement = engine, engine.state, engine.state.placement

    def number_from(self, seq: int) -> None:
        """Use only seqs above this. They must rise within a space wherever it goes, and no two nodes may share one."""
        self._state.context.last_seq = max(self._state.context.last_seq, seq)

    def adopt(self, spaces: Collection[str], runs: Runs, seq: int) -> None:
        """Take over some groups, from their records."""
        self._claim(spaces)
        self.placement.owned.update(spaces)
        self.number_from(seq)
        recover(self._state, runs)
        arrived = set(spaces)
        for session in self._state.sessions.values():
            if session.connection is not None and not session.gone:
                self.engine.dispatcher.rewrite(session)  # it may have come back before its group did
                if outcomes := [id for id, place in session.outcome_places.items() if principal(place) in arrived]:
                    # Their acknowledgements may have gone to the former owner, too late.
                    self._send_roster(session, self.placement.roster | {"outcomes": outcomes})
        self._state.waiters.notify()
        for space in spaces:
            self.placement.serve(space)

    def hand_off(self, group: set[str]) -> None:
        """Drop a group that another node is to have."""
        self._claim(group)
        self.placement.owned -= group
        with self._state.context.journal.suspended():
            _drop(self._state, lambda space: principal(space) in group)
            self._state.groups.discard(group)
        self._state.waiters.notify()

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
        state, observers = self._state, self._state.context.observers
        used = {*state.spaces, *observers.awaited, *observers.watched, *state.ephemeral.dormant}
        used.update(state.groups.names(), (space for space, _ in state.evals))
        for session in state.sessions.values():
            used.update(session.stored, (call.place for call in session.calls.values()))
        for members in state.subscribers.members.values():
            for member in members.values():
                used.update([member.subscription.terms.space, *member.subscription.interest.spaces])
        return self.placement.owned - set(map(principal, used))

    def lightest_first(self) -> list[str]:
        """The groups' names, by size. Those with subscribers come last."""
        groups, sizes = self._state.groups, Counter[str]()
        for space in self._state.spaces.values():
            sizes[groups.name_of(space.name)] += space.size
        watched = set(map(groups.name_of, self._state.context.observers.watched))
        names = set(map(groups.name_of, self.placement.owned))
        return sorted(names, key=lambda name: (name in watched, sizes[name], name))

    def load(self) -> dict[str, Any]:
        """The figures that other nodes and operators see of this one."""
        state = self._state
        spaces = [space for name, space in state.spaces.items() if principal(name)]
        return {
            "groups": len(set(map(state.groups.name_of, self.placement.owned))),
            "tuples": sum(space.size for space in spaces),
            "written": sum(space.written for space in spaces),
            "waiters": sum(len(session.calls) for session in state.sessions.values()),
            "clients": state.sessions.connected,
        }

    def _claim(self, spaces: Collection[str]) -> None:
        for space in spaces:
            self._state.steps.claim(space)

    def _send_roster(self, session: Session, roster: dict[str, Any]) -> None:
        self._state.outbox.send(session.connection, protocol.NO_CALL, protocol.ROSTER, roster)


def _drop(state: State, inside: Inside) -> None:
    spaces, subscribers = [space for name, space in state.spaces.items() if inside(name)], state.subscribers
    for member in [member for members in subscribers.members.values() for member in members.values()]:
        if inside(member.subscription.terms.space):
            subscribers.leave(member)
            member.feed.stream.add([protocol.LEFT, member.feed.id, None])
    for name, durable in list(subscribers.durables):
        if inside(name):
            subscribers.discard(name, durable)
    for call in [call for name in filter(inside, state.context.observers.awaited) for call in state.waiters.on(name)]:
        if call.wait is not None:
            state.waiters.ask_again(call)
    for session in state.sessions.values():
        _part_with(state, session, inside)
    for name in list(filter(inside, state.ephemeral.dormant)):
        state.ephemeral.drop_in(name)
    for run in [run for run in state.evals.values() if inside(run.space)]:
        state.evals.remove(run)
    for pool in filter(None, map(state.spaces.get, POOLS)):
        for shelf in pool.shelves:
            if rows := [row for row in shelf.rows if inside(row[1][0])]:
                pool.remove(rows, shelf)
    for space in spaces:
        if space.name in state.spaces:
            state.spaces.remove(space)


def _part_with(state: State, session: Session, inside: Inside) -> None:
    for call in list(session.calls.values()):
        if inside(call.place):
            state.waiters.ask_again(call)
    for id, offer in list(session.offers.items()):
        if any(inside(space.scope_of(rows[0])) for space, rows in offer.rows):
            offers.withdraw(state, session, id)
    for tx in list(session.transactions.values()):
        if inside(tx.place):
            transactions.abort(state, tx)
    state.outcomes.forget(session, [id for id, place in session.outcome_places.items() if inside(place)])
    session.stored = {place for place in session.stored if not inside(place)}
