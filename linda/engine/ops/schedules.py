"""The requests that make, list and end schedules, and the write that each tick makes."""

from collections.abc import Callable
from math import inf
from typing import Any

from linda import effort
from linda.engine.ops import evals, write
from linda.engine.state.access import Grant
from linda.engine.state.computation import Terms
from linda.engine.state.jobs import PICKLE
from linda.engine.state.model import Call, Session, Wait
from linda.engine.state.schedules import Timetable, next_tick
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LindaError, SpaceFull
from linda.limits import UNLIMITED
from linda.space import records
from linda.space.clock import Unready
from linda.space.memory import SCHEDULE
from linda.wire import cbor
from linda.wire.message import check_sizes, read_message
from linda.wire.messages.evals import Eval
from linda.wire.messages.schedules import Schedule, Schedules, Unschedule
from linda.wire.messages.write import Out

_WRITES: dict[str, Callable[[State, Call, Any], Any]] = {"out": write.out, "eval": evals.eval}
_UNSCHEDULED = ("space", "id", "owner", "tx", "at", "after", "ephemeral", "beside", "timeout")  # arguments
_SHORTEST = 0.01  # seconds between ticks
_TICK_EFFORT = 100
_RETRY = 0.25  # seconds after which a tick that found no room is tried again


def schedule(state: State, call: Call, message: Schedule) -> bool:
    """Make a schedule, or replace one. If its times are the same as before, so is its next tick."""
    if (message.cron is None) == (message.every is None) or not message.name:
        raise InvalidRequest("a schedule takes a name, and either cron or every")
    if message.every is not None and message.every < _SHORTEST:
        raise InvalidRequest(f"every must be at least {_SHORTEST} seconds, not {message.every:g}")
    times, now = (message.cron, message.every, message.tz), state.clock.wall
    first, args = next_tick(*times, now, now), cbor.dumps(message.args)
    _check_write(state, message)
    former = state.schedules.get(message.space, {}).get(message.name)
    if former is None and state.schedules.total >= state.limits.subscriptions:
        raise state.limits.exceeded("subscriptions", f"the server has {state.schedules.total:,} schedules")
    state.memory.require(SCHEDULE + len(args), freed=SCHEDULE + len(former.record.args) if former else 0)
    state.spaces.to_write(message.space)
    source, token = call.session.name, call.session.grant.prefix
    record = records.Schedule(message.space, message.name, message.request, args, *times, source, token, [], first)
    if former and (old := former.record) and (old.cron, old.every, old.tz) == times:
        record.next, record.last = old.next, old.last
        if (old.request, old.args, old.token) == (record.request, args, token):
            record.source, record.owners = old.source, [owner for owner in old.owners if owner != message.owner]
    record.owners += [message.owner] if message.owner else []
    state.schedules.put(record)
    return True


def schedules(state: State, call: Call, message: Schedules) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            **{field: getattr(each.record, field) for field in ("next", "last", "cron", "every", "tz", "request")},
            "suspended": state.schedules.grant_for(each.record) is None,
            "error": each.error,
        }
        for name, each in effort.each(sorted(state.schedules.get(message.space, {}).items()), 10)
    ]


def unschedule(state: State, call: Call, message: Unschedule) -> bool:
    return state.schedules.remove(message.space, message.name)


def tick(state: State, schedule: Timetable) -> None:
    """Make a schedule's write. A tick that has to wait is tried again; one that is refused for good is skipped."""
    state.steps.claim(schedule.record.scope)
    state.steps.left -= _TICK_EFFORT + len(state.jobs.evaluators) // 4
    schedule.error = None
    try:
        if (grant := state.schedules.grant_for(schedule.record)) is not None:
            _write(state, schedule.record, grant)
    except (Unready, SpaceFull) as need:
        schedule.error = str(need) if isinstance(need, SpaceFull) else None
        return state.schedules.ring_at(schedule, state.clock.wall + _RETRY)
    except LindaError as error:
        schedule.error = str(error)
    try:
        return state.schedules.move_on(schedule)
    except InvalidRequest as error:  # this machine lacks its zone, or it has had its last tick
        schedule.error = str(error)
        schedule.record.next = inf
        return state.context.journal.put(schedule.record)


def _write(state: State, record: records.Schedule, grant: Grant) -> None:
    """Make a tick's `out` or `eval`. A job's owner is the latest of the schedule's that has evaluators connected."""
    args = cbor.loads(record.args, UNLIMITED) | {"space": record.scope}
    if record.request == "eval":
        serving = {work.owner for evaluator, work in state.jobs.evaluators.items() if evaluator.connection}
        owner = max(reversed(record.owners), key=serving.__contains__, default="")
        args |= {"id": f"{record.key[:200]}-{state.context.seqs()}", "owner": owner}
    call = Call(Session("", record.source, 0, 0, 0, "", False, grant), 1, record.request, args, state.clock.now)
    call.message = read_message(record.request, args, UNLIMITED, state.spaces.classes)
    if type(result := _WRITES[record.request](state, call, call.message)) is Wait:
        raise result.error or Unready


def _check_write(state: State, message: Schedule) -> None:
    if message.request not in _WRITES:
        raise InvalidRequest(f'a schedule\'s request is "out" or "eval", not {message.request!r}')
    if refused := [name for name in _UNSCHEDULED if message.args.get(name)]:
        raise InvalidRequest(f"a schedule's {message.request} cannot have {refused[0]}")
    args = message.args | {"space": message.space} | ({"id": "tick"} if message.request == "eval" else {})
    check_sizes(args, state.limits)
    space, written = (
        state.spaces.to_read(message.space),
        read_message(message.request, args, state.limits, state.spaces.classes),
    )
    if isinstance(written, Out):
        space.check_classes(written.tuples)
    elif isinstance(written, Eval):
        evals.check(state, space, written)
        is_typed = Terms.of(written).is_typed
        if any(
            module == PICKLE or (is_typed(module, load) and load[3] is not None) for _, module, load in written.active
        ):
            raise InvalidRequest("a schedule takes no pickle: give it a function that can be imported by name")
