"""Reading tuples without taking them: `rd` and its variants, `count` and `wait_empty`."""

from typing import Any

from linda.errors import Timeout
from linda_client._api import typed
from linda_client._api.match import Match
from linda_client._api.operation import operation
from linda_client._api.queries import Params, Template, Where, query_of
from linda_client._api.scope import Scope
from linda_client._api.transactions import own_transactions
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given, seconds


class Reading(Scope):
    @typed.match
    def rd(
        self,
        *fields: Any,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
    ) -> Steps[Match]:
        """Read a match, waiting for one. Raises `Timeout`."""
        return self._one("read", fields, where, params, order_by, timeout)

    @typed.match_or_none
    def rdp(
        self, *fields: Any, where: Where = None, params: Params = None, order_by: str | None = None
    ) -> Steps[Match | None]:
        """Read a match, or return None if there is none."""
        return self._one("read", fields, where, params, order_by, 0, needed=False)

    @operation
    def rd_any(
        self,
        *templates: Template,
        where: Where = None,
        params: Params = None,
        order_by: str | None = None,
        timeout: Duration | None = None,
    ) -> Steps[Match]:
        """Read the oldest match of any of the templates, waiting for one."""
        return self._any("read", templates, where, params, order_by, timeout)

    @typed.matches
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
        self, *fields: Any, where: Where = None, params: Params = None, timeout: Duration | None = None
    ) -> Steps[None]:
        """Return when no match is left in any state, but for those that this thread or task holds."""
        query = query_of(fields, where, params, self._limits)
        aside = own_transactions(self._client, self._tx)
        if not (yield from self._ask("wait_empty", query=query.wire, aside=aside, timeout=seconds("timeout", timeout))):
            raise Timeout(f"{self.name!r} still has a match for {query} after {timeout} s")
