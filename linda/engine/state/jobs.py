"""The jobs of evals, and the evaluators that claim them.

A job is a row of one pool, so it is claimed, retried and recovered as any tuple is. Its fields are (space, owner,
module, eval, position, payload), and then its `Turn` if that is not the usual one. It stands in a line for its module
and in one for its owner, and a waiting evaluator queues on the lines that it could serve. A typed job that has a pickle
stands in the line for pickles too.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Set
from functools import lru_cache, partial
from itertools import chain
from math import inf
from typing import Any, NamedTuple

from linda import effort
from linda.engine.state.model import JOBS, Outbox, Session
from linda.engine.state.spaces import Spaces
from linda.engine.state.waiters import Queue, Waiters
from linda.match.row import Fields, Row
from linda.match.values.canonical import key
from linda.space.context import Context
from linda.space.keyed import KeyedQueues, Standing
from linda.space.space import Space
from linda.wire import protocol
from linda.wire.messages.work import Work

PICKLE = ""
"""In place of a module's name: the job is a pickle."""

UNSERVED_AFTER = 3.0
"""Seconds that are enough for evaluators that were started a moment ago to connect."""


class Turn(NamedTuple):
    """When a job's turn comes, and who may take it."""

    priority: float = 0
    born: int = 0  # its age, if that is not its row's
    limit_key: Any = None
    at_once: int = 1
    revision: int = 0  # of the protocol, which its evaluator must know
    as_pickle: int | None = None  # the same for its pickle, if it has one beside its name
    private: bool = False  # it stands only in its owner's lines

    def for_typed(self, has_pickle: bool) -> "Turn":
        """The turn of a typed job with these options."""
        return self._replace(revision=protocol.TYPED_JOBS, as_pickle=self.revision if has_pickle else None)


USUAL_TURN = Turn()


class _Need(NamedTuple):
    """What decides who can run a job."""

    space: str
    owner: str
    module: str
    revision: int
    as_pickle: int | None
    private: bool

    @classmethod
    def of(cls, fields: Fields, turn: Turn) -> "_Need":
        return cls(fields[0], fields[1], fields[2], turn.revision, turn.as_pickle, turn.private)

    def candidates(self, evaluators: Iterable[tuple[Session, Work]]) -> list[tuple[Session, bool]]:
        """The evaluators that are allowed to run such a job, each with whether it is new enough to."""
        forms = [(self.module, self.revision), *([] if self.as_pickle is None else [(PICKLE, self.as_pickle)])]
        return [
            (evaluator, work.revision >= least)
            for evaluator, work in evaluators
            for module, least in forms
            if (work.owner and evaluator.grant.prefix + work.owner == self.owner)
            or (not self.private and self.space in work.spaces and module in work.modules)
        ]


