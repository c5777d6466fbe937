"""A look through raw CBOR for map keys that are not scalars.

cbor2 can insist on string keys, or allow any. Arrays and tags as keys can be chosen to share one hash, which makes
building the dict quadratic, and no hook runs early enough to stop it. So a message with keys other than strings is
read here first. Only keys are judged: whatever else is malformed is left to the decoder, which stops there too.
"""

from collections.abc import Callable

from linda.errors import InvalidRequest

_BYTES, _TEXT, _ARRAY, _MAP, _TAG = 2, 3, 4, 5, 6
_INDEFINITE = 31
_BREAK = 0xFF
_STRETCH = 4096  # bytes
_ENDLESS = 2**70  # items left in a container that ends with a break; even, so that a map starts with a key
_MAX_DEPTH = 100_000  # far past where the decoder stops; it bounds the memory used here


def check_keys(data: bytes | bytearray | memoryview, spend: Callable[[int], None]) -> None:
    """Refuse such keys. `spend` is told of the effort."""
    outer: list[tuple[int, bool]] = []
    left, in_map = 1, False  # the items that the innermost container still lacks
    position, end, reported = 0, len(data), 0
    while position < end and (left or outer) and len(outer) < _MAX_DEPTH:
        if not left:
            left, in_map = outer.pop()
            continue
        if position > reported + _STRETCH:
            spend(_STRETCH // 2)
            reported = position
        head = data[position]
        position += 1
        if head == _BREAK:
            left = 0
            continue
        major, argument = head >> 5, head & 31
        if in_map and left % 2 == 0 and _ARRAY <= major <= _TAG:
            raise InvalidRequest('a CBOR map has an array, map or tag as a key; send 27(["$dict", [[key, value]]])')
        left -= 1
        if argument == _INDEFINITE:
            outer.append((left, in_map))
            left, in_map = _ENDLESS, major == _MAP
            continue
        if argument >= 24:
            start, position = position, position + (1 << argument - 24)
            argument = int.from_bytes(data[start:position])
        if major in (_BYTES, _TEXT):
            position += argument
        elif _ARRAY <= major <= _TAG:
            outer.append((left, in_map))
            left, in_map = 1 if major == _TAG else 2 * argument if major == _MAP else argument, major == _MAP
