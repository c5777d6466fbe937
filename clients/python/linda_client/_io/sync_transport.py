"""A WebSocket for the sync client."""

import select
import socket
import ssl
from contextlib import suppress

from linda.wire.framing import READ_SIZE
from linda_client._io.settings import CONNECT_TIMEOUT, Settings
from linda_client._io.tcp import dial, shut_down
from linda_client._io.websocket import Framing, tls_context

_STUCK = 60.0  # seconds without room for one more byte, after which the other end is taken for dead
_NOT_YET = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class SocketTransport:
    """Any thread may wait on it, but only one at a time may send or receive."""

    def __init__(self, settings: Settings) -> None:
        endpoint = settings.endpoint
        self._framing = Framing(settings)
        self.backlog: bytes | memoryview = b""
        self._socket = dial(endpoint.host, endpoint.port, CONNECT_TIMEOUT)
        try:
            if endpoint.secure:
                self._socket = tls_context().wrap_socket(self._socket, server_hostname=endpoint.host)
            self._socket.sendall(self._framing.handshake())
            while not self._framing.open:
                self._framing.unwrap(self._socket.recv(READ_SIZE))
        except BaseException:
            self._socket.close()
            raise
        self._socket.setblocking(False)
        self.wait = _Poll(self._socket, writing=False).wait

    def has_room(self) -> bool:
        """Whether the last frame has gone, after another try at sending its rest."""
        if self.backlog:
            self._send_some(self.backlog)
        return not self.backlog

    def send(self, frame: bytes) -> None:
        self._send_some(self._framing.wrap(frame))

    def wait_to_send(self) -> None:
        if not _Poll(self._socket, writing=True).wait(_STUCK):
            raise TimeoutError("the server has stopped reading")

    def receive(self) -> list[bytes]:
        try:
            return self._framing.unwrap(self._socket.recv(READ_SIZE))
        except _NOT_YET:
            return []

    def close(self) -> None:
        shut_down(self._socket)
        self._socket.close()

    def close_after_fork(self) -> None:
        self._socket.close()

    def _send_some(self, data: bytes | memoryview) -> None:
        try:
            sent = self._socket.send(data)
        except _NOT_YET:
            sent = 0
        self.backlog = memoryview(data)[sent:] if sent < len(data) else b""


class _Poll:
    """`select` fails on descriptors past 1023, and Windows has nothing else."""

    def __init__(self, sock: socket.socket, writing: bool) -> None:
        self._socket, self._writing = sock, writing
        self._sets = ([], [sock], [sock]) if writing else ([sock], [], [])
        self._poll = select.poll() if hasattr(select, "poll") else None
        if sock.fileno() < 0:
            raise ConnectionError("the connection was closed")
        if self._poll is not None:
            self._poll.register(sock, select.POLLOUT if writing else select.POLLIN)

    def wait(self, timeout: float) -> bool:
        if self._poll is not None:
            try:
                return bool(self._poll.poll(timeout * 1000))
            except RuntimeError as error:
                if str(error) != "concurrent poll() invocation":
                    raise
            # A signal handler has interrupted another wait on this object.
            with suppress(ConnectionError):
                return _Poll(self._socket, self._writing).wait(timeout)
            return True
        try:
            return any(select.select(*self._sets, timeout))
        except (ValueError, OSError):
            return True  # closed meanwhile, which the next use reports
