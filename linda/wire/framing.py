"""WebSocket messages (RFC 6455, section 5), as much of them as Linda uses: binary, with no extensions.

The libraries' general parsers cost as much for each message as the engine spends on it, and aiohttp's hands it to
another task besides. This one is a loop over a buffer.
"""

from functools import lru_cache, partial
from struct import Struct

CONTINUATION, TEXT, BINARY, CLOSE, PING, PONG = 0, 1, 2, 8, 9, 10

READ_SIZE = 65536
"""Bytes to ask of a socket. From 128 KiB on, glibc maps fresh pages for every read, which can double a round trip."""

CLEAR = bytes(4)
"""The mask that changes nothing. Masking protects caches on the way; on loopback and inside TLS there are none."""

_FINAL = _MASKED = 0x80
_MEDIUM, _LONG = Struct("!BBH"), Struct("!BBQ")
_BLOCK = 1 << 16  # bytes masked at a time; a multiple of four, and small enough to stay in the cache


class Malformed(ConnectionError):
    pass


class TooLarge(ConnectionError):
    pass


def wrap(payload: bytes, mask: bytes = b"", opcode: int = BINARY) -> bytes:
    """One message. A client's has a mask of four bytes, and a server's has none."""
    if mask and mask != CLEAR:
        return head_of(len(payload), CLEAR, opcode)[:-4] + mask + _masked(payload, mask)
    return head_of(len(payload), mask, opcode) + payload


@lru_cache(4096)
def head_of(size: int, mask: bytes, opcode: int = BINARY) -> bytes:
    """What comes before a payload of this size."""
    flag = _MASKED if mask else 0
    if size < 126:
        return bytes((_FINAL | opcode, flag | size)) + mask
    if size < 65536:
        return _MEDIUM.pack(_FINAL | opcode, flag | 126, size) + mask
    return _LONG.pack(_FINAL | opcode, flag | 127, size) + mask


@lru_cache(4096)
def _head_of_lone(most: int, mask: bytes, total: int) -> bytes | None:
    """How a read of `total` bytes begins if it is exactly one message, of at most `most` bytes."""
    heads = (head_of(size, mask, BINARY) for length in (2, 4) if 0 < (size := total - length - len(mask)) <= most)
    return next((head for head in heads if head == head_of(total - len(head), mask, BINARY)), None)


def limit_reads(transport: object) -> None:
    """The standard library's transports read 256 KiB at a time. uvloop's reuse one buffer, and need no telling."""
    if hasattr(transport, "max_size"):
        transport.max_size = READ_SIZE


class Unwrapper:
    """Turns a stream of bytes, cut anywhere, into messages."""

    def __init__(self, most: int = 2**62, usual_mask: bytes = b"") -> None:
        self._most = most
        self._head_of_lone = partial(_head_of_lone, min(most, READ_SIZE - 1), usual_mask)
        self._unread: list[bytes] = []
        self._lacking = 0  # bytes that must still come before what is unread is worth another look
        self._fragments = bytearray()

    def lone(self, data: bytes) -> bytes | None:
        """The payload, if `data` is exactly one binary message, as it nearly always is. If not, `feed` it."""
        head = self._head_of_lone(len(data))
        if head is None or self._unread or self._fragments or not data.startswith(head):
            return None
        return data.removeprefix(head)

    def feed(self, data: bytes) -> list[tuple[int, bytes]]:
        """The opcode and the payload of each message that `data` completes."""
        if self._unread:
            self._unread.append(data)
            self._lacking -= len(data)
            if self._lacking > 0:
                return []
            data, self._unread = b"".join(self._unread), []
        messages: list[tuple[int, bytes]] = []
        at, available = 0, len(data)
        while at < available:
            start, end = self._bounds(data, at)
            if end > available:
                self._unread, self._lacking = [data[at:]], end - available
                break
            payload = _masked(data[start:end], data[start - 4 : start]) if data[at + 1] & _MASKED else data[start:end]
            if data[at] == _FINAL | BINARY and not self._fragments:
                messages.append((BINARY, payload))
            elif message := self._unusual(data[at], payload):
                messages.append(message)
            at = end
        return messages

    def _bounds(self, data: bytes, at: int) -> tuple[int, int]:
        """Where the payload of the frame at `at` starts and ends; or, if its header is cut short, where that ends."""
        start = at + 2
        if start > len(data):
            return start, start
        size = data[at + 1] & 127
        if size >= 126:
            start += 2 if size == 126 else 8
            if start > len(data):
                return start, start
            size = int.from_bytes(data[at + 2 : start])
        if size + len(self._fragments) > self._most:
            raise TooLarge(size + len(self._fragments))
        start += 4 if data[at + 1] & _MASKED else 0
        return start, start + size

    def _unusual(self, first: int, payload: bytes) -> tuple[int, bytes] | None:
        opcode = first & ~_FINAL
        if opcode in (TEXT, CLOSE, PING, PONG):
            return opcode, payload
        if opcode not in (BINARY, CONTINUATION) or (opcode == BINARY and self._fragments):
            raise Malformed(f"a WebSocket frame starts with {first:#x}")
        self._fragments += payload
        if not first & _FINAL:
            return None
        whole, self._fragments = bytes(self._fragments), bytearray()
        return BINARY, whole


def _masked(payload: bytes, mask: bytes) -> bytes:
    """XOR with the mask, repeated. Done on big integers, it runs at the speed of C."""
    size = len(payload)
    if mask == CLEAR:
        return payload
    if size <= _BLOCK:
        return (int.from_bytes(payload) ^ int.from_bytes((mask * (size // 4 + 1))[:size])).to_bytes(size)
    whole, pad = size - size % _BLOCK, int.from_bytes(mask * (_BLOCK // 4))
    blocks = [(int.from_bytes(payload[at : at + _BLOCK]) ^ pad).to_bytes(_BLOCK) for at in range(0, whole, _BLOCK)]
    return b"".join([*blocks, _masked(payload[whole:], mask)])
