"""The sync client's connection.

A caller reads its own reply: handing it over from another thread would halve the speed. So whoever is waiting takes
the role of reader if it is free, and delivers what it reads to the others. A background thread, the keeper, takes
that role when no caller wants it; it also reconnects, and keeps the protocol's time.

Ctrl-C can strike a caller anywhere. If bytes may have been lost to it, the connection is dropped, and the protocol's
retries make that invisible.

A signal handler or a finalizer can also make a call in the middle of another, on the same thread. If that thread was
only waiting, the new call takes over its role of reader. If it was holding a lock, the call raises at once.
"""

import threading
import time
from collections.abc import Callable
from time import monotonic
from typing import Any, Protocol, Self

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda.wire.busy_wait import BusyWait
from linda_client._api.operation import Steps
from linda_client._callbacks.lanes import Turn
from linda_client._callbacks.runners import Callbacks, ThreadCallbacks, current_turn
from linda_client._io.bell import Bell
from linda_client._io.connection import FAREWELL, QUICK, TICK, Keeping
from linda_client._io.forks import notice_fork
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._protocol.call import Call
from linda_client._protocol.session import ClientSession

_GLANCE = 0.1  # the longest that a caller sleeps unwakeably; on Windows, also how soon it notices Ctrl-C
_BUSY_WAIT = 500e-6  # seconds; time enough for a server on this machine to answer, with a commit to a quick disk
_STALLED = 10  # rounds of the keeper, after which a reader that is still in the same wait loses its role
_REENTERED = (
    "this call interrupted the client on its own thread, as a signal handler or a finalizer can, and cannot be made "
    "now; make it later, or give such code a client of its own"
)


class Channel(Protocol):
    def has_room(self) -> bool: ...
    def send(self, frame: bytes) -> None: ...

    @property
    def wait(self) -> Callable[[float], bool]:
        """Tells whether there is something to receive. It consumes nothing, so an interruption does no harm."""

    def receive(self) -> list[bytes]: ...
    def close(self) -> None: ...
    def forsake(self) -> None: ...


