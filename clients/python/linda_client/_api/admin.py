"""Changing a space as a whole: `configure` and `drop`."""

from linda_client._api.operation import operation
from linda_client._api.scope import Scope
from linda_client._io.connection import Steps
from linda_client._protocol.arguments import given


class Administering(Scope):
    @operation
    def configure(self, *, capacity: int | None) -> Steps[None]:
        """At its capacity a space makes `out` wait for room. None lifts the bound."""
        yield from self._ask("configure", **given(capacity=capacity))

    @operation
    def drop(self) -> Steps[None]:
        """Remove the space, with its tuples, keys and settings."""
        yield from self._ask("drop")
