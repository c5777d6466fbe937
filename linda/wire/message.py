"""What a request's declaration is, and reading a request by it."""

import re
from collections.abc import Callable
from dataclasses import MISSING, dataclass, fields
from functools import lru_cache
from typing import Annotated, Any, ClassVar, TypeAlias, dataclass_transform, get_args, get_origin

from linda import effort
from linda.errors import InvalidRequest
from linda.limits import Limits
from linda.match.query import Query
from linda.match.template.classes import Classes
from linda.wire import arguments as arg
from linda.wire import cbor, tables
from linda.wire.clipping import clip_repr
from linda.wire.operations import OPERATIONS, Operation
from linda.wire.protocol import LONGEST_SEALED

MESSAGES: dict[str, type["Message"]] = {}
_Readers: TypeAlias = list[tuple[str, arg.Reader]]


@dataclass_transform(kw_only_default=True)
class Message:
    """A request. A subclass's name gives its operation, and its annotations give the readers of its arguments."""

    op: ClassVar[str]
    readers: ClassVar[dict[str, arg.Reader]]
    required: ClassVar[frozenset[str]]
    facts: ClassVar[Operation]
    remembered: ClassVar[bool]
    guarded: tuple[Query, ...] = ()
    """Those of its queries that have a guard."""
    timeout: float | None = None

    def __init_subclass__(cls) -> None:
        dataclass(cls, kw_only=True, eq=False)
        cls.op = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
        cls.facts = OPERATIONS[cls.op]
        cls.remembered = cls.facts.remembered
        arguments = fields(cls)  # type: ignore[arg-type]
        cls.readers = {argument.name: _reader(argument.type) for argument in arguments}
        cls.readers["at"] = _reader(arg.SpaceName)  # its place in a cluster, if that is not its space
        cls.required = frozenset(argument.name for argument in arguments if argument.default is MISSING)
        assert "space" in cls.required or not cls.facts.right, "a right is checked on the space"
        MESSAGES[cls.op] = cls


def _reader(annotation: Any) -> arg.Reader:
    required = annotation if get_origin(annotation) is Annotated else get_args(annotation)[0]
    reader: arg.Reader = required.__metadata__[0]
    return reader


def read_message(
    op: Any, args: Any, limits: Limits, classes_of: Callable[[Any], Classes] = lambda space: {}
) -> Message:
    """Check a request's arguments, and make its message. `classes_of` gives a space's advertised event classes."""
    if type(op) is not str or type(args) is not dict:
        raise InvalidRequest(f"{_kind_of(op).op} takes a map of arguments")
    kind, readers, query_readers = _layout(op, *args)
    message = object.__new__(kind)  # the class holds the defaults, and most requests leave most of them be
    values = message.__dict__
    try:
        for name, reader in readers:
            if (plain := args[name]) is not None:
                values[name] = reader(plain, limits)
        for name, reader in query_readers:
            if (plain := args[name]) is not None:
                values[name] = read = reader(plain, limits, classes_of(values.get("space")))
                for query in read if type(read) is list else [read]:
                    if query.where is not None:
                        message.guarded += (query,)
    except arg.Unexpected as expected:
        raise InvalidRequest(f"{name} must be {expected}, not {clip_repr(plain, 80)}") from None
    if not kind.required.issubset(values):
        raise InvalidRequest(f"{op} needs {', '.join(sorted(kind.required - values.keys()))}")
    return message


def _kind_of(op: Any) -> type[Message]:
    if type(op) is not str or op not in MESSAGES:
        raise InvalidRequest(f"{clip_repr(op, 50)} is not an operation")
    return MESSAGES[op]


@lru_cache(1024)
def _layout(op: str, *names: Any) -> tuple[type[Message], _Readers, _Readers]:
    """How to read a request that has these arguments: its class, the readers of its values, and of its queries."""
    kind = _kind_of(op)
    for name in names:
        if name not in kind.readers:
            raise InvalidRequest(f"{op} has no argument {clip_repr(name, 50)}; it takes {', '.join(kind.readers)}")
    readers = [(name, kind.readers[name]) for name in names]
    of_queries = [pair for pair in readers if pair[1] in arg.NEED_CLASSES]
    return kind, [pair for pair in readers if pair not in of_queries], of_queries


def unseal(op: str, sealed: bytes, limits: Limits) -> Any:
    """Decode *sealed* arguments, which come as CBOR in a byte string so that a repeat need not be read again."""
    if len(sealed) > LONGEST_SEALED or op not in OPERATIONS or not OPERATIONS[op].sealable:
        raise InvalidRequest(f"only a search of up to {LONGEST_SEALED} bytes can have its arguments sealed")
    return cbor.loads(sealed, limits)


def check_sizes(args: dict[str, Any], limits: Limits) -> None:
    """Raise `LimitExceeded` if a request has too large a tuple. Only a frame past that limit needs this check."""
    written = args.get("tuples", [[args.get(name) for name in ("tuple", "active", "value")]])
    if type(written) is dict and (tuples := tables.tuples_in(written, limits)):
        written = [*map(cbor.pack_fields, effort.each(tuples))]
    for start in range(0, len(written) if type(written) is list else 0, effort.CHUNK):
        some = written[start : start + effort.CHUNK]
        if cbor.dumps_long(some, limits.tuple_bytes, effort.spend):  # they are within the limit even together
            continue
        for number, plain in enumerate(some, start):
            if (size := len(cbor.dumps_long(plain, spend=effort.spend))) > limits.tuple_bytes:
                which = f"tuple {number}" if len(written) > 1 else "the tuple"
                raise limits.exceeded("tuple_bytes", f"{which} has {size:,} bytes")
