"""Frames over plain HTTP requests, for both clients.

The server holds a request open until it has replies, or until the next request comes. So two threads are enough: one
waits, and the other carries the next frame. They take turns, since a server drops a connection that has never
spoken. Responses are handed on in the order of their requests.
"""

import os
import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.request import getproxies, proxy_bypass

from linda.errors import LindaError
from linda.wire import protocol
from linda_client._settings import CONNECT_TIMEOUT, Endpoint, Settings
from linda_client._websocket import refusal, tls_context

_LINGER = 0.005  # seconds to wait for a frame before sending an empty request, only to listen


class TunnelChannel:
    def __init__(self, settings: Settings, arrived: Callable[[], object] = lambda: None) -> None:
        self._settings, self._arrived = settings, arrived
        self._changed = threading.Condition()
        self._outbox: deque[bytes] = deque()
        self._inbox: list[bytes] = []
        self._sent = self._answered = 0
        self._failure: Exception | None = None
        self._lines: list[HTTPConnection] = []
        self._path = f"{settings.endpoint.prefix}{protocol.TUNNEL_PATH}/{os.urandom(16).hex()}"
        try:
            self._dial()
            self._dial()
        except BaseException:
            self.close()
            raise
        for line in self._lines:
            threading.Thread(target=self._carry, args=[line], name="linda-tunnel", daemon=True).start()

    def send(self, frame: bytes) -> None:
        with self._changed:
            self._outbox.append(frame)
            self._changed.notify_all()

    def wait(self, timeout: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._inbox or self._failure, timeout))

    def receive(self) -> list[bytes]:
        with self._changed:
            frames, self._inbox = self._inbox, []
            if not frames and self._failure is not None:
                raise self._failure
            return frames

    def close(self) -> None:
        self._fail(ConnectionError("the connection was closed"))
        for line in self._lines:
            with suppress(OSError, TypeError):
                socket.socket.shutdown(line.sock, socket.SHUT_RDWR)

    def forsake(self) -> None:
        for line in self._lines:
            with suppress(OSError, AttributeError):
                os.close(line.sock.detach())

    def _dial(self) -> None:
        endpoint = self._settings.endpoint
        proxy = _proxy_for(endpoint)
        host, port = (proxy or endpoint)[1:3]
        line: HTTPConnection
        if endpoint.secure:
            line = HTTPSConnection(host, port, timeout=CONNECT_TIMEOUT, context=tls_context())
            if proxy:
                line.set_tunnel(endpoint.host, endpoint.port)
        else:
            line = HTTPConnection(host, port, timeout=CONNECT_TIMEOUT)
        self._origin = self._settings.url.removesuffix(endpoint.prefix) if proxy and not endpoint.secure else ""
        self._lines.append(line)
        line.connect()
        line.timeout = protocol.SILENCE
        line.sock.settimeout(line.timeout)

    def _carry(self, line: HTTPConnection) -> None:
        try:
            while request := self._next(self._lines.index(line)):
                self._hand_on(request[0], self._post(line, *request))
        except (OSError, HTTPException, LindaError) as error:
            self._fail(ConnectionError(repr(error)) if isinstance(error, HTTPException) else error)
        finally:
            line.close()

    def _next(self, parity: int) -> tuple[int, bytes] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._sent % 2 == parity or self._failure)
            while not (self._outbox or self._failure):
                unheard = 0 < self._sent == self._answered
                if not self._changed.wait(_LINGER if unheard else None) and self._sent == self._answered:
                    break
            if self._failure:
                return None
            self._sent += 1
            self._changed.notify_all()
            return self._sent, self._outbox.popleft() if self._outbox else b""

    def _post(self, line: HTTPConnection, number: int, frame: bytes) -> bytes:
        headers = self._settings.headers | {"Content-Type": "application/cbor"}
        line.request("POST", f"{self._origin}{self._path}/{number}", frame, headers)
        response = line.getresponse()
        body = response.read()
        if response.status != 200 or response.getheader("Content-Type") != "application/cbor":
            raise refusal(self._settings, response.status, "a request", "is that a Linda server?")
        return body

    def _hand_on(self, number: int, body: bytes) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._answered == number - 1 or self._failure)
            if self._answered == number - 1:
                self._answered = number
                self._inbox.append(body)
                self._changed.notify_all()
        self._arrived()

    def _fail(self, error: Exception) -> None:
        with self._changed:
            self._failure = self._failure or error
            self._changed.notify_all()
        self._arrived()


def _proxy_for(endpoint: Endpoint) -> Endpoint | None:
    if endpoint.is_loopback:
        return None
    url = getproxies().get("https" if endpoint.secure else "http")
    return Endpoint.of(url if "://" in url else f"http://{url}") if url and not proxy_bypass(endpoint.host) else None
