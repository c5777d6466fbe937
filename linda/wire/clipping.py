"""The start of a long text or tuple, for people to look at. The cost follows the width, not the value's size."""

from collections.abc import Iterator
from copy import copy
from typing import Any

from cbor2 import CBORTag

from linda.match.row import Fields
from linda.match.values.canonical import Array, Record
from linda.match.values.printing import show_tuple

WIDTH = 400


def clip(text: str) -> str:
    return text if len(text) <= WIDTH else text[: WIDTH - 1] + "…"


def clip_tuple(fields: Fields) -> str:
    return clip(show_tuple(_start(tuple(fields), iter(range(WIDTH)))))


def clip_repr(plain: Any, width: int) -> str:
    """The start of the `repr` of anything that a frame can hold."""
    return repr(_start(plain, iter(range(width))))[:width]


def _start(value: Any, room: Iterator[int]) -> Any:
    """A value cut down to as many items as `room` yields. Each prints as a character or more, so enough are left."""
    kind = type(value)
    if kind in (str, bytes):
        return value[:WIDTH]
    if kind in (list, tuple, set, frozenset):
        return kind(_start(item, room) for item, _ in zip(value, room, strict=False))
    if kind is CBORTag:
        return CBORTag(value.tag, _start(value.value, room))
    if kind is dict:
        return {_start(name, room): _start(item, room) for (name, item), _ in zip(value.items(), room, strict=False)}
    if kind is Record:
        return Record(value._name, _start(value._fields, room))
    if kind is Array:
        value = copy(value)
        value.data = value.data[:WIDTH]
    return value


def clipped(error: str) -> str:
    """An error's text, cut in the middle to a length that can be kept. Its start says where, and its end often why."""
    return error if len(error) <= 16_000 else f"{error[:10_000]}\n… {len(error) - 15_900:,} more …\n{error[-5_900:]}"
