"""Staying awake for a message that is about to come.

Putting a process to sleep and waking it can cost more than a whole request, most of all on a virtual machine. So an
end that has just spoken looks for the answer for a moment before it sleeps. Between looks it gives way to any process
that wants the core.

A busy-wait that runs out was time wasted, and waste is rationed: each wait earns a little credit, and an end in debt
goes straight to sleep. So where traffic is sparse, or the cores are busy, there are hardly any busy-waits.
"""

import os
from time import monotonic

_RATION = 10e-6  # seconds that may be wasted for each wait, on average; a fraction of what waking costs
_MOST_CREDIT = 0.002
_MOST_DEBT = 0.02  # a process that was frozen in a busy-wait is not barred for ever

_give_way = getattr(os, "sched_yield", None)  # Windows has none, and so no busy-waits


class BusyWait:
    def __init__(self, seconds: float) -> None:
        self.is_on = bool(seconds and _give_way) and os.environ.get("LINDA_BUSY_WAIT") != "0"
        self._seconds = seconds
        self._credit = self._began = 0.0

    def begin(self) -> bool:
        """A wait begins. Returns whether to stay awake for it."""
        if not self.is_on:
            return False
        if self._credit < _MOST_CREDIT:
            self._credit += _RATION
        if self._credit <= 0:
            return False
        self._began = monotonic()
        return True

    def goes_on(self) -> bool:
        """Nothing has come yet. Returns whether to look again, and not to sleep."""
        assert _give_way is not None
        _give_way()
        if (spent := monotonic() - self._began) < self._seconds:
            return True
        self._credit = max(self._credit - spent, -_MOST_DEBT)
        return False
