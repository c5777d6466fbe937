"""The active fields of an eval, and how each travels.

A function that can be imported travels by name, as `[name, args, kwargs]` beside its module, so that any worker that
allows the module can run it. Anything else is pickled, which only this client's own evaluators accept by default.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

from linda.errors import InvalidValue
from linda.limits import Limits
from linda.match.values.native import canonical, needs_nothing
from linda.wire import cbor

PICKLE = ""
inherited_owner: str | None = None
"""In an evaluator's process: the owner that it serves, so that evals made by its jobs are served too."""

_TARGET = re.compile(r"\w+(\.\w+)*:\w+(\.\w+)*")


class _Active:
    """Neither a dataclass nor a NamedTuple, which would be stored as records if they were put in the wrong place."""

    _linda_remedy = "call() and expr() are computed only as whole fields of an `eval`"


class FunctionCall(_Active):
    def __init__(self, function: Callable[..., Any] | str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs

    def __repr__(self) -> str:
        import reprlib

        name = self.function if isinstance(self.function, str) else getattr(self.function, "__name__", "function")
        keywords = (f"{key}={reprlib.repr(value)}" for key, value in self.kwargs.items())
        text = f"call({', '.join([name, *map(reprlib.repr, self.args), *keywords])})"
        return text[:500].encode(errors="backslashreplace").decode()


class Expression(_Active):
    def __init__(self, text: str, params: dict[str, Any]) -> None:
        self.text, self.params = text, params

    def __repr__(self) -> str:
        return f"expr({self.text!r})"


def call(function: Callable[..., Any] | str, /, *args: Any, **kwargs: Any) -> FunctionCall:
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


def split(fields: tuple[Any, ...], limits: Limits) -> tuple[list[Any], list[Any]]:
    """The tuple with each active field's description in its place, and the active fields as the server wants them."""
    passive = list(fields)
    active: list[tuple[int, str | None, Any]] = []
    for position, field in enumerate(fields):
        if isinstance(field, Expression):
            passive[position] = repr(field)
            active.append((position, None, cbor.pack(canonical([field.text, field.params], _roomy(limits)))))
        elif isinstance(field, FunctionCall) or (callable(field) and not isinstance(field, type)):
            job = field if isinstance(field, FunctionCall) else FunctionCall(field, (), {})
            passive[position] = repr(job)
            active.append((position, *_travelling(job, limits)))
    return passive, active


def _travelling(job: FunctionCall, limits: Limits) -> tuple[str, Any]:
    if (target := _importable_name(job.function)) is not None:
        module, _, name = target.partition(":")
        if not job.kwargs and needs_nothing((name, *job.args), limits):
            return module, [name, list(job.args), {}]
        try:
            payload = canonical([name, list(job.args), job.kwargs], _roomy(limits))
        except InvalidValue:
            if isinstance(job.function, str):
                raise
        else:
            if isinstance(job.function, str) or _arrives_unchanged((job.args, job.kwargs), module):
                return module, cbor.pack(payload)
    from linda_client._workers.pickling import dumps

    try:
        return PICKLE, dumps((job.function, job.args, job.kwargs))
    except Exception as error:
        raise InvalidValue(f"{job!r} cannot be sent to an evaluator: {error}") from None


def _importable_name(function: Callable[..., Any] | str) -> str | None:
    if isinstance(function, str):
        return function
    module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
    found: Any = sys.modules.get(module) if module not in (None, "__main__", "__mp_main__") else None
    if getattr(found, "__spec__", None) is None:
        return None
    for part in name.split("."):
        found = getattr(found, part, None)
    return f"{module}:{name}" if found is function else None


def _arrives_unchanged(value: Any, module: str) -> bool:
    """An evaluator rebuilds the records whose classes the function's module has. An enum would lose its type."""
    kind = type(value)
    if kind in (list, tuple, set, frozenset):
        return all(_arrives_unchanged(item, module) for item in value)
    if kind is dict:
        return _arrives_unchanged(list(value.items()), module)
    if names := getattr(kind, "__dataclass_fields__", None) or getattr(kind, "_fields", None):
        known = getattr(sys.modules[module], kind.__name__, None) is kind
        return known and _arrives_unchanged([getattr(value, name) for name in names], module)
    return kind.__module__.partition(".")[0] in ("builtins", "decimal", "uuid", "datetime", "numpy")


def _roomy(limits: Limits) -> Limits:
    return limits._replace(nesting=limits.nesting + 2)
