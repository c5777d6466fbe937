"""Frames over plain HTTP requests, for both clients.

The server holds a request open until it has replies, or until the next request comes. So two threads are enough: one
waits, and the other carries the next frame. They take turns, since a server drops a connection that has never
spoken. Responses are handed on in the order of their requests.

Each frame costs a round trip, so only one may queue here. Later calls wait in the session, where they share the next
frame, and where one that is cancelled is never sent.
"""

import os
import threading
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies, proxy_bypass

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda.wire import protocol
from linda_client._io.bell import Bell, start_daemon
from linda_client._io.settings import CONNECT_TIMEOUT, Endpoint, Settings
from linda_client._io.tcp import dial, shut_down
from linda_client._io.websocket import refusal, tls_context

_LINGER = 0.005  # seconds to wait for a frame before sending an empty request, only to listen


class Proxy(NamedTuple):
    """The proxy that the environment names for plain HTTP. Its URL may hold a password, so no message quotes it."""

    endpoint: Endpoint
    variable: str
    headers: dict[str, str]

    def __repr__(self) -> str:
        return f"the proxy that {self.variable} names"

    def refusal(self) -> Unavailable:
        cause = "refuses the user and password" if self.headers else "needs a user and a password"
        return Unavailable(f"{self} {cause} (HTTP 407): give them as in http://user:password@host:port")


def proxy_for(server: Endpoint) -> Proxy | None:
    kind = "https" if server.secure else "http"
    if server.is_loopback or not (url := getproxies().get(kind)) or proxy_bypass(server.host):
        return None
    variable = f"{kind}_proxy"
    scheme, _, rest = url.partition("://") if "://" in url else ("http", "", url)
    credentials, _, address = rest.rpartition("@")
    try:
        endpoint = Endpoint.of(f"{scheme}://{address}")
    except InvalidRequest:
        raise InvalidRequest(f"{variable} is not an HTTP proxy's address, which looks like http://host:3128") from None
    if not credentials:
        return Proxy(endpoint, variable, {})
    if endpoint.secure and server.secure:  # `http.client` cannot put TLS inside TLS
        raise InvalidRequest(f"{variable} must begin with http://, since its password cannot be sent encrypted")
    user, _, password = credentials.partition(":")
    basic = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return Proxy(endpoint, variable, {"Proxy-Authorization": f"Basic {basic}"})


