"""One run, decided by its seed: a storm of faults, a calm in which all waits end, an audit, and a search for leaks.

Each seed draws its own few workloads and kinds of fault. With all of them at once, the violent faults would hide the
subtle ones.
"""

from asyncio import CancelledError
from contextlib import suppress
from itertools import chain, count, product
from random import Random
from unittest.mock import patch

from linda import effort
from linda.engine.state.access import OPEN
from linda.engine.state.model import POOLS
from linda.space import steps
from linda.space.memory import SPACE
from linda.wire.rows import rows_in
from linda_client import OutcomeUnknown
from linda_client._api import consumer
from tests.simulation.audiences import AUDIENCES
from tests.simulation.clock import Clock
from tests.simulation.cluster import Cluster
from tests.simulation.faults import FAULTS, move
from tests.simulation.groups import GROUPS
from tests.simulation.jobs import JOBS
from tests.simulation.ledger import DID_NOT_HAPPEN
from tests.simulation.mending import MENDING
from tests.simulation.mixtures import MIXTURES
from tests.simulation.network import LIMITED
from tests.simulation.process import GRACE, Process
from tests.simulation.server import Server, Store
from tests.simulation.workloads import LEASES, WORKLOADS

_KINDS = WORKLOADS + AUDIENCES + MIXTURES + JOBS + GROUPS + MENDING
_PROCESSES = 3
_CLUSTERED = 0.4  # the share of the runs
_NOMAD = "nomad"  # a space that has a client's record, and goes on moving after the storm
_STORMS = [(3, 0.03), (3, 0.1), (3, 0.3), (12, 0.3)]  # seconds in all, and between faults; the last outlasts a grace
_FAULT_LENGTHS = [0.02] * 8 + [0.3] * 8 + [1.5] * 3 + [6, 15]  # about the offer, the grace, the leases and the pings
_AFTERMATH = 4 + GRACE + max(filter(None, LEASES))  # for a restarted server to give up on the dead
_SLICES = [(steps.SLICE, effort.CHUNK), (0, 1), (0, 1), (30, 2)]  # the small ones make ordinary requests pause
_PATIENCE = 60.0
_FORGOTTEN = 8 * 86_400.0  # by when the server has dropped all that it keeps for those who might return
_LASTING = "space", "group", "counter"  # the kinds of record that stay for as long as a space does


