"""Tuples whose large containers stay encoded, as a server keeps them.

Most such fields are only carried from a writer to a taker. Encoded, they take a tenth of the memory, and go into
replies and the store as they are. A `PackedFields` reads like any tuple, so code that knows nothing of this is right,
but decodes what it touches. Code that needs only types and scalars asks for the `outline`.
"""

from collections.abc import Callable, Iterator
from typing import Any

from linda.limits import MIB

_RECENT_BYTES = 2 * MIB  # encoded; the values take about ten times that


class Packed:
    """One encoded field. If decoding it would hold others up, it comes with its `value` too, and keeps both."""

    __slots__ = ("_decode", "_value", "data", "spare")

    def __init__(self, data: bytes, decode: Callable[[bytes], Any], value: Any = None, spare: int = 0) -> None:
        self.data, self._decode, self._value = data, decode, value
        self.spare = spare  # the weight of that value

    @property
    def value(self) -> Any:
        """What it spells. This may be shared, and must not be changed."""
        value = recent.get(self) if self._value is None else self._value
        if value is None:
            recent.add(self, value := self._decode(self.data))
        return value


class _Recent(dict[Packed, Any]):
    """The values that were looked at lately, so that many guards can share one decoding."""

    size = 0
    work = 0  # roughly the microseconds that all decoding has taken, for whoever caused some to own up to

    def add(self, field: Packed, value: Any) -> None:
        if self.size > _RECENT_BYTES:
            self.clear()
            self.size = 0
        self[field] = value
        self.size += len(field.data)
        self.work += len(field.data) // 16


recent = _Recent()


class PackedFields:
    """A tuple of which some `parts` are `Packed`. In its `outline`, an empty value of its type stands for each."""

    __slots__ = ("outline", "parts")

    def __init__(self, parts: tuple[Any, ...], outline: tuple[Any, ...]) -> None:
        self.parts, self.outline = parts, outline

    def __len__(self) -> int:
        return len(self.parts)

    def __getitem__(self, at: Any) -> Any:
        part = self.parts[at]
        if type(part) is Packed:
            return part.value
        return tuple(map(_opened, part)) if type(at) is slice else part

    def __iter__(self) -> Iterator[Any]:
        return map(_opened, self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, tuple | PackedFields) and tuple(self) == tuple(other)

    def __repr__(self) -> str:
        return repr(tuple(self))


def outline(fields: Any) -> tuple[Any, ...]:
    """A tuple with the types, the scalars and the records' names of this one. Nothing is decoded for it."""
    return fields.outline if type(fields) is PackedFields else fields


def _opened(part: Any) -> Any:
    return part.value if type(part) is Packed else part
