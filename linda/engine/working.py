"""The requests by which an evaluator claims a job, and reports on it."""

from dataclasses import replace
from functools import lru_cache
from math import inf
from typing import Any

from linda.engine import transactions
from linda.engine.calls import Call, Found, Policy, Wait
from linda.engine.evals import job_query
from linda.engine.state import JOBS, State, handler
from linda.engine.taking import begin_claim
from linda.errors import InvalidRequest
from linda.match.query import Query
from linda.match.row import NO_METADATA, Row
from linda.space import search
from linda.wire import cbor
from linda.wire.messages import Finish, Work
from linda.wire.protocol import NO_ATTEMPT
from linda.wire.rights import Right

_DEATHS = 5  # of its evaluators, before an eval fails
_SCOUTING = {False: 1.0, True: 0.1}  # seconds before an evaluator asks the next node, by whether there are several


@handler
def on_work(state: State, call: Call, message: Work) -> Found | Wait | str | None:
    """In a cluster a claim must have a place, to be found again after a move. Without one, this only names a space."""
    for space in message.spaces:
        call.client.grant.require(Right.WRITE, space)
    jobs, queries = state.space(JOBS), _wanted(message, call.client.grant.prefix, call.place)
    state.evals.evaluators[call.client] = message
    scouting = state.placement is not None and not call.place
    for query in queries:
        if rows := search.find(jobs.visible, query):
            space, _, _, id = rows[0][1][:4]
            if scouting:
                return str(space)
            attempts = state.evals.get(space, id).attempts
            policy = Policy([(JOBS, rows[0][0])], attempts and attempts + _DEATHS - 1, 0)
            found = begin_claim(state, call, Found(JOBS, 0, rows), policy)
            return found and found._replace(rows=[_without_owner(rows[0])])
    if state.placement is not None and scouting:
        several = len(state.placement.roster["nodes"]) > 1
        call.message = replace(
            message, timeout=min(_SCOUTING[several], inf if message.timeout is None else message.timeout)
        )
    return Wait(JOBS, takes=queries)


@lru_cache(256)
def _wanted(message: Work, prefix: str, place: str) -> list[Query]:
    queries = []
    if message.owner:
        template = "(space, owner, ...)" if place else "(?, owner, ...)"
        queries.append(job_query(template, space=place, owner=prefix + message.owner))
    for space in message.spaces:
        if place in ("", space):
            queries.append(job_query("(space, ?, ?module, ...)", "module in ours", space=space, ours=message.modules))
    return queries


@handler
def on_finish(state: State, call: Call, message: Finish) -> bool:
    tenure = state.tenure(call.client, message.tx)
    if tenure.policy is None or tenure.policy.taken[0][0] != JOBS:
        raise InvalidRequest("finish ends a claim made by work, and no other transaction")
    row = state.space(JOBS).held.rows.get(tenure.policy.taken[0][1])
    if row is None:  # the eval was cancelled meanwhile, or another of its fields failed
        transactions.abort(state, call.client, tenure)
        return True
    run = state.evals.get(row[1][0], row[1][3])
    job = next(job for job in run.jobs if job[1] == row[0])
    if message.error is None:
        fields = [*run.fields[: job[0]], message.value, *run.fields[job[0] + 1 :]]
        _check_size(state, fields)
        transactions.commit(state, call.client, tenure)
        run.fields = fields
        run.jobs.remove(job)
        state.evals.save(run) if run.jobs else state.evals.end(run, "done")
        return True
    if NO_ATTEMPT in message.error:
        transactions.abort(state, call.client, tenure, message.error)
        return True
    job[2] += 1
    if 0 < run.attempts <= job[2] or (row[4] or NO_METADATA).attempts + 1 == tenure.policy.attempts:
        state.evals.end(run, "failed", message.error)
    else:
        state.evals.save(run)
    transactions.abort(state, call.client, tenure, message.error)
    return True


def _without_owner(job: Row) -> Row:
    """Whoever knows an owner can have its evaluators run a pickle."""
    space, _, *rest = job[1]
    return job[0], (space, *rest), *job[2:]


def _check_size(state: State, fields: list[Any]) -> None:
    """Results arrive in requests of their own, so each may be within the limit while their tuple is past it."""
    if (size := len(cbor.dumps(cbor.pack_fields(tuple(fields))))) > state.limits.tuple_bytes:
        raise state.limits.exceeded("tuple_bytes", f"with it the tuple would have {size:,} bytes")
