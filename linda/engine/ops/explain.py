"""Why a template finds nothing: for `explain`, for the list of waiters, and as a hint to a long wait."""

import re
from typing import Any, NamedTuple

from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.match.query import Query
from linda.match.row import Row
from linda.match.template.hints import is_slip
from linda.match.values.canonical import same
from linda.match.values.printing import show, show_tuple
from linda.space import search
from linda.space.space import Space
from linda.wire import cbor
from linda.wire.messages.explain import Explain

_SAMPLE = 1000
_NEAREST = 5
_NOTATION = re.compile(r"\s*(\?\s*[\w:]*\s*$|\?\w*:|\w*\(.*(\?|\.\.\.|[\"']).*\)\s*$)", re.DOTALL)
_CAUSES = ("state", "guard", "type", "length", "value")  # among equally near misses, the more telling first


class NearMiss(NamedTuple):
    """A tuple that a query does not get, and why."""

    distance: int
    row: Row
    field: int | None
    cause: str
    message: str
    equal: bool = False


def explain(state: State, call: Call, message: Explain) -> dict[str, Any]:
    space, query = state.spaces.to_read(message.space), message.query
    return {
        "template": str(query),
        "matches": bool(search.find(space.visible, query)),
        "index": search.plan(space.visible, query),
        "misses": [
            {"tuple": cbor.pack_fields(miss.row[1]), "field": miss.field, "cause": miss.cause, "message": miss.message}
            for miss in near_misses(space, query)[:_NEAREST]
        ],
    }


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
