"""When to ping a server, and when its silence means that the connection is dead. No I/O, and no clock."""

OVERDUE = 1.0
"""Seconds past a call's timeout to wait for a silent server."""

_IDLE_PING = 20.0  # seconds; proxies close connections that are quiet for longer
_WAITING_PING = 3.0
_UNANSWERED = 10.0


class Heartbeat:
    """The times at which a session last spoke, heard and pinged."""

    def __init__(self, now: float) -> None:
        self.heard = self.spoke = self._ticked = now
        self.pinged: float | None = None  # since when an answer has been due
        self.interval = _IDLE_PING

    def keep_up(self, lease: float) -> None:
        """Ping often enough for a lease of this length."""
        self.interval = min(self.interval, lease / 4)

    def hear(self, now: float) -> None:
        """Note that bytes have moved, though perhaps not yet a whole frame."""
        if self.pinged is not None:
            self.pinged = now

    def tick(self, now: float) -> None:
        """Excuse the server's silence if this process was itself frozen or busy."""
        if now - self._ticked > OVERDUE:
            self.hear(now)
        self._ticked = now

    def begin_ping(self, now: float, waiting: bool, overdue: bool, has_acks: bool) -> bool:
        """Whether a ping is due, which then counts as sent."""
        quiet = waiting and self.pinged is None and now - self.heard >= (0.2 if overdue else _WAITING_PING)
        if quiet or now - self.spoke >= (min(self.interval, 1) if has_acks else self.interval):
            self.spoke, self.pinged = now, self.pinged or now
            return True
        return False

    def is_late(self, now: float) -> bool:
        """Whether a ping has gone unanswered for long enough to let overdue calls time out."""
        return self.pinged is not None and now - self.pinged > OVERDUE / 2

    def is_dead(self, now: float) -> bool:
        """Whether a ping has gone unanswered for long enough to drop the connection."""
        return self.pinged is not None and now - self.pinged >= _UNANSWERED