class TunnelTransport:
    backlog = b""  # its own threads send the whole of each frame

    def __init__(
        self,
        settings: Settings,
        drained: Callable[[], object],
        arrived: Callable[[], object] | None = None,
        cancelled: threading.Event | None = None,
        busy: set[int] | None = None,
        start: Callable[[Callable[[], object], str], None] = start_daemon,
    ) -> None:
        """Its threads call `drained` when there is room again, and `arrived` when there is something to receive.

        They are in `busy` for as long as they live, since a finalizer that runs on one cannot wait for a reply.
        """
        self._bell = Bell()
        self._settings, self._drained, self._arrived = settings, drained, arrived or self._bell.ring
        self._proxy = proxy_for(settings.endpoint)
        self._cancelled = cancelled
        # A `Condition` makes a lock for each wait, which would be gevent's if a job patches after these threads start.
        self._lock, self._changes = threading.RLock(), (Bell(), Bell())
        self._outbox = b""
        self._room_wanted = False
        self._busy = set() if busy is None else busy
        self._inbox: list[bytes] = []
        self._sent = self._answered = 0
        self._failure: Exception | None = None
        self._pair: list[HTTPConnection] = []
        self._path = f"{settings.endpoint.prefix}{protocol.TUNNEL_PATH}/{os.urandom(16).hex()}"
        try:
            self._dial()
            self._dial()
        except BaseException:
            for http in self._pair:
                http.close()
            raise
        for http in self._pair:
            start(partial(self._carry, http), "linda-tunnel")

    def has_room(self) -> bool:
        with self._lock:
            self._room_wanted = bool(self._outbox)
            return not self._outbox

    def send(self, frame: bytes) -> None:
        with self._lock:
            self._outbox = frame
            self._note_change()

    def wait_to_send(self) -> None:
        """With no backlog, there is nothing to wait for."""

    def wait(self, timeout: float) -> bool:
        if not (self._inbox or self._failure):
            self._bell.wait(timeout)
        return bool(self._inbox or self._failure)

    def receive(self) -> list[bytes]:
        with self._lock:
            frames, self._inbox = self._inbox, []
            if not frames and self._failure is not None:
                raise self._failure
            return frames

    def close(self) -> None:
        self._fail(ConnectionError("the connection was closed"))
        for http in self._pair:
            shut_down(http.sock)

    def close_after_fork(self) -> None:
        for http in self._pair:
            with suppress(OSError, AttributeError):
                os.close(http.sock.detach())

    def _dial(self) -> None:
        endpoint, proxy = self._settings.endpoint, self._proxy
        secure, host, port, _ = proxy.endpoint if proxy else endpoint
        http: HTTPConnection
        if secure or endpoint.secure:
            http = HTTPSConnection(host, port, timeout=CONNECT_TIMEOUT, context=tls_context())
        else:
            http = HTTPConnection(host, port, timeout=CONNECT_TIMEOUT)
        self._origin, self._headers = "", self._settings.headers | {"Content-Type": "application/cbor"}
        if proxy and endpoint.secure:
            http.set_tunnel(endpoint.host, endpoint.port, proxy.headers)
        elif proxy:
            self._origin = self._settings.url.removesuffix(endpoint.prefix)
            self._headers |= proxy.headers
        vars(http)["_create_connection"] = lambda *_: dial(host, port, CONNECT_TIMEOUT, self._cancelled)
        self._pair.append(http)
        try:
            http.connect()
        except (OSError, HTTPException) as error:
            if proxy is None or hasattr(error, "verify_message"):
                raise
            if "failed: 407" in str(error):  # `http.client` has no other way to tell of the answer to CONNECT
                raise proxy.refusal() from None
            raise Unavailable(f"{self._settings.url} cannot be reached through {proxy} ({error})") from None
        http.timeout = protocol.SILENCE
        http.sock.settimeout(http.timeout)

    def _carry(self, http: HTTPConnection) -> None:
        self._busy.add(threading.get_ident())
        try:
            while request := self._next(parity := self._pair.index(http)):
                if self._room_wanted:
                    self._drained()
                self._hand_on(parity, request[0], self._post(http, *request))
        except (OSError, HTTPException, LindaError) as error:
            self._fail(ConnectionError(repr(error)) if isinstance(error, HTTPException) else error)
        finally:
            http.close()
            self._busy.discard(threading.get_ident())

    def _next(self, parity: int) -> tuple[int, bytes] | None:
        with self._lock:
            while not (self._sent % 2 == parity or self._failure):
                self._await_change(parity)
            while not (self._outbox or self._failure):
                unheard = 0 < self._sent == self._answered
                if not self._await_change(parity, _LINGER if unheard else -1) and self._sent == self._answered:
                    break
            if self._failure:
                return None
            self._sent += 1
            self._note_change()
            frame, self._outbox = self._outbox, b""
            return self._sent, frame

    def _post(self, http: HTTPConnection, number: int, frame: bytes) -> bytes:
        http.request("POST", f"{self._origin}{self._path}/{number}", frame, self._headers)
        response = http.getresponse()
        body = response.read()
        if response.status == 407 and self._proxy:
            raise self._proxy.refusal()
        if response.status != 200 or response.getheader("Content-Type") != "application/cbor":
            raise refusal(self._settings, response.status, "a request", "is that a Linda server?")
        return body

    def _hand_on(self, parity: int, number: int, body: bytes) -> None:
        with self._lock:
            while not (self._answered == number - 1 or self._failure):
                self._await_change(parity)
            if self._answered == number - 1:
                self._answered = number
                self._inbox.append(body)
                self._note_change()
        self._arrived()

    def _await_change(self, parity: int, timeout: float = -1) -> bool:
        """Let go of the lock until something has changed. Returns False if the timeout came first."""
        self._lock.release()
        try:
            return self._changes[parity].wait(timeout)
        finally:
            self._lock.acquire()

    def _note_change(self) -> None:
        for bell in self._changes:
            bell.ring()

    def _fail(self, error: Exception) -> None:
        with self._lock:
            self._failure = self._failure or error
            self._note_change()
        self._arrived()
