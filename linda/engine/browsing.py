"""The requests that show what a space contains, and the one that brings back a dead tuple.

The rules of `surveying` hold here too.
"""

from collections import Counter
from itertools import islice
from typing import Any

from linda.engine.calls import Call, Client
from linda.engine.finding import matches, shelves
from linda.engine.state import JOBS, State, handler
from linda.engine.surveying import LISTED
from linda.errors import InvalidRequest, SpaceFull
from linda.limits import UNLIMITED
from linda.match.query import make_query
from linda.match.row import NO_METADATA, Fields, Row
from linda.match.values.printing import show
from linda.space import search
from linda.space.rows import Rows
from linda.space.space import Space
from linda.wire.clipping import clip, clip_tuple
from linda.wire.messages import Browse, Evaluators, Kinds, Revive, Survey

_PAGE = 50
_PROBES, _PER_PROBE = 40, 25
_MOST_KINDS = 12
_LONGEST_LABEL = 60
_MOST_TYPED = 12  # fields
_TYPES = (int, float, str, bytes, bool, list, tuple, dict, set)


@handler
def survey(state: State, call: Call, message: Survey) -> dict[str, Any]:
    name = message.space
    space, dead = state.spaces.get(name), state.spaces.get(f"{name}.dead")
    tuples, held, delayed = [shelf.rows.size for shelf in space.shelves] if space else (0, 0, 0)
    return {
        "now": state.commons.wall,
        "right": str(call.client.grant.on(name)),
        "exists": state.is_in_use(name),
        "tuples": tuples,
        "held": held,
        "delayed": delayed,
        "dead": dead.visible.rows.size if dead else 0,
        "waiters": len(state.commons.awaited.get(name, ())),
        "subscriptions": len(state.subscribers.router.on(name)),
        "capacity": space.capacity if space else None,
        "written": space.written if space else 0,
        "taken": space.taken if space else 0,
    }


@handler
def kinds(state: State, call: Call, message: Kinds) -> dict[str, Any]:
    space = state.spaces.get(message.space)
    rows = space.visible.rows if space else Rows()
    sample = _sample(rows)
    commonest = Counter(_shape(row[1]) for row in sample).most_common(_MOST_KINDS)
    found = [{"template": _template(shape), "tuples": n * rows.size // len(sample)} for shape, n in commonest]
    return {"kinds": found, "exact": len(sample) == rows.size}


@handler
def browse(state: State, call: Call, message: Browse) -> dict[str, Any]:
    among = shelves(state.view(message.space), None, message.state)
    rows = matches(among, message.query, _PAGE + 1, after=message.after)
    return {"rows": [*map(_shown, rows[:_PAGE])], "more": len(rows) > _PAGE}


@handler
def evaluators(state: State, call: Call, message: Evaluators) -> dict[str, Any]:
    name, jobs = message.space, state.spaces.get(JOBS)
    pending = search.count(jobs.visible, make_query("(space, ...)", None, {"space": name}, UNLIMITED)) if jobs else 0
    found = [
        {"client": client.name, "connected": bool(client.link), "modules": [*work.modules], "running": running}
        for client, work in state.evals.evaluators.items()
        if (running := _running(client, jobs, name, state.commons.skew)) or name in work.spaces
    ]
    return {"pending": pending, "evaluators": found[:LISTED]}


@handler
def revive(state: State, call: Call, message: Revive) -> bool | None:
    """A right on a space is one on its dead tuples, but not the other way round. So `space` is the living one."""
    dead = state.view(f"{message.space}.dead")
    if (row := dead.visible.rows.get(message.seq)) is None:
        return None
    if (row[4] or NO_METADATA).unfinished:
        raise InvalidRequest("this tuple describes a failed eval, and is not its result: repeat the eval instead")
    space = state.space(message.space)
    space.check_classes([row[1]])
    if space.capacity is not None and space.size + space.drafted >= space.capacity:
        raise SpaceFull(f"{space.name!r} has no room for the tuple: its capacity is {space.capacity:,}")
    dead.take([row], dead.visible)
    space.add([row[1]], row[3])
    return True


def _sample(rows: Rows) -> list[Row]:
    """Evenly spaced runs, since single rows could fall in step with kinds that alternate."""
    if rows.size <= _PROBES * _PER_PROBE:
        return list(rows)
    rest, stride = iter(rows), rows.size // _PROBES
    return [row for _ in range(_PROBES) for row in islice(rest, stride - _PER_PROBE, stride)]


def _shape(fields: Fields) -> tuple[Any, ...]:
    first = fields[0] if type(fields[0]) is str and len(fields[0]) <= _LONGEST_LABEL else type(fields[0])
    return first, *map(type, fields[1:_MOST_TYPED]), *([...] if len(fields) > _MOST_TYPED else [])


def _template(shape: tuple[Any, ...]) -> str:
    def part(item: Any) -> str:
        if type(item) is str:
            return show(item)
        return "..." if item is ... else f"?{item.__name__}" if item in _TYPES else "?"

    return f"({', '.join(map(part, shape))})"


def _shown(row: Row) -> dict[str, Any]:
    seq, fields, time, source, notes = row
    attempts, error = (notes or NO_METADATA).attempts, (notes or NO_METADATA).error
    return {
        "seq": seq,
        "tuple": clip_tuple(fields),
        "time": time,
        "source": source,
        "attempts": attempts,
        "error": error,
        "unfinished": (notes or NO_METADATA).unfinished,
    }


def _running(client: Client, jobs: Space | None, space: str, skew: float) -> list[dict[str, Any]]:
    return [
        {"function": _function(module, payload), "since": tenure.began + skew}
        for tenure in client.tenures.values()
        if jobs in tenure.tx.shares
        for _, (home, _, module, _, _, payload), *_ in tenure.tx.shares[jobs].held.values()
        if home == space
    ][:LISTED]


def _function(module: str, payload: Any) -> str:
    match payload:
        case [str(name), *_] if module:
            return clip(f"{module}:{name}")
    return module or "a pickled function"
