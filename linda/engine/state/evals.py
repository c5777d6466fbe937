"""Evals: tuples that appear once their active fields are computed.

An eval waits for its delay and for the evals that it awaits. Then it is *launched*: the server computes expressions
itself, and each other active field becomes a job (see `jobs.py`), whose payload is opaque here. When it ends, so may
those that await it. Its record is kept for `keep_for`, and beyond that while anything may yet need it.

An ephemeral eval has a *holder*, a session. It is *dismissed* when that cancels it, says goodbye or is forgotten.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import Any

from linda import effort
from linda.engine.state.computation import ORPHAN, Computation, Failure, Job, Terms, function_of
from linda.engine.state.jobs import Jobs, Turn
from linda.engine.state.model import OpenTransaction, Session
from linda.engine.state.results import Results
from linda.engine.state.spaces import Spaces
from linda.engine.state.waiters import Waiters
from linda.errors import EvalError, InvalidGuard, LimitExceeded, LindaError, SchemaError
from linda.limits import UNLIMITED
from linda.match.guard.expression import parse_expression
from linda.match.row import NO_METADATA, Metadata, Row
from linda.match.values.canonical import key, weigh
from linda.space import records
from linda.space.context import Context
from linda.space.memory import EVAL
from linda.space.multimap import unlist
from linda.wire.messages.evals import Eval
from linda.wire.names import principal

_KEPT = 86_400.0
_JOB_EFFORT = 30


class Evals(dict[tuple[str, str], Computation]):
    """Every eval, by space and id."""

    def __init__(self, context: Context, spaces: Spaces, jobs: Jobs, waiters: Waiters) -> None:
        self._context, self._clock, self._spaces, self._jobs = context, context.clock, spaces, jobs
        self._announce = waiters.announce
        self.results = Results(context, spaces, self.save)
        self._aliases: dict[tuple[str, str], Computation] = {}
        self._once: dict[tuple[str, Hashable], Computation] = {}
        self.counts: dict[str, Counter[str]] = {}
        """By space and status."""
        self.by_space: dict[str, dict[Computation, None]] = {}
        """By principal space."""
        self.held: dict[str, dict[Computation, None]] = {}
        """The ephemeral ones, by holder."""
        self.on_removed: Callable[[Iterable[str]], None] = lambda spaces: None

    def __missing__(self, name: tuple[str, str]) -> Computation:
        if name not in self._aliases:
            raise EvalError("{!r} has no eval {!r}: it is uncommitted, or no longer kept, or never was".format(*name))
        return self._aliases[name]

    def find(self, space: str, id: str) -> Computation | None:
        """The eval with this id, if there is one."""
        return self.get((space, id)) or self._aliases.get((space, id))

    def with_key(self, space: str, once: Any) -> Computation | None:
        """The eval that has a `once` key, if any."""
        return None if once is None else self._once.get((space, key(once)))

    def of(self, space: str) -> list[Computation]:
        """The evals of a space."""
        return [run for run in effort.each([*self.by_space.get(principal(space), ())], 0.2) if run.space == space]

    def start(self, session: Session, message: Eval, holder: str | None = None) -> None:
        """Add an eval, and launch it unless it has to wait."""
        if first := self.with_key(message.space, message.once):
            first.aliases, self._aliases[message.space, message.id] = [*first.aliases, message.id], first
            return self.save(first)
        _, module, payload = max(message.active, key=lambda each: each[1] is not None, default=(0, None, None))
        run = Computation(
            *(message.space, message.id, session.name, message.attempts, [*message.tuple], Terms.of(message)),
            born=self._context.seqs(),
            submitted=self._clock.wall,
            owner=message.owner and session.grant.prefix + message.owner,
            function=message.function or function_of(module, payload),
            active=[*message.active],
            why_pickled=message.why_pickled,
            due=self._clock.wall + message.delay if message.delay else None,
        )
        if holder:
            run.terms = run.terms._replace(holder=holder)
        self._add(run)
        self._link(run)
        self._advance(run, session)
        return self._propagate(run)

    def end(self, run: Computation, state: str, failure: Failure | None = None) -> None:
        """End an eval as "done", "failed" or "cancelled", and go on with those that await it."""
        self._conclude(run, state, failure)
        self._propagate(run)

    def dismiss(self, run: Computation) -> None:
        """Cancel and stop an ephemeral eval if it has not ended, and drop it as soon as nothing needs it."""
        if run.ended is None:
            run.stop = True
            self.end(run, "cancelled")
        if run.pins or run.awaited_by:
            unlist(self.held, run.terms.holder or "", run)
            run.terms = run.terms._replace(holder=None, keep_for=0)
            self._keep(run)
            self.save(run)
        else:
            self.remove(run)

    def retry(self, run: Computation) -> None:
        """Run a failed eval afresh, with those that failed only because of it, and whose `once` keys are free."""
        afresh, again = deque([run]), []
        unchecked: dict[Computation, list[Computation]] = {}  # so that a fan-in is gone through once in all
        while afresh:
            each = afresh.popleft()
            if each not in unchecked:
                unchecked[each] = [*each.awaits]
            rest = unchecked[each]
            while rest and not rest[-1].is_lost:
                rest.pop()
            if each.state == "failed" and not (rest or self.with_key(each.space, each.terms.once)):
                self._reset(each)
                again.append(each)
                afresh += (later for later in each.awaited_by if later.failure and later.failure.inherited)
            effort.spend(30)
        for each in effort.each(again, 30):
            if each.ended is None and not each.has_live_job:
                self._advance(each)
                self._propagate(each)

    def pin(self, run: Computation, tx: OpenTransaction) -> None:
        """Keep an eval and its result for as long as a transaction is open."""
        run.pins += 1
        tx.on_close.append(partial(self._unpin, run))

    def note_claim(self, run: Computation, row: Row, tx: OpenTransaction) -> None:
        """Note that a transaction runs a job."""
        run.running, run.attempt = run.running + 1, (row[4] or NO_METADATA).attempts + 1
        tx.on_close.append(partial(self._unclaim, run, row[0]))
        self.pin(run, tx)
        self._note_change(run)

    def report(self, run: Computation, progress: Any) -> None:
        """Note how far an eval has got. This is not stored."""
        run.progress = progress
        self._charge(run)
        self._note_change(run)

    def drop_job(self, run: Computation, job: Job) -> None:
        """Remove a job, wherever it is."""
        run.jobs.remove(job)
        if found := self._jobs.pool.locate(job.seq):
            self._jobs.pool.remove([found[0]], found[1])

    def save(self, run: Computation, urgent: bool = True) -> None:
        """Record an eval as it is now."""
        self._charge(run)
        if self._context.journal.enabled:
            self._context.journal.put(run.record(), urgent)

    def restore(self, record: records.Eval) -> None:
        """Load an eval. Once all are there, each must be given to `resume`."""
        self._add(run := Computation.of(record))
        self._aliases.update(((run.space, id), run) for id in run.aliases)
        for row, _ in filter(None, (self._jobs.pool.locate(job.seq) for job in run.jobs)):
            run.owner, run.function = row[1][1], run.function or function_of(row[1][2], row[1][5])
        self._charge(run)

    def resume(self, run: Computation) -> None:
        """Go on with an eval that has been loaded."""
        self._link(run)
        if run.ended is not None:
            self._keep(run)
        elif not run.has_live_job:
            self._set_timer(run, run.due or 0, self._ring)

    def _link(self, run: Computation) -> None:
        """Tie an eval to those that it awaits, unless it will never need them again."""
        if run.terms.after and run.state in ("pending", "failed"):
            run.awaits = [each for name in effort.each(run.terms.after, 2) if (each := self.find(*name))]
            run.lacking = len({each for each in run.awaits if each.state != "done"})
            for each in run.awaits:
                each.awaited_by[run] = None

    def remove(self, run: Computation) -> None:
        """Drop an eval's record."""
        del self[run.space, run.id]
        unlist(self.by_space, principal(run.space), run)
        if run.terms.holder:
            unlist(self.held, run.terms.holder, run)
        for id in run.aliases:
            del self._aliases[run.space, id]
        for job in [*run.jobs]:
            self.drop_job(run, job)
        self._clock.calendar.cancel(run.timer)
        self._release_key(run)
        self._unlink(run)
        self._count(run, "")
        self.results.discard(run)
        self._context.memory.free(run)
        self._context.journal.delete(run.space, records.Eval.kind, run.id, urgent=False)
        self.on_removed([run.space])

    def _add(self, run: Computation) -> None:
        self[run.space, run.id] = run
        self.by_space.setdefault(principal(run.space), {})[run] = None
        if run.terms.holder:
            self.held.setdefault(run.terms.holder, {})[run] = None
        if run.terms.once is not None and run.state in ("pending", "done"):
            self._once.setdefault((run.space, key(run.terms.once)), run)
        self._count(run, run.status)

    def _advance(self, run: Computation, session: Session | None = None) -> None:
        """Launch an eval that has no job, or fail it, or leave it waiting."""
        self._context.steps.left -= len(run.awaits) // 4
        if len(run.awaits) < len(run.terms.after) or any(each.result == "freed" for each in run.awaits):
            self._conclude(run, "failed", Failure.of("an eval that it awaits, or its result, is no longer kept"))
        elif blocker := _blocker(run):
            self._conclude(run, "failed", _inherited(run, blocker))
        elif run.lacking:
            self.save(run)
        elif run.due and run.due > self._clock.wall:
            self._set_timer(run, run.due, self._ring)
            self.save(run)
        else:
            self._launch(run, session)

    def _launch(self, run: Computation, session: Session | None) -> None:
        terms, limits = run.terms, self._context.limits
        try:
            for position, module, payload in run.active:
                if module is None:
                    run.fields[position] = parse_expression(payload[0], UNLIMITED).evaluate(payload[1], effort.spend)
            if (size := sum(map(_weight_of, effort.each(run.awaits, 3)))) > 4 * limits.request_bytes:
                raise limits.exceeded("request_bytes", f"the results that it awaits take {size:,} bytes of memory")
        except (InvalidGuard, LimitExceeded) as error:
            return self._conclude(run, "failed", _refusal(error))
        born = run.born if run.due or terms.after else 0
        turn = Turn(terms.priority, born, terms.limit_key, terms.at_once, terms.revision, private=terms.private)
        session = None if terms.private else session  # no advice about workers would help it
        queued = [each for each in run.active if each[1] is not None]
        run.active = [each for each in run.active if each[1] is None]
        self._context.steps.left -= _JOB_EFFORT * len(queued)
        for position, module, payload in queued:
            fields = run.space, run.owner, module, run.id, position, payload
            own = turn.for_typed(payload[3] is not None) if terms.is_typed(module, payload) else turn
            run.jobs.append(Job(position, self._jobs.add(fields, own, run.source, session, run.why_pickled)))
        return self.save(run) if queued else self._conclude(run, "done")

    def _conclude(self, run: Computation, state: str, failure: Failure | None = None) -> None:
        fields, terms = tuple(run.fields), run.terms
        self._context.steps.left -= _JOB_EFFORT * len(run.jobs)
        for job in [job for job in run.jobs if job.position != ORPHAN]:
            row, shelf = self._jobs.pool.find_row(job.seq)
            run.active.append((job.position, row[1][2], row[1][5]))
            if terms.limit_key is not None and run.running and shelf is self._jobs.pool.held:
                job.position = ORPHAN
            else:
                self.drop_job(run, job)
        if state == "done" and not terms.bare:
            try:
                self._spaces.regardless(run.space).check_classes([fields])
            except SchemaError as misfit:
                state, failure = "failed", _refusal(misfit)
        run.state, run.failure, run.ended = state, failure, self._clock.wall
        if failure is not None:
            if not terms.holder:
                self._spaces.bury(run.space, fields, run.source, failure.traceback, unfinished=True)
                run.seq = self._context.last_seq
        else:
            run.active = []
            self._unlink(run)
        if state != "done":
            self._release_key(run)
        elif not terms.bare:
            self._spaces[run.space].add([fields], run.source, None if terms.ttl is None else Metadata(terms.ttl))
            run.seq = self._context.last_seq
        self._keep(run)
        self.save(run)
        self._note_change(run)
        self._announce(run, run.space)  # its waiters have the result before `keep_for` can end

    def _propagate(self, first: Computation) -> None:
        """Advance the evals that await one which has ended, and so on. It is a loop, as a graph may be of any depth."""
        ended = deque([first] if first.ended is not None and first.awaited_by else ())
        while ended:
            run = ended.popleft()
            for later in [*run.awaited_by]:
                later.lacking -= run.state == "done"
                if later.ended is None and (run.state != "done" or not later.lacking):
                    self._advance(later)
                    ended += [later] * (later.ended is not None)
                effort.spend(30)

    def _reset(self, run: Computation) -> None:
        dead = self._spaces.get(f"{run.space}.dead")
        if dead and (row := dead.visible.rows.get(run.seq)):
            dead.remove([row], dead.visible)
        self._clock.calendar.cancel(run.timer)
        run.state, run.failure, run.ended, run.seq, run.attempt, run.progress = "pending", None, None, 0, 0, None
        self._add(run)
        self._note_change(run)

    def _ring(self, run: Computation) -> None:
        if run.ended is None and not run.has_live_job:
            self._advance(run)
            self._propagate(run)

    def _keep(self, run: Computation) -> None:
        assert run.ended is not None
        self._set_timer(run, run.ended + (_KEPT if run.terms.keep_for is None else run.terms.keep_for), self._expire)
        if run.state == "done":
            self.results.add(run)

    def _expire(self, run: Computation) -> None:
        run.timer = None
        if not (run.pins or run.awaited_by):
            self.remove(run)

    def _set_timer(self, run: Computation, when: float, action: Callable[[Computation], None]) -> None:
        self._clock.calendar.cancel(run.timer)
        run.timer = self._clock.calendar.at(when, partial(self._claiming, action, run))

    def _claiming(self, action: Callable[[Computation], None], run: Computation) -> None:
        self._context.steps.claim(run.space)
        action(run)

    def _unlink(self, run: Computation) -> None:
        awaited, run.awaits = run.awaits, ()
        for each in effort.each(awaited, 3):
            each.awaited_by.pop(run, None)
            self._reconsider(each)

    def _unpin(self, run: Computation) -> None:
        run.pins -= 1
        self._reconsider(run)

    def _reconsider(self, run: Computation) -> None:
        """Let an eval expire or be freed, if nothing needs it any more."""
        if run.ended is not None and run.counted_as and not (run.pins or run.awaited_by):
            if run.timer is None:
                self._set_timer(run, 0, self._expire)
            self.results.offer(run)

    def _unclaim(self, run: Computation, seq: int) -> None:
        run.running -= 1
        for job in [job for job in run.jobs if job.seq == seq and job.position == ORPHAN]:
            self.drop_job(run, job)
            self.save(run)
        self._note_change(run)

    def _release_key(self, run: Computation) -> None:
        if self.with_key(run.space, run.terms.once) is run:
            del self._once[run.space, key(run.terms.once)]

    def _charge(self, run: Computation) -> None:
        if self._context.memory.limit is not None:
            self._context.memory.charge(run, EVAL + self._context.memory.cost(run.contents))

    def _note_change(self, run: Computation) -> None:
        if run.counted_as:
            self._count(run, run.status)
        if run.version:
            run.version = 0
            self._announce((run,))

    def _count(self, run: Computation, status: str) -> None:
        counts = self.counts.get(run.space) or self.counts.setdefault(run.space, Counter())
        counts[run.counted_as] -= 1
        counts[status] += 1
        run.counted_as = status
        if not counts[""]:  # an eval comes from "" and goes back to it, so that count is minus their number
            del self.counts[run.space]


def _blocker(run: Computation) -> Computation | None:
    """An eval that this one awaits, and that has failed or was cancelled."""
    return next((each for each in run.awaits if each.is_lost), None)


def _weight_of(run: Computation) -> int:
    """The size of a result, which any number of evals may await."""
    if not run.weight:
        run.weight = weigh(tuple(run.fields))
        effort.spend(run.weight // 200)
    return run.weight


def _inherited(run: Computation, blocker: Computation) -> Failure:
    """The failure of an eval that awaits a lost one. The cause is quoted only within a space, as rights differ."""
    text = f"it awaits the eval {blocker.id}, which {'failed' if blocker.failure else 'was cancelled'}"
    if (cause := blocker.failure) and blocker.space == run.space:
        text = cause.message if cause.inherited else f"{text}: {cause.type}: {cause.message:.1000}"
    return Failure(text, message=text, inherited=True)


def _refusal(error: LindaError) -> Failure:
    return Failure.of(str(error), f"linda.errors.{type(error).__name__}")
