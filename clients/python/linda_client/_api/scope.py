"""What a space's operations share: its client, perhaps a transaction, and the search behind every read and take."""

from collections.abc import Generator
from typing import Any

from linda.errors import InvalidRequest, Timeout
from linda.limits import Limits
from linda.wire import cbor
from linda_client._api.client import BaseClient
from linda_client._api.match import Match
from linda_client._api.patterns import Pattern
from linda_client._api.queries import Query
from linda_client._api.transactions import BaseTransaction
from linda_client._io.connection import Connection, Request, Steps
from linda_client._protocol.arguments import Sealed, given, seconds
from linda_client._protocol.session import Call

_ALL = 2**61
_MOST_SEALED = 64  # spaces and timeouts with which one template is remembered


class Scope:
    def __init__(self, client: BaseClient[Any], name: str, tx: BaseTransaction[Any] | None = None) -> None:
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
        return (self._client._current or self._client._connection).session.limits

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

    def _room_beside(self, terms: dict[str, Any]) -> int:
        """The bytes that a request has left for tuples."""
        return self._connection.session.room - (len(cbor.dumps(terms)) if terms else 0) - len(self.name) - 100

    def _one(
        self, op: str, queries: list[Query], order_by: str | None, timeout: float | None, needed: bool = True
    ) -> Steps[Any]:
        if timeout is not None:
            timeout = seconds("timeout", timeout)
        known = queries[0].sealed if len(queries) == 1 and order_by is None and self._tx is None else None
        if known is None:
            found = yield self._request(op, _search(queries, order_by, timeout))
        elif args := known.get(key := (op, self.name, timeout)):
            found = yield op, args
        else:
            if len(known) >= _MOST_SEALED:
                known.clear()
            known[key] = args = Sealed(op, _search(queries, None, timeout) | {"space": self.name})
            found = yield op, args
        if found is not None:
            return queries[found[0]].matches(found)[0]
        if needed:
            raise no_match(self.name, queries, timeout)
        return None

    def _many(self, op: str, query: Query, limit: int | None, options: dict[str, Any]) -> Steps[list[Match]]:
        wanted = given(limit=_ALL if limit is None else limit)["limit"]
        if type(wanted) is not int or wanted < 0:
            raise InvalidRequest(f"limit must be an integer, 0 or more, not {limit!r}")
        matches: list[Match] = []
        while len(matches) < wanted:
            found = yield self._request(op, options | query.args() | {"limit": wanted - len(matches)})
            if found is not None:
                matches += query.matches(found)
            if found is None or not found[2]:
                break
            options = options | ({"timeout": 0} if op == "take" else {"after": matches[-1]._row[0]})
        return matches


def _search(queries: list[Query], order_by: str | None, timeout: float | None) -> dict[str, Any]:
    args = queries[0].args() if len(queries) == 1 else {"queries": [query.wire for query in queries]}
    return args if order_by is None and timeout is None else args | given(order_by=order_by, timeout=timeout)


def no_match(space: str, queries: list[Query], timeout: float | None) -> Timeout:
    wanted = " or ".join(map(str, queries))
    remedy = "" if any(isinstance(query.template, Pattern) for query in queries) else "; `explain` shows near misses"
    return Timeout(f"no match for {wanted} in {space!r} within {timeout:g} s{remedy}")
