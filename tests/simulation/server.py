"""The real engine, driven by the rules of `linda.server.hub`, over a store that can fail."""

from functools import partial
from math import inf

from linda.engine.engine import Engine
from linda.errors import StoreError
from linda.limits import DEFAULT_LIMITS, UNLIMITED
from linda.wire import cbor, protocol
from linda.wire.names import principal
from tests.simulation.recount import check_keys, check_memory

AMPLE = 2**40  # bytes; never reached, but only under a limit does the engine weigh what it keeps
_PAUSE = 0.002  # seconds, on average, for which others have their turn
_RECOUNT_EVERY = 7  # batches


class Store:
    def __init__(self):
        self.records = {}

    def commit(self, changes):
        for address, value in changes.records():
            if value is None:
                self.records.pop(address, None)
            else:
                self.records[address] = cbor.dumps(value)

    def load(self, spaces=None):
        return [
            (scope, kind, [key], [cbor.loads(data, UNLIMITED)])
            for (scope, kind, key), data in self.records.items()
            if spaces is None or principal(scope) in spaces
        ]


class Server:
    def __init__(self, world, url):
        self._world, self._clock, self._random = world, world.clock, world.random
        self.url, self.store = url, world.store
        self.engine = None
        self.failures = 0
        """How many of the next commits report a failure."""
        self._memory = AMPLE
        self._wires = {}
        self._committing = None
        self._batches = 0
        self._alarm_at = inf
        self._commit_time = self._random.choice([0.001, 0.01, 0.05])
        self._start({})

    @property
    def is_committed(self):
        return self._committing is None and not self.engine.needs_commit and not self.engine.state.steps.paused

    def accept(self, wire):
        if self.engine is not None:
            self._wires[wire.connection] = wire
        return self.engine is not None

    def receive(self, wire, data):
        if wire.connection in self._wires:
            self.engine.receive(wire.connection, data, self._clock.now)
            self._flush()

    def disconnect(self, wire):
        if self._wires.pop(wire.connection, None):
            self.engine.disconnect(wire.connection, self._clock.now)
            self._flush()

    def act(self, change, *args):
        if self.engine is not None:
            self.engine.advance(self._clock.now)
            self.engine.perform(partial(change, *args))
            self._flush()

    def read_clock(self):
        if self.engine is not None:
            self.engine.set_clock(self._clock.now, self._world.wall)
            self._flush()

    def limit_memory(self, full):
        if self.engine is not None:
            self._memory = self.engine.state.memory.used if full else AMPLE
            self.engine.state.memory.limit = self._memory
        elif not full:
            self._memory = AMPLE

    def crash(self, downtime):
        if self.engine is not None:
            self._stop(downtime, refusals={}, lands=self._random.random() < 0.5)

    def checkpoint(self):
        """Store the changes that were waiting to ride on a later commit."""
        batch = self._drain(everything=True)
        self.store.commit(batch.changes)
        self._deliver(batch)

    def _make_engine(self, records, placement=None):
        return Engine(self._clock.now, "store", records, DEFAULT_LIMITS, self._memory, placement, self._world.wall)

    def _load(self):
        self.engine = self._make_engine(self.store.load())

    def _start(self, refusals):
        self._world.note(self.url, "starts")
        self._load()
        self.engine.dispatcher.refusals = refusals
        self._flush()

    def _stop(self, downtime, refusals, lands):
        self._world.reloads += 1
        if self._committing is not None and lands:
            self._world.note("the commit in flight lands")
            self.store.commit(self._committing.changes)
        for wire in self._wires.values():
            wire.down.close()
        self.engine.close()
        self.engine, self._wires, self._committing, self._alarm_at = None, {}, None, inf
        self._clock.after(downtime, self._start, refusals)

    def _flush(self):
        if self._committing is None:
            needs_commit = self.engine.needs_commit
            batch = self._drain(everything=self._random.random() < 0.1)
            if needs_commit:
                self._committing = batch
                self._clock.after(self._random.uniform(0, self._commit_time), self._end_commit, batch)
            else:
                self.store.commit(batch.changes)  # those that could wait, which the hub stores now and then
                self._deliver(batch)
        deadline = self.engine.deadline
        if self.engine.state.steps.paused:
            deadline += self._random.expovariate(1 / _PAUSE)
        if deadline < self._alarm_at:
            self._alarm_at = deadline
            self._clock.at(deadline, self._ring, deadline)

    def _drain(self, everything):
        batch = self.engine.drain(everything)
        self._batches += 1
        if self._batches % _RECOUNT_EVERY == 0 and not self.engine.state.steps.paused:
            check_memory(self.engine)
            check_keys(self.engine)
        for connection, replies in batch.replies.items():
            for id, status, body in replies:
                self._world.note(self.url, "answers", connection.session and connection.session.id, id, status, body)
                if status == protocol.DONE:
                    self._world.answers[connection.session.id, id] = body
                elif status == protocol.FAILED and id:
                    self._world.refused.add((connection.session.id, id))
        return batch

    def _ring(self, deadline):
        if deadline == self._alarm_at:
            self._alarm_at = inf
            self.engine.advance(self._clock.now)
            self._flush()

    def _end_commit(self, batch):
        if batch is not self._committing:
            return
        if self.failures:
            self.failures -= 1
            self._world.note("a commit fails", batch.effects)
            refusals = self.engine.dispatcher.refusals | dict.fromkeys(batch.effects, StoreError("the disk is full"))
            self._stop(self._random.uniform(0, 0.1), refusals, lands=self._random.random() < 0.5)
            return
        self.store.commit(batch.changes)
        self._committing = None
        self._deliver(batch)
        self._flush()

    def _deliver(self, batch):
        for connection, replies in batch.replies.items():
            if wire := self._wires.get(connection):
                wire.reply(cbor.dumps(replies))
        for connection in batch.cut:
            if wire := self._wires.pop(connection, None):
                wire.down.close()
