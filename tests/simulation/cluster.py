"""Nodes that share one store, and move groups by the rules of `linda.cluster.node`. A dict is their registry."""

from itertools import count

from linda.engine.handoff import Mover
from linda.engine.routing import ClusterPlacement
from linda.engine.state.placement import Directory
from linda.store.store import SEQ_BITS
from linda.wire import cbor
from linda.wire.names import principal
from tests.simulation.server import Server

_ROUND = 0.03  # seconds, at most, before a node attends to what its engine needs
_LEASE = 1.0  # seconds after which a node that is down drops out of the roster


class Node(Server):
    def __init__(self, world, url, cluster):
        self._cluster, self._wanted = cluster, False
        super().__init__(world, url)

    def _load(self):
        self.engine = self._make_engine([], ClusterPlacement(self._wake))
        self.mover = Mover(self.engine)
        self.mover.placement.roster["node"] = self.url
        self.mover.number_from(next(self._cluster.numbers) << SEQ_BITS)
        self._cluster.join(self)

    def _stop(self, downtime, refusals, lands):
        """PostgreSQL's store asks until it knows whether a commit landed, and refuses only one that did not."""
        self._cluster.bury(self, drops_out=downtime > _LEASE)
        super()._stop(downtime, refusals, lands and not refusals)

    def _wake(self):
        if not self._wanted:
            self._wanted = True
            self._clock.after(self._random.uniform(0, _ROUND), self._round)

    def _round(self):
        self._wanted = False
        if self.engine is None:
            return
        placement, cluster = self.mover.placement, self._cluster
        for space in list(placement.unrouted):
            if (owner := cluster.assign(space)) not in (None, self):
                self.act(self.mover.placement.redirect, space, owner.url)
        for home in sorted(placement.wanted):
            for space in sorted(placement.wanted.pop(home) - placement.owned):
                if not home or home in placement.owned:
                    cluster.move(space, self)
        if placement.wants_directory:
            placement.wants_directory, placement.listing = False, cluster.directory()
        self.act(self.mover.retry_stalled)
        if placement.unrouted or self.engine.state.waiters.stalled:
            self._wake()


class Cluster:
    def __init__(self, world, size):
        self._world, self._clock, self._random = world, world.clock, world.random
        self.numbers = count(1)
        self.owners = {}
        """By space: its node, or None while it is between two."""
        self._roster = []
        self.nodes = []
        for number in range(size):
            self.nodes.append(Node(world, f"http://node-{number}", self))

    def join(self, node):
        self._publish({*self._roster, node})

    def bury(self, node, drops_out):
        if orphans := {space for space, owner in self.owners.items() if owner is node}:
            self.owners |= dict.fromkeys(orphans)
            self._clock.after(_LEASE if drops_out else 0.2, self._share_out, orphans)
        if drops_out:
            self._clock.after(_LEASE, self._publish, None, node)

    def assign(self, space):
        if space not in self.owners:
            self.move(space, self._random.choice(self.nodes))
        return self.owners[space]

    def move(self, space, heir):
        if space not in self.owners:
            self.owners[space] = None
            self._load({space}, heir)
        elif (owner := self.owners[space]) not in (None, heir) and not owner.engine.state.steps.paused:
            group = owner.mover.group_of(space)
            self._world.note(owner.url, "gives", sorted(group), "to", heir.url)
            self._world.reloads += 1
            self.owners |= dict.fromkeys(group)
            owner.act(owner.mover.hand_off, group)
            self._give(group, owner, owner.engine, heir)

    def directory(self):
        spaces = [scope for scope, kind, _ in self._world.store.records if kind == "space"]
        return Directory(self._clock.now, spaces, self._groups())

    def _groups(self):
        records = self._world.store.records
        return {address[0]: cbor.loads_trusted(data) for address, data in records.items() if address[1] == "group"}

    def _give(self, group, owner, engine, heir):
        if owner.engine is not engine:
            self._share_out(group)  # what held the group together may have been lost with its owner
        elif owner.is_committed:
            owner.checkpoint()
            self._clock.after(self._random.uniform(0, _ROUND), self._load, group, heir)
        else:
            self._clock.after(0.002, self._give, group, owner, engine, heir)

    def _share_out(self, spaces):
        names, groups = self._groups(), {}
        for space in sorted(spaces):
            groups.setdefault(names.get(principal(space), space), set()).add(space)
        for group in groups.values():
            self._load(group, self._random.choice(self.nodes))

    def _load(self, group, heir):
        if heir.engine is None:
            self._clock.after(_ROUND, self._load, group, self._random.choice(self.nodes))
        else:
            self.owners |= dict.fromkeys(group, heir)
            records = self._world.store.load(group)
            heir.act(heir.mover.adopt, sorted(group), records, next(self.numbers) << SEQ_BITS)

    def _publish(self, nodes, without=None):
        self._roster = sorted(nodes or set(self._roster) - {without}, key=lambda node: node.url)
        urls, time = [node.url for node in self._roster], next(self.numbers)
        for node in self._roster:
            node.act(node.mover.publish_roster, node.url, urls, time)
