"""Seeded changes to an input. They keep enough of its shape to get past a parser's first check."""

import re
from datetime import UTC, datetime
from decimal import Decimal

from cbor2 import CBORTag

from linda.errors import LindaError
from linda.wire import cbor

_WORD = re.compile(rb"\w+|\W")
_ODD_WORDS = [
    word.encode()
    for word in (
        *"()[]{}'\"\\,.:;?*-_#@\0\n\r\t0\xb2\u0663\ufeff\u2028\U0001f600",
        *("-1", "1e999", "1e-999", "nan", "None", "''", "...", "**", "\\ud800", "9" * 20, "9" * 4400),
    )
]
_ODD_VALUES = [
    *(None, True, 0, -1, 1, 2, 3, 2**61, 2**64, 10**400, 1e-300, 1e300, float("nan"), float("inf"), Decimal("sNaN")),
    *("", "s", "s.dead", "x", "(...)", "x" * 300, b"", b"\xa0", [], [[]], [None], {}, {1: 1}, {"x": []}),
    *(datetime.max.replace(tzinfo=UTC), CBORTag(27, ["P"]), CBORTag(258, [[]])),
]


def mutated_bytes(chance, data, other):
    """Works on words, so that keywords and numbers move whole. `other` lends some."""
    words, lent = _WORD.findall(data), _WORD.findall(other)
    for _ in range(chance.choice((1, 1, 2, 4))):
        at, start = chance.randint(0, len(words)), chance.randint(0, len(lent))
        words[at : at + chance.choice((0, 1, 1, 2))] = chance.choice(
            [
                [],
                [chance.randbytes(1)],
                [chance.choice(_ODD_WORDS)],
                lent[start : start + 1],
                lent[start : start + chance.randint(2, 8)],
                words[at : at + chance.randint(1, 3)] * chance.choice((2, 2, 3, 70, 1100)),
            ]
        )
    return b"".join(words)


def mutated_in_place(chance, data, other):
    """Keeps the length, for a format that is full of offsets."""
    changed = bytearray(data or other)
    for _ in range(chance.choice((1, 1, 2, 4))):
        at = chance.randrange(len(changed))
        changed[at] = chance.choice((0, 1, 0x7F, 0xFF, changed[at] ^ 1 << chance.randrange(8), chance.randrange(256)))
    return bytes(changed)


def mutated_cbor(chance, data, other):
    """Mostly changes one item, since few changes to the bytes leave them CBOR."""
    try:
        if chance.random() < 0.8:
            return cbor.dumps(_changed(chance, cbor.loads(data), list(_items(cbor.loads(other)))))
    except LindaError:
        pass
    return mutated_bytes(chance, data, other)


def _children(item):
    if type(item) is CBORTag:
        return [item.value]
    return list(item.values()) if type(item) is dict else list(item) if type(item) in (list, tuple) else []


def _items(item):
    yield item
    for child in _children(item):
        yield from _items(child)


def _changed(chance, item, lent):
    if (children := _children(item)) and chance.random() < 0.9:
        at = chance.randrange(len(children))
        children[at] = _changed(chance, children[at], lent)
        if type(item) is CBORTag:
            return CBORTag(item.tag, *children)
        return dict(zip(item, children, strict=True)) if type(item) is dict else children
    if type(item) is str and chance.random() < 0.3:
        return mutated_bytes(chance, item.encode(), item.encode()).decode(errors="replace")
    alike = [each for each in lent if type(each) is type(item)]
    if alike and chance.random() < 0.5:
        more = chance.choice(alike)
        return item | more if type(item) is dict else item + more if type(item) is list else more
    return chance.choice(_ODD_VALUES)
