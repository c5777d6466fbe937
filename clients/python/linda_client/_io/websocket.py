"""The client's end of a WebSocket, without I/O. Both clients put their own sockets under it."""

import os
from binascii import b2a_base64
from typing import TYPE_CHECKING

from linda.errors import LindaError, Unauthorized, Unavailable
from linda.wire import framing, protocol
from linda_client._io.settings import Settings

if TYPE_CHECKING:
    import ssl

_LONGEST_HEAD = 65536


class Framing:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._unwrapper = framing.Unwrapper()
        self._masks = not (settings.endpoint.secure or settings.endpoint.is_loopback)
        self._head = b""
        self._owed = b""  # the answer to a proxy's ping, which leaves with the next frame
        self.open = False

    def handshake(self) -> bytes:
        _, host, port, prefix = self._settings.endpoint
        headers = {
            "Host": f"[{host}]:{port}" if ":" in host else f"{host.encode('idna').decode()}:{port}",
            "Upgrade": "websocket",
            "Connection": "Upgrade",
            "Sec-WebSocket-Key": b2a_base64(os.urandom(16), newline=False).decode(),
            "Sec-WebSocket-Version": "13",
        }
        lines = [f"{name}: {value}" for name, value in (headers | self._settings.headers).items()]
        return "\r\n".join([f"GET {prefix}{protocol.PATH} HTTP/1.1", *lines, "", ""]).encode()

    def wrap(self, frame: bytes) -> bytes:
        if not (self._masks or self._owed):
            return framing.head_of(len(frame), framing.CLEAR) + frame
        owed, self._owed = self._owed, b""
        return owed + framing.wrap(frame, os.urandom(4) if self._masks else framing.CLEAR)

    def unwrap(self, data: bytes) -> list[bytes]:
        """The frames that these bytes complete. Raises `ConnectionError` when the stream is over."""
        if self.open and (lone := self._unwrapper.lone(data)):
            return [lone]
        if not data:
            raise ConnectionError("the connection was closed")
        frames = []
        for opcode, payload in self._unwrapper.feed(data if self.open else self._shake_hands(data)):
            if opcode == framing.BINARY:
                frames.append(payload)
            elif opcode == framing.PING:
                self._owed = framing.wrap(payload, os.urandom(4), framing.PONG)
            elif opcode == framing.CLOSE and not frames:
                raise ConnectionError("the connection was closed")
        return frames

    def _shake_hands(self, data: bytes) -> bytes:
        """Returns what follows the server's answer. The hello that comes next shows whether it is a Linda server."""
        self._head += data
        head, blank, rest = self._head.partition(b"\r\n\r\n")
        if not b"HTTP/1.".startswith(head[:7]) or len(head) > _LONGEST_HEAD or (blank and not head[9:12].isdigit()):
            raise ConnectionError("what answers there does not speak HTTP")
        if blank and (status := int(head[9:12])) != 101:
            remedy = 'check the address and port; behind a proxy that passes no WebSockets, use transport="http"'
            raise refusal(self._settings, status, "the WebSocket upgrade", remedy)
        self.open = bool(blank)
        return rest


def refusal(settings: Settings, status: int, refused: str, remedy: str) -> LindaError:
    if status == 401:
        cause = "says that the token is wrong, or was revoked" if settings.token else "needs a token, and got none"
        return Unauthorized(f"{settings.url} {cause}: set LINDA_TOKEN to a valid token")
    what = f"{settings.url} refused {refused}"
    if status == 421:
        return Unauthorized(f"{what} (HTTP {status}): without a token it answers only to 127.0.0.1 and localhost")
    return Unavailable(f"{what} (HTTP {status}): {remedy}")


def tls_context() -> "ssl.SSLContext":
    import ssl

    return ssl.create_default_context()
