"""The types of requests' arguments. Each is annotated with the function that checks it and makes it a value."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from math import isfinite
from typing import Annotated, Any, NamedTuple, TypeAlias, cast

from linda.effort import CHUNK, spend
from linda.limits import UNLIMITED, Limits
from linda.match.query import Query, make_query
from linda.match.row import Fields
from linda.match.template.classes import Classes
from linda.match.values.canonical import SCALARS, pace_under
from linda.wire import cbor, tables
from linda.wire.names import check_space_name
from linda.wire.protocol import LONGEST_SEALED

Reader: TypeAlias = Callable[..., Any]
"""Takes the plain argument and the limits; those in `NEED_CLASSES` take the space's event classes too."""

_MOST_SECONDS = 1e10  # 300 years; any sum of such times is still a date
_MOST_AWAITED = 100_000
_EFFORT_OF_A_CHARACTER = 3  # to compile a template or a guard
_MOST_QUERIES = 32  # below the limit on indexes, since each may need one
_all_text, _all_scalars = frozenset({str}).issuperset, frozenset(SCALARS).issuperset


class Source(NamedTuple):
    """A template or a pattern that the engine compiles itself."""

    text: str
    params: dict[str, Any]
    where: Any


class Unexpected(Exception):
    """An argument is not what this exception's text describes."""


def _exactly(kind: type, expected: str) -> Reader:
    def read(plain: Any, limits: Limits) -> Any:
        if type(plain) is not kind:
            raise Unexpected(expected)
        return plain

    return read


def _integer(least: int) -> Reader:
    def read(plain: Any, limits: Limits) -> int:
        if type(plain) is not int or not least <= plain < 2**62:
            raise Unexpected(f"an integer, {least} or more")
        return plain

    return read


def _list_of(read: Reader, most: int = 2**62) -> Reader:
    def read_all(plain: Any, limits: Limits) -> list[Any]:
        if type(plain) is not list or len(plain) > most:
            raise Unexpected("a list" if most == 2**62 else f"a list of at most {most}")
        return [read(item, limits) for item in pace_under(limits)(plain)]

    return read_all


def _seconds(plain: Any, limits: Limits) -> float:
    if type(plain) not in (int, float) or not (0 <= plain <= _MOST_SECONDS and isfinite(plain)):
        raise Unexpected("a number of seconds, 0 or more")
    return float(plain)


def _word(plain: Any, limits: Limits) -> str:
    if type(plain) is not str or len(plain) > 256:
        raise Unexpected("text of up to 256 characters")
    return plain


def _state(plain: Any, limits: Limits) -> str:
    if type(plain) is not str or plain not in ("visible", "held", "delayed", "any"):
        raise Unexpected('"visible", "held", "delayed" or "any"')
    return plain


def _eval_state(plain: Any, limits: Limits) -> str:
    if type(plain) is not str or plain not in ("pending", "running", "done", "failed", "cancelled"):
        raise Unexpected('"pending", "running", "done", "failed" or "cancelled"')
    return plain


def _number(plain: Any, limits: Limits) -> float:
    if type(plain) not in (int, float) or not abs(plain) < 2**62:
        raise Unexpected("a finite number")
    return cast(float, plain)


def _texts(plain: Any, limits: Limits) -> dict[str, str]:
    if type(plain) is not dict or len(plain) > _MOST_QUERIES or not _all_text(map(type, (*plain, *plain.values()))):
        raise Unexpected(f"a map from up to {_MOST_QUERIES} names to texts")
    return plain


def _handle(plain: Any, limits: Limits) -> list[str]:
    if type(plain) is not list or len(plain) != 2:
        raise Unexpected("a list of [space, id]")
    return [_space(plain[0], limits), _word(plain[1], limits)]


def _params(plain: Any, limits: Limits) -> dict[str, Any]:
    if type(plain) is not dict or not _all_text(map(type, plain)):
        raise Unexpected("a map from names to values")
    if len(plain) <= CHUNK and _all_scalars(map(type, plain.values())):  # an int past 64 bits would be a tag
        return plain
    return {name: cbor.unpack(value, limits) for name, value in pace_under(limits)(plain.items())}


def _source(plain: Any, limits: Limits) -> Source:
    match plain:
        case [str(text), params, str() | None | {"selector": str()} | {"siena": str()} as where]:
            length = len(text) + len(str(where))
            if length > LONGEST_SEALED and limits is not UNLIMITED:  # a sealed search is read before it has its lock
                spend(_EFFORT_OF_A_CHARACTER * length)
            return Source(text, _params(params, limits), where)
    raise Unexpected("a query: [template, params, guard or null]")


