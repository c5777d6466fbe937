"""What the sync and the asyncio client share: their identity, and what becomes of it in another process."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

from linda.errors import InvalidRequest
from linda.wire import protocol
from linda.wire.names import check_space_name
from linda_client._api.operation import operation
from linda_client._api.upgrades import ask_for
from linda_client._io.connection import Connection, Steps
from linda_client._io.forks import on_fork
from linda_client._io.settings import Settings
from linda_client._protocol.arguments import Duration, given, seconds
from linda_client._protocol.session import Call
from linda_client._workers import jobs

if TYPE_CHECKING:
    from linda_client._workers.embedded import Embedding
    from linda_client._workers.pool import Evaluators

SpaceT = TypeVar("SpaceT")

_clients: "weakref.WeakSet[BaseClient[Any]]" = weakref.WeakSet()
_connecting = threading.RLock()


class BaseClient(Generic[SpaceT]):
    _Space: Callable[..., SpaceT]

    def __init__(self, settings: Settings, connection: Connection | None = None) -> None:
        self._settings = settings
        self._embedding: Embedding | None = None
        self._owner = jobs.inherited_owner or os.urandom(16).hex()  # a secret: it admits pickles to our evaluators
        self._on_close: list[Callable[[], None]] = []  # what ends each of its executors
        self._current: Connection | None = None
        if connection is not None:
            self._adopt(connection)
        _clients.add(self)

    @property
    def url(self) -> str:
        """Where the server is. Under `embedded()`, this lets other processes in."""
        return self._settings.url

    def space(self, name: str = "default") -> SpaceT:
        """A space, which is made when it is first used."""
        return self._make_space(name, None)

    @operation
    def spaces(self) -> Steps[list[str]]:
        """The names of the server's spaces, sorted."""
        return list((yield "spaces", {}))

    @operation
    def groups(self) -> Steps[list[list[str]]]:
        """The causal groups, each as its spaces' names, sorted."""
        return list((yield "list_groups", {}))

    @operation
    def deadlocks(self) -> Steps[list[list[dict[str, Any]]]]:
        """The cycles of transactions that wait for each other's tuples. Each waits for what the next one `holds`."""
        cycles: list[list[dict[str, Any]]] = []
        for session in [each for each in self._connection.router.sessions if not each.retired]:
            call = Call("deadlocks", {})
            call.via = session
            listed = yield from ask_for(self._connection, "deadlocks()", call, protocol.OPERATING)
            cycles += listed if isinstance(listed, list) else ()  # its node may have left meanwhile
        return cycles

    def __repr__(self) -> str:
        return f"<Linda client of {self.url}>"

    def __reduce__(self) -> tuple[type[Self], tuple[Settings]]:
        return type(self), (self._settings,)

    @property
    def _connection(self) -> Connection:
        """A client that was unpickled, or inherited by a fork, connects when it is first used."""
        return self._current or self._connect_once()

    def _connect_once(self) -> Connection:
        with _connecting:
            if self._current is None:
                self._adopt(self._connect_later())
        assert self._current is not None
        return self._current

    def _connect_later(self) -> Connection:
        raise NotImplementedError

    def _adopt(self, connection: Connection) -> None:
        self._current = connection
        weakref.finalize(self, setattr, connection, "unwanted", True).atexit = False

    def _make_space(self, name: str, tx: object) -> SpaceT:
        return type(self)._Space(self, check_space_name(name), tx)

    def _begin(self, lease: Duration | None) -> Call:
        self._connection.require_open()
        return Call("begin", given(lease=self._lease(lease)))

    def _lease(self, lease: Duration | None) -> float | None:
        """Plain HTTP has no connection whose end would show that the client has gone."""
        if lease is not None and not seconds("lease", lease):
            raise InvalidRequest(f"lease must be more than 0 seconds, and finite, not {lease!r}")
        return seconds("lease", lease) or (protocol.SILENCE if self._settings.transport == "http" else None)

    def _evaluators(self, n: int | None, **options: Any) -> "Evaluators":
        from linda_client._workers.orders import Orders
        from linda_client._workers.pool import Evaluators

        registry = self._embedding.evaluators if self._embedding else []
        return Evaluators(Orders(self._settings, owner=self._owner), n, registry, **options)

    def _demand_evaluators(self) -> None:
        if self._embedding is not None:
            self._embedding.demand(self._evaluators)


def live_connections() -> list[Connection]:
    return [client._current for client in _clients if client._current is not None]


def _after_fork() -> None:
    global _connecting
    _connecting = threading.RLock()
    for client in _clients:
        if client._current is not None and not client._current.closed:
            client._current.close_after_fork()
            client._current = None
        client._embedding = None


on_fork(_after_fork)
