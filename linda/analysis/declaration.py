"""What `@on` says about a handler. It is kept on the function, for the client and for the analyses of live classes."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

ATTRIBUTE = "__linda_on__"


class Declaration(NamedTuple):
    space: str
    when: Callable[..., Any] | str | None
    pattern: Any
    """What `pattern=` was given, or None for a handler of single events."""
    pull: bool
    options: Mapping[str, Any]
    """Those of `subscribe`."""


def handlers_of(cls: type) -> dict[str, tuple[Callable[..., Any], Declaration]]:
    """Each handler's function and declaration, by name. An override without `@on` keeps the one that it inherits."""
    found: dict[str, tuple[Callable[..., Any], Declaration]] = {}
    for owner in reversed(cls.__mro__):
        for name, member in vars(owner).items():
            declaration = getattr(member, ATTRIBUTE, None) if callable(member) else None
            if isinstance(declaration, Declaration):
                found[name] = member, declaration
            elif name in found and callable(member):
                found[name] = member, found[name][1]
            else:
                found.pop(name, None)
    return found
