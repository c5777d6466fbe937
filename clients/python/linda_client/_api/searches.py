"""The request of a read or a take of one match, which is worked out only once if it is made again and again."""

from functools import lru_cache
from typing import Any

from linda.errors import Timeout
from linda.limits import Limits
from linda_client._api.patterns import Pattern
from linda_client._api.queries import Query, Where, query_of
from linda_client._io.connection import Request
from linda_client._protocol.arguments import Duration, Sealed, given, seconds


class Search:
    """Some queries on a space, with the terms on which to look for a match."""

    _was_made = False
    sealed: Request | None = None

    def __init__(
        self, op: str, space: str, queries: list[Query], order_by: str | None, timeout: Duration | None
    ) -> None:
        self.op = op
        self.queries = queries
        args: dict[str, Any] = queries[0].args() if len(queries) == 1 else {"queries": [each.wire for each in queries]}
        self.args = args
        args["space"] = space
        if order_by is not None or timeout is not None:
            args |= given(order_by=order_by, timeout=seconds("timeout", timeout))

    def request(self) -> Request:
        """Sealing costs both ends more than it saves on one request, so it waits for the second."""
        if self._was_made:
            self.sealed = self.op, Sealed(self.op, self.args)
            return self.sealed
        self._was_made = True
        return self.op, self.args


@lru_cache(256, typed=True)
def recent_search(
    op: str, space: str, limits: Limits, where: Where, order_by: str | None, timeout: Duration | None, *fields: Any
) -> Search:
    """The search for these terms and fields, which must pass `are_simple`."""
    return Search(op, space, [query_of(fields, where, None, limits)], order_by, timeout)


def no_match(queries: list[Query], args: dict[str, Any]) -> Timeout:
    """The error of a request that has waited in vain."""
    wanted = " or ".join(map(str, queries))
    remedy = "" if any(isinstance(query.template, Pattern) for query in queries) else "; `explain` shows near misses"
    return Timeout(f"no match for {wanted} in {args['space']!r} within {args.get('timeout'):g} s{remedy}")
