"""NumPy's arrays and scalars. NumPy is optional, and is imported only when one of its values is at hand."""

from datetime import date, timedelta
from typing import Any

from linda.errors import InvalidValue
from linda.match.values.canonical import Array


def from_numpy(value: Any) -> Any:
    """An array as an Array, or a scalar as the Python value that equals it."""
    import numpy

    if not isinstance(value, numpy.ndarray):
        return _scalar(value)
    if hasattr(value, "mask"):
        raise InvalidValue(f"a {type(value).__name__} would lose its mask; store its data and its mask apart")
    try:
        return Array(value.dtype.str, value.shape, value.tobytes())
    except InvalidValue as error:
        raise InvalidValue(f"an ndarray of dtype {value.dtype} cannot be stored: {error}") from None


def _scalar(value: Any) -> Any:
    kind = value.dtype.kind
    if kind in "biu":
        return value.item()
    if kind == "f" and (float(value) == value or value != value):
        return float(value)
    if kind == "M" or (kind == "m" and not value.dtype.str.endswith(("Y]", "M]"))):  # a month has no fixed length
        # item() gives a bare int for units that Python lacks, such as nanoseconds.
        for candidate in (value, value.astype(f"{kind}8[us]")):
            if isinstance(candidate.item(), (date, timedelta)) and candidate == value:
                return candidate.item()
    raise InvalidValue(f"no Python value that can be stored equals this {type(value).__name__}")


def to_numpy(array: Array) -> Any:
    """A writable ndarray, or the Array itself where NumPy is not installed."""
    try:
        import numpy
    except ImportError:
        return array
    return numpy.ndarray(array.shape, array.dtype, bytearray(array.data))
