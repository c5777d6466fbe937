"""The requests that start evals and follow them."""

from collections import Counter
from collections.abc import Callable
from heapq import nlargest
from itertools import starmap
from operator import attrgetter
from typing import Any

from linda import effort
from linda.engine.sessions import transactions
from linda.engine.state.computation import Computation
from linda.engine.state.model import Call, Found, OpenTransaction, Wait
from linda.engine.state.state import State
from linda.errors import EvalError, InvalidGuard, InvalidRequest
from linda.match.guard.expression import parse_expression
from linda.match.row import Row
from linda.match.values.canonical import key, weigh
from linda.space.space import Space
from linda.wire import cbor
from linda.wire.clipping import clip
from linda.wire.messages.evals import Eval, EvalCancel, EvalEnds, EvalResult, EvalRetry, Evals, EvalState, EvalWatch
from linda.wire.protocol import PAGE, PAGE_BYTES
from linda.wire.rights import Right
from linda.wire.rows import wire_row

_STATES = ("pending", "running", "done", "failed", "cancelled")
_CAUSE = ("type", "message", "traceback")
_BORN = attrgetter("born")


def eval(state: State, call: Call, message: Eval) -> str:
    """Start an eval, now or at the commit. Answers with its id, or with that of the eval that has its `once` key."""
    space, tx = state.spaces.to_write(message.space), transactions.of(state, call)
    check(state, space, message)
    if state.evals.find(space.name, message.id):
        raise InvalidRequest(f"{space.name!r} already has an eval {message.id!r}")
    holder = _holder(state, call, message) if message.ephemeral or message.beside else None
    if message.once is not None:
        if first := state.evals.with_key(space.name, message.once):
            if tx is not None:
                state.evals.pin(first, tx)
            return first.id
        if tx and (id := tx.evals.get((space.name, "once", key(message.once)))):
            return id
    options = message.once, message.limit_key, [*message.after], *(message.retry_on or ())
    transactions.require_memory(state, tx, [message.tuple, *message.active, options])
    transactions.require_room(state, tx, 1)
    if message.after:  # only now, since making room may have freed a result
        _check_awaited(state, call, message, tx)
        state.groups.merge([space.name, *(name for name, _ in message.after)])
    if tx is None:
        if holder == call.session.id:
            state.sessions.store(call.session, call.place)
        state.evals.start(call.session, message, holder)
    else:
        tx.defer(space, message, call.args, at_commit(state, tx, message))
    return message.id


def check(state: State, space: Space, message: Eval) -> None:
    """Refuse an eval whose fields or options make no sense."""
    positions = [position for position, _, _ in message.active]
    if len(set(positions)) < len(positions) or not all(0 <= at < len(message.tuple) for at in positions):
        raise InvalidRequest("each active field must have a position of its own in the tuple")
    if message.bare and (len(message.tuple) != 1 or not positions):
        raise InvalidRequest("an eval that leaves no tuple has one field, which is active")
    if message.bare and message.ttl is not None:
        raise InvalidRequest("ttl is for the tuple of an eval, and submit leaves none; keep_for bounds its result")
    if message.retry_on is not None and message.attempts == 1:
        raise InvalidRequest("retry_on says which failures are tried again, so it needs attempts above 1")
    if message.at_once != 1 and message.limit_key is None:
        raise InvalidRequest("at_once limits the evals that have one limit_key, so it needs that")
    if message.private and not message.owner:
        raise InvalidRequest("a private eval goes only to its owner's evaluators, so it needs an owner")
    if message.time_limit == 0:
        raise InvalidRequest("time_limit must be more than 0 seconds")
    if not message.bare:
        space.check_classes([message.tuple], unknown=positions)
    for _, module, payload in message.active:
        if module is None:
            _check_expression(state, payload)


def at_commit(state: State, tx: OpenTransaction, message: Eval) -> Callable[[], None]:
    """Enter an eval in its transaction, and return what the commit is to do."""
    tx.evals[message.space, message.id] = message.id
    if message.once is not None:
        tx.evals[message.space, "once", key(message.once)] = message.id
    for run in filter(None, starmap(state.evals.find, message.after)):
        state.evals.pin(run, tx)
    return lambda: None if state.evals.find(message.space, message.id) else state.evals.start(tx.session, message)


def eval_state(state: State, call: Call, message: EvalState) -> str:
    return state.evals[message.space, message.id].status


def eval_result(state: State, call: Call, message: EvalResult) -> Found | Wait:
    run = state.evals[message.space, message.id]
    return Wait(run.space, topics=[run]) if run.ended is None else Found(run.space, 0, [_deliver(state, run)])


def eval_ends(state: State, call: Call, message: EvalEnds) -> list[dict[str, Any]] | Wait:
    runs = {id: state.evals.find(message.space, id) for id in message.ids}
    ends, room = [], PAGE_BYTES
    for id, run in runs.items():
        if room > 0 and (run is None or run.ended is not None):
            ends.append(_end_of(state, message.space, id))
            room -= weigh(tuple(run.fields)) if run and len(runs) > 1 else 0
    state.steps.left -= len(runs) + 10 * len(ends)
    return ends if ends or not runs else Wait(message.space, topics=[*dict.fromkeys(runs.values())])


