"""Writing each operation once, for both the sync and the asyncio client.

An operation is a generator: it yields requests and is sent their results. `@operation` makes it a method that hands
the generator to its object's connection, which either blocks until it ends or returns a coroutine that does.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import wraps
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    NoReturn,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from linda_client._callbacks.runners import Callbacks
from linda_client._io.forks import notice_fork
from linda_client._protocol.call import Call
from linda_client._protocol.session import ClientSession
from linda_client._warnings import Warner

if TYPE_CHECKING:
    pass

P = ParamSpec("P")
R = TypeVar("R")

Request: TypeAlias = tuple[str, dict[str, Any]]
Steps: TypeAlias = Generator[Request | Call, Any, R]
"""Yields a request, or a `Call` made ahead by an operation that needs to know its id."""


class Connection(Protocol):
    protocol: "ClientSession"
    callbacks: Callbacks
    warner: Warner
    closed: bool
    unwanted: bool
    """Set by a finalizer, which may take no lock, to have the connection close itself."""

    def run(self, steps: Steps[Any], name: str = "") -> Any: ...

    @property
    def ready(self) -> bool:
        """Whether some server has answered its hello."""

    def require_open(self) -> None: ...

    def hasten(self) -> None:
        """Like `nudge`, from any thread, and without ever waiting for the network."""

    def nudge(self) -> None:
        """Send what has been posted, or what the inbox has to say, without delay."""

    def post(self, op: str, args: dict[str, Any]) -> Call:
        """Send a request soon, before any later one, and wait for nothing. Safe in a finalizer."""

    def send(self, call: Call) -> Call:
        """Like `post`, for a call made ahead."""

    def forsake(self) -> None:
        """In a forked child: close this copy of the sockets, without a word to the server."""


def caught_up(connection: Connection, if_ready: bool = False) -> Steps[None]:
    """Wait until each node has acted on all that was sent to it before."""
    for peer in connection.protocol.peers:
        if peer.ready or not (if_ready or peer.retired):
            ping = Call("ping", {})
            ping.via = peer
            yield ping


class Blocking:
    """Marks the classes of the sync client."""

    _opened = staticmethod(lambda result: result)


class Opening(Coroutine[Any, Any, R]):
    """What the asyncio client gives for something that must be closed: `await` it, or use it in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, R]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, R]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *error: Any) -> Any:
        return self._coroutine.throw(*error)

    def close(self) -> None:
        self._coroutine.close()

    if not TYPE_CHECKING:  # which would take every attribute to exist

        def __getattr__(self, name: str) -> NoReturn:
            raise AttributeError(f"there is no {name!r} yet: `await` the call that gave this, or use `async with`")

    def __enter__(self) -> NoReturn:
        self.close()
        raise TypeError("this is the asyncio client: use `async with`")

    def __exit__(self, *error: object) -> None: ...

    async def __aenter__(self) -> R:
        self._context = cast(Any, await self._coroutine)
        return cast(R, await self._context.__aenter__())

    async def __aexit__(self, *error: Any) -> bool | None:
        return cast(bool | None, await self._context.__aexit__(*error))


class Awaiting:
    """Marks the classes of the asyncio client."""

    _opened = Opening


class Operation(Generic[P, R]):
    """For type checkers only: a method that returns R, or on the asyncio client a coroutine of it."""

    @overload
    def __get__(self, instance: Blocking, owner: Any) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: Any) -> Callable[P, Coroutine[Any, Any, R]]: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        raise NotImplementedError


def operation(steps: Callable[Concatenate[Any, P], Steps[R]]) -> Operation[P, R]:
    @wraps(steps)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        notice_fork()
        return self._connection.run(steps(self, *args, **kwargs), steps.__name__)

    return cast(Operation[P, R], method)


class OpeningOperation(Generic[P, R]):
    """For type checkers only: like `Operation`, where the result is a context manager."""

    @overload
    def __get__(self, instance: Blocking, owner: Any) -> Callable[P, R]: ...
    @overload
    def __get__(self, instance: Awaiting, owner: Any) -> Callable[P, Opening[R]]: ...
    def __get__(self, instance: Any, owner: Any) -> Any:
        raise NotImplementedError


def opening(steps: Callable[Concatenate[Any, P], Steps[R]]) -> OpeningOperation[P, R]:
    @wraps(steps)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        notice_fork()
        return self._opened(self._connection.run(steps(self, *args, **kwargs), steps.__name__))

    return cast(OpeningOperation[P, R], method)
