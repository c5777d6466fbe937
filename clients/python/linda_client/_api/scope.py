"""What a space's operations share: its client, perhaps a transaction, and the search behind every read and take."""

from collections.abc import Generator
from typing import Any

from linda.errors import InvalidRequest, InvalidValue
from linda.limits import Limits
from linda.wire import cbor, protocol
from linda.wire.rows import rows_in
from linda_client._api.client import BaseClient
from linda_client._api.match import Match
from linda_client._api.queries import Params, Query, Template, Where, are_simple, query_of, whole_query
from linda_client._api.searches import Search, no_match, recent_search
from linda_client._api.transactions import BaseTransaction, entered, held_up
from linda_client._io.connection import Connection, Request, Steps
from linda_client._protocol.arguments import Duration, given
from linda_client._protocol.session import Call, Unreadable
from linda_client._warnings import log

_ALL = 2**61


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
        self,
        op: str,
        fields: tuple[Any, ...],
        where: Where,
        params: Params,
        order_by: str | None,
        timeout: Duration | None,
        needed: bool = True,
    ) -> Steps[Any]:
        """Read or take one match of a template or a pattern."""
        terms: tuple[Any, ...] = (where, order_by, timeout) + fields  # noqa: RUF005 - unpacking is slower
        if params is None and are_simple(map(type, terms)):
            return self._find(recent_search(op, self.name, self._limits, *terms), needed)
        query = query_of(fields, where, params, self._limits, patterns=True)
        return self._find(Search(op, self.name, [query], order_by, timeout), needed)

    def _any(
        self,
        op: str,
        templates: tuple[Template, ...],
        where: Where,
        params: Params,
        order_by: str | None,
        timeout: Duration | None,
    ) -> Steps[Any]:
        """Read or take the oldest match of several templates."""
        method = "in_any" if op == "take" else "rd_any"
        queries = [whole_query(method, template, where, params, self._limits) for template in templates]
        return self._find(Search(op, self.name, queries, order_by, timeout), needed=True)

    def _find(self, search: Search, needed: bool) -> Steps[Any]:
        if entered.get() and search.args.get("timeout") != 0 and (aside := self._waiting_too()):
            found = yield self._request(search.op, search.args | {"aside": aside})
        elif self._tx is None:
            found = yield search.sealed or search.request()
        else:
            found = yield self._request(search.op, dict(search.args))
        if found is not None:
            try:
                return search.queries[found[0]].matches(found)[0]
            except InvalidValue as error:
                raise Unreadable(error) from None
        if needed:
            raise no_match(search.queries, search.args)
        return None

    def _waiting_too(self) -> list[int]:
        """The other transactions that a wait of this caller's holds up, by which the server finds deadlocks."""
        if self._connection.session.revision < protocol.OPERATING:
            return []
        return [id for id in held_up(self._client) if self._tx is None or id != self._tx._begun.id]

    def _many(self, op: str, query: Query, limit: int | None, options: dict[str, Any]) -> Steps[list[Match]]:
        wanted = given(limit=_ALL if limit is None else limit)["limit"]
        if type(wanted) is not int or wanted < 0:
            raise InvalidRequest(f"limit must be an integer, 0 or more, not {limit!r}")
        matches: list[Match] = []
        damaged: list[InvalidValue] = []
        while len(matches) < wanted:
            found = yield self._request(op, options | query.args() | {"limit": wanted - len(matches)})
            if found is not None:
                try:
                    matches += query.matches(found)
                except InvalidValue:
                    if op != "take":
                        raise
                    matches += _readable(query, found, damaged)
            if found is None or not found[2]:
                break
            options = options | ({"timeout": 0} if op == "take" else {"after": matches[-1]._row[0]})
        if damaged and not matches:
            raise Unreadable(damaged[0])
        if damaged:
            log.error("in_many took %d of %s that it could not read: %s", len(damaged), query, damaged[0])
        return matches


def _readable(query: Query, found: list[Any], damaged: list[InvalidValue]) -> list[Match]:
    """The matches that can be read. The errors of the others are added to `damaged`."""
    matches: list[Match] = []
    for row in rows_in(found[1]):
        try:
            matches += query.matches([found[0], [row], *found[2:]])
        except InvalidValue as error:
            damaged.append(error)
    return matches
