"""The requests that look over all the spaces of one server, or of one node: their counts, and what needs attention.

Each goes through a copy of the names in slices, and claims no space, so it delays nobody. The price is that its figures
are not all of one moment. Each answer is bounded, and covers only the spaces that the caller may read.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from heapq import nlargest, nsmallest
from operator import add, itemgetter
from typing import Any, NamedTuple, TypeAlias

from linda import effort
from linda.engine.ops.inspect import describe_waiter
from linda.engine.state.access import Grant
from linda.engine.state.jobs import UNSERVED_AFTER
from linda.engine.state.model import Call
from linda.engine.state.state import State
from linda.errors import InvalidRequest
from linda.events.durable import Backlog
from linda.events.router import Subscription
from linda.match.row import NO_METADATA, Row
from linda.wire.causes import headline
from linda.wire.clipping import clip
from linda.wire.messages.overview import Attention, Overview
from linda.wire.rights import Right

PAGE = 50
"""Spaces on a page, and findings of one kind."""
LARGEST_GROUPS = 12
_MEMBERS = 24  # of a causal group
_LONG = 10.0  # seconds that a call or a stored event has waited
_FAR_BEHIND = 1000  # events

_Finding: TypeAlias = dict[str, Any]


class _Counts(NamedTuple):
    tuples: int = 0
    held: int = 0
    written: int = 0
    waiters: int = 0
    jobs: int = 0  # evals that have not ended
    schedules: int = 0
    subscriptions: int = 0
    lag: int = 0
    dead: int = 0


def overview(state: State, call: Call, message: Overview) -> dict[str, Any]:
    if message.sort not in ("name", *_Counts._fields):
        raise InvalidRequest(f"sort is name or one of {', '.join(_Counts._fields)}, not {message.sort!r}")
    grant, text, start = call.session.grant, message.containing.lower(), (-message.below, message.after)
    column = None if message.sort == "name" else _Counts._fields.index(message.sort)
    totals, total, is_exact = [*_Counts()], 0, False
    page: list[tuple[int, str, Sequence[int]]] = []
    for chunk in effort.chunks(_names(state), 0.3):
        names = _readable(grant, [name for name in _listed(state, chunk) if text in name.lower()])
        counts = [_count(state, grant, name) for name in names]
        totals = [*map(add, totals, map(sum, zip(_Counts(), *counts, strict=True)))]
        ranks = [0] * len(names) if column is None else [-each[column] for each in counts]
        later = (each for each in zip(ranks, names, counts, strict=True) if not message.after or each[:2] > start)
        page = nsmallest(PAGE + 1, [*page, *later])
        total, is_exact = total + len(names), is_exact or message.containing in names
        effort.spend(2 * len(names))
    return {
        "spaces": [_Counts(*counts)._asdict() | {"name": name} for _, name, counts in page[:PAGE]],
        "more": len(page) > PAGE,
        "exact": is_exact,
        "totals": _Counts(*totals)._asdict() | {"spaces": total},
        **_causal_groups(state, grant, text),
    }


def attention(state: State, call: Call, message: Attention) -> dict[str, Any]:
    grant, observers = call.session.grant, state.context.observers

    def among(names: Collection[str]) -> Iterator[str]:
        wanted = [*names] if message.only is None else [message.only] * (message.only in names)
        for chunk in effort.chunks(wanted, 5):
            yield from _readable(grant, [name for name in chunk if name and "/" not in name])

    def worst(findings: Iterable[_Finding], details: Callable[[_Finding], _Finding] = dict) -> dict[str, Any]:
        found = [*findings]
        return {"total": len(found), "worst": [*map(details, nlargest(PAGE, found, itemgetter("weight")))]}

    return {
        "unserved": worst(_unserved(state, {*among(state.evals.counts)})),
        "dead": worst(_dead(state, among(state.spaces.annexes)), _with_cause),
        "lag": worst(_lagging(state, grant, among(observers.watched))),
        "schedules": worst(_failing_schedules(state, among(state.schedules))),
        "waits": worst(_long_waits(state, among(observers.awaited))),
    }


def _names(state: State) -> list[str]:
    observers = state.context.observers
    return [*state.spaces, *(name for name in {*observers.awaited, *observers.watched} if name not in state.spaces)]


def _listed(state: State, names: Sequence[str]) -> Iterator[str]:
    """A dead space is shown as part of the space that it goes with, even if that one does not exist."""
    for name in names:
        if not name.endswith(".dead"):
            if name and "/" not in name:
                yield name
        elif "/" not in name and ((living := name[:-5]).endswith(".dead") or not state.spaces.is_in_use(living)):
            yield living


def _readable(grant: Grant, names: list[str]) -> list[str]:
    if grant.is_total:
        return names
    effort.spend(4 * len(names))
    return grant.readable(names)


def _count(state: State, grant: Grant, name: str) -> Sequence[int]:
    """The fields of `_Counts`. Most spaces have only tuples, and there may be 100,000 of them."""
    space, observers = state.spaces.get(name), state.context.observers
    own = (space.visible.rows.size, space.held.rows.size, space.written) if space else (0, 0, 0)
    dead, evals = state.spaces.get(f"{name}.dead"), state.evals.counts.get(name)
    subscriptions = _subscriptions(state, grant, name) if name in observers.watched else ()
    return (
        *own,
        len(observers.awaited.get(name, ())),
        evals["pending"] + evals["running"] if evals else 0,
        len(state.schedules.get(name, ())),
        len(subscriptions),
        sum(each.outlet.status()["lag"] for each in effort.each(subscriptions, 3)) if subscriptions else 0,
        dead.visible.rows.size if dead else 0,
    )


def _subscriptions(state: State, grant: Grant, name: str) -> list[Subscription]:
    found = state.router.on(name)
    effort.spend(5 * len(found))
    return [each for each in found if grant.has_all(Right.READ, each.interest.spaces)]


def _causal_groups(state: State, grant: Grant, text: str) -> dict[str, Any]:
    """Those of several spaces, of which one has the text in its name."""
    group_of = state.groups.names()
    groups: dict[str, list[str]] = {}
    for chunk in effort.chunks([*group_of]):
        for name in _readable(grant, [*chunk]):
            groups.setdefault(group_of[name], []).append(name)
    joined = [each for each in effort.each([*groups.values()], 2) if len(each) > 1 and text in " ".join(each).lower()]
    largest = nlargest(LARGEST_GROUPS, joined, len)
    return {
        "groups": [{"spaces": nsmallest(_MEMBERS, each), "size": len(each)} for each in largest],
        "joined": len(joined),
    }


def _dead(state: State, names: Iterable[str]) -> Iterator[_Finding]:
    for name in names:
        while (dead := state.spaces.get(f"{name}.dead")) is not None:
            if count := dead.visible.rows.size:
                oldest = dead.visible.rows.oldest()
                error = (oldest[4] or NO_METADATA).error
                yield {"space": name, "weight": count, "count": count, "since": oldest[2], "cause": error}
            name = dead.name


def _with_cause(finding: _Finding) -> _Finding:
    effort.spend(50 + len(finding["cause"] or "") // 50)
    return finding | {"cause": headline(finding["cause"])}


def _long_waits(state: State, names: Iterable[str]) -> Iterator[_Finding]:
    """A claim that waits in an empty space is an idle worker, and each worker watches the evals that it runs."""
    for name in names:
        space, waiters = state.spaces.get(name), state.waiters.on(name)
        usual = ("eval_watch",) if space and space.visible.rows.size else ("eval_watch", "claim")
        if long := [each for each in waiters if state.clock.now - each.asked >= _LONG and each.op not in usual]:
            first = describe_waiter(min(long, key=lambda each: each.asked), name, state.clock.skew)
            yield first | {"space": name, "weight": -first["since"], "count": len(long)}
        effort.spend(len(waiters) // 4 + 30 * bool(long))


def _lagging(state: State, grant: Grant, names: Iterable[str]) -> Iterator[_Finding]:
    """Subscriptions that are far behind; and stored events that are old, or that nobody is there to handle."""
    for name in names:
        for each in effort.each(_subscriptions(state, grant, name), 3):
            status, terms, since = each.outlet.status(), each.terms, None
            if isinstance(each.outlet, Backlog):
                shelves = each.outlet.space.visible, each.outlet.space.held
                since = min((_ready_since(shelf.rows.oldest()) for shelf in shelves if shelf.rows.size), default=None)
            is_stuck = since is not None and (not status["connected"] or state.clock.wall - since >= _LONG)
            if is_stuck or status["lag"] >= _FAR_BEHIND:
                yield {
                    "space": name,
                    "weight": status["lag"],
                    "count": status["lag"],
                    "since": since,
                    "name": terms.stored_as or next(iter(terms.names), None),
                    "group": terms.group is not None,
                    "members": status["members"],
                }


def _ready_since(row: Row) -> float:
    return (row[4] or NO_METADATA).due or row[2]


def _failing_schedules(state: State, names: Iterable[str]) -> Iterator[_Finding]:
    for space in names:
        for name, each in effort.each([*state.schedules.get(space, {}).items()], 3):
            is_suspended = state.schedules.grant_for(each.record) is None
            if is_suspended or each.error:
                error = each.error and clip(each.error)
                yield {"space": space, "weight": 0, "name": name, "suspended": is_suspended, "error": error}


def _unserved(state: State, spaces: Collection[str]) -> Iterator[_Finding]:
    found = state.jobs.unserved(spaces, state.clock.wall - UNSERVED_AFTER)
    return (each | {"weight": each["count"]} for each in found)
