"""The requests that show spaces, their tuples, and who waits, holds and works in them.

Looking changes nothing, and creates no space. Every list is bounded, and tuples come as clipped notation. No answer
has a session's id, which is its client's secret, or names a space that the caller may not read.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from hashlib import sha256
from heapq import nlargest, nsmallest
from itertools import chain, islice
from typing import Any, TypeAlias

from linda import effort
from linda.engine.ops import evals
from linda.engine.ops.explain import near_misses
from linda.engine.ops.lookup import chosen, matches, shelves
from linda.engine.state.access import Grant
from linda.engine.state.computation import function_of
from linda.engine.state.model import JOBS, Call, OpenTransaction, Session
from linda.engine.state.origins import died_in
from linda.engine.state.spaces import Spaces
from linda.engine.state.state import State
from linda.engine.state.subscribers import Durable
from linda.limits import MIB
from linda.match.query import Query
from linda.match.row import NO_METADATA, Fields, Row
from linda.match.values.canonical import weigh
from linda.match.values.packed import outline
from linda.match.values.printing import show, show_tuple
from linda.space.rows import Rows
from linda.space.space import Space
from linda.wire.causes import cause as cause_of
from linda.wire.causes import headline
from linda.wire.clipping import clip, clip_tuple
from linda.wire.messages.inspect import Browse, Causes, Deadlocks, Evaluators, Holders, Kinds, Stats, Survey, Waiters
from linda.wire.rights import Right

LISTED = 200
_COMPARED = 1200  # tuples, shared among the waiters' distinct queries, since their space is locked meanwhile
_LEAST_COMPARED = 20  # for each query, however many there are
_DEAD_PROBES = 200
_MOST_CAUSES = 50
_MOST_SIFTED = 10_000  # dead tuples, for one page of one cause
_LARGEST_WHOLE = MIB  # of memory, for a tuple that is shown unclipped
_TUPLES_EACH = 5
_SAMPLE = 1000
_PAGE = 50
_PROBES, _PER_PROBE = 40, 25
_MOST_KINDS = 12
_LONGEST_LABEL = 60
_MOST_TYPED = 12  # fields
_TYPES = (int, float, str, bytes, bool, list, tuple, dict, set)

_Events: TypeAlias = list[tuple[Durable, Row]]  # rows of backlogs


def spaces(state: State, call: Call, message: Spaces) -> list[str]:
    elsewhere = state.placement.directory(call, dict).spaces
    return sorted(
        call.session.grant.readable({*state.spaces.in_use(), *(name for name in elsewhere if "/" not in name)})
    )


def stats(state: State, call: Call, message: Stats) -> dict[str, Any]:
    space = state.spaces.to_read(message.space)
    sample = [outline(row[1]) for row in islice(space.visible.rows, _SAMPLE)]
    state.steps.left -= 2 * len(sample)
    kinds = Counter((fields[0] if type(fields[0]) is str else None, len(fields)) for fields in sample)
    return {
        "tuples": space.visible.rows.size,
        "held": space.held.rows.size,
        "delayed": space.delayed.rows.size,
        "waiters": len(state.waiters.on(space.name)),
        "subscriptions": len(state.router.on(space.name)),
        "capacity": space.capacity,
        "keys": len(space.keys),
        "written": space.written,
        "taken": space.taken,
        "overruns": space.overruns,
        "evals": evals.counts(state, space.name),
        "indexes": [index.coverage.description for index in space.visible.indexes.values()],
        "kinds": [{"label": label, "fields": arity, "tuples": n} for (label, arity), n in kinds.most_common(50)],
    }


def survey(state: State, call: Call, message: Survey) -> dict[str, Any]:
    name = message.space
    space, dead = state.spaces.get(name), state.spaces.get(f"{name}.dead")
    tuples, held, delayed = [shelf.rows.size for shelf in space.shelves] if space else (0, 0, 0)
    return {
        "now": state.clock.wall,
        "right": str(call.session.grant.on(name)),
        "exists": state.spaces.is_in_use(name),
        "tuples": tuples,
        "held": held,
        "delayed": delayed,
        "dead": dead.visible.rows.size if dead else 0,
        "waiters": len(state.context.observers.awaited.get(name, ())),
        "subscriptions": len(state.router.on(name)),
        "groups": sum(bool(each.terms.group) for each in state.router.on(name)),
        "evals": evals.counts(state, name),
        "schedules": len(state.schedules.get(name, ())),
        "capacity": space.capacity if space else None,
        "written": space.written if space else 0,
        "taken": space.taken if space else 0,
    }


def kinds(state: State, call: Call, message: Kinds) -> dict[str, Any]:
    space = state.spaces.get(message.space)
    rows = space.visible.rows if space else Rows()
    sample = _sample(rows)
    commonest = Counter(_shape(outline(row[1])) for row in sample).most_common(_MOST_KINDS)
    found = [{"template": _template(shape), "tuples": n * rows.size // len(sample)} for shape, n in commonest]
    return {"kinds": found, "exact": len(sample) == rows.size}


def browse(state: State, call: Call, message: Browse) -> dict[str, Any]:
    among = shelves(state.spaces.to_read(message.space), None, message.state)
    grant = call.session.grant
    if message.seq is not None:
        found = chain.from_iterable(chosen(among, message.query, message.cause, message.seq))
        return {"rows": [_shown(row, grant) | _whole(row) for row in found], "more": False}
    if message.cause is None:
        rows = matches(among, message.query, _PAGE + 1, after=message.after)
        return {"rows": [_shown(row, grant) for row in rows[:_PAGE]], "more": len(rows) > _PAGE}
    sifted = matches(among, message.query, _MOST_SIFTED, after=message.after)
    rows = [*islice((row for row, cause in _with_causes(sifted) if cause == message.cause), _PAGE + 1)]
    last = rows[_PAGE - 1] if len(rows) > _PAGE else sifted[-1] if len(sifted) == _MOST_SIFTED else None
    return {"rows": [_shown(row, grant) for row in rows[:_PAGE]], "more": bool(last), "after": last and last[0]}


def causes(state: State, call: Call, message: Causes) -> dict[str, Any]:
    rows = state.spaces.to_read(f"{message.space}.dead").visible.rows
    sample = _sample(rows, _DEAD_PROBES)
    groups: dict[str, list[Row]] = {}
    for row, cause in _with_causes([*filter(message.query.accepts, effort.each(sample, 2))]):
        groups.setdefault(cause, []).append(row)
    scale = rows.size / max(len(sample), 1)
    found = [
        {
            "cause": cause,
            "headline": headline((group[-1][4] or NO_METADATA).error),
            "tuples": round(len(group) * scale),
            "evals": round(sum((row[4] or NO_METADATA).unfinished for row in group) * scale),
            "subscriptions": sorted({died_in(row, call.session.grant) or "" for row in group} - {""})[:_TUPLES_EACH],
            "first": group[0][2],
            "last": group[-1][2],
        }
        for cause, group in nlargest(_MOST_CAUSES, groups.items(), lambda each: len(each[1]))
    ]
    tuples = round(sum(map(len, groups.values())) * scale)
    return {"causes": found, "total": len(groups), "tuples": tuples, "exact": len(sample) == rows.size}


def waiters(state: State, call: Call, message: Waiters) -> list[dict[str, Any]]:
    oldest = nsmallest(LISTED, state.waiters.on(message.space), key=lambda waiter: waiter.asked)
    awaited = [_awaited(waiter, message.space) for waiter in oldest]
    described = [describe_waiter(waiter, message.space, state.clock.skew) for waiter in oldest]  # before any pause
    space = state.spaces.get(message.space)
    misses = {} if space is None else _nearest_misses(space, chain.from_iterable(awaited))
    return [
        waiter | {"miss": next(filter(None, (misses.get(each.identity) for each in queries)), None)}
        for waiter, queries in zip(described, awaited, strict=True)
    ]


def holders(state: State, call: Call, message: Holders) -> list[dict[str, Any]]:
    oldest = nsmallest(LISTED, holding(state, call, message.space), key=lambda holder: holder[0].began)
    return [_holder(state, *holder) for holder in oldest]


def deadlocks(state: State, call: Call, message: Deadlocks) -> list[list[dict[str, Any]]]:
    waiting = [tx.waiting for session in state.sessions.values() for tx in session.transactions.values() if tx.waiting]
    return [*islice(state.deadlocks.among(waiting, call.session.grant), LISTED)]


def evaluators(state: State, call: Call, message: Evaluators) -> dict[str, Any]:
    name, jobs = message.space, state.spaces.get(JOBS)
    pending = evals.counts(state, name)["pending"]
    found = [
        {"client": session.name, "connected": bool(session.connection), "modules": [*work.modules], "running": running}
        for session, work in state.jobs.evaluators.items()
        if (running := _running(session, jobs, name, state.clock.skew)) or name in work.spaces
    ]
    unserved = state.jobs.unserved([name] if pending else [])
    return {"pending": pending, "evaluators": found[:LISTED], "unserved": unserved[:LISTED]}


def holding(state: State, call: Call, name: str) -> Iterator[tuple[OpenTransaction, _Events, Collection[Row]]]:
    """The transactions that hold a space's stored events or its tuples, each with those events and those tuples.

    The events of a pattern count only if the caller may read all of its spaces.
    """
    space, grant = state.spaces.get(name), call.session.grant
    backlogs = {
        durable.backlog.space: durable
        for durable in filter(None, map(state.subscribers.durables.get, state.spaces.annexes.get(name, ())))
        if durable.backlog.space.shares and grant.has_all(Right.READ, durable.subscription.interest.spaces)
    }
    for session in state.sessions.values() if backlogs or (space and space.shares) else ():
        for tx in session.transactions.values():
            events = [
                (backlogs[backlog], row)
                for backlog in backlogs.keys() & tx.shares.keys()
                for row in filter(backlog.held.has, tx.shares[backlog].held.values())
            ]
            tuples = tx.shares[space].held.values() if space and space in tx.shares else ()
            if events or tuples:
                yield tx, events, tuples


def public_id(tx: OpenTransaction) -> str:
    """A name for a transaction that does not give its session away."""
    return sha256(tx.name.encode()).hexdigest()[:16]


def _awaited(waiter: Call, space: str) -> list[Query]:
    assert waiter.wait is not None
    waits = (waiter.wait, *waiter.wait.elsewhere)
    return [query for wait in waits if wait.space == space for query in (*wait.takes, *wait.wants, *wait.reads)]


def describe_waiter(waiter: Call, space: str, skew: float) -> dict[str, Any]:
    """Who waits in a space, for what, and since when."""
    message = waiter.message
    queries = [message.query] if message.op == "wait_empty" else _awaited(waiter, space)
    guarded = [str(query).removeprefix(f"{query.template} where ") for query in queries if query.where]
    return {
        "client": waiter.session.name,
        "op": message.op,
        "template": clip(" or ".join(str(query.template) for query in queries)) or None,
        "where": clip(" or ".join(dict.fromkeys(guarded))) or None,
        "since": waiter.asked + skew,
        "timeout": message.timeout,
    }


def _nearest_misses(space: Space, queries: Iterable[Query]) -> dict[Hashable, dict[str, Any] | None]:
    distinct = list({query.identity: query for query in queries}.values())[:LISTED]
    samples = len(distinct) * sum(shelf.rows.size > 0 for shelf in space.shelves)
    sample = max(_COMPARED // max(samples, 1), _LEAST_COMPARED)
    return {query.identity: _nearest_miss(space, query, sample) for query in distinct}


def _nearest_miss(space: Space, query: Query, sample: int) -> dict[str, Any] | None:
    effort.spend(5 * min(sample, space.size))
    for miss in near_misses(space, query, sample):
        return {
            "tuple": clip_tuple(miss.row[1]),
            "field": miss.field,
            "cause": miss.cause,
            "message": clip(miss.message),
        }
    return None


def _holder(state: State, tx: OpenTransaction, claimed: _Events, tuples: Collection[Row]) -> dict[str, Any]:
    events = [(row[0], fields, *row[2:]) for durable, row in claimed for _, fields in durable.tuples_in(row)]
    rows = list(islice(chain(events, tuples), _TUPLES_EACH))
    return {
        "id": public_id(tx),
        "client": tx.session.name,
        "connected": tx.session.connection is not None,
        "held": len(events) + len(tuples),
        "tuples": [clip_tuple(row[1]) for row in rows],
        "since": tx.began + state.clock.skew,
        "attempt": (rows[0][4] or NO_METADATA).attempts + 1 if tx.policy else None,
        "lease": tx.lease,
    }


def _sample(rows: Rows, probes: int = _PROBES) -> list[Row]:
    """Evenly spaced runs, since single rows could fall in step with kinds that alternate."""
    if rows.size <= probes * _PER_PROBE:
        return list(rows)
    rest, stride = iter(rows), rows.size // probes
    return [row for _ in range(probes) for row in islice(rest, stride - _PER_PROBE, stride)]


def _shape(fields: Fields) -> tuple[Any, ...]:
    first = fields[0] if type(fields[0]) is str and len(fields[0]) <= _LONGEST_LABEL else type(fields[0])
    return first, *map(type, fields[1:_MOST_TYPED]), *([...] if len(fields) > _MOST_TYPED else [])


def _template(shape: tuple[Any, ...]) -> str:
    def part(item: Any) -> str:
        if type(item) is str:
            return show(item)
        return "..." if item is ... else f"?{item.__name__}" if item in _TYPES else "?"

    return f"({', '.join(map(part, shape))})"


def _with_causes(rows: Iterable[Row]) -> Iterator[tuple[Row, str]]:
    known: dict[str | None, str] = {}
    for row in rows:
        if (error := (row[4] or NO_METADATA).error) not in known:
            known[error] = cause_of(error)
            effort.spend(10 + len(error or "") // 50)
        yield row, known[error]


def _whole(row: Row) -> dict[str, str]:
    return {"tuple": show_tuple(tuple(row[1]))} if weigh(row[1]) <= _LARGEST_WHOLE else {}


def _shown(row: Row, grant: Grant) -> dict[str, Any]:
    seq, fields, time, source, metadata = *row[:4], row[4] or NO_METADATA
    return {
        "seq": seq,
        "tuple": clip_tuple(fields),
        "time": time,
        "source": source,
        "expires": metadata.expires,
        "due": metadata.due,
        "attempts": metadata.attempts,
        "error": metadata.error,
        "headline": metadata.error and headline(metadata.error),
        "unfinished": metadata.unfinished,
        "subscription": died_in(row, grant),
    }


def _running(session: Session, jobs: Space | None, space: str, skew: float) -> list[dict[str, Any]]:
    return [
        {"function": function_of(module, payload), "since": tx.began + skew}
        for tx in session.transactions.values()
        if jobs in tx.shares
        for _, (home, _, module, _, _, payload, *_), *_ in tx.shares[jobs].held.values()
        if home == space
    ][:LISTED]
