"""The fields that a sink's guards read. They must be immutable, since only an assignment can be noticed."""

import re
from dataclasses import fields, is_dataclass
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from typing import Any
from uuid import UUID

from linda.analysis.guards.live import spellings
from linda.errors import InvalidGuard
from linda.match.values.canonical import Record

_ATOMS = (float, int, str, type(None), bytes, Number, date, time, timedelta, UUID, Enum, range, re.Pattern)


def attribute_for(sink: object, field: str) -> str:
    for name in spellings(type(sink), field):
        if hasattr(sink, name):
            return name
    raise InvalidGuard(f"a guard reads the field {field}, which this {type(sink).__name__} does not have")


def require_immutable(field: str, value: Any) -> None:
    pending = [value]
    while pending:
        part = pending.pop()
        if isinstance(part, _ATOMS):
            continue
        if isinstance(part, tuple | frozenset):
            pending += part
        elif isinstance(part, Record):
            pending += part._fields.values()
        elif is_dataclass(part) and _is_frozen(part):
            pending += [getattr(part, each.name) for each in fields(part)]
        elif not _is_numpy_bool(part):
            raise InvalidGuard(
                f"a guard reads the field {field}, so it must be immutable, and a {type(part).__name__} is not:"
                " use a tuple, a frozenset or a frozen dataclass"
            )


def _is_frozen(record: Any) -> bool:
    return bool(record.__dataclass_params__.frozen)


def _is_numpy_bool(value: Any) -> bool:
    """NumPy's other scalars count as numbers or text."""
    return type(value).__module__ == "numpy" and type(value).__name__ in ("bool", "bool_")
