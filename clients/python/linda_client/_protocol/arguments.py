"""Checking the arguments of a request, and converting them to what the protocol wants."""

from datetime import timedelta
from typing import Any, TypeAlias

from linda.errors import InvalidRequest, InvalidValue
from linda.limits import Limits
from linda.match.values.native import canonical
from linda.wire import cbor, protocol

Duration: TypeAlias = float | timedelta

FOR_EVER = 1e10
"""The most seconds that the protocol takes."""


class Sealed(dict[str, Any]):
    """The arguments of a search that is made over and over, which each end then encodes or reads only once."""

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        super().__init__(args)
        sealed = cbor.dumps(args)
        self.encoded = cbor.dumps(op) + (cbor.dumps(sealed) if len(sealed) <= protocol.LONGEST_SEALED else sealed)


def plain(what: str, value: Any, limits: Limits) -> Any:
    """A value packed for the wire. If it is invalid, the error names it as `what`."""
    try:
        return cbor.pack(canonical(value, limits))
    except InvalidValue as error:
        raise InvalidValue(f"{what}: {error}") from None


def given(**options: Any) -> dict[str, Any]:
    """The options that have a value. NumPy's integers become Python's, and what is no value is refused here."""
    return {name: _option(name, value) for name, value in options.items() if value is not None}


def _option(name: str, value: Any) -> Any:
    return value if type(value) in (int, float, str, bool) else plain(name, value, Limits())


def seconds(name: str, value: Duration | None) -> float | None:
    """A duration as the protocol wants it. A `timedelta` will do, and infinity is the same as None."""
    if value is None:
        return None
    number: Any = value.total_seconds() if hasattr(value, "total_seconds") else value
    if isinstance(number, bool) or not hasattr(number, "__float__") or not number >= 0:
        raise InvalidRequest(f"{name} must be a number of seconds, 0 or more, not {value!r}")
    return None if number > FOR_EVER else float(number)


def span(name: str, value: Duration | None) -> float | None:
    """The same, for an option whose absence does not mean for ever. Infinity is the longest time that there is."""
    time = seconds(name, value)
    return FOR_EVER if time is None and value is not None else time


def positive(name: str, value: int) -> int:
    """A count that must be 1 or more."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InvalidRequest(f"{name} must be an integer, 1 or more, not {value!r:.80}")
    return int(value)


def most_attempts(attempts: int | None) -> int:
    """The most attempts as the protocol wants it, where 0 means no limit."""
    if attempts == 0:
        raise InvalidRequest("attempts must be 1 or more, or None for no end")
    return attempts or 0
