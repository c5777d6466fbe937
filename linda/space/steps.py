"""The one mechanism for long work: a step of the engine that has used up its slice pauses, and goes on as a task.

A *step* is what the engine does about one frame, or some timers. It is a series of *units*, each of them atomic: a
request, a timer's action, a woken waiter. Steps run in a greenlet, so that the code is written as if nothing paused,
and only reports its effort to `linda/effort.py`. Between units a step pauses once its slice is gone. Within a unit it
pauses only after a second slice, so a small unit is never interrupted.

Nobody can tell that a unit has paused:

- Its step locks the causal groups and the sessions that it has *claimed*. A unit of another step that claims one of
  them gets `Busy`, and is run again, in turn, as the last part of the step that has the lock. So a unit makes its
  claims before its first change, and no step ever waits for another.
- Its changes are kept out of the journal, and its events out of the connections, until it has ended.
"""

from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any
from weakref import proxy

from greenlet import getcurrent, greenlet

from linda import effort
from linda.space.clock import Clock, Unready
from linda.space.journal import Changes, Journal
from linda.space.observers import Observers
from linda.wire.names import principal

SLICE = 10_000
"""The effort after which others have their turn: about 10 ms."""


class Step(greenlet):
    """A greenlet that runs one step after another, until one of them pauses. Then it is that step's alone."""

    def __init__(self) -> None:
        super().__init__()
        self.has_paused = False
        self.spaces: set[str] = set()
        self.groups: set[str] = set()
        """Those of its spaces. They stay locked until it ends, so that its waiters and `blocked` come first."""
        self.sessions: set[Hashable] = set()
        """Those that its present unit has locked."""
        self.held: Changes | None = None
        """The changes of a unit that has paused."""
        self.blocked: deque[Callable[[], object]] = deque()
        """Others' units that wait for its locks."""

    def run(self, steps: "Steps") -> None:
        """An idle one must not keep its engine alive, since nothing collects a cycle through a greenlet."""
        assert self.parent is not None
        effort.METER.set(partial(Steps.spend, steps))
        while not self.has_paused:
            work = None
            work, arguments = self.parent.switch()
            work(*arguments)
        steps.finish(self)


class Busy(Unready):
    """A paused step has locked something that this unit needs."""

    def __init__(self, step: Step) -> None:
        self.step = step


class Steps:
    """Runs the engine's steps, and keeps those that have paused apart from the rest."""

    def __init__(self, clock: Clock, journal: Journal, observers: Observers) -> None:
        self._clock, self._journal, self._observers = clock, journal, observers
        self._idle: Step | None = None
        self._claims: list[Hashable] = []
        self.paused: dict[Step, None] = {}
        self.left = SLICE
        """The effort that remains of the present slice."""
        self.group_of: Callable[[str], str] = principal
        self.notify: Callable[[], None] = lambda: None
        """Tells subscriptions and waiters of a unit's changes."""

    def run(self, work: Callable[..., object], *arguments: Any) -> None:
        """Run a step until it ends or pauses."""
        self.left = SLICE
        if not self._idle:
            self._idle = Step()
            self._idle.switch(proxy(self))
        self._idle.switch(work, arguments)

    def attempt(self, action: Callable[[], object]) -> None:
        """Run an action as a unit: now, or once what it claims is free."""
        self.begin()
        try:
            action()
        except Busy as busy:
            busy.step.blocked.append(action)
        self.notify()

    def begin(self, *claims: Hashable) -> None:
        """End the present unit, and begin one that has these claims. It checks only the first."""
        self._claims, self._journal.sealed = [*claims], len(self._journal.edits)
        if self.paused:
            step = getcurrent()
            if isinstance(step, Step) and step.has_paused:
                step.sessions = set()
                if step.held is not None:
                    self._journal.release(step.held)
                    step.held = None
            if claims:
                self._check(claims[0])

    def claim(self, what: Hashable) -> None:
        """Claim a session, or by its name a space. Raises `Busy` if another step has locked it."""
        if self.paused:
            self._check(what)
        self._claims.append(what)

    def require_settled(self, space: str) -> None:
        """Raise `Busy` if a unit that has paused is changing a space's group."""
        group = self.group_of(space)
        for step in self.paused:
            if step.held is not None and group in step.groups and step is not getcurrent():
                raise Busy(step)

    def spend(self, units: int) -> None:
        """Count effort within a unit."""
        self.left -= units
        if self.left < -SLICE and isinstance(step := getcurrent(), Step):
            step.held = self._journal.hold_back(step.held)
            self._claims += {scope for scope, _ in step.held}
            self._pause(step)

    def between(self, units: int, *claims: Hashable) -> None:
        """End the present unit and count effort, keeping these claims."""
        self.begin(None, *claims)
        self.left -= units
        if self.left < 0 and isinstance(step := getcurrent(), Step):
            self._pause(step)

    def finish(self, step: Step) -> None:
        """Run the units that have waited for a step, and then free its locks.

        It does not pause after the last, and moving on to another lock costs no effort. Otherwise two steps could
        pass a unit that needs a lock of each to and fro for ever.
        """
        while step.blocked:
            self.between(0)
            self.attempt(step.blocked.popleft())
        self.begin(None)
        del self.paused[step]

    def close(self) -> None:
        """Abandon the paused steps, of an engine that is being thrown away."""
        while self.paused:
            step = next(iter(self.paused))
            step.blocked.clear()
            while not step.dead:  # cbor2 turns whatever is raised under it into an error of its own
                step.throw()
            self.paused.pop(step, None)

    def _check(self, claim: Hashable) -> None:
        group = type(claim) is str and self.group_of(claim)
        for step in self.paused:
            if (group in step.groups or claim in step.sessions) and step is not getcurrent():
                raise Busy(step)

    def _pause(self, step: Step) -> None:
        assert step.parent is not None
        journal, untold = self._journal, self._observers.set_aside()
        changed = *untold.appeared, *untold.announced.values(), *(change.space for change in untold.changes)
        for claim in {*self._claims, *changed} - {None}:
            step.spaces.add(claim) if type(claim) is str else step.sessions.add(claim)
        wanted = {*filter(None, map(self.group_of, step.spaces))}  # the pools, which all share, have no group
        for other in self.paused:  # not every claim was checked, and a lock has one owner
            wanted = wanted - other.groups
        step.groups |= wanted
        if not step.has_paused:
            step.has_paused, self._idle, self.paused[step] = True, None, None
            self._clock.tasks[partial(self._resume, step)] = None
        urgent, enabled, journal.enabled = journal.urgent, journal.enabled, journal.durable
        step.parent.switch()
        journal.seal()
        journal.urgent, journal.enabled = journal.urgent or urgent, enabled
        self._claims, self.left = [], SLICE
        self._observers.take_back(untold)

    def _resume(self, step: Step) -> bool:
        step.switch()
        return step.dead
