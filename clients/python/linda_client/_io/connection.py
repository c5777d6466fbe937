"""What the sync and the asyncio connections have in common: all but their ways of waiting."""

import os
import random
from time import monotonic
from typing import Any, Self

from linda.errors import LindaError, Unauthorized, Unavailable
from linda_client._io.forks import notice_fork
from linda_client._io.settings import Settings
from linda_client._protocol.call import Call
from linda_client._protocol.session import ClientSession
from linda_client._warnings import LindaWarning, Warner, log

TICK = 0.05
QUICK = 0.25  # seconds after which a callback's call counts as a wait, though it is not of a kind that waits
FAREWELL = 1.0  # seconds to wait for the server to confirm a goodbye, or a cancellation after Ctrl-C
_LONGEST_PAUSE = 0.5  # between attempts to reconnect; well under the default grace


class Keeping:
    """The connection to one server. The one that a client holds also leads, in a cluster, to those of other nodes."""

    def __init__(self, settings: Settings, protocol: ClientSession | None = None) -> None:
        notice_fork()  # later, this connection would be taken for the parent's
        self.settings = settings
        self.protocol = protocol or ClientSession(
            os.urandom(16).hex(), settings.client_name, *settings[3:5], monotonic()
        )
        self.protocol.shell = self
        self.address = self.protocol.node or settings.addresses[0]
        self.warner = Warner()
        self.closed = self.unwanted = False
        self._failures = self._attempts = 0

    def post(self, op: str, args: dict[str, Any]) -> Call:
        return self.send(Call(op, args))

    def send(self, call: Call) -> Call:
        return self.protocol.post(call, monotonic())

    @property
    def ready(self) -> bool:
        return any(peer.ready for peer in self.protocol.peers)

    @property
    def _lines(self) -> list[Self]:
        return [peer.shell for peer in self.protocol.peers]

    @property
    def _is_needed(self) -> bool:
        return self.protocol in self.protocol.peers or not self.protocol.retired

    def _target(self) -> Settings:
        """Where to connect next. Until some server has answered, each of the user's addresses has its turn."""
        address, addresses = self.address, self.settings.addresses
        if not (self.protocol.node or self.protocol.was_welcomed):
            address = self.address = addresses[self._attempts % len(addresses)]
        self._attempts += 1
        return self.settings._replace(url=address)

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