class World:
    def __init__(self, seed, only=None):
        self.random = Random(seed)
        self.clock = Clock()
        self.history = []
        self.answers = {}
        """The last result that an engine gave to each (client, call), whether or not it arrived."""
        self.refused = set()
        """Each (client, call) that an engine has refused, likewise."""
        self.reloads = 0
        """How often spaces have had to be loaded again, after a restart or a move."""
        self.skew = self.greatest_skew = self.clock_steps = 0
        self._slice, self._chunk = self.random.choice(_SLICES)
        self.store = Store()
        self.cluster = Cluster(self, self.random.randint(2, 3)) if self.random.random() < _CLUSTERED else None
        self.servers = self.cluster.nodes if self.cluster else [Server(self, "http://server")]
        kinds = [only] if only else self.random.sample(_KINDS, self.random.randint(1, 2))
        self.workloads = [kind(self) for kind in kinds]
        self.living, self.dead = [], []
        self._faults = self.random.sample(FAULTS, self.random.randint(2, len(FAULTS)))
        self._faults += [move] * len(self._faults) if self.cluster else []
        self._names = (f"p{number}" for number in count())
        self.stormy = self._serving = True
        self._actors = []
        self._faults_end = 0.0

    def run(self):
        with (
            patch.object(steps, "SLICE", self._slice),
            patch.object(effort, "CHUNK", self._chunk),
            patch.object(consumer, "monotonic", lambda: self.clock.now),
        ):
            try:
                self._each("prepare")
                self._storm()
                self._calm()
                self._each("audit")
                self._check_for_leaks()
            finally:
                self._kill_all()

    def note(self, *what):
        self.history.append((self.clock.now, *what))

    @property
    def wall(self):
        return self.clock.now + self.skew

    def set_skew(self, skew):
        self.skew, self.greatest_skew = skew, max(skew, self.greatest_skew)
        self.clock_steps += 1
        for server in self.servers:
            server.read_clock()

    def server_at(self, url):
        return next(server for server in self.servers if server.url == url)

    def replace(self, process):
        self._kill(process)
        self._hire()

    def handed_to_the_dead(self):
        """The tuples that were on their way to a caller when its process died."""
        calls = [(process.name, id) for process in self.dead for id in process.connection.in_doubt]
        return [tuple(row[1]) for found in filter(None, map(self.answers.get, calls)) for row in rows_in(found[1])]

    def _storm(self):
        for _ in range(_PROCESSES):
            self._hire()
        length, gap = self.random.choice(_STORMS)
        end = self.clock.now + length
        while self.clock.now < end:
            self.clock.run(self.random.expovariate(1 / gap))
            self._await_traffic()
            fault, process, seconds = map(self.random.choice, (self._faults, self.living, _FAULT_LENGTHS))
            self.note("FAULT", fault.__name__, process.name, seconds)
            fault(self, process, seconds)
            self._faults_end = max(self._faults_end, self.clock.now + seconds)

    def _await_traffic(self):
        """A fault finds more when it strikes in the middle of something."""
        quiet = len(self.history)
        self.clock.run(0.2, until=lambda: len(self.history) > quiet)
        self.clock.run(self.random.uniform(0, 0.01))

    def _calm(self):
        self.stormy = False
        self.clock.run(max(self._faults_end - self.clock.now, 0))
        self.note("the faults are over")
        for server in self.servers:
            server.failures = 0
        if self.cluster:
            self._keep_moving()
        self.clock.run(_AFTERMATH)
        self._finish(self._actors)
        self._each("drain")
        self.clock.run(1)  # for the last replies to reach their callers
        self._serving = False
        for process in self.living:
            for task in process.tasks:
                task.interrupt(CancelledError())
            self._finish(process.tasks)

    def _keep_moving(self):
        """In a living cluster some group is always on its way. That must hold up nothing in the others."""
        if self._serving:
            self.cluster.move(_NOMAD, self.random.choice(self.servers))
            self.clock.after(0.5, self._keep_moving)

    def _check_for_leaks(self):
        self.clock.run(2)  # for the last acknowledgements
        states = [server.engine.state for server in self.servers]
        for state, process in product(states, self.living):
            client = state.sessions[process.name]
            kept = {kind: list(getattr(client, kind)) for kind in ("calls", "offers", "outcomes", "transactions")}
            assert not any(kept.values()), f"leaked for {process.name}, which is idle: {kept}"
        for client, stream in chain.from_iterable(state.subscribers.streams.items() for state in states):
            assert client.connection is None or not stream._kept, (
                f"leaked for {client.name}, which has heard all: events"
            )
        self._kill_all()
        self.clock.run(_FORGOTTEN)
        for server, state in zip(self.servers, states, strict=True):
            subscribed = [*state.subscribers.streams, *state.subscribers.durables, *state.context.observers.watched]
            assert not subscribed, f"leaked from subscriptions: {subscribed}"
            assert not (state.outcomes.undoable or state.ephemeral.dormant or state.sessions.connected), (
                "leaked from clients"
            )
            server.checkpoint()
            leaked = state.memory.used - SPACE * len(state.spaces.keys() - POOLS)
            assert leaked == 0, f"leaked in memory: {leaked} bytes"
        records = [address for address in self.store.records if address[1] not in _LASTING]
        assert not records, f"leaked in the store: {records}"

    def _hire(self):
        process = self._start(self.random.choice([None, 30, 1]), self.random.choice([OPEN, LIMITED]))
        for workload in self.workloads:
            name = type(workload).__name__
            acting = self._repeat(workload.act, process, pace=0.6, wanted=lambda: self.stormy)
            self._actors.append(process.spawn(f"{name}.act", acting))
            if workload.serve:
                serving = self._repeat(workload.serve, process, pace=0.1, wanted=lambda: self._serving)
                process.spawn(f"{name}.serve", serving)

    async def _repeat(self, step, process, pace, wanted):
        while wanted():
            with suppress(CancelledError, OutcomeUnknown, *DID_NOT_HAPPEN):
                await process.sleep(self.random.uniform(0, pace))
                await step(process)

    def _each(self, step):
        """Run a step of every workload, in a process that meets no faults."""
        process = self._start(reconnect=None)
        if self.cluster and step == "prepare":
            self._finish([process.spawn(_NOMAD, process.client.space(_NOMAD).out("tent", ttl=0))])
        self._finish([process.spawn(f"{type(w).__name__}.{step}", getattr(w, step)(process)) for w in self.workloads])
        self._kill(process)

    def _finish(self, tasks):
        ended = self.clock.run(_PATIENCE, until=lambda: all(task.done for task in tasks))
        assert ended, f"still waiting: {[task.name for task in tasks if not task.done]}"

    def _start(self, reconnect, grant=OPEN):
        self.living.append(Process(self, next(self._names), reconnect, grant))
        return self.living[-1]

    def _kill(self, process):
        self.living.remove(process)
        self.dead.append(process)
        process.kill()

    def _kill_all(self):
        for process in list(self.living):
            self._kill(process)
