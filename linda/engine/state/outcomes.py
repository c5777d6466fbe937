"""What makes a retry safe: a request's outcome is kept, in the same commit as its effect, until the client has it.

Until then a take can also be undone, if its caller has left. Its tuples go back as if they had been held meanwhile: so
not if a `replace` or a `drop` has come between.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from linda import effort
from linda.engine.state.model import Found, Session, Sessions
from linda.match.row import Row
from linda.space import records
from linda.space.context import Context
from linda.space.memory import ITEM
from linda.space.multimap import unlist
from linda.space.records import SERVER
from linda.space.transaction import Transaction


class Outcomes:
    """Keeps each session's outcomes, with their records and their charges."""

    def __init__(self, context: Context, sessions: Sessions) -> None:
        self._context, self._sessions = context, sessions
        self._journal, self._memory = context.journal, context.memory
        self._are_accounted = self._journal.durable or self._memory.limit is not None
        self._recent: dict[tuple[Session, int], int] = {}
        """Takes that are not yet filed by space. Nearly all are forgotten before anyone asks."""
        self._filed: dict[str, dict[tuple[Session, int], int]] = {}

    @property
    def undoable(self) -> dict[str, dict[tuple[Session, int], int]]:
        """By space: the takes that a `cancel` could still undo, each with the latest seq of its time."""
        self._file_recent()
        return self._filed

    def remember(self, session: Session, id: int, result: Any, place: str) -> None:
        """Keep a request's result."""
        session.outcomes[id] = result
        if type(result) is Found:
            self._recent[session, id] = self._context.last_seq
        if self._are_accounted:
            self._account_for(session, id, result, place)

    def forget(self, session: Session, ids: Iterable[Any], urgent: bool = False) -> None:
        """Drop those of these outcomes that are kept."""
        for id in ids:
            if type(id) is int and (result := session.outcomes.pop(id, None)) is not None:
                if type(result) is Found and self._recent.pop((session, id), None) is None:
                    self._unfile(session, id, result)
                if self._are_accounted:
                    if self._memory.limit is not None:
                        self._memory.add(session, -self._cost(result))
                    self._journal.delete(session.outcome_places.pop(id, SERVER), session.outcome_kind, id, urgent)

    def supersede(self, space: str, accepts: Callable[[Row], bool], tx: Transaction | None = None) -> None:
        """Note that a `replace` or a `drop` has removed such rows, so that no undone take brings one back.

        In a transaction this matters only for its own drafts: other rows that it takes are held, and get removed.
        """
        for session, id in effort.each([*self.undoable.get(space, ())], 3):
            found = session.outcomes.get(id)
            if found and ((found.tx is None) if tx is None else session.transactions.get(found.tx) is tx):
                rows = [row for name, rows in found.by_space() if name == space for row in rows]
                self.void(session, id, [row[0] for row in rows if accepts(row)])

    def void(self, session: Session, id: int, seqs: Sequence[int]) -> None:
        """Mark rows of a take that undoing it must not bring back."""
        if seqs and not (void := session.void.setdefault(id, set())).issuperset(seqs):
            self._file_recent()  # so that `_unfile` drops the marks
            void.update(seqs)
            if self._journal.enabled:
                stored = records.pack_found(session.outcomes[id], sorted(void))
                self._journal.put_packed(session.outcome_places.get(id, SERVER), session.outcome_kind, id, stored)

    def _file_recent(self) -> None:
        recent, self._recent = self._recent, {}
        self._context.steps.left -= len(recent)
        for (session, id), seq in recent.items():
            for space in _undoable_in(session, id, session.outcomes[id]):
                self._filed.setdefault(space, {})[session, id] = seq

    def _unfile(self, session: Session, id: int, found: Found) -> None:
        session.void.pop(id, None)
        for space in _undoable_in(session, id, found):
            unlist(self._filed, space, (session, id))

    def _account_for(self, session: Session, id: int, result: Any, place: str) -> None:
        if self._memory.limit is not None:
            self._memory.add(session, self._cost(result))
        if place:
            session.outcome_places[id] = place
        if self._journal.enabled:
            if place not in session.stored:
                self._sessions.store(session, place)
            stored = records.pack_found(result, ()) if type(result) is Found else result
            self._journal.put_packed(place, session.outcome_kind, id, stored)

    def _cost(self, result: Any) -> int:
        return self._memory.cost_of(result.rows) if type(result) is Found else ITEM


def _undoable_in(session: Session, id: int, found: Found) -> Iterable[str]:
    """The spaces to which a `cancel` would give rows back. That of a claim aborts it instead."""
    return () if found.tx == id or session.keyed else dict.fromkeys(found.spaces or (found.space,))
