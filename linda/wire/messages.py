"""Every request of the framed protocol. A class's name, in snake case, is its operation; its fields are the arguments.

An argument that is null or absent takes its default. A `timeout` of None waits for ever, and `tx` is the id of the
request that began the transaction.
"""

import re
from dataclasses import MISSING, dataclass, fields
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args, get_origin

from linda.errors import InvalidRequest
from linda.limits import Limits
from linda.wire import arguments as arg

OPERATIONS: dict[str, type["Message"]] = {}


@dataclass_transform(kw_only_default=True)
class Message:
    op: ClassVar[str]
    readers: ClassVar[dict[str, arg.Reader]]
    required: ClassVar[frozenset[str]]
    has_effect: ClassVar[bool]
    """Whether running it twice could differ from running it once, so that its outcome must be remembered."""

    def __init_subclass__(cls, effect: bool = False) -> None:
        dataclass(cls, kw_only=True, eq=False)
        cls.op = re.sub(r"(?<=.)(?=[A-Z])", "_", cls.__name__).lower()
        cls.has_effect = effect
        arguments = fields(cls)  # type: ignore[arg-type]
        cls.readers = {argument.name: _reader(argument.type) for argument in arguments}
        cls.required = frozenset(argument.name for argument in arguments if argument.default is MISSING)
        OPERATIONS[cls.op] = cls


def _reader(annotation: Any) -> arg.Reader:
    required = annotation if get_origin(annotation) is Annotated else get_args(annotation)[0]
    reader: arg.Reader = required.__metadata__[0]
    return reader


def read_message(op: Any, args: Any, limits: Limits) -> Message:
    kind = OPERATIONS.get(op) if type(op) is str else None
    if kind is None or type(args) is not dict:
        raise InvalidRequest(f"{op!r:.50} is not an operation" if kind is None else f"{op} takes a map of arguments")
    message = object.__new__(kind)  # the class holds the defaults, and most requests leave most of them be
    values = message.__dict__
    for name, plain in args.items():
        reader = kind.readers.get(name)
        if reader is None:
            raise InvalidRequest(f"{op} has no argument {name!r:.50}; it takes {', '.join(kind.readers) or 'none'}")
        if plain is not None:
            try:
                values[name] = reader(plain, limits)
            except arg.Unexpected as expected:
                raise InvalidRequest(f"{name} must be {expected}, not {plain!r:.80}") from None
    if not kind.required.issubset(values):
        raise InvalidRequest(f"{op} needs {', '.join(sorted(kind.required - values.keys()))}")
    return message


# The connection


class Hello(Message):
    """The first request on a connection. It names the client, which outlives the connection."""

    client: arg.Word
    protocol: arg.Natural
    connection: arg.Natural = 0
    name: arg.Word = ""
    grace: arg.Seconds = 2.0
    keep: arg.Seconds = 600.0
    unsettled: arg.Ids | None = None


class Ping(Message):
    """Shows that both ends are there, which renews the client's leases."""


class Cancel(Message):
    """The caller of a request has left: end its wait, or give back what it took."""

    call: arg.Positive


class Bye(Message):
    """The client is leaving for good. Its transactions abort, at no cost of an attempt."""


# Tuples


class Out(Message, effect=True):
    """Add tuples, all or none; past the space's capacity, that many of them."""

    space: arg.SpaceName
    tuples: arg.Tuples
    ttl: arg.Seconds | None = None
    delay: arg.Seconds | None = None
    ephemeral: arg.Flag = False
    replace: arg.OneQuery | None = None
    unless: arg.OneQuery | None = None
    once: arg.Value = None
    keys: arg.Keys = False
    once_for: arg.Seconds | None = None
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Take(Message, effect=True):
    """Remove and return matches of any one of the queries."""

    space: arg.SpaceName
    queries: arg.Queries
    limit: arg.Positive = 1
    order_by: arg.Word | None = None
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Read(Message):
    """Return matches of any one of the queries, newer than the seq `after`."""

    space: arg.SpaceName
    queries: arg.Queries
    limit: arg.Positive = 1
    order_by: arg.Word | None = None
    state: arg.State = "visible"
    after: arg.Natural = 0
    timeout: arg.Seconds | None = None
    tx: arg.Positive | None = None


class Count(Message):
    space: arg.SpaceName
    query: arg.OneQuery
    state: arg.State = "visible"
    tx: arg.Positive | None = None


class Collect(Message, effect=True):
    """Move or copy all matches to another space."""

    space: arg.SpaceName
    query: arg.OneQuery
    dest: arg.SpaceName
    copy: arg.Flag = False
    tx: arg.Positive | None = None


class WaitEmpty(Message):
    """Wait until no match is left in any state, save those held by the transactions `aside`."""

    space: arg.SpaceName
    query: arg.OneQuery
    aside: arg.Ids = ()
    timeout: arg.Seconds | None = None


class Forget(Message, effect=True):
    """Release a `once` key."""

    space: arg.SpaceName
    key: arg.Value


# Spaces


class Explain(Message):
    space: arg.SpaceName
    query: arg.OneQuery


class Configure(Message, effect=True):
    space: arg.SpaceName
    capacity: arg.Positive | None = None


class Stats(Message):
    space: arg.SpaceName


class Drop(Message, effect=True):
    space: arg.SpaceName


class Spaces(Message):
    """List the spaces' names."""


# Transactions


class Begin(Message, effect=True):
    lease: arg.Seconds | None = None


class Claim(Message, effect=True):
    """Begin a transaction with a take. `attempts` of 0 sets no end; a `hold` counts no attempts at all."""

    space: arg.SpaceName
    queries: arg.Queries
    order_by: arg.Word | None = None
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None
    attempts: arg.Natural = 5
    backoff: arg.Seconds = 0.0
    hold: arg.Flag = False
    until_empty: arg.Flag = False
    until: arg.OneQuery | None = None
    aside: arg.Ids = ()


class Check(Message):
    """Fail with `lease_lost` unless the transaction is open."""

    tx: arg.Positive


class Commit(Message, effect=True):
    tx: arg.Positive


class Abort(Message, effect=True):
    """With an `error`, a claim's attempt has failed, and if that is `fatal`, its last."""

    tx: arg.Positive
    error: arg.Text | None = None
    fatal: arg.Flag = False
    delay: arg.Seconds = 0.0


# Evals


class Eval(Message, effect=True):
    """Add `tuple` once its `active` fields are computed: by the server if the module is null, else by evaluators."""

    space: arg.SpaceName
    id: arg.Word
    tuple: arg.Tuple
    active: arg.ActiveFields = ()
    attempts: arg.Natural = 1
    owner: arg.Word = ""
    tx: arg.Positive | None = None


class EvalState(Message):
    space: arg.SpaceName
    id: arg.Word


class EvalResult(Message):
    space: arg.SpaceName
    id: arg.Word
    timeout: arg.Seconds | None = None


class EvalCancel(Message, effect=True):
    space: arg.SpaceName
    id: arg.Word


class Work(Message, effect=True):
    """Claim an active field: any of this `owner`, or one of these modules from the first space that has one."""

    owner: arg.Word | None = None
    spaces: arg.SpaceNames = ()
    modules: arg.Words = ()
    timeout: arg.Seconds | None = None
    lease: arg.Seconds | None = None


class Finish(Message, effect=True):
    """Commit the claim of an active field with its value, or with the traceback of what the function raised."""

    tx: arg.Positive
    value: arg.Value = None
    error: arg.Text | None = None
