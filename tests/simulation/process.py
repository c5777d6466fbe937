"""A client's process: the real asyncio API and protocol, on a simulated connection. It can freeze or die."""

from contextlib import suppress

from linda_client import aio
from linda_client._callbacks.runners import Callbacks
from linda_client._io.settings import make_settings
from linda_client._protocol.router import Open, Router
from linda_client._protocol.session import Call, ClientSession, settle, settle_step
from linda_client._warnings import Warner
from tests.simulation.clock import Pause, Task
from tests.simulation.ledger import Mishap
from tests.simulation.network import Wire

GRACE = 2.0
_SCHEDULING = 0.005  # a task wakes a little after its reply, so that a cancellation can come between


class Killed(BaseException):
    """Unwinds the tasks of a dead process, which by then can send nothing."""


class Process:
    def __init__(self, world, name, reconnect, grant):
        self.world, self.name, self.grant = world, name, grant
        self.alive = True
        self.tasks = []
        self._backlog = None  # while it is frozen: what it will do when it thaws
        self.connection = Connection(self, reconnect)
        self.client = aio.Client(
            make_settings("http://127.0.0.1:1", None, name, reconnect, GRACE, "websocket"), self.connection
        )

    def do(self, action, *args):
        if self._backlog is not None:
            self._backlog.append((action, args))
        elif self.alive:
            action(*args)

    def after(self, seconds, action, *args):
        self.world.clock.after(seconds, self.do, action, *args)

    def sleep(self, seconds):
        return Pause(lambda resume: self.after(seconds, resume))

    def spawn(self, name, coroutine):
        async def mortal():
            with suppress(Killed):
                await coroutine

        task = Task(f"{name} in {self.name}", mortal())
        self.tasks.append(task)
        task.start()
        return task

    def freeze(self, seconds):
        if self._backlog is None:
            self._backlog = []
            self.world.clock.after(seconds, self._thaw)

    def kill(self):
        self.alive = False
        self.connection.die()
        for task in self.tasks:
            task.interrupt(Killed())

    def _thaw(self):
        backlog, self._backlog = self._backlog, None
        for action, args in backlog:
            self.do(action, *args)


class SimulatedCallbacks(Callbacks):
    """Runs callbacks as `TaskCallbacks` does. Only a `Mishap` fails an attempt; any other error fails the run."""

    def __init__(self, process, inbox):
        super().__init__(inbox)
        self._process = process

    def _start(self):
        self._process.after(0, lambda: Task("callbacks", self._work()).start())

    async def _work(self):
        turn = None
        while job := self._next(turn):
            turn, consumer = job
            if run := consumer.begin_callback():
                callback, event, delivery = run
                try:
                    await callback(event)
                except Mishap as mishap:
                    consumer.end_callback(delivery, None, mishap)
                else:
                    consumer.end_callback(delivery, None, None)


class Connection:
    """What `AwaitingConnection` is to asyncio and a socket, this is to the clock and its wires."""

    def __init__(self, process, reconnect):
        self.process = process
        self._world, self._clock = process.world, process.world.clock
        self.session = ClientSession(process.name, process.name, reconnect, GRACE, self._clock.now)
        self.router, self.by_session = Router(self.session), {}
        self.warner = Warner()
        self.callbacks = SimulatedCallbacks(process, self.session.inbox)
        self.closed = self.unwanted = False
        self.in_doubt = set()
        """After its death: the takes whose results no caller had got, and that it had not seen undone."""
        self._takes = set()
        NodeConnection(self, self.session, self._world.random.choice(self._world.servers).url)

    @property
    def wires(self):
        return [wire for session in self.router.sessions if (wire := self.by_session[session].wire)]

    async def run(self, steps, name=""):
        self.require_open()
        calls = []
        try:
            request = next(steps)
            while True:
                calls.append(call := Call(*request) if isinstance(request, tuple) else request)
                await self._answer_to(call)
                request = steps.send(call.result) if call.error is None else steps.throw(call.cause)
                settle_step(calls)
        except StopIteration as end:
            settle(calls)
            return end.value
        except BaseException:
            self.router.abandon(calls, self._clock.now)
            self.flush()
            raise

    def post(self, op, args):
        return self.send(Call(op, args))

    def send(self, call):
        self.flush()
        self.router.post(call, self._clock.now)
        self._world.note(self.process.name, "posts", call.id, call.op, call.args)
        return call

    @property
    def ready(self):
        return any(session.ready for session in self.router.sessions)

    def flush(self):
        for session in self.router.sessions:
            self.by_session[session].flush_soon()

    def perform(self, actions):
        for action in actions:
            if isinstance(action, Open):
                NodeConnection(self, action.session, action.session.node)
            else:
                self.by_session[action.session].flush_soon()

    def require_open(self):
        if self.closed:
            raise Killed

    def die(self):
        self.closed = True
        self.in_doubt = self._takes.intersection(self.router.unsettled())
        for wire in self.wires:
            wire.up.close()

    def _answer_to(self, call):
        self.router.submit(call, self._clock.now)
        self._world.note(self.process.name, "asks", call.id, call.op, call.args)
        if call.op == "take":
            self._takes.add(call.id)
        self.flush()

        def arrange(resume):
            call.wake = lambda call: self.process.after(self._world.random.uniform(0, _SCHEDULING), resume)

        return Pause(arrange)


class NodeConnection:
    """The I/O of one session: one wire after another, to one server."""

    def __init__(self, client, session, address):
        process = client.process
        self.process, self.session, self.address = process, session, address
        self._router, self._perform = client.router, client.perform
        self._world, self._clock = process.world, process.world.clock
        client.by_session[session], self.wire = self, None
        process.after(0, self._connect)
        process.after(0, self._tick)

    def flush_soon(self):
        self.process.after(0, self._flush)

    def receive(self, wire, frame):
        if wire is self.wire:
            self.session.heartbeat.hear(self._clock.now)
            self.session.received(frame, self._clock.now)
            self._react()
            self._flush()

    def drop(self, wire):
        if wire is self.wire is not None:
            self._world.note(self.process.name, "loses its connection to", self.address)
            self.wire = None
            wire.up.close()
            self.session.lost(self._clock.now)
            self._connect_later()

    @property
    def _is_needed(self):
        return self.session in self._router.sessions

    def _react(self):
        if self.session.needs_routing:
            self._perform(self._router.react(self.session, self._clock.now))

    def _connect(self):
        if self._is_needed:
            server = self._world.server_at(self.session.node if self.session.misdirected else self.address)
            if server.accept(wire := Wire(self._world, server, self)):
                self.wire = wire
                self.session.opened(self._router.unsettled(), self._clock.now)
                self._flush()
            else:
                self._connect_later()

    def _connect_later(self):
        self.process.after(self._world.random.uniform(0, 0.3), self._connect)

    def _tick(self):
        self._perform(self._router.tick(self.session, self._clock.now))
        alive = self.session.tick(self._clock.now)
        self._react()
        if not alive:
            self.drop(self.wire)
        self._flush()
        if self._is_needed:
            self.process.after(self.session.tick_interval, self._tick)

    def _flush(self):
        while self.wire is not None and (frame := self.session.outgoing(self._clock.now)):
            self.wire.request(frame)
