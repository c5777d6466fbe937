"""A module that the tests' workers allow, with classes of every kind that is a record."""

import enum
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import attrs
import pydantic


class Colour(enum.Enum):
    RED = 1
    GREEN = "g"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@attrs.frozen
class Crate:
    _content: Any
    level: Level = Level.LOW


class Order(pydantic.BaseModel):
    content: Any = pydantic.Field(alias="Content")
    crate: Crate | None = None
    colours: dict[Colour, list[Level]] = {}
    access: Access = Access(0)

    model_config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="allow")


@dataclass
class Mail:
    to: str
    urgent: bool = False

    def address(self, host):
        return f"{self.to}@{host}"

    @classmethod
    def blank(cls) -> "Mail":
        return cls("")


def describe(value):
    """Text that two values share if they are equal, and of the same types at every depth."""
    if isinstance(value, Order):
        return f"Order{describe(dict(value))}"
    if isinstance(value, Crate):
        return f"Crate{describe([value._content, value.level])}"
    if isinstance(value, dict):
        return f"dict{describe(list(value.items()))}"
    if isinstance(value, list | tuple):
        return f"{type(value).__name__}({', '.join(map(describe, value))})"
    return f"{type(value).__module__} {value!r} {getattr(value, 'dtypes', '')}"


def inspect(order: Order) -> str:
    return describe(order)


def promote(level: Level, *, file: Path | None = None) -> tuple[Level, str]:
    return Level.HIGH, describe([level, file])


def is_urgent(mail):
    return mail.urgent


def stamp_of(mail):
    return mail.stamp
