"""The active fields of an eval, how each travels, and how an evaluator loads one.

A function that can be imported travels by name, as `[name, args, kwargs]` beside its module, so that any worker that
allows the module can run it. Anything else is pickled, which only this client's own evaluators accept by default.

A call that older evaluators would rebuild wrongly, or know only as a pickle, is *typed*. Its payload has a fourth item,
the same call as a pickle or else None, and the server gives each evaluator the form that it can run.

A `result_of` travels as its index among the evals that the eval awaits: by name in a record, and in a pickle as a call
of `_result_at`. Both are part of the stored format.
"""

import re
import sys
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from types import MethodType, ModuleType
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeAlias, TypeVar, TypeVarTuple, cast, overload

from linda.errors import InvalidValue, LimitExceeded
from linda.limits import Limits
from linda.match.values.canonical import SCALARS, Record
from linda.match.values.native import canonical, canonical_with, needs_nothing
from linda.match.values.rebuilding import rebuild_objects, record_classes
from linda.wire import cbor
from linda_client._warnings import warn_once
from linda_client._workers import arguments

if TYPE_CHECKING:
    from collections.abc import Coroutine

P = ParamSpec("P")
Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Loaded: TypeAlias = tuple[Callable[..., Any], Sequence[Any], dict[str, Any]]
Awaited: TypeAlias = dict[tuple[Any, str, str], int]
"""The evals that an eval awaits, each as its handle's client, its space and its id; and the index of each."""

PICKLE = ""
inherited_owner: str | None = None
"""In an evaluator's process: the owner that it serves, so that evals made by its jobs are served too."""

_TARGET = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")
_SMALL_PICKLE = 4096  # bytes
_RESULT_OF = "linda_result_of"
_awaited: ContextVar[Awaited | None] = ContextVar("linda_awaited", default=None)  # while a job is pickled
_results: ContextVar[Sequence[Any]] = ContextVar("linda_results", default=())  # while one is unpickled


class _Active:
    """Neither a dataclass nor a NamedTuple, which would be stored as records if they were put in the wrong place."""

    _linda_remedy = "call() and expr() are computed only as whole fields of an `eval`"


