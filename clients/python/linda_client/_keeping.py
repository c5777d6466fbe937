"""What the sync and the asyncio connections have in common: all but their ways of waiting."""

import logging
import os
import random
from time import monotonic
from typing import Any

from linda.errors import LindaError, Unauthorized, Unavailable
from linda_client._protocol import Call, Protocol
from linda_client._settings import Settings
from linda_client._warnings import LindaWarning, Warner

log = logging.getLogger("linda_client")

TICK = 0.05
QUICK = 0.25  # seconds after which a callback's call counts as a wait, though it is not of a kind that waits
FAREWELL = 1.0  # seconds to wait for the server to confirm a goodbye, or a cancellation after Ctrl-C
_LONGEST_PAUSE = 0.5  # between attempts to reconnect; well under the default grace


class Keeping:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.protocol = Protocol(os.urandom(16).hex(), settings.client_name, *settings[3:5], monotonic())
        self.warner = Warner()
        self.closed = self.unwanted = False
        self._failures = 0

    def post(self, op: str, args: dict[str, Any]) -> Call:
        return self.protocol.post(op, args, monotonic())

    def require_open(self) -> None:
        if self.closed:
            raise Unavailable("this client is closed")

    def _explain(self, cause: Exception | None) -> LindaError:
        """Why the first connection came to nothing."""
        if self.protocol.refusal is not None:
            return self.protocol.refusal
        return cause if isinstance(cause, LindaError) else self.settings.unreachable(cause or TimeoutError("timed out"))

    def _pause_after(self, cause: Exception | None) -> float:
        """How long to wait before connecting again. Being refused for its token fails a call at once."""
        if isinstance(cause, Unauthorized):
            self.protocol.fail_all(cause, monotonic())
        self._failures += 1
        return min(0.005 * 2.0 ** min(self._failures, 10), _LONGEST_PAUSE) * random.uniform(0.5, 1)

    def _pass_on_notes(self) -> None:
        while self.protocol.notes:
            try:
                self.warner.warn(self.protocol.notes.popleft())
            except IndexError:
                return  # another thread was quicker
            except LindaWarning as note:  # warnings are errors here, and this may be nobody's thread
                log.warning("%s", note)
