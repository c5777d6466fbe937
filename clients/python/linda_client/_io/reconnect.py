"""Where to connect next, and how long to back off after an attempt that failed."""

import random

from linda_client._protocol.session import ClientSession

_LONGEST_PAUSE = 0.5  # seconds; well under the default grace


class Reconnection:
    """The attempts to connect one session."""

    def __init__(self, session: ClientSession, addresses: list[str]) -> None:
        self._session, self._addresses = session, addresses
        self._address = session.node or addresses[0]
        self._attempts = 0
        self.failures = 0  # since the last success

    def next_address(self) -> str:
        """The address to try. Until some server has answered, each of the user's has its turn."""
        session = self._session
        if session.node and session.misdirected:
            self._address = session.node
        elif not (session.node or session.was_welcomed):
            self._address = self._addresses[self._attempts % len(self._addresses)]
        self._attempts += 1
        return self._address

    def back_off(self) -> float:
        """Count a failure, and return the seconds to wait: twice as many each time, with jitter."""
        self.failures += 1
        return min(0.005 * 2.0 ** min(self.failures, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)