class FunctionCall(_Active, Generic[T_co]):
    def __init__(self, function: Callable[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __repr__(self) -> str:
        name = self.function if isinstance(self.function, str) else getattr(self.function, "__name__", "function")
        keywords = [f"{key}={_brief(value)}" for key, value in self.kwargs.items()] if self.kwargs else ()
        text = f"call({', '.join([name, *map(_brief, self.args), *keywords])})"
        return text[:500].encode(errors="backslashreplace").decode()


class Expression(_Active):
    def __init__(self, text: str, params: dict[str, Any]) -> None:
        self.text, self.params = text, params

    def __repr__(self) -> str:
        return f"expr({self.text!r})"


class ResultOf:
    """In the arguments of a call, the result of another eval."""

    _linda_remedy = "result_of() goes only in the arguments of a `call`"

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def __repr__(self) -> str:
        return f"result_of({self._handle.id:.8})"

    def __reduce__(self) -> tuple[Any, ...]:
        awaited = _awaited.get()
        return (ResultOf, (self._handle,)) if awaited is None else (_result_at, (self._index_in(awaited),))

    def _index_in(self, awaited: Awaited) -> int:
        """The index of its eval in `awaited`, to which that is added if need be."""
        space = self._handle._space
        return awaited.setdefault((space._client, space.name, self._handle.id), len(awaited))


@overload
def call(function: "Callable[P, Coroutine[Any, Any, T]]", /, *args: P.args, **kwargs: P.kwargs) -> FunctionCall[T]: ...
@overload
def call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> FunctionCall[T]: ...
@overload  # with `P`, mypy tries only the first signature of an overloaded function such as `sum`
def call(function: Callable[[*Arguments], T], /, *args: *Arguments) -> FunctionCall[T]: ...
@overload
def call(function: str, /, *args: Any, **kwargs: Any) -> FunctionCall[Any]: ...
def call(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> FunctionCall[Any]:  # type: ignore[misc]
    """A field of an eval, computed by calling a function, or one named as "module:name"."""
    if not (_TARGET.fullmatch(function) if isinstance(function, str) else callable(function)):
        raise InvalidValue(f'call() takes a function or "module:name", not {function!r:.80}')
    for argument in (*args, *kwargs.values()):
        if isinstance(argument, _Active):
            raise InvalidValue(f"{argument!r:.80} cannot be an argument; {_Active._linda_remedy}")
    return FunctionCall(function, args, kwargs)


def expr(text: str, /, **params: Any) -> Expression:
    """A field of an eval that the server computes, written in the guard language."""
    if not isinstance(text, str):
        raise InvalidValue(f"expr() takes text, not {type(text).__name__}")
    return Expression(text, params)


def is_active(field: Any) -> bool:
    return isinstance(field, _Active) or (callable(field) and not isinstance(field, type))


def split(fields: tuple[Any, ...], limits: Limits, awaited: Awaited, causes: list[str]) -> tuple[list[Any], list[Any]]:
    """The tuple with each active field's description in its place, and the active fields as the server wants them.

    The evals whose results they need are added to `awaited`, and why each pickle is one to `causes`.
    """
    passive = list(fields)
    active: list[tuple[int, str | None, Any]] = []
    for position, field in enumerate(fields):
        if isinstance(field, Expression):
            passive[position] = repr(field)
            active.append((position, None, cbor.pack(canonical([field.text, field.params], _roomy(limits)))))
        elif type(field) is FunctionCall or is_active(field):
            job: FunctionCall[Any] = field if isinstance(field, FunctionCall) else FunctionCall(field, (), {})
            passive[position] = repr(job)
            active.append((position, *_travelling(job, limits, awaited, causes)))
    return passive, active


def load(module: str, payload: Any, results: Sequence[Any] | None, trusted: bool) -> Loaded:
    """The function of a job and its arguments, with the awaited `results` where `result_of` stood.

    `payload` and `results` are as `work` gives them, unpacked. Unless `trusted`, the module must define the function.
    """
    if module == PICKLE:
        return _unpickle(payload, results or ())
    name, args, kwargs = payload
    function = _find(module, name, trusted)
    if kwargs or not SCALARS.issuperset(map(type, args)) or (args and not arguments.takes_scalars(function)):
        if results:
            args, kwargs = _with_results([args, kwargs], [_result(*each) for each in results])
        args, kwargs = arguments.rebuilt(function, module, args, kwargs, warn_once)
    return function, args, kwargs


def is_typed(module: str | None, payload: Any) -> bool:
    """Whether an active field, as `split` gives it, needs an evaluator that rebuilds arguments by annotations."""
    return bool(module) and len(payload) == 4


def name_of(function: Any) -> str | None:
    """A function as "module:name", if it has a name."""
    while isinstance(function, partial):
        function = function.func
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", None)
    return f"{module}:{name}"[:200].encode(errors="backslashreplace").decode()[:200] if module and name else None


def qualified_name(kind: type) -> str:
    """An exception class as `retry_on` names it."""
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def returned_by(function: Any) -> Any:
    """A function's return annotation, or None. One that is named is not imported for that."""
    if isinstance(function, str):
        module, _, name = function.partition(":")
        function = sys.modules.get(module)
        for part in name.split("."):
            function = vars(function).get(part) if isinstance(function, ModuleType | type) else None
    while isinstance(function, partial | MethodType | staticmethod | classmethod):
        function = function.func if isinstance(function, partial) else function.__func__
    return arguments.signature(function).returned


def _brief(value: Any) -> str:
    kind = type(value)
    if (kind is int and value.bit_length() < 100) or (kind is str and len(value) < 25) or kind is float:
        return repr(value)
    import reprlib

    brief = reprlib.Repr()
    brief.maxstring = brief.maxother = 200  # room for a URL or a record, by which a person knows a dead job
    return brief.repr(value)


def _travelling(job: FunctionCall[Any], limits: Limits, awaited: Awaited, causes: list[str]) -> tuple[str, Any]:
    function, args, kwargs = _flattened(job)
    direct = function is job.function and not isinstance(function, MethodType)
    if (target := _importable_name(function)) is None or not (direct or _may_be_allowed(target)):
        causes.append(f"{name_of(function) or type(function).__name__} cannot be imported by its name")
        return PICKLE, _pickled(job, awaited)
    module, _, name = target.partition(":")
    named = isinstance(function, str)
    if direct and not kwargs and needs_nothing((name, *args), limits):
        return module, [name, list(args), {}]
    try:
        payload = canonical_with([name, list(args), kwargs], _roomy(limits), ResultOf, partial(_stand_in, awaited))
    except (InvalidValue, LimitExceeded) as error:
        is_values = direct and isinstance(error, LimitExceeded) and not arguments.have_adapted_records((args, kwargs))
        if named or is_values:
            raise
        causes.append(f"an argument is no value: {str(error).partition(': ')[2] or error}")
        return PICKLE, _pickled(job, awaited)
    if named:
        return module, cbor.pack([*payload, None] if arguments.have_adapted_records((args, kwargs)) else payload)
    if direct and arguments.suit_every_release((args, kwargs), module, ResultOf):
        return module, cbor.pack(payload)
    back = arguments.rebuilt(function, module, payload[1], payload[2], id)
    if changed := arguments.first_changed((list(args), kwargs), back, ResultOf):
        causes.append(f"an argument of type {changed.__name__} has state beside its fields, or no annotation names it")
        return PICKLE, _pickled(job, awaited)
    try:
        pickle = _pickled(job, awaited)
    except InvalidValue:
        return module, cbor.pack([*payload, None])
    both = cbor.pack([*payload, pickle])
    if len(pickle) > _SMALL_PICKLE and len(cbor.dumps(both)) > limits.request_bytes - _SMALL_PICKLE:
        causes.append("its arguments are too large to travel both by name and as a pickle")
        return PICKLE, pickle
    return module, both


def _flattened(job: FunctionCall[Any]) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """The function within partials and a record's bound method, and all the arguments that it is called with."""
    function: Any = job.function
    args, kwargs = job.args, job.kwargs
    while type(function) is partial:
        function, args, kwargs = function.func, (*function.args, *args), function.keywords | kwargs
    if isinstance(function, MethodType) and not isinstance(function.__self__, type):
        return function.__func__, (function.__self__, *args), kwargs
    return function, args, kwargs


def _pickled(job: FunctionCall[Any], awaited: Awaited) -> bytes:
    from linda_client._workers.pickling import dumps

    token = _awaited.set(awaited)
    try:
        return dumps((job.function, job.args, job.kwargs))
    except Exception as error:
        raise InvalidValue(f"{job!r} cannot be sent to an evaluator: {error}") from None
    finally:
        _awaited.reset(token)


def _stand_in(awaited: Awaited, result: ResultOf) -> Record:
    return Record(_RESULT_OF, {"index": result._index_in(awaited)})


def _importable_name(function: Callable[..., Any] | str) -> str | None:
    if isinstance(function, str):
        return function
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    if isinstance(function, MethodType):  # of a class, which may have inherited it
        owner: Any = function.__self__
        name = f"{owner.__qualname__}.{function.__name__}" if owner.__module__ == module else ""
    found: Any = sys.modules.get(module) if module not in (None, "__main__", "__mp_main__") else None
    if getattr(found, "__spec__", None) is None:
        return None
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is function or (isinstance(function, MethodType) and found == function) else None


def _may_be_allowed(target: str) -> bool:
    module, _, name = target.partition(":")
    try:
        return bool(_find(module, name, trusted=False) is not None)
    except PermissionError:
        return False


def _roomy(limits: Limits) -> Limits:
    return limits._replace(nesting=limits.nesting + 2)


def _find(module: str, name: str, trusted: bool) -> Callable[..., Any]:
    """Allowing a module allows what it defines, and nothing that can merely be reached from it."""
    import importlib

    found: Any = importlib.import_module(module)
    for part in name.split("."):
        within_reach = isinstance(found, type) or found is sys.modules[module]
        found = getattr(found, part)
        if not (trusted or (within_reach and not part.startswith("__") and getattr(found, "__module__", 0) == module)):
            raise PermissionError(f"{module}:{name} is not allowed: it is not defined in {module}")
    function: Callable[..., Any] = found
    return function


def _unpickle(payload: bytes, results: Sequence[Any]) -> Loaded:
    import pickle

    token = _results.set(results)
    try:
        return cast(Loaded, pickle.loads(payload))
    finally:
        _results.reset(token)


def _result_at(index: int) -> Any:
    return _result(*_results.get()[index])


def _result(bare: bool, fields: list[Any], function: str) -> Any:
    """The value of an awaited eval, or else its tuple."""
    hint = returned_by(function) if bare else None
    return rebuild_objects(fields[0] if bare else tuple(fields), record_classes(hint), hint, warn_once)


def _with_results(value: Any, results: list[Any]) -> Any:
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return kind([_with_results(item, results) for item in value])
    if kind is dict:
        return {_with_results(key, results): _with_results(item, results) for key, item in value.items()}
    if kind is not Record:
        return value
    if value._name == _RESULT_OF:
        return results[value.index]
    return Record(value._name, _with_results(value._fields, results))
