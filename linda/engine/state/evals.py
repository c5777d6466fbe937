"""Evals: tuples that appear once their active fields are computed.

The server computes expressions itself. Each other active field becomes a job, an ordinary tuple in a space of its
own, which evaluators claim: so a job whose evaluator dies is run again like any other claim. What a job carries is
opaque here. An eval's record outlives its end by a day, for handles.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from linda.engine.state.model import JOBS, Outbox, Session, unlist
from linda.engine.state.spaces import Spaces, clipped
from linda.engine.state.waiters import Waiters
from linda.errors import EvalError, InvalidGuard, SchemaError
from linda.limits import UNLIMITED
from linda.match.guard.expression import parse_expression
from linda.match.query import Query, make_query
from linda.space import records, search
from linda.space.context import Context
from linda.wire import cbor, protocol
from linda.wire.messages.evals import Eval, Work
from linda.wire.names import principal

PICKLE = ""
"""In place of a module's name: the job is a pickle."""

_KEPT = 86_400.0
_UNSERVED_AFTER = 3.0  # seconds; long enough for evaluators that were started a moment ago to connect


@dataclass(eq=False)
class Computation:
    """One eval, from its start until its record is dropped."""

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


class Evals(dict[tuple[str, str], Computation]):
    """Every eval, by space and id."""

    def __init__(self, context: Context, spaces: Spaces, waiters: Waiters, outbox: Outbox) -> None:
        self._context, self._spaces, self._waiters, self._outbox = context, spaces, waiters, outbox
        self._checks: set[tuple[str, str, str]] = set()
        self.evaluators: dict[Session, Work] = {}
        """What each evaluator last asked for."""
        self.by_space: dict[str, dict[Computation, None]] = {}
        """By principal space."""
        self.on_removed: Callable[[Iterable[str]], None] = lambda spaces: None

    def __missing__(self, name: tuple[str, str]) -> Computation:
        raise EvalError("{!r} has no eval {!r}: it is uncommitted, or ended over a day ago, or never was".format(*name))

    def pending(self, space: str) -> list[Computation]:
        """The evals of a space that have not ended."""
        jobs = self._spaces.get(JOBS)
        if jobs is None:
            return []
        waiting = search.find(jobs.visible, job_query("(space, ...)", space=space), search.ALL)
        held = [row for row in jobs.held.rows if row[1][0] == space]
        return list(dict.fromkeys(self[space, row[1][3]] for row in waiting + held))

    def start(self, session: Session, message: Eval) -> None:
        """Compute an eval's expressions, and queue a job for each of its other active fields."""
        owner = message.owner and session.grant.prefix + message.owner
        run = Computation(message.space, message.id, session.name, message.attempts, [], fields=list(message.tuple))
        self._add(run)
        try:
            for position, module, payload in message.active:
                if module is None:
                    run.fields[position] = parse_expression(payload[0], UNLIMITED).evaluate(payload[1])
        except InvalidGuard as error:
            return self.end(run, "failed", str(error))
        for position, module, payload in message.active:
            if module is not None:
                self._spaces.regardless(JOBS).add([(run.space, owner, module, run.id, position, payload)], session.name)
                run.jobs.append([position, self._context.last_seq, 0])
                if (check := (run.space, owner, module)) not in self._checks:
                    self._checks.add(check)
                    self._context.clock.after(_UNSERVED_AFTER, partial(self._warn_if_unserved, session, *check))
        return self.save(run) if run.jobs else self.end(run, "done")

    def end(self, run: Computation, state: str, error: str | None = None) -> None:
        """End an eval as "done", "failed" or "cancelled", and write its tuple where that belongs."""
        jobs, fields = self._spaces.regardless(JOBS), tuple(run.fields)
        for _, seq, _ in run.jobs:
            if found := jobs.locate(seq):
                jobs.remove([found[0]], found[1])
        if state == "done":
            try:
                self._spaces.regardless(run.space).check_classes([fields])
            except SchemaError as misfit:
                state, error = "failed", str(misfit)
        run.jobs, run.state, run.error, run.ended = [], state, error and clipped(error), self._context.clock.wall
        if state == "done":
            self._spaces[run.space].add([fields], run.source)
            run.seq = self._context.last_seq
        elif state == "failed":
            self._spaces.bury(run.space, fields, run.source, error or "", unfinished=True)
        self.save(run)
        self._waiters.announce(run)

    def save(self, run: Computation) -> None:
        """Record an eval as it is now."""
        context = self._context
        context.memory.charge(run, context.memory.cost((*run.fields, run.error)))
        if context.journal.enabled:
            jobs, fields = [*map(list, run.jobs)], cbor.pack_fields(tuple(run.fields))
            stored = run.source, run.attempts, jobs, run.state, run.error, run.ended, run.seq, fields
            context.journal.put(records.Eval(run.space, run.id, *stored))
        if run.ended is not None:
            context.clock.calendar.at(run.ended + _KEPT, partial(self.remove, run))

    def restore(self, record: records.Eval) -> None:
        """Load an eval."""
        stored = {name: value for name, value in vars(record).items() if name not in ("scope", "key")}
        self._add(run := Computation(record.scope, record.key, **stored))
        run.fields = list(cbor.unpack_fields(run.fields, UNLIMITED))
        self.save(run)

    def remove(self, run: Computation) -> None:
        """Drop an eval's record, unless it has gone to another node already."""
        if self.get((run.space, run.id)) is run:
            del self[run.space, run.id]
            unlist(self.by_space, principal(run.space), run)
            self._context.memory.free(run)
            self._context.journal.delete(run.space, records.Eval.kind, run.id, urgent=False)
            self.on_removed([run.space])

    def _add(self, run: Computation) -> None:
        if former := self.get((run.space, run.id)):
            unlist(self.by_space, principal(run.space), former)
        self[run.space, run.id] = run
        self.by_space.setdefault(principal(run.space), {})[run] = None

    def _warn_if_unserved(self, session: Session, space: str, owner: str, module: str) -> None:
        self._checks.remove((space, owner, module))
        for evaluator, work in self.evaluators.items():
            is_own = work.owner and evaluator.grant.prefix + work.owner == owner
            if evaluator.connection and (is_own or (space in work.spaces and module in work.modules)):
                return
        query = job_query("(space, owner, module, ...)", space=space, owner=owner, module=module)
        if any(map(query.accepts, search.neighbours(self._spaces.regardless(JOBS).visible, query, 1000))):
            option = "--allow-pickle" if module == PICKLE else f"--allow {module}"
            remedy = f"use `with space.evaluators(n):`, or start `linda-worker {option} --space {space}`"
            note = f"an eval in {space!r} waits, because no connected evaluator can run it: {remedy}"
            self._outbox.send(session.connection, protocol.NO_CALL, protocol.NOTE, note)


def job_query(template: str, where: str | None = None, **params: Any) -> Query:
    """A query over jobs, which are (space, owner, module, eval, position, payload)."""
    return make_query(template, where, params, UNLIMITED)
