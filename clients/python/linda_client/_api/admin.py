"""Looking after a space: `configure`, `retry`, `clear`, `release` and `drop`."""

from collections.abc import Mapping
from typing import Any

from linda.errors import InvalidRequest
from linda.wire import protocol
from linda_client._api.operation import operation
from linda_client._api.queries import Params, Where, query_of
from linda_client._api.scope import Scope
from linda_client._api.upgrades import ask_for
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import given


class Administering(Scope):
    @operation
    def configure(self, *, capacity: int | None) -> Steps[None]:
        """At its capacity a space makes `out` wait for room. None lifts the bound."""
        yield from self._ask("configure", **given(capacity=capacity))

    @operation
    def retry(
        self, *fields: Any, where: Where = None, params: Params = None, subscription: str | None = None
    ) -> Steps[int]:
        """Send this space's dead tuples that match back to where they died, and return how many there were.

        That is the space, the evaluators, or the one subscription. With `subscription`, only those that died there go.
        """
        return self._mend("retry", fields, where, params, given(subscription=subscription))

    @operation
    def clear(self, *fields: Any, where: Where = None, params: Params = None, state: str = "any") -> Steps[int]:
        """Remove the matches that nobody holds, and return how many. `state` may also be "visible" or "delayed"."""
        return self._mend("clear", fields, where, params, given(state=state))

    @operation
    def release(self, holder: str | Mapping[str, Any]) -> Steps[bool]:
        """Abort a transaction that `holders` lists, given as that dict or its `id`. Returns whether it was open."""
        id = holder.get("id") if isinstance(holder, Mapping) else holder
        if not isinstance(id, str):
            raise InvalidRequest(f"release takes one of the dicts that holders() lists, or its id, not {holder!r:.80}")
        return bool((yield from self._ask("release", holder=id)))

    @operation
    def drop(self) -> Steps[None]:
        """Remove the space, with its tuples, keys and settings."""
        yield from self._ask("drop")

    @operation
    def _mend_some(
        self, /, op: str, template: Any, where: Where = None, params: Params = None, **options: Any
    ) -> Steps[int]:
        """For the shell: `retry` or `clear`, which may also choose by `cause` or `seq`."""
        return self._mend(op, (template,), where, params, given(**options))

    @operation
    def _browse(self, /, template: Any, where: Where = None, params: Params = None, **options: Any) -> Steps[Any]:
        """For the shell: a page of matches as text, with all that the server knows of them."""
        return self._ask("browse", query=query_of((template,), where, params, self._limits).wire, **given(**options))

    @operation
    def _look(self, op: str) -> Steps[Any]:
        """For the shell: the answer to `survey` or `evaluators`."""
        return self._ask(op)

    def _mend(
        self, op: str, fields: tuple[Any, ...], where: Where, params: Params, options: dict[str, Any]
    ) -> Steps[int]:
        if self._tx is not None:
            raise InvalidRequest(f"{op} cannot be part of a transaction")
        if not fields:
            raise InvalidRequest(f"{op} takes a template; for every tuple, write {op}(...)")
        args = {"space": self.name, "query": query_of(fields, where, params, self._limits).wire} | options
        result = yield from ask_for(self._connection, f"{op}()", (op, args), protocol.OPERATING)
        count, left, obstacle = result if op == "retry" else (result, 0, None)
        if left:
            self._connection.warner.warn(f"retry left {left:,} dead in {self.name!r}. Of the first: {obstacle}")
        return int(count)
