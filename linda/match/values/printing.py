"""Values as notation. What is printed reads back equal, fits on one line, and holds nothing a terminal would obey."""

from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from linda.match.row import Fields
from linda.match.values.canonical import Array, Record


def show(value: Any) -> str:
    """The notation for a canonical value."""
    return _PRINTERS[type(value)](value)


def show_tuple(fields: Fields) -> str:
    return f"({_listed(fields)})"


def glimpse(value: Any, width: int = 60) -> str:
    """The start of a value's notation, for a message."""
    text = show(value[:width] if type(value) in (str, bytes, list, tuple) else value)
    return text if len(text) <= width else text[: width - 1] + "…"


def _listed(values: Iterable[Any]) -> str:
    return ", ".join(map(show, values))


def _quoted(text: str | bytes) -> str:
    """Python's own escaping, which leaves only printable characters, but always in double quotes."""
    written = repr(text)
    if written[-1] == '"':
        return written
    prefix, _, body = written[:-1].partition("'")
    return prefix + '"' + body.replace("\\'", "'").replace('"', '\\"') + '"'


def _tuple(items: tuple[Any, ...]) -> str:
    return f"({show(items[0])},)" if len(items) == 1 else f"({_listed(items)})"


def _dict(items: dict[Any, Any]) -> str:
    return "{" + ", ".join(f"{show(name)}: {show(value)}" for name, value in items.items()) + "}"


def _members(items: Iterable[Any]) -> str:
    """Sorted, because a set's own order differs from one process to the next."""
    return "{" + ", ".join(sorted(map(show, items))) + "}"


def _timedelta(span: timedelta) -> str:
    amounts = {"days": span.days, "seconds": span.seconds, "microseconds": span.microseconds}
    written = ", ".join(f"{unit}={amount}" for unit, amount in amounts.items() if amount)
    return f"timedelta({written or 'seconds=0'})"


_PRINTERS: dict[type, Callable[[Any], str]] = {
    type(None): repr,
    bool: repr,
    int: repr,
    float: repr,
    str: _quoted,
    bytes: _quoted,
    Decimal: lambda number: f'Decimal("{number}")',
    UUID: lambda value: f'UUID("{value}")',
    date: lambda day: f'date("{day.isoformat()}")',
    datetime: lambda moment: f'datetime("{moment.isoformat()}")',
    timedelta: _timedelta,
    list: lambda items: f"[{_listed(items)}]",
    tuple: _tuple,
    dict: _dict,
    set: lambda items: _members(items) if items else "set()",
    frozenset: lambda items: f"frozenset({_members(items) if items else ''})",
    Record: lambda record: f"Record({show(record._name)}, {_dict(record._fields)})",
    Array: lambda array: f"Array({_listed((array.dtype, array.shape, array.data))})",
}