def _query(plain: Any, limits: Limits, classes: Classes) -> Query:
    if type(plain) is list and len(plain) == 3 and plain[2] is None and not classes:
        text, params, _ = plain
        if type(params) is dict and len(params) == 1:
            ((name, label),) = params.items()
            if type(text) is type(name) is type(label) is str and len(label) + len(text) < 256:
                return _labelled_query(text, name, label, limits)
    text, params, where = _source(plain, limits)
    return make_query(text, where, params, limits, classes)


def _queries(plain: Any, limits: Limits, classes: Classes) -> list[Query]:
    if type(plain) is not list or len(plain) > _MOST_QUERIES:
        raise Unexpected(f"a list of at most {_MOST_QUERIES}")
    return [_query(each, limits, classes) for each in plain]


NEED_CLASSES = frozenset({_query, _queries})


def _kinds(plain: Any, limits: Limits) -> list[str]:
    if type(plain) is not list or not plain or not all(kind in ("out", "in", "expire") for kind in plain):
        raise Unexpected('a list of some of "out", "in" and "expire"')
    return plain


def _pair(plain: Any, limits: Limits) -> list[int]:
    if type(plain) is not list or list(map(type, plain)) != [int, int]:
        raise Unexpected("made of pairs of integers")
    return plain


@lru_cache(1024)
def _labelled_query(text: str, name: str, label: str, limits: Limits) -> Query:
    """A label and formals: what a queue's consumers ask, over and over."""
    return make_query(text, None, {name: label}, limits)


def _tuples(plain: Any, limits: Limits) -> list[Fields]:
    if type(plain) is not list:
        if (tuples := tables.tuples_in(plain, limits)) is None:
            raise Unexpected("a list of tuples, or a table of them")
        return tuples
    if len(plain) == 1:
        return [cbor.unpack_one(plain[0], limits)]
    return cbor.unpack_many(plain, limits)


def _keys(plain: Any, limits: Limits) -> list[Any] | bool:
    return plain if type(plain) is bool else _list_of(cbor.unpack)(plain, limits)


def _active(plain: Any, limits: Limits) -> tuple[int, str | None, Any]:
    match plain:
        case [int(position), str() | None as module, payload]:
            return position, module, cbor.unpack(payload, limits, -2)  # a call's arguments lie two lists deep
    raise Unexpected("a list of [position, module or null, payload]")


def _space(plain: Any, limits: Limits) -> str:
    return _known_space(plain) if type(plain) is str else check_space_name(plain)


_known_space = lru_cache(1024)(check_space_name)


SpaceName: TypeAlias = Annotated[str, _space]
SpaceNames: TypeAlias = Annotated[Sequence[str], _list_of(_space, _MOST_QUERIES)]
Flag: TypeAlias = Annotated[bool, _exactly(bool, "true or false")]
Text: TypeAlias = Annotated[str, _exactly(str, "text")]
Word: TypeAlias = Annotated[str, _word]
Words: TypeAlias = Annotated[Sequence[str], _list_of(_word, 1024)]
Natural: TypeAlias = Annotated[int, _integer(0)]
Positive: TypeAlias = Annotated[int, _integer(1)]
Ids: TypeAlias = Annotated[Sequence[int], _list_of(_integer(1))]
Seconds: TypeAlias = Annotated[float, _seconds]
State: TypeAlias = Annotated[str, _state]
Value: TypeAlias = Annotated[Any, cbor.unpack]
Tuple: TypeAlias = Annotated[Fields, cbor.unpack_fields]
Tuples: TypeAlias = Annotated[list[Fields], _tuples]
Keys: TypeAlias = Annotated[list[Any] | bool, _keys]
OneQuery: TypeAlias = Annotated[Query, _query]
Queries: TypeAlias = Annotated[Sequence[Query], _queries]
ActiveFields: TypeAlias = Annotated[Sequence[tuple[int, str | None, Any]], _list_of(_active)]
Unparsed: TypeAlias = Annotated[Source, _source]
Params: TypeAlias = Annotated[dict[str, Any], _params]
Kinds: TypeAlias = Annotated[Sequence[str], _kinds]
Pair: TypeAlias = Annotated[Sequence[int], _pair]
Pairs: TypeAlias = Annotated[Sequence[Sequence[int]], _list_of(_pair)]
SpaceGroup: TypeAlias = Annotated[Sequence[str], _list_of(_space)]
SpaceGroups: TypeAlias = Annotated[Sequence[Sequence[str]], _list_of(_list_of(_space))]
EvalState: TypeAlias = Annotated[str, _eval_state]
Number: TypeAlias = Annotated[float, _number]
Handles: TypeAlias = Annotated[Sequence[Sequence[str]], _list_of(_handle, _MOST_AWAITED)]
Texts: TypeAlias = Annotated[dict[str, str], _texts]
Map: TypeAlias = Annotated[dict[str, Any], _exactly(dict, "a map")]
