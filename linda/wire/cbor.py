"""CBOR, in two steps: bytes to plain data, and plain data to values.

Plain data is scalars, lists, dicts with scalar keys, and inert tags. cbor2 is trusted with nothing else: left to
itself it compiles regexes, builds cycles and fills sets from a stranger's tags. The steps are apart so that a bad
value fails its own request, and not the frame that it came in.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from io import BytesIO
from itertools import chain, repeat
from operator import itemgetter, setitem
from typing import Any

import cbor2
from cbor2 import CBORDecodeError, CBORDecoder, CBORTag

from linda.errors import InvalidRequest, InvalidValue, LindaError
from linda.limits import DEFAULT_LIMITS, UNLIMITED, Limits
from linda.match.row import Fields
from linda.match.values.canonical import SCALARS, check_arity, check_int, deeper, located, make_dict, type_name
from linda.wire import tags
from linda.wire.cbor_keys import check_keys
from linda.wire.documents import are_documents

_LEVELS_PER_CONTAINER = 4  # 27(["$dict", [[key, value]]]) is the deepest spelling
_LEVELS_OF_ENVELOPE = 16  # a frame, its messages and their options, around the values
_DEEPEST = _LEVELS_PER_CONTAINER * UNLIMITED.nesting + _LEVELS_OF_ENVELOPE
_LABEL = itemgetter(0)
_SHORT = 4096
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


def _write_encoded(encoder: cbor2.CBOREncoder, value: Encoded) -> None:
    encoder.write(value.data)


def dumps(plain: Any) -> bytes:
    """Encode plain data. Users' objects must go through `canonical` and `pack` first."""
    try:
        return cbor2.dumps(plain, default=_write_encoded)
    except UnicodeEncodeError:
        raise InvalidValue("a str has a lone surrogate, which is not text") from None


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
        check_keys(data)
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
    stream = BytesIO(data)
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


def pack(value: Any) -> Any:
    """A canonical value as plain data."""
    kind = type(value)
    if kind in SCALARS:
        return value
    if kind is list:
        return value if _all_scalars(map(type, value)) else [pack(item) for item in value]
    if kind is dict and all(map(_is_plain_key, value)):
        return {name: pack(item) for name, item in value.items()}
    return tags.write(value, pack)


def _is_plain_key(value: Any) -> bool:
    return -(2**64) <= value < 2**64 if type(value) is int else type(value) in SCALARS


def unpack(plain: Any, limits: Limits = DEFAULT_LIMITS, depth: int = 0) -> Any:
    """The canonical value that plain data spells. It may share lists and dicts with `plain`."""
    if type(plain) in (list, dict) and are_documents([plain], limits.nesting - depth):
        return plain
    return _convert(plain, limits, depth)


def _convert(plain: Any, limits: Limits, depth: int) -> Any:
    kind = type(plain)
    if kind in SCALARS:
        return check_int(plain, limits) if kind is int else plain
    if kind is list:
        inner = deeper(depth, limits)
        return plain if _all_scalars(map(type, plain)) else [_convert(item, limits, inner) for item in plain]
    if kind is dict:
        inner = deeper(depth, limits)
        keys = [_convert(name, limits, inner) for name in plain]
        return make_dict(keys, [_convert(item, limits, inner) for item in plain.values()])
    if kind is CBORTag:
        return tags.read(plain, _convert, limits, depth)
    raise InvalidValue("CBOR's undefined and unassigned simple values are not Linda values")


def pack_fields(fields: Fields) -> Sequence[Any]:
    """A tuple as plain data: the tuple itself, if it holds only documents."""
    if _all_scalars(map(type, fields)) or are_documents(fields, UNLIMITED.nesting):
        return fields
    return [pack(value) for value in fields]


def unpack_fields(plain: Any, limits: Limits = DEFAULT_LIMITS) -> Fields:
    """The tuple that plain data spells. Errors count its fields from 0."""
    if type(plain) is not list and type(plain) is not tuple:
        raise InvalidValue(f"a tuple must be an array of fields, not {type_name(plain)}")
    if not 0 < len(plain) <= limits.fields:
        check_arity(len(plain), limits)
    if _all_scalars(map(type, plain)) or are_documents(plain, limits.nesting):  # an int past 64 bits would be a tag
        return (one_copy(plain[0]), *plain[1:]) if type(plain[0]) is str and len(plain[0]) < 100 else tuple(plain)
    fields: list[Any] = []
    try:
        for item in plain:
            fields.append(_convert(item, limits, 0))
    except LindaError as error:
        raise located(error, f"field {len(fields)}") from None
    return tuple(fields)


@lru_cache(1024)
def one_copy(label: str) -> str:
    """A label kept once, however many tuples have it, saves a seventh of a short tuple's memory."""
    return label


def shared_labels(labels: list[Any]) -> Iterable[Any]:
    if type(labels[0]) is str and labels.count(labels[0]) == len(labels):
        return labels[:1] * len(labels)
    known: dict[str, str] = {}
    return [known.setdefault(label, label) if type(label) is str else label for label in labels]


def is_flat(tuples: Iterable[Iterable[Any]]) -> bool:
    """Whether no field of any tuple needs packing, unpacking or reviving."""
    return _all_scalars(map(type, chain.from_iterable(tuples)))


def unpack_many(plain: Any, limits: Limits = DEFAULT_LIMITS) -> list[Fields]:
    """The tuples that plain data spells. Errors count them from 0."""
    if type(plain) is not list:
        raise InvalidValue(f"expected an array of tuples, not {type_name(plain)}")
    alike = set(map(type, plain)) == {list} and all(plain) and max(map(len, plain)) <= limits.fields
    if alike and are_documents([*chain.from_iterable(plain)], limits.nesting):
        deque(map(setitem, plain, repeat(0), shared_labels([*map(_LABEL, plain)])), maxlen=0)
        return list(map(tuple, plain))
    tuples: list[Fields] = []
    try:
        for fields in plain:
            tuples.append(unpack_fields(fields, limits))
    except LindaError as error:
        raise located(error, f"tuple {len(tuples):,}") from None
    return tuples
