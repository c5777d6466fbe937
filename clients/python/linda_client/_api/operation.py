"""Writing each operation once, for both the sync and the asyncio client.

An operation is a generator: it yields requests and is sent their results. `@operation` makes it a method that hands
the generator to its object's connection, which either blocks until it ends or returns a coroutine that does.
"""

from collections.abc import Callable, Coroutine, Generator
from functools import WRAPPER_ASSIGNMENTS, wraps
from types import NoneType
from typing import TYPE_CHECKING, Any, Concatenate, Generic, NoReturn, ParamSpec, TypeVar, cast, get_args, overload

from linda_client._io.connection import R, Steps
from linda_client._io.forks import notice_fork

P = ParamSpec("P")
_COPIED = (*WRAPPER_ASSIGNMENTS, "__annotations__")  # from Python 3.14, `wraps` leaves out those that were assigned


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


def _showing_result(steps: Callable[..., Any]) -> Callable[..., Any]:
    """Annotate the generator with its result, which is what `help` and `inspect.signature` then show."""
    result = get_args(steps.__annotations__["return"])[-1]
    if isinstance(result, TypeVar):  # `ClaimT` stands for each client's own `Claim`
        result = result.__name__.removesuffix("T") if result.__bound__ else Any
    steps.__annotations__ = steps.__annotations__ | {"return": None if result is NoneType else result}
    return steps


def operation(steps: Callable[Concatenate[Any, P], Steps[R]]) -> Operation[P, R]:
    """Make a generator of requests a method of both clients."""

    @wraps(_showing_result(steps), _COPIED)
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
    """Like `operation`, for one whose result is a context manager."""

    @wraps(_showing_result(steps), _COPIED)
    def method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        notice_fork()
        return self._opened(self._connection.run(steps(self, *args, **kwargs), steps.__name__))

    return cast(OpeningOperation[P, R], method)
