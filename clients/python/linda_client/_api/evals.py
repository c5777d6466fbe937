"""The operations of a space that have tuples computed."""

import os
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from linda.errors import Timeout
from linda.match.template.formals import spell
from linda.match.values.native import canonical_fields
from linda.wire import cbor
from linda_client._api.match import Match, matches_of
from linda_client._api.operation import operation
from linda_client._api.queries import unwrapped
from linda_client._api.scope import Scope
from linda_client._api.transactions import warn_of_bypass
from linda_client._io.connection import Connection, Steps
from linda_client._protocol.arguments import given, most_attempts, seconds
from linda_client._workers.jobs import split

if TYPE_CHECKING:
    from linda_client._workers.pool import Evaluators


class BaseHandle:
    """An eval, from any client, until a day after its end."""

    def __init__(self, space: Scope, id: str) -> None:
        self._space = space
        self.id = id

    def __repr__(self) -> str:
        return f"<eval {self.id} in {self._space.name!r}>"

    @property
    def _connection(self) -> Connection:
        return self._space._connection

    @operation
    def result(self, timeout: float | None = None) -> Steps[Match]:
        """The finished tuple. Raises `EvalError`, with the remote traceback, if it failed or was cancelled."""
        found = yield from self._space._ask("eval_result", id=self.id, timeout=seconds("timeout", timeout))
        if found is None:
            raise Timeout(f"the eval {self.id} was not done within {timeout} s")
        return matches_of(found[1], spell((...,)))[0]

    @operation
    def cancel(self) -> Steps[bool]:
        """See that the tuple never appears. Returns False if the eval had ended. A running function is not stopped."""
        return bool((yield from self._space._ask("eval_cancel", id=self.id)))

    @operation
    def _state(self) -> Steps[str]:
        return str((yield from self._space._ask("eval_state", id=self.id)))


HandleT = TypeVar("HandleT", bound=BaseHandle)


class Evaluating(Scope, Generic[HandleT]):
    _Handle: type[HandleT]

    @operation
    def eval(self, *fields: Any, attempts: int | None = 1) -> Steps[HandleT]:
        """Add a tuple once its active fields (`call`, `expr`, or a function of no arguments) have been computed."""
        passive, active = split(unwrapped(fields), self._limits, {})
        args = {"tuple": cbor.pack_fields(canonical_fields(passive, self._limits)), "active": active}
        terms = given(id=os.urandom(12).hex(), owner=self._client._owner, attempts=most_attempts(attempts))
        if self._tx is None:
            warn_of_bypass(self._client, self.name)
        if any(module is not None for _, module, _ in active):
            self._client._demand_evaluators()
        return self.handle((yield self._request("eval", args | terms)))

    def handle(self, id: str) -> HandleT:
        """The handle of an eval in this space."""
        return self._Handle(self._client._make_space(self.name, None), str(id))

    def evaluators(self, n: int | None = None) -> "Evaluators":
        """For a `with` block: `n` local processes, by default one a core, that run this client's evals."""
        return self._client._evaluators(n)
