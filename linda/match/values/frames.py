"""pandas and polars frames and series, as the fields of records that hold Arrow's stream format.

A reader trusts nothing in the stream: it refuses the encodings in which a few bytes stand for many, and validates the
table before using it.
"""

import re
import struct
import warnings
from datetime import date, timedelta
from functools import cache
from importlib import import_module
from numbers import Number
from typing import Any
from uuid import UUID

from linda.errors import InvalidValue

CLASSES = {
    "linda_pandas_frame": ("pandas", "DataFrame"),
    "linda_pandas_series": ("pandas", "Series"),
    "linda_polars_frame": ("polars", "DataFrame"),
    "linda_polars_series": ("polars", "Series"),
}

_OLDEST_ARROW = (14, 0, 1)  # older readers unpickle
_FREE_CELLS = 10_000_000  # a column of nulls takes no bytes, and any other at least a bit for each cell
_LABELS = (str, bytes, Number, date, timedelta, UUID)
_REPEATING = ("run_end_encoded", "dense_union", "list_view", "large_list_view", "string_view", "binary_view")


def dump(name: str, value: Any) -> dict[str, Any]:
    """The fields of a frame or a series. One that would not come back equal is refused."""
    library, kind = CLASSES[name]
    try:
        arrow = _arrow()
    except ImportError:
        raise InvalidValue(f"a {kind} travels as Arrow, which needs: pip install 'linda-space[frames]'") from None
    try:
        fields = {"rows": len(value)} | ({"name": value.name} if kind == "Series" else {})
        frame = value.to_frame("values") if kind == "Series" else value
        if library == "pandas":
            fields["freq"] = getattr(frame.index, "freqstr", None)
            with warnings.catch_warnings(action="ignore"):  # of what may not come back, which is checked below
                table = arrow.Table.from_pandas(frame, preserve_index=None if frame.shape[1] else True, nthreads=1)
        else:
            table = frame.to_arrow()
        sink = arrow.BufferOutputStream()
        with arrow.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table.combine_chunks())
        fields["arrow"] = sink.getvalue().to_pybytes()
        back = _decode(arrow, name, fields)
        same = back.equals(value) and (library == "pandas" or _polars_types(back) == _polars_types(value))
    except BaseException as error:
        raise InvalidValue(f"this {kind} cannot be stored: {_cause(error)}") from None
    if not (same and _is_plain(fields.get("name"))):
        raise InvalidValue(f"this {kind} would not come back equal from Arrow; give its columns and labels plain types")
    return fields


def load(name: str, fields: dict[str, Any]) -> Any:
    """The frame or series. Raises `ImportError` if a library is missing."""
    import_module(CLASSES[name][0])
    arrow = _arrow()
    try:
        return _decode(arrow, name, fields)
    except BaseException as error:
        raise InvalidValue(f"a {CLASSES[name][1]} is damaged: {_cause(error)}") from None


def _cause(error: BaseException) -> str:
    """What went wrong. A panic in polars is no `Exception`."""
    if isinstance(error, KeyboardInterrupt | SystemExit):
        raise error
    return f"{type(error).__name__}: {str(error)[:200]}"


def _arrow() -> Any:
    arrow = import_module("pyarrow")
    if tuple(int(part) for part in arrow.__version__.split(".")[:3] if part.isdigit()) < _OLDEST_ARROW:
        raise ImportError("pyarrow is too old")
    return arrow


def _is_plain(label: Any) -> bool:
    """Whether a series' name is no record, and holds none."""
    if type(label) is tuple:
        return all(map(_is_plain, label))
    return label is None or isinstance(label, _LABELS) or type(label).__module__ == "numpy"


def _polars_types(value: Any) -> Any:
    return getattr(value, "schema", None) or getattr(value, "dtype", None)


def _decode(arrow: Any, name: str, fields: dict[str, Any]) -> Any:
    (library, kind), data = CLASSES[name], fields["arrow"]
    if type(data) is not bytes:
        raise TypeError("its field `arrow` must be bytes")
    cells = sum(_cells(message) for message in arrow.ipc.MessageReader.open_stream(arrow.py_buffer(data)))
    if cells > 16 * len(data) + _FREE_CELLS:
        raise ValueError(f"it has {cells:,} cells in {len(data):,} bytes")
    if library == "pandas":
        _register_pandas_types()
    table = arrow.ipc.open_stream(data).read_all()
    for field in table.schema:
        _check_field(arrow, field, library, nested=False)
    if sum(_size(chunk) for column in table.columns for chunk in column.chunks) > 2 * len(data):
        raise ValueError("its columns use the same bytes over and over")
    table.validate(full=True)
    if library == "polars":
        frame = import_module("polars").from_arrow(table)
        return frame.to_series().alias(fields["name"]) if kind == "Series" else frame
    frame = _to_pandas(table)
    if fields.get("freq") and type(frame.index).__name__ != "PeriodIndex":
        frame.index.freq = fields["freq"]
    if kind == "Series":
        frame = frame.iloc[:, 0]
        frame.name = fields["name"]
    return frame


