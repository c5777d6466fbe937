"""When a space that is no more leaves its causal group.

A dropped space is *loose*, as is one that only a subscription has named. It leaves once nothing ties it to the others,
unless it has been written again by then. The end of a lasting tie is reported here: a subscription, an eval, a dead
space. A passing one, a transaction or a take that could be undone, is looked at again, so that requests pay nothing.
"""

from collections.abc import Iterable
from itertools import islice
from math import inf

from linda.effort import CHUNK
from linda.engine.state.evals import Evals
from linda.engine.state.groups import Groups
from linda.engine.state.model import Sessions
from linda.engine.state.outcomes import Outcomes
from linda.engine.state.spaces import Spaces
from linda.engine.state.subscribers import Subscribers
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.steps import Busy
from linda.wire.names import principal

_SOON = 0.05  # seconds; spaces that are dropped within them share one look at the sessions
_SELDOM = 60.0  # the longest wait between looks, which doubles while nothing else is dropped


class Departures:
    """Takes loose spaces out of their groups."""

    def __init__(
        self,
        context: Context,
        groups: Groups,
        spaces: Spaces,
        sessions: Sessions,
        outcomes: Outcomes,
        evals: Evals,
        subscribers: Subscribers,
    ) -> None:
        self._clock, self._groups, self._spaces, self._sessions = context.clock, groups, spaces, sessions
        self._steps = context.steps
        self._outcomes, self._evals, self._subscribers = outcomes, evals, subscribers
        self._due: dict[str, None] = {}
        self._timer: Timer | None = None
        self._delay = inf
        evals.on_removed = subscribers.on_removed = self.consider

    def note_drop(self, name: str) -> None:
        """Note that a space, or its dead space, has been dropped."""
        space = principal(name)
        if space in self._groups and (space == name or space not in self._spaces):
            self._groups.loose[space] = self._spaces.get(space)  # an open transaction keeps it, empty
        self.consider([space])

    def consider(self, spaces: Iterable[str]) -> None:
        """Note that something has stopped tying these spaces."""
        if loose := [space for space in map(principal, spaces) if space in self._groups.loose]:
            self._due.update(dict.fromkeys(loose))
            if self._delay > _SOON:
                self._look_after(_SOON)

    def sweep(self) -> None:
        """Set apart those that are free to go."""
        in_use, loose = self._in_use() if self._due else set(), self._groups.loose
        for name in list(islice(self._due, CHUNK)):
            del self._due[name]
            if name not in loose:
                continue
            if not self._claim(name):
                self._due[name] = None
            elif (space := self._spaces.get(name)) and (space is not loose[name] or space.size):
                del loose[name]
            elif name in in_use or (space and space.shares):
                self._due[name] = None
            elif not (name in self._spaces.annexes or name in self._evals.by_space or self._subscribers.spanning(name)):
                self._groups.split([name])

    def _claim(self, space: str) -> bool:
        try:
            self._steps.claim(space)
        except Busy:
            return False
        return True

    def _ring(self) -> None:
        self._timer, before = None, len(self._due)
        self.sweep()
        if self._due:
            self._look_after(_SOON if len(self._due) < before else min(2 * self._delay, _SELDOM))
        else:
            self._delay = inf

    def _look_after(self, delay: float) -> None:
        self._clock.timers.cancel(self._timer)
        self._timer, self._delay = self._clock.after(delay, self._ring), delay

    def _in_use(self) -> set[str]:
        """The spaces at which transactions were begun, and those of the takes that could be undone."""
        used = set(self._outcomes.undoable)
        for takes in self._outcomes.undoable.values():
            for session, id in takes:
                used.update((session.outcomes[id].space, session.outcome_places.get(id, "")))
        for session in self._sessions.values():
            for tx in session.transactions.values():
                used.update((tx.place, tx.first))
        return set(map(principal, used))
