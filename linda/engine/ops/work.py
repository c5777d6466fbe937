"""The requests by which an evaluator claims a job, and reports on it."""

from dataclasses import replace
from itertools import chain
from math import inf
from typing import Any

from linda import effort
from linda.engine.ops.take import begin_claim
from linda.engine.sessions import transactions
from linda.engine.state.computation import ORPHAN, Computation, Failure, Job
from linda.engine.state.jobs import PICKLE, lines_for
from linda.engine.state.model import JOBS, Call, Found, OpenTransaction, Policy, Wait
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LeaseLost, LimitExceeded
from linda.limits import KIB
from linda.match.row import NO_METADATA, Row
from linda.wire import cbor, protocol
from linda.wire.messages.work import Finish, Progress, Work
from linda.wire.protocol import NO_ATTEMPT
from linda.wire.rights import Right

_DEATHS = 5  # of its evaluators, before an eval fails
_MOST_PROGRESS = 64 * KIB
_SCOUTING = {False: 1.0, True: 0.1}  # seconds before an evaluator asks the next node, by whether there are several


def work(state: State, call: Call, message: Work) -> Found | Wait | str | None:
    """Claim a job. In a cluster a claim needs a place, to be found after a move; without one, this names a space."""
    for space in message.spaces:
        call.session.grant.require(Right.WRITE, space)
    state.spaces.to_write(JOBS)
    if not message.peek:
        state.jobs.evaluators[call.session] = message
    scouting, choices = (
        state.placement.is_shared and not call.place,
        lines_for(message, call.session.grant.prefix, call.place),
    )
    for lines in choices:
        state.steps.left -= len(lines)
        while row := state.jobs.queues.first(lines):
            state.steps.claim(row[1][0])
            run, job = _job_of(state, row)
            if job.position == ORPHAN:  # it was on offer when its eval ended
                state.evals.drop_job(run, job)
            elif scouting or message.peek:
                _warn_of_bound(state, run.space, message.bound)
                return run.space
            else:
                return _claim(state, call, run, job, row)
    if scouting:
        longest = _SCOUTING[len(state.placement.roster["nodes"]) > 1]
        call.message = replace(message, timeout=min(longest, inf if message.timeout is None else message.timeout))
    return Wait(topics=[*dict.fromkeys(chain.from_iterable(choices))])


def progress(state: State, call: Call, message: Progress) -> bool:
    if row := _held_job(state, call.session.transaction(message.tx)):
        run, job = _job_of(state, row)
        if job.position != ORPHAN:
            _check_size(state, [message.value], _MOST_PROGRESS)
            state.memory.require(state.memory.cost((message.value,)), state.memory.cost((run.progress,)))
            state.evals.report(run, message.value)
    return True


def finish(state: State, call: Call, message: Finish) -> bool:
    session = call.session if message.client is None else state.sessions.get(call.session.grant.prefix + message.client)
    if session is None:
        raise LeaseLost("that client is no longer known, and what it held has gone back")
    row = _held_job(state, tx := session.transaction(message.tx))
    if row is None or message.innocent or (found := _job_of(state, row))[1].position == ORPHAN:
        transactions.abort(state, tx)  # the eval may have been cancelled, or another of its fields have failed
    elif message.error is None:
        _succeed(state, tx, row, *found, message.value)
    elif NO_ATTEMPT in message.error:
        transactions.abort(state, tx, message.error)
    else:
        _fail(state, tx, row, *found, message)
    return True


