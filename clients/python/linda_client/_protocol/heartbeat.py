"""When to ping a server, and when its silence means that the connection is dead. No I/O, and no clock."""

OVERDUE = 1.0
"""Seconds past a call's timeout to wait for a silent server."""

_IDLE_PING = 20.0  # seconds; proxies close connections that are quiet for longer
_WAITING_PING = 3.0
_UNANSWERED = 10.0


class Pulse:
    def __init__(self, now: float) -> None:
        self.heard = self.spoke = self._ticked = now
        self.pinged: float | None = None
        """Since when an answer has been due."""
        self.heartbeat = _IDLE_PING

    def hear(self, now: float) -> None:
        """Bytes have moved, though perhaps not yet a whole frame."""
        if self.pinged is not None:
            self.pinged = now

    def tick(self, now: float) -> None:
        if now - self._ticked > OVERDUE:  # this process was frozen or busy, so the silence may be its own
            self.hear(now)
        self._ticked = now

    def begin_ping(self, now: float, waiting: bool, overdue: bool, has_acks: bool) -> bool:
        """Whether one should be sent now."""
        quiet = waiting and self.pinged is None and now - self.heard >= (0.2 if overdue else _WAITING_PING)
        if quiet or now - self.spoke >= (min(self.heartbeat, 1) if has_acks else self.heartbeat):
            self.spoke, self.pinged = now, self.pinged or now
            return True
        return False

    def is_late(self, now: float) -> bool:
        return self.pinged is not None and now - self.pinged > OVERDUE / 2

    def is_dead(self, now: float) -> bool:
        return self.pinged is not None and now - self.pinged >= _UNANSWERED
