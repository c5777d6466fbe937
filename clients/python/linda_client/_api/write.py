"""The operations of a space that write tuples."""

from collections.abc import Iterable
from operator import is_not
from time import monotonic
from typing import Any

from linda.errors import InvalidRequest
from linda_client._api.batches import pieces
from linda_client._api.operation import operation
from linda_client._api.queries import Params, Template, Where, plain_tuple, query_of, whole_query
from linda_client._api.scope import Scope
from linda_client._api.transactions import warn_of_bypass
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import Duration, given, plain, seconds, span

_PLAIN = None, None, False, None, None, None, None, None, None, None  # the options of an `out` that has none


class Writing(Scope):
    @operation
    def out(
        self,
        *fields: Any,
        ttl: Duration | None = None,
        delay: Duration | None = None,
        ephemeral: bool = False,
        replace: Template | None = None,
        unless: Template | None = None,
        where: Where = None,
        params: Params = None,
        once: Any = None,
        once_for: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Steps[bool]:
        """Add a tuple. Returns False, and adds nothing, if `unless` has a match or the `once` key was used before."""
        args: dict[str, Any] = {"tuples": [plain_tuple(fields, self._limits)]}
        options = ttl, delay, ephemeral, replace, unless, where, params, once, once_for, timeout
        if any(map(is_not, options, _PLAIN)):
            args |= self._terms(*options)
        if self._tx is None:
            warn_of_bypass(self._client, self.name)
        result = yield self._request("out", args)
        return bool(result and result[0])

    @operation
    def out_many(
        self,
        tuples: Iterable[Iterable[Any]],
        *,
        ttl: Duration | None = None,
        delay: Duration | None = None,
        ephemeral: bool = False,
        replace: Template | None = None,
        unless: Template | None = None,
        where: Where = None,
        params: Params = None,
        once: Any = None,
        once_for: Duration | None = None,
        timeout: Duration | None = None,
    ) -> Steps[int]:
        """Add tuples, and return how many were added: all or none, up to the request limit or the capacity.

        `once` is True or a function of the tuple, to give each its own key. Any other `once`, like `replace` and
        `unless`, applies once, to the whole batch.
        """
        key_of, once = (once, False) if callable(once) else (None, once)
        options = ttl, delay, ephemeral, replace, unless, where, params, once, once_for, timeout
        terms = self._terms(*options) if any(map(is_not, options, _PLAIN)) else {}
        if self._tx is None:
            warn_of_bypass(self._client, self.name)
        added, deadline = 0, monotonic() + terms.get("timeout", 0)
        for rows, keys, encoded in pieces(tuples, key_of, self._room_beside(terms), self._limits):
            start, most = 0, max(len(rows), 1)
            while start < len(rows) or (not rows and "replace" in terms):
                piece = {"tuples": rows[start : start + most] if start else encoded or rows}
                piece |= {"keys": keys[start : start + most]} if keys else {}
                result = yield self._request("out", terms | piece)
                if result is None:
                    return 0
                added, start, most = added + result[0], start + result[1], result[1]
                if added or not rows:  # a piece whose keys were all used before has done nothing
                    terms = {name: value for name, value in terms.items() if name not in ("replace", "unless", "once")}
                if "timeout" in terms:
                    terms["timeout"] = max(deadline - monotonic(), 0)
        return added

    @operation
    def collect(self, dest: "Scope | str", *fields: Any, where: Where = None, params: Params = None) -> Steps[int]:
        """Move all matches to another space, atomically. Returns how many."""
        return (yield from self._collect(dest, fields, where, params, copy=False))

    @operation
    def copy_collect(self, dest: "Scope | str", *fields: Any, where: Where = None, params: Params = None) -> Steps[int]:
        """Copy all matches to another space, atomically. Returns how many."""
        return (yield from self._collect(dest, fields, where, params, copy=True))

    @operation
    def forget(self, key: Any) -> Steps[bool]:
        """Release a `once` key. Returns whether it was in use."""
        if key is None:
            raise InvalidRequest("None is no `once` key")
        return bool((yield from self._ask("forget", key=plain("the key", key, self._limits))))

    def _collect(self, dest: Any, fields: tuple[Any, ...], where: Where, params: Params, copy: bool) -> Steps[int]:
        if isinstance(dest, Scope) and dest._client.url != self._client.url:
            raise InvalidRequest(f"collect works within one server, but {dest!r} is not at {self._client.url}")
        target = given(dest=dest.name if isinstance(dest, Scope) else dest, copy=copy)
        query = query_of(fields, where, params, self._limits).wire
        return int((yield self._request("collect", {"query": query} | target)))

    def _terms(
        self,
        ttl: Duration | None,
        delay: Duration | None,
        ephemeral: bool,
        replace: Template | None,
        unless: Template | None,
        where: Where,
        params: Params,
        once: Any,
        once_for: Duration | None,
        timeout: Duration | None,
    ) -> dict[str, Any]:
        terms = given(
            ephemeral=ephemeral or None,
            ttl=seconds("ttl", ttl),
            delay=span("delay", delay),
            once_for=span("once_for", once_for),
            timeout=seconds("timeout", timeout),
        )
        for option, template in (("replace", replace), ("unless", unless)):
            if template is not None:
                terms[option] = whole_query(f"{option}=", template, where, params, self._limits).wire
        if where is not None and replace is None and unless is None:
            raise InvalidRequest("where= narrows the template of replace= or unless=, and there is neither")
        if once is True:
            terms["keys"] = True
        elif once is None and once_for is not None:
            raise InvalidRequest("once_for= is how long a once= key is kept, and there is no once=")
        elif once is not None and once is not False:
            terms["once"] = plain("once=", once, self._limits)
        return terms
