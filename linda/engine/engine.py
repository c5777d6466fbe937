"""The engine: a deterministic machine that is handed frames and the time, and says what should happen.

Its driver calls `receive`, `disconnect` and `advance`, then `drain`. It must make a batch's changes durable before it
sends that batch's replies, and keep batches in order. If a commit fails, this engine knows things that the store does
not, and must be replaced by one recovered from the store.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from linda.engine.dispatch import Dispatcher
from linda.engine.ops.schedules import tick
from linda.engine.recovery import recover
from linda.engine.state.model import Connection, Outbox
from linda.engine.state.placement import Placement
from linda.limits import DEFAULT_LIMITS, Limits
from linda.space.clock import Timers, fire
from linda.space.context import Context
from linda.space.journal import Changes
from linda.space.records import Runs

_OVERSLEPT = 1.0  # seconds by which a timer is late, if the whole server has been stopped
_TIMER_EFFORT = 20
_ROUNDING = 1e-5  # seconds; more than a time loses on its way from one clock to the other


class Batch(NamedTuple):
    """Changes to be committed, and what may happen once they are."""

    changes: Changes
    replies: dict[Connection, list[Any]]
    cut: list[Connection]  # to be closed, after their replies
    effects: list[tuple[str, int]]  # the sessions and requests whose outcomes stand or fall with the changes


class Engine:
    """The engine, as its driver sees it.

    `records` are what a durable store holds, or None if nothing is to be journalled. `now` is always by a steady
    clock; `wall` is the same moment by the system's, if that differs.
    """

    def __init__(
        self,
        now: float,
        store_id: str,
        records: Runs | None = None,
        limits: Limits = DEFAULT_LIMITS,
        max_memory: int | None = None,
        placement: Placement | None = None,
        wall: float | None = None,
    ) -> None:
        context, placement = Context(now, limits, max_memory, durable=records is not None), placement or Placement()
        self._clock, self._journal, self._steps, self._outbox = context.clock, context.journal, context.steps, Outbox()
        self._timers_behind = False
        self._journal.shared = placement.is_shared
        self.dispatcher = Dispatcher(context, placement, self._outbox, store_id)
        self.state = self.dispatcher.state
        placement.attach(self.dispatcher.resubmit, context, self._outbox)
        self.state.schedules.on_tick = partial(tick, self.state)
        if wall is not None:
            self.set_clock(now, wall)
        if records is not None:
            recover(self.state, records)

    @property
    def deadline(self) -> float:
        """When `advance` should next be called."""
        clock = self._clock
        if clock.tasks:
            return clock.now
        return min(clock.timers.next, clock.calendar.next - clock.skew + (clock.skew and _ROUNDING))

    @property
    def needs_commit(self) -> bool:
        """Whether replies must wait for changes to be stored."""
        return self._journal.urgent

    def receive(self, connection: Connection, frame: bytes, now: float) -> None:
        """Act on a frame."""
        self._set_time(now)
        self.dispatcher.receive(connection, frame)

    def disconnect(self, connection: Connection, now: float) -> None:
        """Act on the loss of a connection."""
        self._set_time(now)
        self.dispatcher.disconnect(connection)

    def perform(self, change: Callable[[], object]) -> None:
        """Make a change as a step of its own, which may pause, or wait for one that has."""
        self._steps.run(self._steps.attempt, change)

    def close(self) -> None:
        """Abandon the work in progress, so that the engine can be freed."""
        self._steps.close()

    def set_clock(self, now: float, wall: float) -> None:
        """Note that the system's clock has been set, or the machine has slept: at `now` that clock shows `wall`."""
        self._set_time(now)
        clock = self._clock
        if wall < clock.wall:
            self.state.router.set_back(clock.wall - wall)
        clock.skew, clock.wall = wall - clock.now, wall
        self._set_time(now)

    def advance(self, now: float) -> None:
        """Let time pass, and do one slice of long work."""
        self._timers_behind = False
        self._set_time(now)
        if tasks := self._clock.tasks:
            del tasks[task := next(iter(tasks))]
            if (done := task()) is False:
                tasks[task] = None
            elif done and self.state.waiters.stalled:
                self._steps.run(self.dispatcher.retry_stalled)

    def drain(self, everything: bool = False) -> Batch:
        """Hand over what has happened since the last time. With `everything`, changes that could wait come too."""
        replies, cut = self.drain_replies()
        effects, self.dispatcher.effects = self.dispatcher.effects, []
        return Batch(self._journal.drain(everything), replies, cut, effects)

    def drain_replies(self) -> tuple[dict[Connection, list[Any]], list[Connection]]:
        """Hand over the replies and the cuts, which are all that matters while nothing `needs_commit`."""
        outbox, subscribers = self._outbox, self.state.subscribers
        if subscribers.unflushed:
            subscribers.flush_some()
        drained = outbox.replies, outbox.cut
        outbox.replies, outbox.cut = defaultdict(list), []
        return drained

    def _set_time(self, now: float) -> None:
        clock = self._clock
        if now > clock.now:
            clock.now, clock.wall = now, now + clock.skew
        if (clock.calendar.next <= clock.wall or clock.timers.next <= clock.now) and not self._timers_behind:
            if clock.now - clock.timers.next > _OVERSLEPT:
                self.state.sessions.listening_since = max(self.state.sessions.listening_since, clock.now)
            self._steps.run(self._ring, clock.calendar, clock.wall)
            self._steps.run(self._ring, clock.timers, clock.now)

    def _ring(self, timers: Timers, time: float) -> None:
        """Fire the timers that are due. If one slice is not enough, the rest wait for `advance`."""
        while timer := timers.pop_due(time):
            self._steps.attempt(partial(fire, timer))
            self._steps.left -= _TIMER_EFFORT
            if self._steps.left < 0:
                self._timers_behind = True
                return
