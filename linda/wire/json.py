"""JSON, with a lossless spelling for every value.

What JSON has no word for is an object with one key that starts with "$": see `named`, and here "$bytes", "$int" and
"$float". A dict that would look like one of these is written as "$dict".
"""

import binascii
import json
import math
import re
import reprlib
from functools import lru_cache, partial
from typing import Any, NoReturn

from linda.errors import InvalidRequest, InvalidValue
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.values.canonical import check_int, check_text, deeper, too_many_digits
from linda.wire import named

_MAX_SAFE = 2**53 - 1  # the last integer that a JavaScript number tells from the next
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False)
# JSON allows these raw, but they would steer a terminal, split a line, reorder text or fail to encode.
_UNSAFE = re.compile(r"[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def dumps(jsonable: Any) -> str:
    """One line of JSON."""
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", _ENCODER.encode(jsonable))


def loads(data: bytes | str, limits: Limits = DEFAULT_LIMITS) -> Any:
    """Parse UTF-8 JSON. Repeated keys, NaN and lone surrogates are refused; a byte order mark is skipped."""
    try:
        text = (data.encode() if isinstance(data, str) else data).decode("utf-8-sig")
        parsed = _decoder(limits).decode(text)
        if _ESCAPED_SURROGATE.search(text):
            _ENCODER.encode(parsed).encode()
    except json.JSONDecodeError as error:
        raise InvalidRequest(f"malformed JSON: {error}") from None
    except UnicodeDecodeError as error:
        raise InvalidRequest(f"malformed JSON: byte {error.start} is not UTF-8") from None
    except UnicodeEncodeError:
        raise InvalidRequest("malformed JSON: a string has a lone surrogate") from None
    except RecursionError:
        raise limits.exceeded("nesting", "the JSON is nested too deeply") from None
    return parsed


@lru_cache(16)
def _decoder(limits: Limits) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=_object, parse_int=partial(_integer, limits), parse_float=_finite, parse_constant=_constant
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = {}
    for name, value in pairs:
        if name in members:
            raise InvalidRequest(f"malformed JSON: the key {reprlib.repr(name)} is repeated")
        members[name] = value
    return members


def _integer(limits: Limits, text: str) -> int:
    if len(text) - text.startswith("-") > limits.digits:
        raise too_many_digits(limits)
    return named.build("an integer", int, text)


def _finite(text: str) -> float:
    number = float(text)
    if math.isinf(number):
        raise InvalidRequest(f"the number {reprlib.repr(text)} is too large for a float")
    return number


def _constant(text: str) -> NoReturn:
    raise InvalidRequest(f'malformed JSON: {text} is spelled {{"$float": "{float(text)}"}}')


def pack(value: Any) -> Any:
    """A canonical value as data for `dumps`."""
    kind = type(value)
    if kind is str or kind is bool or value is None:
        return value
    if kind is int:
        return value if abs(value) <= _MAX_SAFE else {"$int": str(value)}
    if kind is float:
        return value if math.isfinite(value) else {"$float": str(value)}
    if kind is bytes:
        return {"$bytes": binascii.b2a_base64(value, newline=False).decode()}
    if kind is list:
        return [pack(item) for item in value]
    if kind is dict and all(type(name) is str for name in value) and not _is_named(value):
        return {name: pack(item) for name, item in value.items()}
    name, content = named.spell(value, pack)
    return {name: content}


def _is_named(members: dict[str, Any]) -> bool:
    return len(members) == 1 and next(iter(members)).startswith("$")


def unpack(jsonable: Any, limits: Limits = DEFAULT_LIMITS, depth: int = 0) -> Any:
    """The canonical value that data from `loads` spells."""
    kind = type(jsonable)
    if kind is str:
        return check_text(jsonable)
    if kind is int:
        return check_int(jsonable, limits)
    if kind is dict and _is_named(jsonable):
        [(name, content)] = jsonable.items()
        return _read(name, content, limits, depth)
    if kind is dict:
        inner = deeper(depth, limits)
        return {check_text(name): unpack(item, limits, inner) for name, item in jsonable.items()}
    if kind is list:
        inner = deeper(depth, limits)
        return [unpack(item, limits, inner) for item in jsonable]
    return jsonable


def _read(name: str, content: Any, limits: Limits, depth: int) -> Any:
    if name not in ("$bytes", "$int", "$float"):
        return named.read(name, content, unpack, limits, depth)
    if type(content) is not str:
        raise InvalidValue(f"{name} takes a string")
    if name == "$int":
        return _integer(limits, content)
    return named.build(name, float if name == "$float" else partial(binascii.a2b_base64, strict_mode=True), content)
