"""The requests that start evals, follow them and compute them."""

from dataclasses import replace
from functools import partial
from math import inf
from typing import Any

from linda.engine.ops.take import begin_claim
from linda.engine.sessions import transactions
from linda.engine.state.evals import job_query
from linda.engine.state.model import JOBS, Call, Found, Policy, Session, Wait
from linda.engine.state.state import State
from linda.errors import EvalError, InvalidGuard, InvalidRequest
from linda.match.guard.expression import parse_expression
from linda.match.query import Query
from linda.match.row import NO_METADATA, Row
from linda.space import search
from linda.wire import cbor
from linda.wire.messages.evals import Eval, EvalCancel, EvalResult, EvalState, Finish, Work
from linda.wire.protocol import NO_ATTEMPT
from linda.wire.rights import Right

_DEATHS = 5  # of its evaluators, before an eval fails
_SCOUTING = {False: 1.0, True: 0.1}  # seconds before an evaluator asks the next node, by whether there are several


def eval(state: State, call: Call, message: Eval) -> str:
    space, tx = state.spaces.to_write(message.space), transactions.of(state, call)
    positions = [position for position, _, _ in message.active]
    if len(set(positions)) < len(positions) or not all(0 <= at < len(message.tuple) for at in positions):
        raise InvalidRequest("each active field must have a position of its own in the tuple")
    space.check_classes([message.tuple], unknown=positions)
    if (space.name, message.id) in state.evals:
        raise InvalidRequest(f"{space.name!r} already has an eval {message.id!r}")
    for _, module, payload in message.active:
        if module is None:
            _check_expression(state, payload)
    transactions.require_memory(state, tx, [message.tuple, *message.active])
    if tx is None:
        start(state, call.session, message)
    else:
        transactions.require_room(state, tx, 1)
        tx.defer(space, message, call.args, partial(start, state, call.session, message))
    return message.id


def start(state: State, session: Session, message: Eval) -> None:
    """Start an eval, now or at a commit."""
    if (message.space, message.id) not in state.evals:
        state.evals.start(session, message)


def eval_state(state: State, call: Call, message: EvalState) -> str:
    run = state.evals[message.space, message.id]
    held = state.spaces.to_write(JOBS).held.rows
    return "running" if any(held.get(seq) for _, seq, _ in run.jobs) else run.state


def eval_result(state: State, call: Call, message: EvalResult) -> Found | Wait:
    run = state.evals[message.space, message.id]
    if run.ended is None:
        return Wait(run.space, topics=[run])
    if run.state != "done":
        raise EvalError(f"the eval {run.id} failed:\n{run.error}" if run.error else f"the eval {run.id} was cancelled")
    return Found(run.space, 0, [(run.seq, tuple(run.fields), run.ended, run.source, None)])


def eval_cancel(state: State, call: Call, message: EvalCancel) -> bool | None:
    run = state.evals[message.space, message.id]
    if run.ended is not None:
        return None
    state.evals.end(run, "cancelled")
    return True


def work(state: State, call: Call, message: Work) -> Found | Wait | str | None:
    """Claim a job. In a cluster a claim needs a place, to be found after a move; without one, this names a space."""
    for space in message.spaces:
        call.session.grant.require(Right.WRITE, space)
    jobs, queries = state.spaces.to_write(JOBS), _wanted(message, call.session.grant.prefix, call.place)
    state.evals.evaluators[call.session] = message
    scouting = state.placement.is_shared and not call.place
    for query in queries:
        if rows := search.find(jobs.visible, query):
            space, _, _, id = rows[0][1][:4]
            state.steps.claim(space)
            if scouting:
                return str(space)
            attempts = state.evals[space, id].attempts
            policy = Policy([(JOBS, rows[0][0])], attempts and attempts + _DEATHS - 1, 0)
            found = begin_claim(state, call, Found(JOBS, 0, rows), policy)
            return found and found._replace(rows=[_without_owner(rows[0])])
    if scouting:
        several = len(state.placement.roster["nodes"]) > 1
        call.message = replace(
            message, timeout=min(_SCOUTING[several], inf if message.timeout is None else message.timeout)
        )
    return Wait(JOBS, takes=queries)


def finish(state: State, call: Call, message: Finish) -> bool:
    tx = call.session.transaction(message.tx)
    if tx.policy is None or tx.policy.taken[0][0] != JOBS:
        raise InvalidRequest("finish ends a claim made by work, and no other transaction")
    transactions.claim_spaces(state, tx)
    row = state.spaces.to_write(JOBS).held.rows.get(tx.policy.taken[0][1])
    if row is None:  # the eval was cancelled meanwhile, or another of its fields failed
        transactions.abort(state, tx)
        return True
    run = state.evals[row[1][0], row[1][3]]
    job = next(job for job in run.jobs if job[1] == row[0])
    if message.error is None:
        fields = [*run.fields[: job[0]], message.value, *run.fields[job[0] + 1 :]]
        _check_size(state, fields)
        transactions.commit(state, tx)
        run.fields = fields
        run.jobs.remove(job)
        state.evals.save(run) if run.jobs else state.evals.end(run, "done")
        return True
    if NO_ATTEMPT in message.error:
        transactions.abort(state, tx, message.error)
        return True
    job[2] += 1
    if 0 < run.attempts <= job[2] or (row[4] or NO_METADATA).attempts + 1 == tx.policy.attempts:
        state.evals.end(run, "failed", message.error)
    else:
        state.evals.save(run)
    transactions.abort(state, tx, message.error)
    return True


def _wanted(message: Work, prefix: str, place: str) -> list[Query]:
    queries = []
    if message.owner:
        template = "(space, owner, ...)" if place else "(?, owner, ...)"
        queries.append(job_query(template, space=place, owner=prefix + message.owner))
    for space in message.spaces:
        if place in ("", space):
            queries.append(job_query("(space, ?, ?module, ...)", "module in ours", space=space, ours=message.modules))
    return queries


def _without_owner(job: Row) -> Row:
    """Whoever knows an owner can have its evaluators run a pickle."""
    space, _, *rest = job[1]
    return job[0], (space, *rest), *job[2:]


def _check_size(state: State, fields: list[Any]) -> None:
    """Results arrive in requests of their own, so each may be within the limit while their tuple is past it."""
    if (size := len(cbor.dumps(cbor.pack_fields(tuple(fields))))) > state.limits.tuple_bytes:
        raise state.limits.exceeded("tuple_bytes", f"with it the tuple would have {size:,} bytes")


def _check_expression(state: State, payload: Any) -> None:
    match payload:
        case [str(text), dict(params)]:
            if unknown := sorted(parse_expression(text, state.limits).names - params.keys()):
                raise InvalidGuard(f"the expression {text!r} uses {', '.join(unknown)}, for which no value was given")
        case _:
            raise InvalidRequest("an expression is [text, params]")