class Jobs:
    """Keeps the pool's rows in their lines, and knows who could run them."""

    def __init__(self, context: Context, spaces: Spaces, waiters: Waiters, outbox: Outbox) -> None:
        self._context, self._spaces, self._outbox = context, spaces, outbox
        self.queues = queues = KeyedQueues(self._standing, waiters.announce)
        spaces.followers[JOBS] = queues.follow_visible, queues.follow_progress, queues.follow_progress
        self.evaluators: dict[Session, Work] = {}
        """What each evaluator last asked for."""
        self._departed: dict[Session, Work] = {}  # those that left a moment ago, and that a pool may be replacing
        self._checks: set[_Need] = set()

    @property
    def pool(self) -> Space:
        """The space that holds every job."""
        return self._spaces.regardless(JOBS)

    def add(self, fields: Fields, turn: Turn, source: str, session: Session | None, why_pickled: str | None) -> int:
        """Queue a job, and return its seq. The session is warned if nobody comes who could run it."""
        stored = [*turn] if turn.private else [*turn[:-2]] if turn.as_pickle is None else [*turn[:-1]]
        self.pool.add([fields if turn == USUAL_TURN else (*fields, stored)], source)
        if session and (need := _Need.of(fields, turn)) not in self._checks:
            self._checks.add(need)
            self._context.clock.after(UNSERVED_AFTER, partial(self._warn_if_unserved, session, need, why_pickled))
        return self._context.last_seq

    def forget(self, session: Session) -> None:
        """Note that a session, which may be an evaluator's, has ended."""
        if (work := self.evaluators.pop(session, None)) is not None:
            self._departed[session] = work
            self._context.clock.after(UNSERVED_AFTER, partial(self._departed.pop, session, None))

    def unserved(self, spaces: Collection[str], before: float = inf) -> list[dict[str, Any]]:
        """Count the jobs, queued `before` a time, that no connected evaluator can run: by space and module."""
        pool = self._spaces.get(JOBS)
        counts: Counter[_Need] = Counter()
        oldest: dict[_Need, float] = {}
        for row in effort.each([*pool.visible.rows] if pool and spaces else [], 2):
            if row[2] <= before and row[1][0] in spaces:
                counts[need := _Need.of(row[1], turn_of(row))] += 1
                oldest.setdefault(need, row[2])
        found: dict[tuple[str, str], dict[str, Any]] = {}
        for need, count in counts.items():
            effort.spend(10 + len(self.evaluators))
            able = [is_new for evaluator, is_new in need.candidates(self.evaluators.items()) if evaluator.connection]
            if not any(able):
                first = {"space": need.space, "module": need.module, "since": oldest[need], "outdated": bool(able)}
                found.setdefault((need.space, need.module), first | {"count": 0})["count"] += count
        return [*found.values()]

    def _standing(self, row: Row) -> Standing:
        space, owner, module = row[1][:3]
        priority, born, limit_key, at_once, revision, as_pickle, private = turn_of(row)
        lines = _lines_of(space, owner, module, revision, as_pickle, self._context.journal.shared)
        if private:
            lines = lines[1 if as_pickle is None else 2 :]
        return Standing(
            None if limit_key is None else (space, key(limit_key)), (-priority, born or row[0]), lines, at_once
        )

    def _warn_if_unserved(
        self, session: Session, need: _Need, why_pickled: str | None, missed: Set[Session] = frozenset()
    ) -> None:
        """`missed` are the absent evaluators whose successors have had their time to come."""
        (space, owner, module, revision, as_pickle, _), clock = need, self._context.clock
        again = partial(self._warn_if_unserved, session, need, why_pickled)
        firsts = [self.queues.first([line]) for line in _lines_of(space, owner, module, revision, as_pickle, False)]
        times = [row[2] for row in firsts if row]
        if len(times) < len(firsts):
            return self._checks.remove(need)
        if 0 <= (waited := clock.wall - max(times)) < UNSERVED_AFTER - 0.01:
            clock.after(UNSERVED_AFTER - waited, again)  # it is a later job
            return None
        known = need.candidates(chain(self.evaluators.items(), self._departed.items()))
        able = [is_new for evaluator, is_new in known if evaluator.connection and evaluator in self.evaluators]
        if not able and (absent := {evaluator for evaluator, _ in known}) - missed:
            clock.after(UNSERVED_AFTER, partial(again, absent))
            return None
        self._checks.remove(need)
        if not any(able):
            option = "--allow-pickle" if module == PICKLE else f"--allow {module}"
            remedy = f"use `with space.evaluators(n):`, or start `linda-worker {option} --space {space}`"
            if able:
                novelty = "arguments" if revision >= protocol.TYPED_JOBS else "options"
                remedy = f"its {novelty} need a newer linda-worker"
            elif module == PICKLE and why_pickled:
                remedy += f". It is a pickle because {why_pickled}"
            note = f"an eval in {space!r} waits, because no connected evaluator can run it: {remedy}"
            self._outbox.send(session.connection, protocol.NO_CALL, protocol.NOTE, note)
        return None


def turn_of(row: Row) -> Turn:
    """The turn of a job."""
    return Turn(*row[1][6]) if len(row[1]) > 6 else USUAL_TURN


@lru_cache(256)
def lines_for(work: Work, prefix: str, place: str) -> list[list[Queue]]:
    """The lines that an evaluator serves: those of its owner, and then those of each of its spaces."""
    revisions = [each for each in (0, protocol.JOB_OPTIONS, protocol.TYPED_JOBS) if each <= work.revision]
    own = [[_line("owner", place, prefix + work.owner, revision) for revision in revisions]] if work.owner else []
    return own + [
        [_line("module", space, module, revision) for module in work.modules for revision in revisions]
        for space in dict.fromkeys(work.spaces)
        if place in ("", space)
    ]


@lru_cache(1024)
def _lines_of(space: str, owner: str, module: str, revision: int, as_pickle: int | None, by_place: bool) -> list[Queue]:
    if as_pickle is not None:
        return [_line("module", space, module, revision), *_lines_of(space, owner, PICKLE, as_pickle, None, by_place)]
    places = () if not owner else ("", space) if by_place else ("",)
    return [_line("module", space, module, revision), *(_line("owner", place, owner, revision) for place in places)]


def _line(*name: Hashable) -> Queue:
    return Queue("", name)
