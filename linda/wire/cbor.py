"""CBOR, in two steps: bytes to plain data, and plain data to values.

Plain data is scalars, lists, dicts with scalar keys, and inert tags. cbor2 is trusted with nothing else: left to
itself it compiles regexes, builds cycles and fills sets from a stranger's tags. The steps are apart so that a bad
value fails its own request, and not the frame that it came in.

Whatever is read under limits is a request, and reports its effort. With `UNLIMITED` nothing here ever pauses.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from io import BytesIO
from itertools import chain, repeat
from math import inf
from operator import itemgetter, setitem
from typing import Any, cast

import cbor2
from cbor2 import CBORDecodeError, CBORDecoder, CBORTag

from linda import effort
from linda.errors import InvalidRequest, InvalidValue, LindaError
from linda.limits import DEFAULT_LIMITS, KIB, UNLIMITED, Limits
from linda.match.row import Fields
from linda.match.values.canonical import (
    SCALARS,
    Pace,
    Record,
    check_arity,
    check_int,
    deeper,
    located,
    make_dict,
    pace_under,
    type_name,
    weigh,
)
from linda.match.values.packed import Packed, PackedFields
from linda.wire import tags
from linda.wire.cbor_keys import check_keys
from linda.wire.documents import are_documents

_LEVELS_PER_CONTAINER = 4  # 27(["$dict", [[key, value]]]) is the deepest spelling
_LEVELS_OF_ENVELOPE = 16  # a frame, its messages and their options, around the values
_DEEPEST = _LEVELS_PER_CONTAINER * UNLIMITED.nesting + _LEVELS_OF_ENVELOPE
_LABEL = itemgetter(0)
_SHORT = 4096
_EFFORT_OF_A_BLOCK = 300  # cbor2 reads and writes 4 KiB at a time
_LARGE = 128  # bytes, from which a container is kept encoded
_VAST = 128 * KIB  # from which decoding one would hold others up
_EMPTY: dict[type, Any] = {list: [], dict: {}, tuple: (), set: set(), frozenset: frozenset()}
_SEAL = os.urandom(16)
_END = cbor2.dumps(_SEAL)
_all_scalars = SCALARS.issuperset


class _InertTags(dict[int, Callable[[Any, bool], CBORTag]]):
    """A decoder for every tag number. cbor2's `tag_hook` is never shown the tags that cbor2 knows."""

    def __missing__(self, number: int) -> Callable[[Any, bool], CBORTag]:
        return lambda content, _immutable: CBORTag(number, content)


_INERT_TAGS = _InertTags()


class Encoded:
    """Plain data that is CBOR already, for a caller that had to encode it to learn its size or its soundness."""

    def __init__(self, data: bytes) -> None:
        self.data = data


def _write_encoded(encoder: cbor2.CBOREncoder, value: Encoded | Packed) -> None:
    encoder.write(value.data)


def dumps(plain: Any) -> bytes:
    """Encode plain data. Users' objects must go through `canonical` and `pack` first."""
    try:
        return cbor2.dumps(plain, default=_write_encoded)
    except UnicodeEncodeError:
        raise InvalidValue("a str has a lone surrogate, which is not text") from None


class _TooLong(Exception):
    pass


class _Sink:
    """Where cbor2 writes, a block at a time. Each call gives other threads a turn."""

    def __init__(self, room: float, spend: Callable[[int], None]) -> None:
        self.blocks: list[bytes] = []
        self._room, self._spend = room, spend

    def writable(self) -> bool:
        return True

    def write(self, block: bytes) -> None:
        self._room -= len(block)
        if self._room < 0:
            raise _TooLong
        if self.blocks:
            self._spend(_EFFORT_OF_A_BLOCK)
        self.blocks.append(block)


class _Source(BytesIO):
    """Where cbor2 reads a request, a block at a time."""

    def read(self, size: int | None = -1) -> bytes:
        effort.spend(_EFFORT_OF_A_BLOCK)
        return super().read(size)


def _unreported(units: int) -> None:
    pass


def _spender(limits: Limits) -> Callable[[int], None]:
    return _unreported if limits is UNLIMITED else effort.spend


def dumps_long(plain: Any, room: float = inf, spend: Callable[[int], None] = _unreported) -> bytes:
    """Encode what may be long, without keeping other threads waiting. It gives up, with no bytes, past `room`."""
    sink: Any = _Sink(room, spend)
    try:
        cbor2.dump(plain, sink, default=_write_encoded)
    except _TooLong:
        return b""
    return b"".join(sink.blocks)