@cache
def _register_pandas_types() -> None:
    """pandas tells Arrow of its periods and intervals only when it first writes one."""
    _arrow().array(import_module("pandas").array([], dtype="period[D]"))


def _check_field(arrow: Any, field: Any, library: str, nested: bool) -> None:
    """Refuse a type that is unsafe to convert. Under one extension's name, polars takes bytes for addresses."""
    kind = getattr(field.type, "storage_type", field.type)
    if library == "polars" and (isinstance(field.type, arrow.BaseExtensionType) or _names_extension(field)):
        raise ValueError("it has an extension type")
    if (name := str(kind).partition("<")[0]) in _REPEATING:
        raise ValueError(f"it has a {name}, whose size is not known")
    if name == "dictionary":
        is_text = str(kind.value_type) in ("string", "large_string")
        if not (is_text if library == "polars" else not nested):
            raise ValueError(f"it has a dictionary that {library} would write out in full")
        _check_field(arrow, arrow.field("values", kind.value_type), library, nested=True)
    for index in range(kind.num_fields):
        _check_field(arrow, kind.field(index), library, nested=True)


def _names_extension(field: Any) -> bool:
    return b"ARROW:extension:name" in (field.metadata or {})


def _size(array: Any) -> int:
    """The first count leaves out dictionaries, and the second the buffers that come twice."""
    return int(max(sum(each.size for each in array.buffers() if each is not None), array.get_total_buffer_size()))


def _to_pandas(table: Any) -> Any:
    """A writable frame. Arrow would give a column of Python objects a type of its own choosing."""
    described = table.schema.pandas_metadata or {}
    columns, coded = described.get("columns", ()), {each.name for each in table.schema if _is_coded(each)}
    if any(each.get("field_name", each["name"]) in coded and each["numpy_type"][:3] != "int" for each in columns):
        raise ValueError("it has a dictionary that pandas would write out in full")
    for level in described.get("column_indexes", ()):
        if re.search(r"\d{3}", f"{level.get('numpy_type')} {level.get('pandas_type')}"):
            raise ValueError("its labels ask for a type of a great width")
    frame = table.to_pandas(use_threads=False).copy()
    for position, column in enumerate(columns[: frame.shape[1]]):
        if column["numpy_type"] == "object" and not _is_coded(table.field(position)):
            items = table.column(position).to_pylist()
            frame.isetitem(position, import_module("pandas").Series(items, index=frame.index, dtype=object))
    return frame


def _is_coded(field: Any) -> bool:
    return hasattr(getattr(field.type, "storage_type", field.type), "index_type")


def _cells(message: Any) -> int:
    """How many values a message of the stream declares. pyarrow tells that only once it has made room for them."""
    if message.type == "schema":
        return 0
    header = message.metadata.to_pybytes()  # a FlatBuffer, laid out by Arrow's Message.fbs

    def number(code: str, at: int) -> int:
        return int(struct.unpack_from(code, header, at)[0])

    def slot(table: int, index: int) -> int:
        layout, entry = table - number("<i", table), 4 + 2 * index
        offset = number("<H", layout + entry) if entry < number("<H", layout) else 0
        return offset and table + offset

    def follow(at: int) -> int:
        return at + number("<I", at)

    batch = follow(slot(follow(0), 2))
    if message.type == "dictionary":
        if (delta := slot(batch, 2)) and number("<B", delta):
            raise ValueError("it adds to a dictionary, which each batch would copy")
        batch = follow(slot(batch, 1))
    if slot(batch, 3):
        raise ValueError("it is compressed, so its size is not known")
    lengths = [number("<q", at)] if (at := slot(batch, 0)) else []
    if at := slot(batch, 1):
        nodes = follow(at)
        lengths += (number("<q", nodes + 4 + 16 * index) for index in range(number("<I", nodes)))
    return sum(map(abs, lengths))