class BlockingConnection(Keeping):
    def __init__(self, settings: Settings, at_once: bool, first: Self | None = None, node: str = "") -> None:
        """With `at_once`, connect now or raise. Otherwise the keeper connects, as after a loss."""
        super().__init__(settings, first.protocol.sibling(node, monotonic()) if first else None)
        self.callbacks: Callbacks = first.callbacks if first else ThreadCallbacks(self.protocol.inbox)
        # Over the protocols, and who reads. It is never held while waiting for the network.
        self._lock: threading.RLock = first._lock if first else threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._sending = threading.Lock()  # frames leave in the order of their numbers
        self._reading = threading.Lock()  # and are handled in the order in which they came
        self._busy: set[int] = first._busy if first else set()  # the threads that are sending or reading
        self._exiting: int | None = None  # the thread that closed it because the program is ending
        self._keeper: int | None = None
        self._channel: Channel | None = None
        self._cause: Exception | None = None  # of the last loss
        self._reader: tuple[int] | None = None  # its thread, in a new tuple for each wait
        self._hurry, self._sender_wanted = Bell(), threading.Lock()
        self._followers = 0
        self._busy_wait = BusyWait(0)
        self._last_call = 0.0
        try:
            if at_once and not any(self._connect() for _ in settings.addresses):
                raise self._explain(self._cause)
            threading.Thread(target=self._keep, name="linda-keeper", daemon=True).start()
        except BaseException:
            self.closed = True
            self._drop(self._channel)
            raise

    def run(self, steps: Steps[Any], name: str = "") -> Any:
        notice_fork()
        if self._is_reentered() and not self.closed:
            raise InvalidRequest(_REENTERED)
        protocol, calls = self.protocol, []
        try:
            try:
                request = next(steps)
                while True:
                    call = Call(*request) if isinstance(request, tuple) else request
                    calls.append(call)
                    if self.closed:
                        self.require_open()
                    line = protocol.submit(call, now := monotonic()).via.shell
                    line._last_call = now
                    line._flush()
                    if callback := current_turn.get():
                        self._await_aside(call, *callback)
                    else:
                        self._await(call)
                    request = steps.send(call.result) if call.error is None else steps.throw(call.cause)
                    protocol.go_on(calls)
            except StopIteration as end:
                protocol.settle(calls)
                return end.value
        except BaseException as error:
            with self._lock:
                undoing = protocol.abandon(calls, monotonic())
            if undoing and not (calls[-1].error or self.closed):
                self._see_through(undoing[-1])
            steps.close()
            if isinstance(error, LindaError):
                self._end_thread_at_exit()
            raise

    def require_open(self) -> None:
        if self.closed:
            self._end_thread_at_exit()
        super().require_open()

    def close_at_exit(self) -> None:
        self._exiting = threading.get_ident()
        self.close()

    def _end_thread_at_exit(self) -> None:
        """Only daemon threads are left when a program ends. `SystemExit` ends one without a traceback."""
        if self._exiting not in (None, threading.get_ident()):
            raise SystemExit from None

    def _is_reentered(self) -> bool:
        """Whether this thread holds, further up its stack, something that a call needs."""
        lock: Any = self._lock
        inbox_lock: Any = self.protocol.inbox.lock
        return bool(lock._is_owned() or inbox_lock._is_owned() or (self._busy and threading.get_ident() in self._busy))

    def close(self) -> None:
        if self._is_reentered():
            self.unwanted = True  # the keeper closes it in a moment
            return
        with self._lock:
            if self.closed:
                return
            lines = self._lines
            for line in lines:
                line.closed = True
                line.protocol.fail_all(Unavailable("the client was closed"), monotonic())
                line._changed.notify_all()
        try:
            for line in lines:
                if line.protocol.ready:
                    self._see_through(self.protocol.post(Call("bye", {}), monotonic(), line.protocol))
        finally:
            for line in lines:
                line._drop(line._channel)

    def forsake(self) -> None:
        for line in self._lines:
            line.closed = True
            line._lock = threading.RLock()  # its holder may not have come along
            line.protocol.inbox.lock = threading.RLock()
            if line._channel is not None:
                line._channel.forsake()

    def dial(self, node: str) -> "ClientSession":
        line = BlockingConnection(self.settings, False, self, node)
        line.warner, line.closed = self.warner, self.closed
        return line.protocol

    def hasten(self) -> None:
        notice_fork()
        for line in self._lines:
            if line.protocol.has_unsent:
                line._hurry_up()

    def _hurry_up(self) -> None:
        self._hurry.ring()
        if self._sender_wanted.acquire(blocking=False):
            threading.Thread(target=self._send_when_hurried, name="linda-sender", daemon=True).start()

    def _send_when_hurried(self) -> None:
        while not self.closed:
            if self._hurry.wait(FAREWELL):
                self._flush()

    def nudge(self) -> None:
        for line in self._lines:
            line._flush(blocking=False)

    def _await(self, call: Call) -> None:
        while not call.done:
            via = call.via
            via.shell._attend(call)
            if not (via.ready or call.done):
                if via.shell._keeper == threading.get_ident():  # a finalizer, on the thread that would reconnect
                    raise InvalidRequest(_REENTERED)
                via.shell._tick()  # the keeper may be stuck in an attempt to connect

    def _await_aside(self, call: Call, callbacks: Callbacks, turn: Turn) -> None:
        """A callback keeps its lane through a quick call, and leaves it for one that waits."""
        if not call.may_wait:
            deadline = monotonic() + QUICK
            while not call.done and monotonic() < deadline:
                call.via.shell._attend(call)
        if not call.done:
            admitted = threading.Event()
            callbacks.step_out(turn)
            try:
                self._await(call)
            finally:
                callbacks.step_in(turn, admitted.set)
            admitted.wait()

    def _see_through(self, call: Call) -> None:
        """Wait a little for a call that tidies up, in case the process is about to end."""
        line = call.via.shell
        line._flush()
        line._attend_until(lambda: call.done or (line.closed and line._channel is None), FAREWELL)

    def _attend_until(self, done: Callable[[], bool], timeout: float) -> None:
        deadline = monotonic() + timeout
        while not done() and monotonic() < deadline:
            self._attend(None, min(timeout, _GLANCE))

    def _attend(self, call: Call | None, glance: float = _GLANCE) -> None:
        """Read once, or if someone else is reading, wait until they have."""
        turn = (threading.get_ident(),)
        try:
            with self._lock:
                if call is not None and call.done:
                    return
                channel = self._channel
                if (self._reader is not None and self._reader != turn) or channel is None:
                    self._follow(glance)
                    return
                self._reader = turn
            if (call is not None and self._comes_soon(channel)) or channel.wait(glance):
                self._read(channel)
        finally:
            if self._reader is turn:
                self._reader = None
                if self._followers:
                    with self._lock:
                        self._changed.notify_all()
        if self.protocol.notes:
            self._pass_on_notes()

    def _comes_soon(self, channel: Channel) -> bool:
        """While other callers wait here too it sleeps at once, since their threads need the GIL."""
        wait, busy_wait = channel.wait, self._busy_wait
        if self._followers or not busy_wait.begin():
            return False
        while not wait(0):
            if not busy_wait.goes_on():
                return False
        return True

    def _follow(self, glance: float) -> None:
        self._followers += 1
        try:
            if self._reader is not None or self._channel is None:
                self._changed.wait(glance)
        finally:
            self._followers -= 1

    def _read(self, channel: Channel) -> None:
        thread = threading.get_ident()
        try:
            self._busy.add(thread)
            with self._reading:
                frames = channel.receive()
                with self._lock:
                    if channel is not self._channel:
                        return
                    now = monotonic()
                    for frame in frames:
                        self.protocol.received(frame, now)
                    if not frames:
                        self.protocol.pulse.hear(now)
        except BaseException as cause:
            self._break(channel, cause)
        finally:
            self._busy.discard(thread)
        if self.protocol.has_unsent:
            self._flush(blocking=False)

    def _flush(self, blocking: bool = True) -> None:
        """The reader must not wait for a writer: the server may read no more until its replies are read."""
        if not blocking and self._sending.locked():
            return
        thread = threading.get_ident()
        try:
            self._busy.add(thread)
            self._send_unsent()
        finally:
            self._busy.discard(thread)

    def _send_unsent(self) -> None:
        with self._sending:
            channel = self._channel
            try:
                while channel is not None and channel.has_room():
                    with self._lock:
                        frame = self.protocol.outgoing(monotonic()) if channel is self._channel else None
                    if frame is None:
                        break
                    channel.send(frame)
                    if not self.protocol.has_unsent:
                        break
            except BaseException as cause:
                self._break(channel, cause)

    def _break(self, channel: Channel | None, cause: BaseException) -> None:
        self._drop(channel)
        if not isinstance(cause, OSError | LindaError):
            raise cause
        self._cause = cause

    def _drop(self, channel: Channel | None) -> None:
        with self._lock:
            if channel is None or channel is not self._channel:
                return
            self._channel = None
            self.protocol.lost(monotonic())
            self._changed.notify_all()
        channel.close()

    def _connect(self) -> bool:
        try:
            channel = self._open(target := self._target())
        except (OSError, LindaError) as cause:
            self._cause = cause
            return False
        with self._lock:
            self._channel, self._cause = channel, None
            self._busy_wait = BusyWait(
                _BUSY_WAIT if target.transport == "websocket" and target.endpoint.is_loopback else 0
            )
            self.protocol.opened(monotonic())
        try:
            self._flush()
            self._attend_until(
                lambda: self.protocol.ready or self.protocol.retired or self._channel is not channel, CONNECT_TIMEOUT
            )
        finally:
            if self.closed or not self.protocol.ready:
                self._drop(channel)
        return self.protocol.ready

    def _keep(self) -> None:
        self._keeper = threading.get_ident()
        retry_at, reader, rounds = 0.0, None, 0
        while not self.closed:
            if not self._is_needed:
                self.closed = True
                return self._drop(self._channel)
            if self.unwanted:
                return self.close()
            if self._channel is None and monotonic() >= retry_at:
                if self._connect():
                    self._failures = 0
                else:
                    with self._lock:
                        retry_at = monotonic() + self._pause_after(self._cause)
            self._tick()
            reader, rounds = self._reader, rounds + 1 if self._reader is reader else 0
            if reader is not None and rounds >= _STALLED:
                self._reader = None  # a signal handler has its thread, and may be waiting for another caller
            if self._channel is None:
                time.sleep(min(max(retry_at - monotonic(), 0), TICK))
            elif self.callbacks.subscriptions:  # their events are wanted at once, and no caller is asking for them
                self._attend_until(lambda: self.closed or self._channel is None, TICK)
            elif self._reader is None and monotonic() - self._last_call > TICK:
                self._attend(None, self.protocol.glance)
            else:
                time.sleep(TICK)  # by its module, which gevent and eventlet may patch after this one is imported
        return None

    def _tick(self) -> None:
        with self._lock:
            channel = self._channel
            if self._sending.locked():
                self.protocol.pulse.hear(monotonic())  # a large frame is on its way, and the ping behind it
            alive = self.protocol.tick(monotonic())
            if self._followers:
                self._changed.notify_all()
        if alive:
            self._flush(blocking=False)
        else:
            self._drop(channel)

    def _open(self, settings: Settings) -> Channel:
        if settings.transport == "http":
            from linda_client._io.tunnel import TunnelChannel

            return TunnelChannel(settings, self._send_unsent, busy=self._busy)
        from linda_client._io.sync_transport import SocketChannel

        return SocketChannel(settings)