def loads(data: bytes | bytearray | memoryview, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Decode exactly one item into plain data."""
    if len(data) < _SHORT:
        try:  # a decoder of our own costs more to make than a short item does to read
            plain, end = cbor2.loads(
                b"\x82" + data + _END,
                semantic_decoders=_INERT_TAGS,
                max_depth=_LEVELS_PER_CONTAINER * limits.nesting + _LEVELS_OF_ENVELOPE,
                allow_duplicate_keys=False,
                strict_hashable_types=True,
            )
            if end == _SEAL:  # so nothing was missing, and nothing trailed
                return plain
        except CBORDecodeError:
            pass
    try:
        try:
            return _decode(data, limits, string_keys=True)
        except CBORDecodeError as error:
            if "map key must be" not in str(error):
                raise
        check_keys(data, _spender(limits))
        return _decode(data, limits, string_keys=False)
    except CBORDecodeError as error:
        if "nesting depth" in str(error):
            raise limits.exceeded("nesting", "the CBOR is nested too deeply") from None
        raise InvalidRequest(f"malformed CBOR: {str(error)[:200]}") from None


def loads_trusted(data: bytes) -> Any:
    """Decode what a server has sent. Its tags stay inert, but it is not searched for what only a stranger would do."""
    try:
        return cbor2.loads(data, semantic_decoders=_INERT_TAGS, max_depth=_DEEPEST)
    except CBORDecodeError as error:
        raise InvalidRequest(f"malformed CBOR: {str(error)[:200]}") from None


def _decode(data: bytes | bytearray | memoryview, limits: Limits, string_keys: bool) -> Any:
    stream = BytesIO(data) if limits is UNLIMITED else _Source(data)
    plain = CBORDecoder(
        stream,
        semantic_decoders=_INERT_TAGS,
        max_depth=_LEVELS_PER_CONTAINER * limits.nesting + _LEVELS_OF_ENVELOPE,
        allow_duplicate_keys=False,
        strict_hashable_types=string_keys,
    ).decode()
    if stream.tell() != len(data):
        raise InvalidRequest(f"malformed CBOR: {len(data) - stream.tell():,} trailing bytes after the item")
    return plain


def pack(value: Any, pace: Pace = iter) -> Any:
    """A canonical value as plain data."""
    kind = type(value)
    if kind in SCALARS or kind is Packed:
        return value
    if kind is list:
        return value if _all_scalars(map(type, pace(value))) else [pack(item, pace) for item in pace(value)]
    if kind is dict and all(map(_is_plain_key, pace(value))):
        return {name: pack(item, pace) for name, item in pace(value.items())}
    return tags.write(
        value.parts if kind is PackedFields else value, pack if pace is iter else partial(pack, pace=pace)
    )


def _is_plain_key(value: Any) -> bool:
    return -(2**64) <= value < 2**64 if type(value) is int else type(value) in SCALARS


def unpack(plain: Any, limits: Limits = DEFAULT_LIMITS, depth: int = 0) -> Any:
    """The canonical value that plain data spells. It may share lists and dicts with `plain`."""
    if type(plain) in (list, dict) and are_documents([plain], limits.nesting - depth, pace_under(limits)):
        return plain
    return _convert(plain, limits, depth)


def _convert(plain: Any, limits: Limits, depth: int) -> Any:
    kind = type(plain)
    if kind in SCALARS:
        return check_int(plain, limits) if kind is int else plain
    if kind is list:
        inner, pace = deeper(depth, limits), pace_under(limits)
        return (
            plain if _all_scalars(map(type, pace(plain))) else [_convert(item, limits, inner) for item in pace(plain)]
        )
    if kind is dict:
        inner, pace = deeper(depth, limits), pace_under(limits)
        keys = [_convert(name, limits, inner) for name in pace(plain)]
        return make_dict(keys, [_convert(item, limits, inner) for item in pace(plain.values())], pace)
    if kind is Packed:  # in a reply that has not left the server
        return plain.value
    if kind is CBORTag:
        _spender(limits)(5)
        return tags.read(plain, _convert, limits, depth)
    raise InvalidValue("CBOR's undefined and unassigned simple values are not Linda values")


def pack_fields(fields: Fields) -> Sequence[Any]:
    """A tuple as plain data: the tuple itself, if it holds only documents."""
    if isinstance(fields, PackedFields):
        return [*map(pack, fields.parts)]
    if _all_scalars(map(type, fields)) or are_documents(fields, UNLIMITED.nesting):
        return fields
    return [pack(value) for value in fields]


def unpack_fields(plain: Any, limits: Limits = DEFAULT_LIMITS) -> Fields:
    """The tuple that plain data spells. Errors count its fields from 0."""
    if type(plain) is not list and type(plain) is not tuple:
        raise InvalidValue(f"a tuple must be an array of fields, not {type_name(plain)}")
    if not 0 < len(plain) <= limits.fields:
        check_arity(len(plain), limits)
    # An int past 64 bits would be a tag.
    if _all_scalars(map(type, plain)) or are_documents(plain, limits.nesting, pace_under(limits)):
        return (_one_copy(plain[0]), *plain[1:]) if type(plain[0]) is str and len(plain[0]) < 100 else tuple(plain)
    fields: list[Any] = []
    try:
        for item in plain:
            fields.append(_convert(item, limits, 0))
    except LindaError as error:
        raise located(error, f"field {len(fields)}") from None
    return tuple(fields)


@lru_cache(1024)
def _one_copy(label: str) -> str:
    """A label kept once, however many tuples have it, saves a seventh of a short tuple's memory."""
    return label


def shared_labels(labels: list[Any]) -> Iterable[Any]:
    """The same labels, with one object for those that are equal."""
    if type(labels[0]) is str and labels.count(labels[0]) == len(labels):
        return [_one_copy(labels[0]) if len(labels[0]) < 100 else labels[0]] * len(labels)
    known: dict[str, str] = {}
    return [known.setdefault(label, label) if type(label) is str else label for label in labels]


def is_flat(tuples: Iterable[Iterable[Any]]) -> bool:
    """Whether no field of any tuple needs packing, unpacking or reviving."""
    return _all_scalars(map(type, chain.from_iterable(tuples)))


def unpack_many(plain: Any, limits: Limits = DEFAULT_LIMITS) -> list[Fields]:
    """The tuples that plain data spells, as a server keeps them. Errors count them from 0.

    Flat tuples take the place of their arrays in `plain`, so that a vast batch is not in memory twice.
    """
    if type(plain) is not list:
        raise InvalidValue(f"expected an array of tuples, not {type_name(plain)}")
    tuples: list[Fields] = []
    spend, step = _spender(limits), effort.CHUNK // 4 + 1
    for start in range(0, len(plain), step):
        some = plain[start : start + step]
        alike = {list, tuple}.issuperset(map(type, some)) and all(some) and max(map(len, some)) <= limits.fields
        fields = [*chain.from_iterable(some)] if alike else []
        spend(len(fields) // 4)
        if alike and _all_scalars(map(type, fields)):
            plain[start : start + step] = some = _with_shared_labels(some)
            tuples += some
        elif alike and are_documents(fields, limits.nesting, pace_under(limits)):
            tuples += map(_compact, _with_shared_labels(some), some, repeat(limits))
        else:
            try:
                for each in some:
                    tuples.append(unpack_one(each, limits))
            except LindaError as error:
                raise located(error, f"tuple {len(tuples):,}") from None
    return tuples


def unpack_one(plain: Any, limits: Limits) -> Fields:
    """The tuple that plain data spells, as a server keeps it."""
    fields = unpack_fields(plain, limits)
    return fields if _all_scalars(map(type, fields)) else _compact(fields, plain, limits)


def _with_shared_labels(arrays: list[Any]) -> list[Fields]:
    if tuple not in map(type, arrays):  # else they have been read before
        deque(map(setitem, arrays, repeat(0), shared_labels([*map(_LABEL, arrays)])), maxlen=0)
    return list(map(tuple, arrays))


def _compact(fields: Fields, plain: Sequence[Any], limits: Limits) -> Fields:
    """A tuple with its large containers encoded. `plain` is what it was read from."""
    parts = outline = fields
    for at, value in enumerate(fields):
        kind = type(value)
        if (kind in _EMPTY or kind is Record) and (packed := _packed(value, value is plain[at], limits)):
            parts = (*parts[:at], packed, *parts[at + 1 :])
            outline = (*outline[:at], Record(value._name, {}) if kind is Record else _EMPTY[kind], *outline[at + 1 :])
    return fields if parts is fields else cast(Fields, PackedFields(parts, outline))


def _packed(value: Any, is_plain: bool, limits: Limits) -> Packed | None:
    pace, spend = pace_under(limits), _spender(limits)
    data = dumps_long(value if is_plain else pack(value, pace), spend=spend)
    spend(5 + min(len(data) // 16, _EFFORT_OF_A_BLOCK))
    decode = loads_trusted if is_plain else _revive
    if len(data) < _VAST:
        return Packed(data, decode) if len(data) >= _LARGE else None
    weight = weigh([value], pace)
    return Packed(data, decode, value, weight) if weight > 2 * len(data) else None  # else it is a few long strings


def _revive(data: bytes) -> Any:
    return _convert(loads_trusted(data), UNLIMITED, 0)
