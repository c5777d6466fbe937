"""The sync client: the shared operations, run on a connection that blocks."""

import atexit
import os
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import closing
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

from linda.real_time import shielded_imports
from linda_client._api.client import live_connections
from linda_client._api.completions import Completions
from linda_client._api.eval_options import EvalOptions
from linda_client._api.handles import BaseHandle, HandleT, ResultT, T, Update, Updates
from linda_client._api.match import Match, MatchT
from linda_client._api.operation import Blocking
from linda_client._api.space import BaseSpace
from linda_client._api.subscribe import BaseSubscription
from linda_client._api.take import ClaimLoop
from linda_client._api.transactions import BaseClaim, BaseHold, BaseTransaction
from linda_client._io.forks import notice_fork
from linda_client._io.settings import make_settings
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.arguments import Duration
from linda_client._sinks.client import SinkClient
from linda_client._workers.jobs import Expression, FunctionCall

if TYPE_CHECKING:
    from linda_client._executor.executor import Executor

__all__ = ["Claim", "Client", "Handle", "Hold", "Space", "Subscription", "Transaction", "connect", "embedded"]


class Transaction(Blocking, BaseTransaction["Space"]):
    """Takes and writes that happen together. As a context manager it commits at the end, or aborts on an exception."""

    def __enter__(self) -> Self:
        return self._enter()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool | None:
        self._leave()
        return self._exit(error)


class Claim(BaseClaim["Space", MatchT], Transaction):
    """A transaction that began by taking `match`. An exception in its block is a failed attempt."""


class Hold(BaseHold["Space", MatchT], Transaction):
    """`match`, taken for the length of a `with` block and then always put back."""


class Handle(Blocking, BaseHandle[ResultT]):
    """An eval, from any client, for as long as it is kept."""

    @property
    def state(self) -> str:
        """One of "pending", "running", "done", "failed" and "cancelled"."""
        return self._state()

    @property
    def progress(self) -> Any:
        """The last value that its function reported, or None."""
        return self._progress()

    def updates(self) -> Iterator[Update]:
        """Its state and progress: as they are, and then at each change until it has ended."""
        updates = Updates(self)
        while not updates.is_over:
            yield updates.next()


class Subscription(Blocking, BaseSubscription[Iterator[Claim[MatchT]], MatchT]):
    """A standing interest in events. A `for` loop over it gets them one by one, until it is closed."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> MatchT:
        notice_fork()
        match: MatchT | None = self._connection.run(self._consumer.iterate())
        if match is None:
            raise StopIteration
        return match

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        notice_fork()
        self._connection.run(self._consumer.close(error))


class Space(Blocking, BaseSpace[Claim, Hold, Iterator[Claim], Handle[Match], Subscription]):
    """A named collection of tuples on the server."""

    _Claim, _Hold, _Handle, _Subscription = Claim, Hold, Handle, Subscription

    if TYPE_CHECKING:

        @overload  # type: ignore[no-overload-impl]
        def submit(
            self,
            field: FunctionCall[T] | Callable[[], Coroutine[Any, Any, T]],
            /,
            *,
            attempts: int | None = 1,
            **options: Unpack[EvalOptions],
        ) -> Handle[T]: ...
        @overload
        def submit(
            self, field: Callable[[], T], /, *, attempts: int | None = 1, **options: Unpack[EvalOptions]
        ) -> Handle[T]: ...
        @overload
        def submit(
            self, field: Expression, /, *, attempts: int | None = 1, **options: Unpack[EvalOptions]
        ) -> Handle[Any]: ...

        def handle(self, id: str) -> Handle[Any]: ...

    def executor(
        self,
        n: int | None = None,
        *,
        max_processes: int | None = None,
        max_jobs: int | None = None,
        concurrency: int = 1,
        setup: Callable[[], object] | str | None = None,
        around: Any = None,
        threads: bool = False,
        attempts: int | None = 1,
        backoff: Duration = 0,
        retry_on: type[BaseException] | tuple[type[BaseException], ...] | None = None,
        time_limit: Duration | None = None,
        allow_pickle: bool = False,
    ) -> "Executor":
        """A `concurrent.futures.Executor` with `n` processes, by default one a core. With 0 it uses `linda-worker`s."""
        from linda_client._executor.executor import Executor

        sizes = {"max_processes": max_processes, "max_jobs": max_jobs, "concurrency": concurrency}
        processes = sizes | {"setup": setup, "around": around, "threads": threads}
        retries = {"attempts": attempts, "backoff": backoff, "retry_on": retry_on, "time_limit": time_limit}
        return Executor(self, n, processes, retries, allow_pickle)

    def _loop(self, loop: ClaimLoop[Claim]) -> Iterator[Claim]:
        try:
            while claim := loop.next():
                yield claim
        finally:
            loop.close()


class Client(Blocking, SinkClient[Space]):
    """A client of one server. It is safe in threads; pickled or forked, it becomes a new client."""

    _Space = Space

    def transaction(self, *, lease: Duration | None = None) -> Transaction:
        """Begin a transaction. With a `lease`, it lasts until this client has been silent for that many seconds."""
        notice_fork()
        return Transaction(self, self._begin(lease))

    def as_completed(self, handles: Iterable[HandleT], timeout: Duration | None = None) -> Iterator[HandleT]:
        """Each handle as its eval ends, however it does. Raises `Timeout` if some have not within `timeout`."""
        return _each_ended(Completions(self, handles, timeout))

    def close(self) -> None:
        """Abort open transactions, remove ephemeral tuples, and end the waits of other threads."""
        notice_fork()
        try:
            for abort in [*self._on_close]:
                abort()
            if isinstance(self._current, BlockingConnection):
                self._current.close()
        finally:
            if self._embedding is not None:
                self._embedding.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self.close()

    def _connect_later(self) -> BlockingConnection:
        return BlockingConnection(self._settings, at_once=False)


def _each_ended(completions: Completions[HandleT]) -> Iterator[HandleT]:
    with closing(completions):
        while not completions.is_over:
            if pause := completions.pause:
                time.sleep(pause)
            completions.wait()
            yield from completions.ended()


def connect(
    url: str | None = None,
    *,
    token: str | None = None,
    name: str | None = None,
    reconnect: Duration | None = 30,
    grace: Duration = 2,
    transport: str = "websocket",
) -> Client:
    """Connect to a server: at `url`, else at LINDA_URL, else on this machine. Raises `Unavailable` if there is none.

    Calls wait `reconnect` seconds for a server that has gone away (None: for ever), and the server waits `grace`
    seconds for this client. `transport="http"` does without WebSockets.
    """
    settings = make_settings(url, token, name, reconnect, grace, transport)
    return Client(settings, BlockingConnection(settings, at_once=True))


def embedded(store: str | os.PathLike[str] = "memory") -> Client:
    """Start a server inside this process, and connect to it. Closing the client stops it."""
    with shielded_imports():
        from linda_client._workers.embedded import Embedding

        embedding = Embedding(store)
    try:
        client = connect(embedding.url)
    except BaseException:
        embedding.close()
        raise
    client._embedding = embedding
    return client


@atexit.register
def _say_goodbye() -> None:
    notice_fork()
    for connection in live_connections():
        if isinstance(connection, BlockingConnection):
            connection.close_at_exit()
