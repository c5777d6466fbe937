"""What a space's operations stand on: its client, and perhaps a transaction."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from linda.errors import InvalidRequest
from linda.limits import Limits
from linda_client._call import Call
from linda_client._steps import Connection, Request

if TYPE_CHECKING:
    from linda_client._client import BaseClient
    from linda_client._transaction import BaseTransaction


class Scope:
    def __init__(self, client: "BaseClient[Any]", name: str, tx: "BaseTransaction[Any] | None" = None) -> None:
        self._client = client
        self._tx = tx
        self.name = name

    def __repr__(self) -> str:
        return f"<space {self.name!r} at {self._client.url}{' in a transaction' * (self._tx is not None)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self._tx is not None:
            raise InvalidRequest("a transaction belongs to its client, so its spaces cannot be pickled")
        return type(self), (self._client, self.name)

    @property
    def _connection(self) -> Connection:
        return self._client._current or self._client._connection

    @property
    def _limits(self) -> Limits:
        return (self._client._current or self._client._connection).protocol.limits

    def _request(self, op: str, args: dict[str, Any]) -> Request | Call:
        """A request on this space, inside its transaction if it has one."""
        args["space"] = self.name
        if self._tx is None:
            return op, args
        args |= self._tx._args(self.name)
        call = Call(op, args)
        call.follows = self._tx._begun
        return call

    def _ask(self, op: str, **args: Any) -> Generator[Request, Any, Any]:
        """A request on this space that no transaction covers."""
        return (yield op, args | {"space": self.name})
