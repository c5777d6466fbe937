"""The requests that describe and configure spaces, and the hint for a wait that looks like a mistake."""

import re
from collections import Counter
from itertools import islice
from typing import Any, NamedTuple

from linda.engine import ephemeral, outcomes
from linda.engine.calls import Call
from linda.engine.state import State, handler
from linda.match.query import Query
from linda.match.row import Row
from linda.match.template.hints import is_slip
from linda.match.values.canonical import same
from linda.match.values.printing import show, show_tuple
from linda.space import search
from linda.space.space import Space
from linda.wire import cbor
from linda.wire.messages import Configure, Drop, Explain, Spaces, Stats

_SAMPLE = 1000
_NEAREST = 5
_NOTATION = re.compile(r"\s*(\?\s*[\w:]*\s*$|\?\w*:|\w*\(.*(\?|\.\.\.|[\"']).*\)\s*$)", re.DOTALL)
_CAUSES = ("state", "guard", "type", "length", "value")  # among equally near misses, the more telling first


class NearMiss(NamedTuple):
    distance: int
    row: Row
    field: int | None
    cause: str
    message: str
    equal: bool = False


@handler
def explain(state: State, call: Call, message: Explain) -> dict[str, Any]:
    space, query = state.view(message.space), message.query
    return {
        "template": str(query),
        "matches": bool(search.find(space.visible, query)),
        "index": search.plan(space.visible, query),
        "misses": [
            {"tuple": cbor.pack_fields(miss.row[1]), "field": miss.field, "cause": miss.cause, "message": miss.message}
            for miss in near_misses(space, query)[:_NEAREST]
        ],
    }


@handler
def stats(state: State, call: Call, message: Stats) -> dict[str, Any]:
    space = state.view(message.space)
    sample = [row[1] for row in islice(space.visible.rows, _SAMPLE)]
    kinds = Counter((fields[0] if type(fields[0]) is str else None, len(fields)) for fields in sample)
    return {
        "tuples": space.visible.rows.size,
        "held": space.held.rows.size,
        "delayed": space.delayed.rows.size,
        "waiters": len(state.waiting.on(space.name)),
        "subscriptions": len(state.subscribers.router.on(space.name)),
        "capacity": space.capacity,
        "keys": len(space.keys),
        "written": space.written,
        "taken": space.taken,
        "overruns": space.overruns,
        "indexes": [index.coverage.description for index in space.visible.indexes.values()],
        "kinds": [{"label": label, "fields": arity, "tuples": n} for (label, arity), n in kinds.most_common(50)],
    }


@handler
def configure(state: State, call: Call, message: Configure) -> bool:
    state.space(message.space).configure(message.capacity)
    return True


@handler
def drop(state: State, call: Call, message: Drop) -> bool:
    """Waiters and transient subscriptions go on, with whatever is written there later."""
    space = state.view(message.space)
    for run in state.evals.pending(space.name):
        state.evals.end(run, "cancelled")
    for subscription in state.subscribers.router.on(space.name):
        if subscription.terms.durable is not None:
            state.subscribers.discard(space.name, subscription.terms.durable)
    outcomes.supersede(state, space.name, lambda row: True)
    ephemeral.drop_dormant_in(state, space.name)
    if space.name in state.spaces:
        state.remove_space(space)
    return True


@handler
def spaces(state: State, call: Call, message: Spaces) -> list[str]:
    elsewhere = () if state.placement is None else state.placement.consult(call).spaces
    return sorted(call.client.grant.readable({*state.names_in_use(), *(name for name in elsewhere if "/" not in name)}))


def near_misses(space: Space, query: Query, sample: int = _SAMPLE) -> list[NearMiss]:
    """Among a sample of each shelf, the tuples that the query does not get, nearest first."""
    misses = []
    for shelf, condition in zip(space.shelves, ("", "held by a transaction or a claim", "delayed"), strict=True):
        budget = query.work + 20 * sample
        for row in search.neighbours(shelf, query, sample // 2):
            if miss := query.template.miss(row[1]):
                misses.append(NearMiss(miss.distance, row, miss.field, miss.cause, miss.message, miss.equal))
            elif query.work > budget:
                break
            elif verdict := _against(query, row):
                misses.append(NearMiss(0, row, None, "guard", f"the guard {query.where} {verdict}"))
            elif condition:
                misses.append(NearMiss(0, row, None, "state", f"it matches, but is {condition}"))
    return sorted(misses, key=lambda miss: (miss.distance, _CAUSES.index(miss.cause), not miss.equal))


def _against(query: Query, row: Row) -> str | None:
    """Why the guard refuses a row, if it does. Merely looking counts as no overrun of the space's."""
    counting, query.on_overrun, before = query.on_overrun, None, query.overruns
    accepted = query.accepts(row)
    query.on_overrun = counting
    return None if accepted else "is not true of it" if query.overruns == before else "goes over its budget on it"


def suspicion(space: Space, query: Query) -> str | None:
    """Why a long wait for this query is probably a mistake, if it is."""
    waiting = f"still waiting for {query.template} in {space.name!r}"
    for actual in query.template.actuals:
        if type(actual) is str and _NOTATION.match(actual[:200]):
            return f"{waiting}: {show(actual):.200} is a plain string here; for notation, use template(...)"
    misses = near_misses(space, query)
    slips = [miss for miss in misses if miss.cause in ("type", "length") and miss.distance <= 1]
    for miss in slips or _mislabelled(query, misses):
        return f"{waiting}, beside {show_tuple(miss.row[1]):.200}: {miss.message}"
    return None


def _mislabelled(query: Query, misses: list[NearMiss]) -> list[NearMiss]:
    """The tuples that miss only by the spelling of their label. A label that some tuple has is not misspelt."""
    label = query.template.actuals[0] if 0 in query.template.form.positions else None
    if type(label) is not str or any(same(miss.row[1][0], label) for miss in misses):
        return []
    return [
        miss._replace(message=f"{miss.message}; is one of them misspelt?")
        for miss in misses
        if (miss.field, miss.cause, miss.distance) == (0, "value", 1) and is_slip(label, miss.row[1][0])
    ]
