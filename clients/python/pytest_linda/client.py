"""The client that the fixture gives."""

from datetime import timedelta
from typing import Any

import linda_client.aio  # noqa: F401  (so that it is loaded out of freezegun's reach too)
from linda.errors import InvalidRequest
from linda_client import Client
from linda_client._protocol.arguments import seconds as duration


class FixtureClient(Client):
    """A client of a server in this process, whose clock it can move."""

    def advance(self, seconds: float | timedelta) -> None:
        """Move the server's clock on, and return when what fell due has happened. Leases and timeouts ignore this."""
        span = duration("seconds", seconds.total_seconds() if isinstance(seconds, timedelta) else seconds)
        if span is None:
            raise InvalidRequest(f"advance takes a number of seconds, up to 300 years' worth, not {seconds!r}")
        if self._embedding is None:
            raise InvalidRequest("only the test's own process can advance its server's clock")
        self._embedding.server.advance(span)

    def __reduce__(self) -> Any:
        return Client, (self._settings,)
