"""The jobs of evals, and the evaluators that claim them.

A job is a row of one pool, so it is claimed, retried and recovered as any tuple is. Its fields are (space, owner,
module, eval, position, payload), and then its `Turn` if that is not the usual one. It stands in a line for its module
and in one for its owner, and a waiting evaluator queues on the lines that it could serve.
"""

from collections.abc import Hashable, Set
from functools import lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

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

_UNSERVED_AFTER = 3.0  # seconds; long enough for evaluators that were started a moment ago to connect


class Turn(NamedTuple):
    """When a job's turn comes, and who may take it."""

    priority: float = 0
    born: int = 0  # its age, if that is not its row's
    limit_key: Any = None
    at_once: int = 1
    revision: int = 0  # of the protocol, which its evaluator must know


USUAL_TURN = Turn()


class Jobs:
    """Keeps the pool's rows in their lines, and knows who could run them."""

    def __init__(self, context: Context, spaces: Spaces, waiters: Waiters, outbox: Outbox) -> None:
        self._context, self._spaces, self._outbox = context, spaces, outbox
        self.queues = queues = KeyedQueues(self._standing, waiters.announce)
        spaces.followers[JOBS] = queues.follow_visible, queues.follow_progress, queues.follow_progress
        self.evaluators: dict[Session, Work] = {}
        """What each evaluator last asked for."""
        self._departed: dict[Session, Work] = {}  # those that left a moment ago, and that a pool may be replacing
        self._checks: set[tuple[str, str, str, int]] = set()

    @property
    def pool(self) -> Space:
        """The space that holds every job."""
        return self._spaces.regardless(JOBS)

    def add(self, fields: Fields, turn: Turn, source: str, session: Session | None) -> int:
        """Queue a job, and return its seq. The session is warned if nobody comes who could run it."""
        self.pool.add([fields if turn == USUAL_TURN else (*fields, [*turn])], source)
        if session and (check := (fields[0], fields[1], fields[2], turn.revision)) not in self._checks:
            self._checks.add(check)
            self._context.clock.after(_UNSERVED_AFTER, partial(self._warn_if_unserved, session, *check))
        return self._context.last_seq

    def forget(self, session: Session) -> None:
        """Note that a session, which may be an evaluator's, has ended."""
        if (work := self.evaluators.pop(session, None)) is not None:
            self._departed[session] = work
            self._context.clock.after(_UNSERVED_AFTER, partial(self._departed.__delitem__, session))

    def _standing(self, row: Row) -> Standing:
        space, owner, module = row[1][:3]
        priority, born, limit_key, at_once, revision = row[1][6] if len(row[1]) > 6 else USUAL_TURN
        lines = _lines_of(space, owner, module, revision, self._context.journal.shared)
        return Standing(
            None if limit_key is None else (space, key(limit_key)), (-priority, born or row[0]), lines, at_once
        )

    def _warn_if_unserved(
        self, session: Session, space: str, owner: str, module: str, revision: int, missed: Set[Session] = frozenset()
    ) -> None:
        """`missed` are the absent evaluators whose successors have had their time to come."""
        check, clock = (space, owner, module, revision), self._context.clock
        firsts = [self.queues.first([line]) for line in _lines_of(*check, False)]
        times = [row[2] for row in firsts if row]
        if len(times) < len(firsts):
            return self._checks.remove(check)
        if 0 <= (waited := clock.wall - max(times)) < _UNSERVED_AFTER - 0.01:
            clock.after(_UNSERVED_AFTER - waited, partial(self._warn_if_unserved, session, *check))  # it is a later job
            return None
        known = {
            evaluator: work
            for evaluator, work in chain(self.evaluators.items(), self._departed.items())
            if (work.owner and evaluator.grant.prefix + work.owner == owner)
            or (space in work.spaces and module in work.modules)
        }
        able = [work for evaluator, work in known.items() if evaluator.connection and evaluator in self.evaluators]
        if not able and known.keys() - missed:
            clock.after(_UNSERVED_AFTER, partial(self._warn_if_unserved, session, *check, set(known)))
            return None
        self._checks.remove(check)
        if not any(work.revision >= revision for work in able):
            option = "--allow-pickle" if module == PICKLE else f"--allow {module}"
            remedy = f"use `with space.evaluators(n):`, or start `linda-worker {option} --space {space}`"
            remedy = "its options need a newer linda-worker" if able else remedy
            note = f"an eval in {space!r} waits, because no connected evaluator can run it: {remedy}"
            self._outbox.send(session.connection, protocol.NO_CALL, protocol.NOTE, note)
        return None


@lru_cache(256)
def lines_for(work: Work, prefix: str, place: str) -> list[list[Queue]]:
    """The lines that an evaluator serves: those of its owner, and then those of each of its spaces."""
    revisions = {0, min(work.revision, protocol.JOB_OPTIONS)}
    own = [[_line("owner", place, prefix + work.owner, revision) for revision in revisions]] if work.owner else []
    return own + [
        [_line("module", space, module, revision) for module in work.modules for revision in revisions]
        for space in dict.fromkeys(work.spaces)
        if place in ("", space)
    ]


@lru_cache(1024)
def _lines_of(space: str, owner: str, module: str, revision: int, by_place: bool) -> list[Queue]:
    places = () if not owner else ("", space) if by_place else ("",)
    return [_line("module", space, module, revision), *(_line("owner", place, owner, revision) for place in places)]


def _line(*name: Hashable) -> Queue:
    return Queue("", name)
