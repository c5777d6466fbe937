"""The operations of a space that read and take tuples, and those that describe it."""

from typing import Any

from linda.errors import InvalidRequest, Timeout
from linda_client._asking import Params, Question, Template, Where, given, query_of, whole_query
from linda_client._call import Sealed
from linda_client._match import Match, native_fields
from linda_client._patterns import Pattern
from linda_client._scope import Scope
from linda_client._settings import seconds
from linda_client._steps import Steps, operation
from linda_client._transaction import own_transactions

_ALL = 2**61
_MOST_SEALED = 64  # spaces and timeouts with which one template is remembered


class Reading(Scope):
    @operation
    def in_(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Match]:
        """Take a match, waiting for one. Raises `Timeout`."""
        return self._one("take", [query_of(fields, where, params, self._limits, True)], order_by, timeout)

    @operation
    def rd(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Match]:
        """Read a match, waiting for one. Raises `Timeout`."""
        return self._one("read", [query_of(fields, where, params, self._limits, True)], order_by, timeout)

    @operation
    def inp(
        self, *fields: Any, where: Where = None, params: Params = None, order_by: str | None = None
    ) -> Steps[Match | None]:
        """Take a match, or return None if there is none."""
        return self._one("take", [query_of(fields, where, params, self._limits, True)], order_by, 0, needed=False)

    @operation
    def rdp(
        self, *fields: Any, where: Where = None, params: Params = None, order_by: str | None = None
    ) -> Steps[Match | None]:
        """Read a match, or return None if there is none."""
        return self._one("read", [query_of(fields, where, params, self._limits, True)], order_by, 0, needed=False)

    @operation
    def in_any(
        self,
        *templates: Template,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Match]:
        """Take the oldest match of any of the templates, waiting for one."""
        queries = [whole_query("in_any", template, where, params, self._limits) for template in templates]
        return self._one("take", queries, order_by, timeout)

    @operation
    def rd_any(
        self,
        *templates: Template,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: float | None = None,
    ) -> Steps[Match]:
        """Read the oldest match of any of the templates, waiting for one."""
        queries = [whole_query("rd_any", template, where, params, self._limits) for template in templates]
        return self._one("read", queries, order_by, timeout)

    @operation
    def in_many(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        limit: int | None = None,
        timeout: float | None = 0,
    ) -> Steps[list[Match]]:
        """Take up to `limit` matches. Waits only while there are none, and returns [] at the timeout."""
        options = given(order_by=order_by, timeout=seconds("timeout", timeout))
        return self._many("take", query_of(fields, where, params, self._limits), limit, options)

    @operation
    def rd_many(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        limit: int | None = None,
        state: str = "visible",
        after: int | None = None,
    ) -> Steps[list[Match]]:
        """Read up to `limit` matches, oldest first. `state` may also be "held", "delayed" or "any".

        To read page by page, give the last match's `meta.seq` as `after`.
        """
        options = given(state=state, after=after, timeout=0)
        return self._many("read", query_of(fields, where, params, self._limits), limit, options)

    @operation
    def count(self, *fields: Any, where: Where = None, params: Params = None, state: str = "visible") -> Steps[int]:
        """How many matches there are. `state` may also be "held", "delayed" or "any"."""
        query = query_of(fields, where, params, self._limits).wire
        return int((yield self._request("count", {"query": query} | given(state=state))))

    @operation
    def wait_empty(
        self, *fields: Any, where: Where = None, params: Params = None, timeout: float | None = None
    ) -> Steps[None]:
        """Return when no match is left in any state, but for those that this thread or task holds."""
        query = query_of(fields, where, params, self._limits)
        aside = own_transactions(self._client, self._tx)
        if not (yield from self._ask("wait_empty", query=query.wire, aside=aside, timeout=seconds("timeout", timeout))):
            raise Timeout(f"{self.name!r} still has a match for {query} after {timeout} s")

    @operation
    def explain(self, *fields: Any, where: Where = None, params: Params = None) -> Steps[dict[str, Any]]:
        """The index that would serve a template, and the nearest misses with the field at which each fails."""
        answer = yield from self._ask("explain", query=query_of(fields, where, params, self._limits).wire)
        return dict(answer, misses=[miss | {"tuple": native_fields(miss["tuple"], {})} for miss in answer["misses"]])

    @operation
    def configure(self, *, capacity: int | None) -> Steps[None]:
        """At its capacity a space makes `out` wait for room. None lifts the bound."""
        yield from self._ask("configure", **given(capacity=capacity))

    @operation
    def stats(self) -> Steps[dict[str, Any]]:
        """Counts of the space's tuples, waiters, holds and more."""
        return dict((yield from self._ask("stats")))

    @operation
    def waiters(self) -> Steps[list[dict[str, Any]]]:
        """Who waits here, for what, since when, and the nearest miss. The longest wait comes first."""
        return list((yield from self._ask("waiters")))

    @operation
    def holders(self) -> Steps[list[dict[str, Any]]]:
        """Who holds which tuples here, and since when. The oldest transaction comes first."""
        return list((yield from self._ask("holders")))

    @operation
    def drop(self) -> Steps[None]:
        """Remove the space, with its tuples, keys and settings."""
        yield from self._ask("drop")

    def _one(
        self, op: str, queries: list[Question], order_by: str | None, timeout: float | None, needed: bool = True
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

    def _many(self, op: str, query: Question, limit: int | None, options: dict[str, Any]) -> Steps[list[Match]]:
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


def _search(queries: list[Question], order_by: str | None, timeout: float | None) -> dict[str, Any]:
    args = queries[0].args() if len(queries) == 1 else {"queries": [query.wire for query in queries]}
    return args if order_by is None and timeout is None else args | given(order_by=order_by, timeout=timeout)


def no_match(space: str, queries: list[Question], timeout: float | None) -> Timeout:
    wanted = " or ".join(map(str, queries))
    remedy = "" if any(isinstance(query.template, Pattern) for query in queries) else "; `explain` shows near misses"
    return Timeout(f"no match for {wanted} in {space!r} within {timeout:g} s{remedy}")
