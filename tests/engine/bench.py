"""An engine on a bench: a clock that moves when told to, a dict for a store, and clients that speak in frames."""

from collections import defaultdict
from itertools import count

from linda.engine.engine import Engine
from linda.engine.state.access import OPEN
from linda.engine.state.model import Connection
from linda.errors import error_from
from linda.limits import UNLIMITED, Limits
from linda.wire import cbor, protocol
from linda.wire.rows import rows_in

SPACE = "s"
_PATIENCE = 10_000  # steps of long work, after which a request is taken to hang


def query(text, where=None, **params):
    return [text, params, where]


def tuples_of(found):
    return [tuple(row[1]) for row in rows_in(found[1])] if found else []


def _carried(value):
    return cbor.loads(cbor.dumps(value), UNLIMITED)


class Bench:
    def __init__(self, max_memory=None, **limits):
        self.now = 1000.0
        self.max_memory = max_memory
        self.limits = Limits(**limits)
        self.store = {}
        self.callers = []
        self.engine = Engine(self.now, "bench", [], self.limits, max_memory)

    def caller(self, grant=OPEN):
        self.callers.append(Caller(self, f"caller{len(self.callers)}", grant))
        self.callers[-1].connect()
        return self.callers[-1]

    def deliver(self):
        batch = self.engine.drain()
        self.store |= {address: _carried(value) for address, value in batch.changes.records()}
        for caller in self.callers:
            for id, status, body in _carried(batch.replies.get(caller.connection, [])):
                if status == protocol.EVENTS:
                    caller.entries += body[2]
                elif status != protocol.NOTE:
                    caller.replies[id] = status, body

    def step(self):
        self.engine.advance(self.now)
        self.deliver()

    def finish(self):
        """Do all the long work, and say in how many slices."""
        slices = 0
        while self.engine.deadline <= self.now:
            self.step()
            slices += 1
        return slices

    def sleep(self, seconds):
        """Stop at each deadline on the way, as a punctual driver does. Long work gets one step at the end."""
        end = self.now + seconds
        clock = self.engine.state.clock
        while (deadline := min(clock.timers.next, clock.calendar.next - clock.skew + 1e-6)) < end:
            self.now = max(self.now, deadline)
            self.step()
        self.now = end
        self.step()

    def restart(self):
        runs = defaultdict(dict)
        for (scope, kind, key), value in self.store.items():
            if value is not None:
                runs[scope, kind][key] = _carried(value)
        records = [(scope, kind, list(run), list(run.values())) for (scope, kind), run in runs.items()]
        self.engine.close()
        self.engine = Engine(self.now, "bench", records, self.limits, self.max_memory)
        for caller in self.callers:
            caller.connect()


class Caller:
    def __init__(self, bench, name, grant=OPEN):
        self.bench, self.name, self.grant = bench, name, grant
        self.replies, self.entries = {}, []
        self._ids = count(1)
        self._acks = []

    def connect(self):
        self.connection = Connection(self.grant)
        return self.ask("hello", client=self.name, protocol=protocol.VERSION)

    def disconnect(self):
        self.bench.engine.disconnect(self.connection, self.bench.now)
        self.bench.deliver()

    def send(self, op, **args):
        return self.repeat(next(self._ids), op, args)

    def repeat(self, id, op, args):
        frame, self._acks = [self.connection.frames + 1, self._acks, [id, op, args]], []
        self.bench.engine.receive(self.connection, cbor.dumps(frame), self.bench.now)
        self.bench.deliver()
        return id

    def result(self, id):
        """The reply to a request, once any long work that it needs is done."""
        for _ in range(_PATIENCE):
            if id in self.replies or not self.bench.engine.state.clock.tasks:
                break
            self.bench.step()
        assert id in self.replies, "the request is still waiting"
        status, body = self.replies.pop(id)
        if status == protocol.FAILED:
            raise error_from(*body)
        assert status == protocol.DONE
        self._acks.append(id)
        return body

    def ask(self, op, **args):
        return self.result(self.send(op, **args))

    def begin(self):
        id = self.send("begin")
        self.result(id)
        return id

    def out(self, *tuples, **options):
        return self.ask("out", space=SPACE, tuples=tuples, **options)

    def wait(self, op, *queries, **options):
        return self.send(op, space=SPACE, queries=queries, **options)

    def take(self, *queries, **options):
        return tuples_of(self.result(self.wait("take", *queries, timeout=0, **options)))

    def contents(self):
        return tuples_of(self.result(self.wait("read", query("(?, ...)"), limit=1000, timeout=0)))
