"""The asyncio client. It has the API of `linda_client`, with `await`, `async with` and `async for`."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from linda_client import _shared
from linda_client._api.completions import Completions
from linda_client._api.eval_options import EvalOptions
from linda_client._api.handles import BaseHandle, HandleT, ResultT, T, Update, Updates
from linda_client._api.match import Match as Match  # or mypy leaves it out of `import *`
from linda_client._api.match import MatchT
from linda_client._api.operation import Awaiting, Opening
from linda_client._api.space import BaseSpace
from linda_client._api.subscribe import BaseSubscription
from linda_client._api.take import ClaimLoop
from linda_client._api.transactions import BaseClaim, BaseHold, BaseTransaction
from linda_client._io.async_connection import AwaitingConnection
from linda_client._io.async_transports import open_in_thread
from linda_client._io.forks import notice_fork
from linda_client._io.settings import make_settings
from linda_client._protocol.arguments import Duration
from linda_client._shared import *  # noqa: F403
from linda_client._sinks.client import SinkClient
from linda_client._workers.jobs import Expression, FunctionCall

if not TYPE_CHECKING:  # mypy cannot add the lists up, and without one it finds the names by itself
    __all__ = ["Claim", "Client", "Handle", "Hold", "Space", "Subscription", "Transaction", "connect", "embedded"]
    __all__ += _shared.__all__


class Transaction(Awaiting, BaseTransaction["Space"]):
    """Takes and writes that happen together. As a context manager it commits at the end, or aborts on an exception."""

    async def __aenter__(self) -> Self:
        return self._enter()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> bool | None:
        self._leave()
        return await self._exit(error)


class Claim(BaseClaim["Space", MatchT], Transaction):
    """A transaction that began by taking `match`. An exception in its block is a failed attempt."""


class Hold(BaseHold["Space", MatchT], Transaction):
    """`match`, taken for the length of an `async with` block and then always put back."""


class Handle(Awaiting, BaseHandle[ResultT]):
    """An eval, from any client, for as long as it is kept."""

    @property
    def state(self) -> Awaitable[str]:
        """One of "pending", "running", "done", "failed" and "cancelled": `await handle.state`."""
        return self._state()

    @property
    def progress(self) -> Awaitable[Any]:
        """The last value that its function reported, or None: `await handle.progress`."""
        return self._progress()

    async def updates(self) -> AsyncIterator[Update]:
        """Its state and progress: as they are, and then at each change until it has ended."""
        updates = Updates(self)
        while not updates.is_over:
            yield await updates.next()


class Subscription(Awaiting, BaseSubscription[AsyncIterator[Claim[MatchT]], MatchT]):
    """A standing interest in events. An `async for` over it gets them one by one, until it is closed."""

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> MatchT:
        notice_fork()
        match: MatchT | None = await self._connection.run(self._consumer.iterate())
        if match is None:
            raise StopAsyncIteration
        return match

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        notice_fork()
        await self._connection.run(self._consumer.close(error))


class Space(Awaiting, BaseSpace[Claim, Hold, AsyncIterator[Claim], Handle[Match], Subscription]):
    """A named collection of tuples on the server."""

    _Claim, _Hold, _Handle, _Subscription = Claim, Hold, Handle, Subscription

    if TYPE_CHECKING:

        @overload  # type: ignore[no-overload-impl]
        async def submit(
            self,
            field: FunctionCall[T] | Callable[[], Coroutine[Any, Any, T]],
            /,
            *,
            attempts: int | None = 1,
            **options: Unpack[EvalOptions],
        ) -> Handle[T]: ...
        @overload
        async def submit(
            self, field: Callable[[], T], /, *, attempts: int | None = 1, **options: Unpack[EvalOptions]
        ) -> Handle[T]: ...
        @overload
        async def submit(
            self, field: Expression, /, *, attempts: int | None = 1, **options: Unpack[EvalOptions]
        ) -> Handle[Any]: ...

        def handle(self, id: str) -> Handle[Any]: ...

    async def _loop(self, loop: ClaimLoop[Claim]) -> AsyncIterator[Claim]:
        try:
            while claim := await loop.next():
                yield claim
        finally:
            loop.close()


class Client(Awaiting, SinkClient[Space]):
    """A client of one server, for any number of tasks on one loop. Pickled or forked, it becomes a new client."""

    _Space = Space

    def transaction(self, *, lease: Duration | None = None) -> Transaction:
        """Begin a transaction. With a `lease`, it lasts until this client has been silent for that many seconds."""
        notice_fork()
        return Transaction(self, self._begin(lease))

    def as_completed(self, handles: Iterable[HandleT], timeout: Duration | None = None) -> AsyncIterator[HandleT]:
        """Each handle as its eval ends, however it does. Raises `Timeout` if some have not within `timeout`."""
        return _each_ended(Completions(self, handles, timeout))

    async def close(self) -> None:
        """Abort open transactions, remove ephemeral tuples, and end the waits of other tasks."""
        notice_fork()
        try:
            if isinstance(self._current, AwaitingConnection):
                await self._current.close()
        finally:
            if self._embedding is not None:
                await asyncio.to_thread(self._embedding.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self.close()

    def _connect_later(self) -> AwaitingConnection:
        return AwaitingConnection(self._settings)


async def _each_ended(completions: Completions[HandleT]) -> AsyncIterator[HandleT]:
    with closing(completions):
        while not completions.is_over:
            if pause := completions.pause:
                await asyncio.sleep(pause)
            await completions.wait()
            for handle in completions.ended():
                yield handle


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    name: str | None = None,
    reconnect: Duration | None = 30,
    grace: Duration = 2,
    transport: str = "websocket",
) -> Opening[Client]:
    """Like `linda_client.connect`, for `await` or `async with`."""
    settings = make_settings(url, token, name, reconnect, grace, transport)

    async def connect() -> Client:
        connection = AwaitingConnection(settings)
        try:
            await connection.open()
        except asyncio.CancelledError:
            await connection.close()
            raise
        return Client(settings, connection)

    return Opening(connect())


def embedded(store: str | os.PathLike[str] = "memory") -> Opening[Client]:
    """Like `linda_client.embedded`, for `await` or `async with`. The server has a thread and a loop of its own."""

    async def embedded() -> Client:
        from linda_client._workers.embedded import Embedding

        embedding = await open_in_thread(lambda _: Embedding(store))
        try:
            client = await connect(embedding.url)
        except BaseException:
            embedding.close()
            raise
        client._embedding = embedding
        return client

    return Opening(embedded())