def _claim(state: State, call: Call, run: Computation, job: Job, row: Row) -> Found | None:
    """Claim a job for an evaluator. The owner is left out: whoever knows it can have its evaluators run a pickle."""
    policy = Policy([(JOBS, row[0])], run.attempts and run.attempts + _DEATHS - 1, run.terms.backoff)
    if (found := begin_claim(state, call, Found(JOBS, 0, [row]), policy)) is None:
        return None
    state.evals.note_claim(run, row, call.session.transactions[call.id])
    module, id, position, payload = row[1][2:6]
    if run.terms.is_typed(module, payload):
        module, payload = _form_for(call, run, module, payload)
    fields: tuple[Any, ...] = (run.space, module, id, position, payload)
    if call.message.revision >= protocol.JOB_OPTIONS:
        terms = run.terms
        results = [[each.terms.bare, [*each.fields], each.function] for each in effort.each(run.awaits, 3)]
        options = {"time_limit": terms.time_limit, "retry_on": terms.retry_on, "results": results or None}
        if terms.holder:
            options["last"] = 0 < run.attempts <= job.raised + 1 or run.attempt == policy.attempts
        fields += ({name: value for name, value in options.items() if value is not None},)
    return found._replace(rows=[(row[0], fields, *row[2:])])


def _form_for(call: Call, run: Computation, module: str, payload: list[Any]) -> tuple[str, Any]:
    """A typed job as this evaluator can run it. Its owner's evaluators take the pickle, whatever its module."""
    work = call.message
    is_own = work.owner and call.session.grant.prefix + work.owner == run.owner
    by_name = work.revision >= protocol.TYPED_JOBS and module in work.modules and not is_own
    return (module, payload[:3]) if by_name or payload[3] is None else (PICKLE, payload[3])


def _succeed(state: State, tx: OpenTransaction, row: Row, run: Computation, job: Job, value: Any) -> None:
    fields = [*run.fields[: job.position], value, *run.fields[job.position + 1 :]]
    _check_size(state, fields, state.limits.tuple_bytes)
    transactions.commit(state, tx)
    run.fields = fields
    run.jobs.remove(job)
    run.active.append((job.position, row[1][2], row[1][5]))  # another field may yet fail, and the eval be retried
    if run.has_live_job:
        state.evals.save(run)
    else:
        state.evals.end(run, "done")


def _fail(state: State, tx: OpenTransaction, row: Row, run: Computation, job: Job, message: Finish) -> None:
    assert tx.policy is not None and message.error is not None
    job.raised += 1
    if message.fatal or 0 < run.attempts <= job.raised or (row[4] or NO_METADATA).attempts + 1 == tx.policy.attempts:
        state.evals.end(run, "failed", Failure.of(message.error, message.type, message.message))
    else:
        state.evals.save(run)
    transactions.abort(state, tx, message.error)


def _held_job(state: State, tx: OpenTransaction) -> Row | None:
    if not (tx.policy and tx.runs_job):
        raise InvalidRequest("this goes with a claim made by work, and with no other transaction")
    transactions.claim_spaces(state, tx)
    return state.jobs.pool.held.rows.get(tx.policy.taken[0][1])


def _job_of(state: State, row: Row) -> tuple[Computation, Job]:
    run = state.evals[row[1][0], row[1][3]]
    return run, next(job for job in run.jobs if job.seq == row[0])


def _check_size(state: State, fields: list[Any], most: int) -> None:
    """Raise `LimitExceeded` if fields are too large. Results come one by one, so only this sees their total."""
    if (size := len(cbor.dumps(cbor.pack_fields(tuple(fields))))) > most:
        if most < state.limits.tuple_bytes:
            raise LimitExceeded(f"a report of progress has {size:,} bytes, but the limit is {most:,}")
        raise state.limits.exceeded("tuple_bytes", f"with it the tuple would have {size:,} bytes")


def _warn_of_bound(state: State, space: str, bound: int | None) -> None:
    note = (
        f"evals in {space!r} wait for an evaluator, and all {bound} processes of a pool are themselves waiting "
        "in Linda calls; raise max_processes (--max-processes of linda-worker)"
    )
    waiting = state.waiters.on(space) if bound else []
    state.steps.left -= len(waiting)
    for connection in {call.session.connection for call in waiting}:
        state.outbox.send(connection, protocol.NO_CALL, protocol.NOTE, note)
