"""What a node of a cluster does to its engine: it moves groups in and out, and says where the others are."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from linda.engine import eviction, recovery
from linda.engine.engine import Engine
from linda.wire import protocol
from linda.wire.names import principal


class Mover:
    def __init__(self, engine: Engine) -> None:
        assert engine.state.placement is not None
        self.engine, self._state, self.placement = engine, engine.state, engine.state.placement

    def number_from(self, seq: int) -> None:
        """Seqs must rise within a space wherever it goes, and two nodes must never use the same."""
        self._state.commons.last_seq = max(self._state.commons.last_seq, seq)

    def adopt(self, spaces: Collection[str], records: recovery.Records, seq: int) -> None:
        self.placement.owned.update(spaces)
        self.number_from(seq)
        recovery.recover(self._state, records)
        arrived = set(spaces)
        for client in self._state.clients.values():
            if client.link is not None and not client.gone:
                self.engine.revive(client)  # it may have come back before its group did
                if outcomes := [id for id, scope in client.filed.items() if principal(scope) in arrived]:
                    # Their acknowledgements may have gone to the former owner, too late.
                    roster = self.placement.roster | {"outcomes": outcomes}
                    self._state.send(client, protocol.NO_CALL, protocol.ROSTER, roster)
        self._state.waiting.settle()
        for space in spaces:
            for stray in self.placement.pick_up(space):
                self.engine.resubmit(stray)

    def group_of(self, space: str) -> set[str]:
        return set(self._state.groups.members(space))

    def evict(self, group: set[str]) -> None:
        self.placement.owned -= group
        eviction.evict(self._state, group)
        self._state.waiting.settle()

    def redirect(self, space: str, url: str) -> None:
        for stray in self.placement.redirect(space):
            self._state.replies.setdefault(stray.link, []).append([stray.id, protocol.MOVED, url])

    def retry_stalled(self) -> None:
        with self.placement.quietly():
            self.engine.retry_stalled()

    def publish_roster(self, node: str, nodes: list[str], time: float) -> None:
        former, self.placement.roster = self.placement.roster, {"node": node, "nodes": nodes, "time": time}
        if nodes != former["nodes"]:
            for client in self._state.clients.values():
                self._state.send(client, protocol.NO_CALL, protocol.ROSTER, self.placement.roster)

    def vacant(self) -> set[str]:
        """The owned spaces in which there is nothing and nobody: they were only read, or have been dropped."""
        state = self._state
        used = {*state.spaces, *state.commons.awaited, *state.commons.watched, *state.sleepers}
        used.update(state.groups.names(), state.evals.spaces())
        for client in state.clients.values():
            used.update(client.stored, (call.place for call in client.calls.values()))
        for members in state.subscribers.members.values():
            for member in members.values():
                used.update([member.subscription.terms.space, *member.subscription.interest.spaces])
        return self.placement.owned - set(map(principal, used))

    def lightest_first(self) -> list[str]:
        """The groups' names. Those with subscribers come last."""
        groups, sizes = self._state.groups, Counter[str]()
        for space in self._state.spaces.values():
            sizes[groups.name_of(space.name)] += space.size
        watched = set(map(groups.name_of, self._state.commons.watched))
        names = set(map(groups.name_of, self.placement.owned))
        return sorted(names, key=lambda name: (name in watched, sizes[name], name))

    def load(self) -> dict[str, Any]:
        state = self._state
        spaces = [space for name, space in state.spaces.items() if principal(name)]
        return {
            "groups": len(set(map(state.groups.name_of, self.placement.owned))),
            "tuples": sum(space.size for space in spaces),
            "written": sum(space.written for space in spaces),
            "waiters": sum(len(client.calls) for client in state.clients.values()),
            "clients": sum(client.link is not None for client in state.clients.values()),
        }