def eval_watch(state: State, call: Call, message: EvalWatch) -> dict[str, Any] | Wait:
    run = state.evals[message.space, message.id]
    if message.ended and run.ended is None:
        return Wait(run.space, topics=[run])
    run.version = run.version or state.context.seqs()
    if run.version == message.seen and run.ended is None:
        return Wait(run.space, topics=[(run,)])
    return _describe(run) | {"version": run.version, "stop": run.stop}


def eval_cancel(state: State, call: Call, message: EvalCancel) -> bool | None:
    run = state.evals[message.space, message.id]
    was_open = run.ended is None
    if message.unstarted and (run.attempt or not was_open):
        return None
    if was_open:
        run.stop = message.stop
        state.evals.end(run, "cancelled")
    elif message.stop and run.state == "cancelled" and run.running:
        run.stop = True
        state.evals.save(run)
    if run.terms.holder == call.session.id:
        state.evals.dismiss(run)
    return was_open or None


def eval_retry(state: State, call: Call, message: EvalRetry) -> bool | None:
    run = state.evals[message.space, message.id]
    if run.state != "failed":
        return None
    if obstacle := obstacle_to_retry(state, run):
        raise InvalidRequest(obstacle)
    state.evals.retry(run)
    return True


def obstacle_to_retry(state: State, run: Computation) -> str | None:
    """Why a failed eval cannot be retried, if it cannot."""
    if not run.active:
        return f"the eval {run.id} cannot be retried, since what it ran was not kept: repeat the eval"
    if awaited := next((each for each in effort.each(run.awaits, 0.2) if each.is_lost), None):
        return f"the eval {run.id} awaits {awaited.id}, whose state is {awaited.state}: see to that"
    if other := state.evals.with_key(run.space, run.terms.once):
        return f"the eval {run.id} cannot be retried, since {other.id} now has its once key"
    return None


def evals(state: State, call: Call, message: Evals) -> list[dict[str, Any]]:
    runs = effort.each(state.evals.of(message.space))
    newest = nlargest(min(message.limit, PAGE), (run for run in runs if message.state in (None, run.status)), _BORN)
    return [*map(_describe, effort.each(newest, 10))]


def counts(state: State, space: str) -> dict[str, int]:
    """How many evals a space has in each state."""
    counted = state.evals.counts.get(space) or Counter[str]()
    return {status: counted[status] for status in _STATES}


def _holder(state: State, call: Call, message: Eval) -> str:
    """The id of the session with which an ephemeral eval is to go."""
    if not (message.ephemeral and message.bare) or message.tx or message.once is not None:
        raise InvalidRequest("an ephemeral eval is bare, and has no tx or once; beside goes only with ephemeral")
    holder = state.evals[message.space, message.beside].terms.holder if message.beside else call.session.id
    if holder is None:
        raise EvalError(f"the eval {message.beside} is not ephemeral, or its client has let go of it")
    return holder


def _check_awaited(state: State, call: Call, message: Eval, tx: OpenTransaction | None) -> None:
    for space in dict.fromkeys(name for name, _ in message.after):
        state.reach(call, Right.READ, space)
    for space, id in effort.each(message.after, 2):
        if not (tx and (space, id) in tx.evals) and (run := state.evals[space, id]).result == "freed":
            raise _freed(run)


def _check_expression(state: State, payload: Any) -> None:
    match payload:
        case [str(text), dict(params)]:
            effort.spend(50 + 3 * len(text))
            if unknown := sorted(parse_expression(text, state.limits).names - params.keys()):
                raise InvalidGuard(f"the expression {text!r} uses {', '.join(unknown)}, for which no value was given")
        case _:
            raise InvalidRequest("an expression is [text, params]")


def _deliver(state: State, run: Computation) -> Row:
    """The result of an eval that has ended, as a row. Raises `EvalError` if it has none."""
    assert run.ended is not None
    if run.failure is not None:
        raise EvalError(f"the eval {run.id} failed:\n{run.failure.traceback}")
    if run.state != "done":
        raise EvalError(f"the eval {run.id} was cancelled")
    if run.result == "freed":
        raise _freed(run)
    state.evals.results.deliver(run)
    return run.seq, tuple(run.fields), run.ended, run.source, None


def _freed(run: Computation) -> EvalError:
    return EvalError(f"the eval {run.id} is done, but its result has been freed: by drop(), or for --max-memory")


def _end_of(state: State, space: str, id: str) -> dict[str, Any]:
    run = state.evals.find(space, id)
    end: dict[str, Any] = {"id": id, "state": run.state if run else "unknown"}
    try:
        row = wire_row(_deliver(state, run := state.evals[space, id]))
    except EvalError as error:
        failure = run.failure if run else None
        return end | {"error": str(error)} | ({name: getattr(failure, name) for name in _CAUSE} if failure else {})
    return end | {"row": row, "bare": run.terms.bare, "function": run.function}


def _describe(run: Computation) -> dict[str, Any]:
    failure = run.failure
    return {
        "id": run.id,
        "function": run.function,
        "state": run.status,
        "attempt": run.attempt,
        "progress": cbor.pack(run.progress),
        "error": failure and clip(f"{failure.type}: {failure.message}"),
        "source": run.source,
        "submitted": run.submitted,
        "ended": run.ended,
    }
