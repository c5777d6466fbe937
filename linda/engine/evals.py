"""Evals: tuples that appear once their active fields are computed.

The server computes expressions itself. Each other active field becomes a job, an ordinary tuple in a space of its
own, which evaluators claim: so a job whose evaluator dies is run again like any other claim. What a job carries is
opaque here. An eval's record outlives its end by a day, for handles.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from linda.engine import transactions
from linda.engine.calls import Call, Client, Found, Wait
from linda.engine.state import JOBS, State, at_commit, handler
from linda.errors import EvalError, InvalidGuard, InvalidRequest, SchemaError
from linda.limits import UNLIMITED
from linda.match.guard.expression import parse_expression
from linda.match.query import Query, make_query
from linda.match.row import Metadata, Row
from linda.space import search
from linda.wire import cbor, protocol
from linda.wire.messages import Eval, EvalCancel, EvalResult, EvalState, Work

PICKLE = ""
"""In place of a module's name: the job is a pickle."""

_KEPT = 86_400.0
_UNSERVED_AFTER = 3.0  # seconds; long enough for evaluators that were started a moment ago to connect


@dataclass(eq=False)
class Computation:
    space: str
    id: str
    source: str
    attempts: int
    jobs: list[Any]  # [position, seq, how often its function has raised], for each field yet to be computed
    state: str = "pending"
    error: str | None = None
    ended: float | None = None
    seq: int = 0  # of the finished tuple
    fields: list[Any] = field(default_factory=list)  # an active field is its own description until it is computed


class Evals:
    def __init__(self, state: State) -> None:
        self._state = state
        self._commons = state.commons
        self._all: dict[tuple[str, str], Computation] = {}
        self._costs: dict[Computation, int] = {}
        self._checks: set[tuple[str, str, str]] = set()
        self.evaluators: dict[Client, Work] = {}

    def __contains__(self, name: tuple[str, str]) -> bool:
        return name in self._all

    def get(self, space: str, id: str) -> Computation:
        if (space, id) not in self._all:
            raise EvalError(f"{space!r} has no eval {id!r}: it is uncommitted, or ended over a day ago, or never was")
        return self._all[space, id]

    def spaces(self) -> set[str]:
        return {space for space, _ in self._all}

    def pending(self, space: str) -> list[Computation]:
        jobs = self._state.spaces.get(JOBS)
        if jobs is None:
            return []
        waiting = search.find(jobs.visible, job_query("(space, ...)", space=space), search.ALL)
        held = [row for row in jobs.held.rows if row[1][0] == space]
        return list(dict.fromkeys(self._all[space, row[1][3]] for row in waiting + held))

    def start(self, client: Client, message: Eval) -> None:
        owner = message.owner and client.grant.prefix + message.owner
        run = Computation(message.space, message.id, client.name, message.attempts, [], fields=list(message.tuple))
        self._all[run.space, run.id] = run
        try:
            for position, module, payload in message.active:
                if module is None:
                    run.fields[position] = parse_expression(payload[0], UNLIMITED).evaluate(payload[1])
        except InvalidGuard as error:
            return self.end(run, "failed", str(error))
        for position, module, payload in message.active:
            if module is not None:
                job = (run.space, owner, module, run.id, position, payload)
                self._state.space_regardless(JOBS).add([job], client.name)
                run.jobs.append([position, self._commons.last_seq, 0])
                self._check_later(client, run.space, owner, module)
        return self.save(run) if run.jobs else self.end(run, "done")

    def end(self, run: Computation, state: str, error: str | None = None) -> None:
        jobs = self._state.space_regardless(JOBS)
        for _, seq, _ in run.jobs:
            if found := jobs.locate(seq):
                jobs.remove([found[0]], found[1])
        if state == "done":
            try:
                self._state.space_regardless(run.space).check_classes([tuple(run.fields)])
            except SchemaError as misfit:
                state, error = "failed", str(misfit)
        run.jobs, run.state, run.error, run.ended = [], state, error and transactions.clipped(error), self._commons.wall
        if state == "done":
            self._state.space_regardless(run.space).add([tuple(run.fields)], run.source)
            run.seq = self._commons.last_seq
        elif state == "failed":
            notes = Metadata(error=run.error or "", unfinished=True)
            self._state.space_regardless(f"{run.space}.dead").add([tuple(run.fields)], run.source, notes)
        self.save(run)
        self._state.waiting.announce(run)

    def abandon(self, job: Row, error: str) -> None:
        self.end(self._all[job[1][0], job[1][3]], "failed", f"the evaluator did not finish: {error}")

    def save(self, run: Computation) -> None:
        commons = self._commons
        cost = commons.memory.cost((*run.fields, run.error))
        commons.memory.used += cost - self._costs.get(run, 0)
        self._costs[run] = cost
        if commons.journal.enabled:
            jobs = [list(job) for job in run.jobs]
            stored = run.source, run.attempts, jobs, run.state, run.error, run.ended, run.seq
            commons.journal.put(run.space, "eval", run.id, (*stored, cbor.pack_fields(tuple(run.fields))))
        if run.ended is not None:
            commons.calendar.at(run.ended + _KEPT, partial(self._forget, run))

    def restore(self, space: str, id: str, stored: list[Any]) -> None:
        run = self._all[space, id] = Computation(space, id, *stored)
        run.fields = list(cbor.unpack_fields(run.fields, UNLIMITED))
        self.save(run)

    def evict(self, inside: Callable[[str], bool]) -> None:
        for run in [run for run in self._all.values() if inside(run.space)]:
            self._forget(run)

    def dismiss(self, client: Client) -> None:
        self.evaluators.pop(client, None)

    def _forget(self, run: Computation) -> None:
        if self._all.get((run.space, run.id)) is not run:
            return  # it went to another node before its time was up
        del self._all[run.space, run.id]
        self._commons.memory.used -= self._costs.pop(run)
        self._commons.journal.delete(run.space, "eval", run.id, urgent=False)

    def _check_later(self, client: Client, space: str, owner: str, module: str) -> None:
        if (check := (space, owner, module)) not in self._checks:
            self._checks.add(check)
            self._commons.timers.at(self._commons.now + _UNSERVED_AFTER, partial(self._check, client, *check))

    def _check(self, client: Client, space: str, owner: str, module: str) -> None:
        """Tell a client if its jobs wait for an evaluator that is not there."""
        self._checks.remove((space, owner, module))
        abilities = [(each.grant.prefix, work) for each, work in self.evaluators.items() if each.link]
        for prefix, work in abilities:
            if (work.owner and prefix + work.owner == owner) or (space in work.spaces and module in work.modules):
                return
        query = job_query("(space, owner, module, ...)", space=space, owner=owner, module=module)
        if any(map(query.accepts, search.neighbours(self._state.space_regardless(JOBS).visible, query, 1000))):
            option = "--allow-pickle" if module == PICKLE else f"--allow {module}"
            remedy = f"use `with space.evaluators(n):`, or start `linda-worker {option} --space {space}`"
            note = f"an eval in {space!r} waits, because no connected evaluator can run it: {remedy}"
            self._state.send(client, protocol.NO_CALL, protocol.NOTE, note)


