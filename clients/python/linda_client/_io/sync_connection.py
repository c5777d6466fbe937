"""The sync client's connection.

A caller reads its own reply: handing it over from another thread would halve the speed. So whoever is waiting takes
the role of reader if it is free, and delivers what it reads to the others. A background thread, the keeper, takes
that role when no caller wants it; it also reconnects, and keeps the session's time.

Sending and receiving never block, and happen under the client's one lock, which keeps frames in order. All waiting
happens outside it.

Ctrl-C can strike a caller anywhere. If bytes may have been lost to it, the connection is dropped, and the session's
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
from linda_client._callbacks.lanes import Turn
from linda_client._callbacks.runners import Callbacks, ThreadCallbacks, current_turn
from linda_client._io.bell import Bell, start_daemon
from linda_client._io.connection import GOODBYE_TIMEOUT, QUICK_CALL, TICK, Connection, R, Steps, Transport
from linda_client._io.forks import notice_fork
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._protocol.session import Call, ClientSession, Unreadable, settle, settle_step, settle_when_done

_LONGEST_SLEEP = 0.1  # seconds that a caller sleeps unwakeably; on Windows, also how soon it notices Ctrl-C
_BUSY_WAIT = 500e-6  # seconds; time enough for a server on this machine to answer, with a commit to a quick disk
_STALLED = 10  # rounds of the keeper, after which a reader that is still in the same wait loses its role
_REENTERED = (
    "this call interrupted the client on its own thread, as a signal handler or a finalizer can, and cannot be made "
    "now; make it later, or give such code a client of its own"
)


class SyncTransport(Transport, Protocol):
    """A transport that a thread waits on and reads from."""

    @property
    def wait(self) -> Callable[[float], bool]:
        """Tells whether there is something to receive. It consumes nothing, so an interruption does no harm."""

    @property
    def backlog(self) -> bytes | memoryview:
        """What the network has not yet taken of the last frame."""

    def wait_to_send(self) -> None: ...
    def receive(self) -> list[bytes]: ...


class BlockingConnection(Connection):
    """The sync client's connection, which any number of threads may share."""

    start_thread = staticmethod(start_daemon)

    def __init__(
        self, settings: Settings, at_once: bool, first: Self | None = None, session: ClientSession | None = None
    ) -> None:
        """With `at_once`, connect now or raise. Otherwise the keeper connects, as after a loss."""
        super().__init__(settings, first, session)
        self.callbacks = first.callbacks if first else ThreadCallbacks(self.session.inbox)
        # Guards the sessions, the router, the transports and `_reader`.
        self._lock: threading.RLock = first._lock if first else threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._carriers: set[int] = first._carriers if first else set()  # the threads of HTTP transports
        self._exiting: int | None = None  # the thread that closed it because the program is ending
        self._keeper: int | None = None
        self._transport: SyncTransport | None = None
        self._cause: Exception | None = None  # of the last loss
        self._reader: tuple[int] | None = None  # its thread, in a new tuple for each wait
        self._sender_bell, self._sender_started = Bell(), threading.Lock()
        self._followers = 0
        self._busy_wait = BusyWait(0)
        self._last_call = 0.0
        try:
            if at_once and not any(self._connect() for _ in settings.addresses):
                raise self.explain(self._cause)
            self.start_thread(self._keep, "linda-keeper")
        except BaseException:
            self.closed = True
            self._drop(self._transport)
            raise

    def run(self, steps: Steps[R], name: str = "") -> R:
        if self._is_reentered() and not self.closed:
            raise InvalidRequest(_REENTERED)
        calls: list[Call] = []
        try:
            try:
                request = next(steps)
                while True:
                    if self.closed:
                        self.require_open()
                    call = request if type(request) is Call else Call(*request)  # type: ignore[misc]
                    calls.append(call)
                    now = monotonic()
                    connection = self.by_session[self.router.submit(call, now).via]
                    connection._last_call = now
                    connection._write()
                    if callback := current_turn.get():
                        self._await_aside(call, *callback)
                    else:
                        connection._read_or_follow(call)  # nearly always enough
                        if not call.done:
                            self._await(call)
                    request = steps.send(call.result) if call.error is None else steps.throw(call.cause)
                    settle_step(calls)
            except StopIteration as end:
                settle(calls)
                return end.value  # type: ignore[no-any-return]
            except Unreadable as end:
                settle(calls)
                calls.clear()
                raise end.error from None
        except BaseException as error:
            if calls:
                self._abandon(calls)
            steps.close()
            if isinstance(error, LindaError):
                self._end_thread_at_exit()
            raise

    def ask(self, call: Call) -> Call:
        """Submit a call ahead of the wait for its `answer`. It leaves with the next frame."""
        self.require_open()
        return self.router.submit(call, monotonic())

    def answer(self, call: Call) -> Any:
        """Wait for the result of a call made by `ask`."""
        if not call.done:
            self.by_session[call.via]._write()
            self._await(call)
        settle([call])
        if call.error is not None:
            raise call.error
        return call.result

    def exchange(self, calls: list[Call], signal: Call, oldest: Call) -> None:
        if self._is_reentered() and not self.closed:
            raise InvalidRequest(_REENTERED)
        for call in calls:
            self.ask(call)
        self.flush()
        signal.via = oldest.via
        if callback := current_turn.get():
            self._await_aside(signal, *callback)
        else:
            self._await(signal)

    def withdraw(self, *calls: Call) -> None:
        if self._is_reentered():  # by a finalizer, which must leave the session alone
            for call in calls:
                call.wake = settle_when_done
            return
        with self._lock:
            self.router.abandon([*calls], monotonic())
        self.flush()

    def require_open(self) -> None:
        if self.closed:
            self._end_thread_at_exit()
        super().require_open()

    def close_at_exit(self) -> None:
        self._exiting = threading.get_ident()
        self.close()

    def _abandon(self, calls: list[Call]) -> None:
        with self._lock:
            undoing = self.router.abandon(calls, monotonic())
        if undoing and not (calls[-1].error or self.closed):
            self._see_through(undoing[-1])

    def _end_thread_at_exit(self) -> None:
        """Only daemon threads are left when a program ends. `SystemExit` ends one without a traceback."""
        if self._exiting not in (None, threading.get_ident()):
            raise SystemExit from None

    def _is_reentered(self) -> bool:
        """Whether this thread holds, further up its stack, something that a call needs."""
        if self._lock._is_owned() or self.session.inbox.lock._is_owned():  # type: ignore[attr-defined]
            return True
        return threading.get_ident() in self._carriers if self._carriers else False

    def close(self) -> None:
        if self._is_reentered():
            self.unwanted = True  # the keeper closes it in a moment
            return
        with self._lock:
            if self.closed:
                return
            connections = self.all
            for connection in connections:
                connection.closed = True
                connection.fail_all(Unavailable("the client was closed"))
                connection._changed.notify_all()
        try:
            for connection in connections:
                if connection.session.ready:
                    self._see_through(connection.session.post(Call("bye", {}), monotonic()))
        finally:
            for connection in connections:
                connection._drop(connection._transport)

    def close_after_fork(self) -> None:
        for connection in self.all:
            connection.closed = True
            connection._lock = threading.RLock()  # its holder may not have come along
            connection.session.inbox.lock = threading.RLock()
            if connection._transport is not None:
                connection._transport.close_after_fork()

    def open_sibling(self, session: ClientSession) -> None:
        type(self)(self.settings, False, self, session)

    def flush_in_background(self) -> None:
        notice_fork()
        for connection in self.all:
            if connection.session.has_unsent:
                connection._wake_sender()

    def _wake_sender(self) -> None:
        self._sender_bell.ring()
        if self._sender_started.acquire(blocking=False):
            self.start_thread(self._send_when_woken, "linda-sender")

    def _send_when_woken(self) -> None:
        while not self.closed:
            if self._sender_bell.wait(GOODBYE_TIMEOUT):
                self._write()

    def flush(self) -> None:
        if self._is_reentered():
            self.flush_in_background()
            return
        for connection in self.all:
            connection._write(wait=False)

    def _await(self, call: Call) -> None:
        while not call.done:
            connection = self.by_session[call.via]
            connection._read_or_follow(call)
            if not (call.done or connection.session.ready):
                if connection._keeper == threading.get_ident():  # a finalizer, on the thread that would reconnect
                    raise InvalidRequest(_REENTERED)
                connection._tick()  # the keeper may be stuck in an attempt to connect

    def _await_aside(self, call: Call, callbacks: Callbacks, turn: Turn) -> None:
        """A callback keeps its lane through a quick call, and leaves it for one that waits."""
        if not call.may_wait:
            deadline = monotonic() + QUICK_CALL
            while not call.done and monotonic() < deadline:
                self.by_session[call.via]._read_or_follow(call)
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
        connection = self.by_session[call.via]
        connection._write()
        connection._read_until(
            lambda: call.done or (connection.closed and connection._transport is None), GOODBYE_TIMEOUT
        )

    def _read_until(self, done: Callable[[], bool], timeout: float) -> None:
        deadline = monotonic() + timeout
        while not done() and monotonic() < deadline:
            self._read_or_follow(None, min(timeout, _LONGEST_SLEEP))

    def _read_or_follow(self, call: Call | None, timeout: float = _LONGEST_SLEEP) -> None:
        """Read once, or if someone else is reading, wait until they have."""
        turn = (threading.get_ident(),)
        try:
            with self._lock:
                if call and call.done:
                    return
                transport = self._transport
                if transport is None or (self._reader and self._reader != turn):
                    self._follow(timeout)
                    return
                self._reader = turn
            if (self._busy_wait.is_on and call and self._comes_soon(transport)) or transport.wait(timeout):
                self._read(transport)
        finally:
            if self._reader is turn:
                self._reader = None
                if self._followers:
                    with self._lock:
                        self._changed.notify_all()
        if self.session.notes:
            self.pass_on_notes()

    def _comes_soon(self, transport: SyncTransport) -> bool:
        """Busy-wait briefly for a reply, unless other callers are waiting too: their threads need the GIL."""
        wait, busy_wait = transport.wait, self._busy_wait
        if self._followers or not busy_wait.begin():
            return False
        while not wait(0):
            if not busy_wait.goes_on():
                return False
        return True

    def _follow(self, timeout: float) -> None:
        self._followers += 1
        try:
            if self._reader is not None or self._transport is None:
                self._changed.wait(timeout)
        finally:
            self._followers -= 1

    def _read(self, transport: SyncTransport) -> None:
        """Receiving never waits, so it is done under the lock, and frames are handled in the order they came."""
        session = self.session
        try:
            with self._lock:
                if transport is not self._transport:
                    return
                now = monotonic()
                frames = transport.receive()
                if not frames:
                    session.heartbeat.hear(now)
                for frame in frames:
                    session.received(frame, now)
                    if session.needs_routing:
                        self.perform(self.router.react(session, now))
        except BaseException as cause:
            self._break(transport, cause)
        if session.has_unsent:
            self._write(wait=False)

    def _write(self, wait: bool = True) -> None:
        """Send the session's frames. Without `wait`, what the network cannot take yet is left to another thread.

        A reader must not wait, since the server may stall until its replies are read.
        """
        transport = self._transport
        try:
            while transport:
                with self._lock:
                    if transport is not self._transport:
                        return None
                    if transport.has_room() and (frame := self.session.outgoing(monotonic())):
                        transport.send(frame)
                    elif not transport.backlog:
                        return None
                if not transport.backlog:
                    if not self.session.has_unsent:
                        return None
                elif wait:
                    transport.wait_to_send()
                else:
                    return self._wake_sender()
        except BaseException as cause:
            self._break(transport, cause)

    def _break(self, transport: SyncTransport | None, cause: BaseException) -> None:
        self._drop(transport)
        if not isinstance(cause, OSError | LindaError):
            raise cause
        self._cause = cause

    def _drop(self, transport: SyncTransport | None) -> None:
        with self._lock:
            if transport is None or transport is not self._transport:
                return
            self._transport = None
            self.session.lost(monotonic())
            self._changed.notify_all()
        transport.close()

    def _connect(self) -> bool:
        try:
            transport = self._open(target := self.next_target())
        except (OSError, LindaError) as cause:
            self._cause = cause
            return False
        with self._lock:
            self._transport, self._cause = transport, None
            self._busy_wait = BusyWait(
                _BUSY_WAIT if target.transport == "websocket" and target.endpoint.is_loopback else 0
            )
            self.session.opened(self.router.unsettled(), monotonic())
        try:
            self._write()
            self._read_until(
                lambda: self.session.ready or self.session.retired or self._transport is not transport, CONNECT_TIMEOUT
            )
        finally:
            if self.closed or not self.session.ready:
                self._drop(transport)
        return self.session.ready

    def _keep(self) -> None:
        self._keeper = threading.get_ident()
        retry_at, reader, rounds = 0.0, None, 0
        while not self.closed:
            if not self.is_needed:
                self.closed = True
                return self._drop(self._transport)
            if self.unwanted:
                return self.close()
            if self._transport is None and monotonic() >= retry_at:
                if self._connect():
                    self.reconnection.failures = 0
                else:
                    with self._lock:
                        retry_at = monotonic() + self.pause_after(self._cause)
            self._tick()
            reader, rounds = self._reader, rounds + 1 if self._reader is reader else 0
            if reader is not None and rounds >= _STALLED:
                self._reader = None  # a signal handler has its thread, and may be waiting for another caller
            if self._transport is None:
                time.sleep(min(max(retry_at - monotonic(), 0), TICK))
            elif self.callbacks.subscriptions:  # their events are wanted at once, and no caller is asking for them
                self._read_until(lambda: self.closed or self._transport is None, TICK)
            elif self._reader is None and monotonic() - self._last_call > TICK:
                self._read_or_follow(None, self.session.tick_interval)
            else:
                time.sleep(TICK)  # by its module, which gevent and eventlet may patch after this one is imported
        return None

    def _tick(self) -> None:
        with self._lock:
            transport = self._transport
            if transport and transport.backlog:
                self.session.heartbeat.hear(monotonic())  # a large frame is on its way, and the ping behind it
            alive = self.tick(monotonic())
            if self._followers:
                self._changed.notify_all()
        if alive:
            self._write(wait=False)
        else:
            self._drop(transport)

    def _open(self, settings: Settings) -> SyncTransport:
        if settings.transport == "http":
            from linda_client._io.tunnel import TunnelTransport

            return TunnelTransport(settings, self._write, busy=self._carriers, start=self.start_thread)
        from linda_client._io.sync_transport import SocketTransport

        return SocketTransport(settings)
