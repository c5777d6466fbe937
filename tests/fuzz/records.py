"""Records of every kind, for a reader to rebuild: its own classes and the built-in ones."""

from dataclasses import dataclass, field
from datetime import UTC, time
from enum import Enum, Flag, IntEnum
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import attrs
import pydantic

from linda.limits import DEFAULT_LIMITS
from linda.match.values.native import canonical
from linda.match.values.rebuilding import rebuild_objects, record_classes
from linda.wire import cbor

Colour, Mode, Level = Enum("Colour", "RED"), Flag("Mode", "READ WRITE"), IntEnum("Level", "LOW")


class Pair(NamedTuple):
    level: Level
    mode: Mode = Mode.READ


@attrs.frozen(cache_hash=True)
class Tag:
    colour: Colour
    name: str = attrs.Factory(lambda self: self.colour.name, takes_self=True)


@dataclass
class Box:
    tags: dict[Tag, Pair | None]
    levels: frozenset[Level] = field(default_factory=frozenset)


class Order(pydantic.BaseModel, extra="allow", arbitrary_types_allowed=True):
    file: Path
    at: time | None = None


def _encoded(value):
    return cbor.dumps(cbor.pack(canonical(value, DEFAULT_LIMITS)))


_BOX = Box({Tag(Colour.RED): Pair(Level.LOW, Mode.READ | Mode.WRITE)}, frozenset({Level.LOW}))
_HINT = list[Box | Order]
RECORDS = [
    _encoded([_BOX, {Tag(Colour.RED)}]),
    _encoded([Order(file=Path("a/b"), at=time(1, 2, tzinfo=UTC), more=_BOX), PureWindowsPath("c:/a")]),
]


def rebuild(data):
    rebuild_objects(cbor.unpack(cbor.loads(data)), record_classes(_HINT), _HINT)
