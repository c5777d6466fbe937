"""WebSocket framing, without I/O. Both clients put their own sockets under it."""

from typing import TYPE_CHECKING

from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.http11 import Response
from websockets.uri import WebSocketURI

from linda.errors import LindaError, Unauthorized, Unavailable
from linda.wire import protocol
from linda_client._settings import Settings

if TYPE_CHECKING:
    import ssl


class Framing:
    def __init__(self, settings: Settings) -> None:
        secure, host, port, prefix = settings.endpoint
        self._url = settings.url
        self._websocket = ClientProtocol(WebSocketURI(secure, host, port, prefix + protocol.PATH, ""), max_size=None)
        self._pieces: list[bytes] = []
        self.open = False
        request = self._websocket.connect()
        request.headers.update(settings.headers)
        self._websocket.send_request(request)

    def wrap(self, frame: bytes) -> bytes:
        self._websocket.send_binary(frame)
        return self.pending()

    def pending(self) -> bytes:
        """What the framing itself has to send: the handshake, or the answer to a proxy's ping."""
        return b"".join(self._websocket.data_to_send())

    def unwrap(self, data: bytes) -> list[bytes]:
        """The frames that these bytes complete. Raises `ConnectionError` when the stream is over."""
        if not data:
            raise ConnectionError("the connection was closed")
        self._websocket.receive_data(data)
        frames = []
        for event in self._websocket.events_received():
            if isinstance(event, Response):
                self._shake_hands(event)
            elif isinstance(event, Frame) and (frame := self._assemble(event)):
                frames.append(frame)
        if not frames and self._websocket.close_expected():
            raise ConnectionError(str(self._websocket.handshake_exc or "the connection was closed"))
        return frames

    def _assemble(self, piece: Frame) -> bytes | None:
        if piece.opcode not in (Opcode.BINARY, Opcode.CONT):
            return None
        self._pieces.append(bytes(piece.data))
        if not piece.fin:
            return None
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def _shake_hands(self, response: Response) -> None:
        if self._websocket.handshake_exc is not None:
            remedy = 'if a proxy in between does not pass WebSockets, connect with transport="http"'
            raise refusal(response.status_code, f"{self._url} refused the WebSocket upgrade", remedy)
        self.open = True


def refusal(status: int, what: str, remedy: str) -> LindaError:
    if status in (401, 403):
        return Unauthorized(f"{what} (HTTP {status}): it needs a valid token; pass token=, or set LINDA_TOKEN")
    return Unavailable(f"{what} (HTTP {status}): {remedy}")


def tls_context() -> "ssl.SSLContext":
    import ssl

    return ssl.create_default_context()
