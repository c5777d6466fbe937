"""Sinks, as users write them: `Sink`, `@on`, `local` and `independent`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from linda.errors import InvalidRequest, Overflow
from linda.wire.names import check_space_name
from linda_client._api.patterns import Pattern
from linda_client._api.subscribe import subscription_options
from linda_client._protocol.arguments import Duration

T = TypeVar("T")
Method = TypeVar("Method", bound=Callable[..., Any])


class Attached(Protocol):
    """What a sink needs of its attachment."""

    watched: dict[str, str]

    def assign(self, attribute: str, value: Any, store: Callable[[str, Any], None]) -> None: ...
    def catch_up(self) -> None: ...
    def addresses(self) -> list[str]: ...
    def pull(self, name: str, timeout: Duration | None) -> Any: ...


class Sink:
    """An object whose `@on` methods handle events, under guards that follow its fields. `client.attach` starts it."""

    client: Any
    """The client that it was attached to."""
    _linda_attachment: Attached | None = None

    def next(self, handler: str, timeout: Duration | None = None) -> Any:
        """Run a `pull=True` handler on its next event, and return what it returns. With asyncio, await this."""
        if self._linda_attachment is None:
            raise InvalidRequest(f"this {type(self).__name__} is not attached: call client.attach first")
        return self._linda_attachment.pull(handler, timeout)

    def _linda_addresses(self) -> list[str]:
        if self._linda_attachment is None or not (addresses := self._linda_attachment.addresses()):
            raise InvalidRequest(
                f"to= was given a {type(self).__name__} that is not attached: call client.attach first"
            )
        return addresses

    def __getstate__(self) -> Any:
        """A copy is not attached."""
        state: Any = super().__getstate__()
        fields, slots = state if isinstance(state, tuple) else (state, None)
        fields = {name: value for name, value in (fields or {}).items() if name != "_linda_attachment"}
        return (fields, slots) if slots else fields

    if not TYPE_CHECKING:  # or a type checker would allow any attribute

        def __setattr__(self, name, value):
            attachment = self._linda_attachment
            if attachment is not None and name in attachment.watched:
                attachment.assign(name, value, super().__setattr__)
                return
            super().__setattr__(name, value)
            if self._linda_attachment is not attachment and self._linda_attachment is not None:
                self._linda_attachment.catch_up()  # another thread attached it meanwhile

        def __delattr__(self, name):
            if self._linda_attachment is not None and name in self._linda_attachment.watched:
                raise InvalidRequest(f"a guard reads the field {name}, so it cannot be deleted while attached")
            super().__delattr__(name)


def on(
    space: str,
    when: Callable[..., Any] | str | None = None,
    pattern: Pattern | str | None = None,
    pull: bool = False,
    *,
    on_overflow: Callable[[Overflow], Any] | None = None,
    **options: Any,
) -> Callable[[Method], Method]:
    """Make a sink's method a handler. Its name and arguments are the template, and `options` are `subscribe`'s."""
    from linda.analysis.declaration import ATTRIBUTE, Declaration

    if not isinstance(space, str):
        raise InvalidRequest(f'@on takes the name of a space, as in @on("market"), not {space!r:.80}')
    if on_overflow is not None and not callable(on_overflow):
        raise InvalidRequest("on_overflow= takes a function")
    subscription_options(**options)
    parts = pattern if pattern is None or isinstance(pattern, Pattern) else Pattern(pattern, {})
    options |= {"on_overflow": on_overflow} if on_overflow else {}
    declaration = Declaration(check_space_name(space), when, parts, pull, options)

    def declare(method: Method) -> Method:
        if getattr(method, ATTRIBUTE, None) is not None and not hasattr(method, "__wrapped__"):
            raise InvalidRequest(f"{method.__name__} has two @on: a handler has one, so write a method for each")
        setattr(method, ATTRIBUTE, declaration)
        return method

    return declare


class Local:
    """Stands in a class for a field's default, until an instance is given its own value."""

    def __init__(self, default: Any) -> None:
        self._default = default

    def __get__(self, sink: object, owner: type | None = None) -> Any:
        return self._default


def local(default: T) -> T:
    """Declare, in a sink's class, a field that never leaves the process: `secret = local(0.0)`."""
    return cast(T, Local(default))


def independent(first: str, second: str) -> None:
    """Tell the analysis that two kinds, each "space/label", need no common order. It is read, not run."""
    for kind in (first, second):
        if not isinstance(kind, str) or "/" not in kind:
            raise InvalidRequest(f'independent() takes two kinds, such as "market/quote", not {kind!r:.80}')
