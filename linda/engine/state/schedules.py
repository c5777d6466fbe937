"""Schedules: timers that write.

A tick's write and the schedule's next time are in one commit, so each tick happens exactly once. The next time is
always after the present, so the ticks that were missed give one run.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf, nextafter
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from linda import effort
from linda.engine.state.access import OPEN, Grant
from linda.errors import InvalidRequest
from linda.space import records
from linda.space.clock import Timer
from linda.space.context import Context
from linda.space.memory import SCHEDULE
from linda.space.multimap import unlist
from linda.wire.rights import Right

_MOST_OWNERS = 16
_DAY = 86_400
_HORIZON = 50 * 365 * _DAY  # of the search for a cron line's next time


@dataclass(eq=False)
class Timetable:
    """One schedule. Its `record` is all that lasts."""

    record: records.Schedule
    timer: Timer | None = None
    error: str | None = None  # why its latest tick wrote nothing


class Schedules(dict[str, dict[str, Timetable]]):
    """Every schedule, by space and name."""

    def __init__(self, context: Context) -> None:
        self._context, self._calendar = context, context.clock.calendar
        self.total = 0
        self.on_tick: Callable[[Timetable], None] = lambda schedule: None
        self.grant_of: Callable[[str], Grant | None] = lambda prefix: OPEN
        """The present rights of the token that has this prefix."""

    def put(self, record: records.Schedule) -> None:
        """Add a schedule, or replace the one of its name."""
        self.remove(record.scope, record.key)
        record.owners = record.owners[-_MOST_OWNERS:]
        self.setdefault(record.scope, {})[record.key] = schedule = Timetable(record)
        self.total += 1
        self._context.memory.charge(schedule, SCHEDULE + len(record.args))
        self._context.journal.put(record)
        self.ring_at(schedule, record.next)

    def remove(self, space: str, name: str) -> bool:
        """End a schedule. Returns whether there was one."""
        if (schedule := self.get(space, {}).get(name)) is not None:
            unlist(self, space, name)
            self.total -= 1
            self._calendar.cancel(schedule.timer)
            self._context.memory.free(schedule)
            self._context.journal.delete(space, records.Schedule.kind, name)
        return schedule is not None

    def clear_space(self, space: str) -> None:
        """End all the schedules of a space."""
        for name in effort.each([*self.get(space, ())], 10):
            self.remove(space, name)

    def move_on(self, schedule: Timetable) -> None:
        """Note that a tick has happened."""
        record, now = schedule.record, self._context.clock.wall
        record.last, record.next = now, next_tick(record.cron, record.every, record.tz, record.next, now)
        self._context.journal.put(record)
        self.ring_at(schedule, record.next)

    def ring_at(self, schedule: Timetable, when: float) -> None:
        """Set a schedule's timer."""
        schedule.timer = self._calendar.at(when, lambda: self.on_tick(schedule))

    def grant_for(self, record: records.Schedule) -> Grant | None:
        """The rights with which a schedule writes; or None if it is suspended, because its token has lost them."""
        grant = self.grant_of(record.token)
        return grant if grant and grant.on(record.scope) >= Right.WRITE else None


def next_tick(cron: str | None, every: float | None, tz: str, tick: float, now: float) -> float:
    """The first tick after `now`, given an earlier one. Raises `InvalidRequest` for a bad cron line or zone."""
    try:
        zone = UTC if tz == "UTC" else ZoneInfo(tz)
    except (KeyError, ValueError, OSError, TypeError, RecursionError):  # its folders may be looked up as packages
        raise InvalidRequest(f"tz={tz!r} is not a time zone that the server knows, such as Europe/Paris") from None
    if cron is None:
        assert every is not None
        return max(tick + every * ((now - tick) // every + 1), nextafter(now, inf))
    found = now + _HORIZON
    try:
        times = CronSim(cron, datetime.fromtimestamp(now, zone))
        return (found := next(when for each in times if (when := each.timestamp()) > now))
    except CronSimError as error:
        cause = str(error).lower()
    except (StopIteration, ValueError, OverflowError):
        cause = "it has no time in the next 50 years"
    finally:
        effort.spend(int((found - now) / _DAY))  # the search goes a day at a time
    raise InvalidRequest(f"cron={cron!r} is not a usable line of minute, hour, day, month and weekday: {cause}")
