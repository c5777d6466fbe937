"""Describing a space: `stats`, `waiters` and `holders`."""

from typing import Any

from linda_client._api.operation import operation
from linda_client._api.scope import Scope
from linda_client._io.connection import Steps


class Inspecting(Scope):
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
