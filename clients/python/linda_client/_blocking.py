"""The sync client's connection.

A caller reads its own reply: handing it over from another thread would halve the speed. So whoever is waiting takes
the role of reader if it is free, and delivers what it reads to the others. A background thread, the keeper, takes
that role when no caller wants it; it also reconnects, and keeps the protocol's time.

Ctrl-C can strike a caller anywhere. If bytes may have been lost to it, the connection is dropped, and the protocol's
retries make that invisible.
"""

import threading
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, Protocol, Self

from linda.errors import LindaError, Unavailable
from linda.wire.vigil import Vigil
from linda_client import _protocol
from linda_client._call import Call
from linda_client._callbacks import Callbacks, ThreadCallbacks, current_turn
from linda_client._keeping import FAREWELL, QUICK, TICK, Keeping
from linda_client._lanes import Turn
from linda_client._settings import CONNECT_TIMEOUT, Settings
from linda_client._steps import Steps

_GLANCE = 0.1  # the longest that a caller sleeps unwakeably; on Windows, also how soon it notices Ctrl-C
_VIGIL = 500e-6  # seconds; time enough for a server on this machine to answer, with a commit to a quick disk


class Channel(Protocol):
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
        self._lock: threading.Lock = first._lock if first else threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._sending = threading.Lock()  # frames leave in the order of their numbers
        self._channel: Channel | None = None
        self._cause: Exception | None = None  # of the last loss
        self._reader: object = None
        self._hurry, self._sender_wanted = threading.Event(), threading.Lock()
        self._followers = 0
        self._vigil = Vigil(0)
        self._last_call = 0.0
        if at_once and not any(self._connect() for _ in settings.addresses):
            raise self._explain(self._cause)
        threading.Thread(target=self._keep, name="linda-keeper", daemon=True).start()

    def run(self, steps: Steps[Any], name: str = "") -> Any:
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
        except BaseException:
            with self._lock:
                undoing = protocol.abandon(calls, monotonic())
            if undoing and not (calls[-1].error or self.closed):
                self._see_through(undoing[-1])
            steps.close()
            raise

    def close(self) -> None:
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
            line._lock = threading.Lock()  # its holder may not have come along
            line.protocol.inbox.lock = threading.RLock()
            if line._channel is not None:
                line._channel.forsake()

    def dial(self, node: str) -> "_protocol.Protocol":
        line = BlockingConnection(self.settings, False, self, node)
        line.warner, line.closed = self.warner, self.closed
        return line.protocol

    def hasten(self) -> None:
        for line in self._lines:
            if line.protocol.has_unsent:
                line._hurry_up()

    def _hurry_up(self) -> None:
        self._hurry.set()
        if self._sender_wanted.acquire(blocking=False):
            threading.Thread(target=self._send_when_hurried, name="linda-sender", daemon=True).start()

    def _send_when_hurried(self) -> None:
        while not self.closed:
            if self._hurry.wait(FAREWELL):
                self._hurry.clear()
                self._flush()

    def nudge(self) -> None:
        for line in self._lines:
            line._flush(blocking=False)

    def _await(self, call: Call) -> None:
        while not call.done:
            via = call.via
            via.shell._attend(call)
            if not via.ready:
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
        turn = call or object()
        try:
            with self._lock:
                if call is not None and call.done:
                    return
                channel = self._channel
                if self._reader is not None or channel is None:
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
        wait, vigil = channel.wait, self._vigil
        if self._followers or not vigil.begin():
            return False
        while not wait(0):
            if not vigil.goes_on():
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
        try:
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
        if self.protocol.has_unsent:
            self._flush(blocking=False)

    def _flush(self, blocking: bool = True) -> None:
        """The reader must not wait for a writer: the server may read no more until its replies are read."""
        if not blocking and self._sending.locked():
            return
        with self._sending:
            channel = self._channel
            try:
                while channel is not None:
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
            channel = _open(target := self._target())
        except (OSError, LindaError) as cause:
            self._cause = cause
            return False
        with self._lock:
            self._channel, self._cause = channel, None
            self._vigil = Vigil(_VIGIL if target.transport == "websocket" and target.endpoint.is_loopback else 0)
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
        retry_at = 0.0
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
            if self._channel is None:
                sleep(min(max(retry_at - monotonic(), 0), TICK))
            elif self.callbacks.subscriptions:  # their events are wanted at once, and no caller is asking for them
                self._attend_until(lambda: self.closed or self._channel is None, TICK)
            elif self._reader is None and monotonic() - self._last_call > TICK:
                self._attend(None, self.protocol.glance)
            else:
                sleep(TICK)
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


def _open(settings: Settings) -> Channel:
    if settings.transport == "http":
        from linda_client._tunnel import TunnelChannel

        return TunnelChannel(settings)
    from linda_client._socket import SocketChannel

    return SocketChannel(settings)