@handler
def on_eval(state: State, call: Call, message: Eval) -> str:
    space, tx = state.space(message.space), state.transaction(call)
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
        start(state, call.client, message)
    else:
        transactions.require_room(state, tx, 1)
        tx.defer(space, message, (message.op, call.args))
    return message.id


@at_commit
def start(state: State, client: Client, message: Eval) -> None:
    if (message.space, message.id) not in state.evals:
        state.evals.start(client, message)


@handler
def on_state(state: State, call: Call, message: EvalState) -> str:
    run = state.evals.get(message.space, message.id)
    held = state.space(JOBS).held.rows
    return "running" if any(held.get(seq) for _, seq, _ in run.jobs) else run.state


@handler
def on_result(state: State, call: Call, message: EvalResult) -> Found | Wait:
    run = state.evals.get(message.space, message.id)
    if run.ended is None:
        return Wait(run.space, topics=[run])
    if run.state != "done":
        raise EvalError(f"the eval {run.id} failed:\n{run.error}" if run.error else f"the eval {run.id} was cancelled")
    return Found(run.space, 0, [(run.seq, tuple(run.fields), run.ended, run.source, None)])


@handler
def on_cancel(state: State, call: Call, message: EvalCancel) -> bool | None:
    run = state.evals.get(message.space, message.id)
    if run.ended is not None:
        return None
    state.evals.end(run, "cancelled")
    return True


def _check_expression(state: State, payload: Any) -> None:
    match payload:
        case [str(text), dict(params)]:
            if unknown := sorted(parse_expression(text, state.limits).names - params.keys()):
                raise InvalidGuard(f"the expression {text!r} uses {', '.join(unknown)}, for which no value was given")
        case _:
            raise InvalidRequest("an expression is [text, params]")


def job_query(template: str, where: str | None = None, **params: Any) -> Query:
    return make_query(template, where, params, UNLIMITED)
