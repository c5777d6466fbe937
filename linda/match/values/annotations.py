"""Reading the annotations of classes and functions. One that does not evaluate here costs only itself."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import Any, NamedTuple, get_type_hints


class Signature(NamedTuple):
    """A function's annotations, arranged to find that of each argument."""

    positional: tuple[Any, ...] = ()
    rest: Any = None  # of *args
    named: Mapping[str, Any] = {}
    other: Any = None  # of **kwargs
    returned: Any = None


def field_hints(cls: type) -> dict[str, Any]:
    """The annotations of a class and its bases."""
    hints: dict[str, Any] = {}
    for base in reversed(cls.__mro__):
        module = getattr(sys.modules.get(base.__module__), "__dict__", {})
        inner = {name: item for name, item in vars(base).items() if isinstance(item, type)}
        hints |= _evaluated(base, module, {base.__name__: base} | inner)
    return hints


@lru_cache(maxsize=1024)
def signature_of(function: Callable[..., Any]) -> Signature:
    """The annotations of a function. A class has those of its fields and its `__init__`, and returns itself."""
    import inspect  # slow to import

    try:
        options: dict[str, Any] = {}
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            options["annotation_format"] = Format.FORWARDREF
        inner = inspect.unwrap(vars(function).get("__init__", function) if isinstance(function, type) else function)
        parameters = inspect.signature(function, **options).parameters.values()
    except (TypeError, ValueError):
        return Signature(returned=function if isinstance(function, type) else None)
    hints = _evaluated(inner, getattr(inner, "__globals__", {}), {})
    if isinstance(function, type):
        hints = field_hints(function) | hints | {"return": function}
    starred = {each.kind: hints.get(each.name) for each in parameters}
    return Signature(
        tuple(hints.get(each.name) for each in parameters if each.kind < each.VAR_POSITIONAL),
        starred.get(inspect.Parameter.VAR_POSITIONAL),
        {
            each.name: hints.get(each.name)
            for each in parameters
            if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        },
        starred.get(inspect.Parameter.VAR_KEYWORD),
        hints.get("return"),
    )


def _evaluated(owner: Any, module: dict[str, Any], inner: dict[str, Any]) -> dict[str, Any]:
    hints = {}
    for name, hint in _own_annotations(owner).items():
        hints[name] = hint
        with suppress(NameError, TypeError, AttributeError, SyntaxError, ValueError):
            hints |= get_type_hints(SimpleNamespace(__annotations__={name: hint}), module, inner)
    return hints


def _own_annotations(owner: Any) -> Mapping[str, Any]:
    if sys.version_info >= (3, 14):  # reading `__annotations__` evaluates them, which raises for an unknown name
        from annotationlib import Format, get_annotations

        with suppress(TypeError):
            return get_annotations(owner, format=Format.FORWARDREF)
        return {}
    found = vars(owner).get("__annotations__") if isinstance(owner, type) else getattr(owner, "__annotations__", None)
    return found if isinstance(found, dict) else {}
