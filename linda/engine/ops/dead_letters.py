"""The requests that send dead tuples back to where they died: their space, the evaluators, or one subscription.

`space` is the living one, since a right on its dead space alone is not enough.
"""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

from linda import effort
from linda.engine.ops.evals import obstacle_to_retry
from linda.engine.ops.lookup import chosen
from linda.engine.state.model import Call
from linda.engine.state.origins import Origin, died_in
from linda.engine.state.state import State
from linda.errors import InvalidRequest, SpaceFull
from linda.match.row import NO_METADATA, Row
from linda.space.space import Space
from linda.wire.messages.dead_letters import Retry, Revive
from linda.wire.rights import Right


def retry(state: State, call: Call, message: Retry) -> list[Any]:
    """Answers how many went back, how many could not, and why the first of those could not."""
    dead = state.spaces.to_read(f"{message.space}.dead")
    rows = chosen([dead.visible], message.query, message.cause, message.seq)[0]
    if message.subscription is not None:
        rows = [row for row in effort.each(rows, 4) if died_in(row, call.session.grant) == message.subscription]
    obstacle = _send_back(state, call, message.space, dead, rows)
    left = sum(map(dead.visible.has, effort.each(rows)))
    return [len(rows) - left, left, obstacle if left else None]


def revive(state: State, call: Call, message: Revive) -> bool | None:
    dead = state.spaces.to_read(f"{message.space}.dead")
    if (row := dead.visible.rows.get(message.seq)) is None:
        return None
    if (row[4] or NO_METADATA).unfinished:
        raise InvalidRequest("this tuple describes a failed eval, and is not its result: use retry, to run it again")
    if obstacle := _send_back(state, call, message.space, dead, [row]):
        raise InvalidRequest(obstacle)
    return True


def _send_back(state: State, call: Call, name: str, dead: Space, rows: Sequence[Row]) -> str | None:
    """Nothing changes unless all the plain tuples fit. Returns why one of the others stays dead, if any does."""
    plain: list[Row] = []
    others: list[Row] = []
    for row in effort.each(rows, 3):
        (others if row[4] and (row[4].unfinished or row[4].origin) else plain).append(row)
        if origin := Origin.of(row):
            for space in (origin.space, *origin.spaces):
                state.steps.claim(space)
    if plain:
        _return_to_space(state.spaces.to_write(name), dead, plain)
    has_evals = any((row[4] or NO_METADATA).unfinished for row in others)
    failed = {run.seq: run for run in effort.each(state.evals.of(name)) if run.state == "failed"} if has_evals else {}
    obstacles: list[str | None] = []
    for row in others:
        if not dead.visible.has(row):
            continue  # it has gone back with an earlier one
        if origin := Origin.of(row):
            obstacles.append(_return_to_backlog(state, call, row, origin))
        elif (run := failed.get(row[0])) is None:
            obstacles.append("this tuple describes a failed eval that is no longer kept: repeat the eval instead")
        elif obstacle := obstacle_to_retry(state, run):
            obstacles.append(obstacle)
        else:
            state.evals.retry(run)
        effort.spend(40)
    return next(filter(None, obstacles), None)


def _return_to_space(space: Space, dead: Space, rows: list[Row]) -> None:
    space.check_classes([row[1] for row in rows])
    if space.capacity is not None and space.size + space.drafted + len(rows) > space.capacity:
        what = "the tuple" if len(rows) == 1 else f"{len(rows):,} more"
        raise SpaceFull(f"{space.name!r} has no room for {what}: its capacity is {space.capacity:,}")
    dead.take(rows, dead.visible)
    for source, run in groupby(effort.each(rows, 2), itemgetter(3)):
        space.add([row[1] for row in run], source)
        effort.spend(10)


def _return_to_backlog(state: State, call: Call, row: Row, origin: Origin) -> str | None:
    """A pattern's events go back together, so each must still be dead. Returns why they cannot, if so."""
    if not call.session.grant.has_all(Right.WRITE, (origin.space, *origin.spaces)):
        return "its subscription also uses a space on which this token has no write right"
    durable, size = state.subscribers.durable(origin.space, origin.subscription), len(origin.spaces)
    if durable is None:
        return f"it died in the subscription {origin.subscription!r}, which has ended"
    interest = durable.subscription.interest
    if (interest.size, interest.spaces[:size]) != (size, [*origin.spaces]):
        return f"it died in the subscription {origin.subscription!r}, which now has other parts"
    homes = [state.spaces.get(f"{name}.dead") for name in origin.spaces]
    seqs = range(first := row[0] - origin.position, first + size)
    found = [
        (home, each) for home, seq in zip(homes, seqs, strict=True) if home and (each := home.visible.rows.get(seq))
    ]
    if len(found) < size:
        return "another event of its match is no longer in its dead space"
    for home, each in found:
        home.take([each], home.visible)
    durable.backlog.store([origin.notice([each for _, each in found])], origin.revision)
    return None
