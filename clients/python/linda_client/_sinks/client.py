"""The operations of a client that concern sinks. Attaching reads source code, so it is imported on first use."""

from linda_client._api.client import BaseClient, SpaceT
from linda_client._api.operation import operation
from linda_client._io.connection import Steps, caught_up
from linda_client._sinks.sink import Sink


class SinkClient(BaseClient[SpaceT]):
    @operation
    def attach(self, sink: Sink, *, name: str | None = None) -> Steps[None]:
        """Subscribe a sink's handlers. From now on their guards follow its fields. `to=name` reaches it."""
        from linda_client._sinks.attachment import attach

        return attach(self, sink, name)

    @operation
    def detach(self, sink: Sink) -> Steps[None]:
        """End a sink's subscriptions. A handler that is running goes on to its end."""
        from linda_client._sinks.attachment import detach

        return detach(self, sink)

    @operation
    def flush(self) -> Steps[None]:
        """Return when the server has every update that assignments to sinks' fields have made."""
        return caught_up(self._connection)  # updates go before any later request
