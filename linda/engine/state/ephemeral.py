"""Ephemeral tuples, which are there only while the client that wrote them is.

When that client is gone they lie *dormant*, and they are written again if it returns. One that somebody holds at the
time stays with its holder, or a returning writer would double it. It goes dormant only if it is given back.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from linda import effort
from linda.engine.state.model import Session, Sessions
from linda.engine.state.spaces import Spaces
from linda.limits import UNLIMITED
from linda.match.row import Metadata, Row
from linda.space import records
from linda.space.context import Context
from linda.space.multimap import unlist
from linda.space.steps import Busy
from linda.wire import cbor


class Ephemeral:
    """Withdraws ephemeral tuples, and keeps the dormant ones."""

    def __init__(self, context: Context, spaces: Spaces, sessions: Sessions) -> None:
        self._context, self._spaces, self._sessions = context, spaces, sessions
        self.dormant: dict[str, dict[int, Session]] = {}
        """By space and seq: whose each dormant tuple is."""

    def withdraw(self, owners: Iterable[str]) -> None:
        """Remove the tuples of those of these sessions that are gone, unless they are held."""
        for owner in owners:
            session = self._sessions.get(owner)
            if session is None or session.gone:
                for seq, name in effort.each([*self._context.ephemeral.get(owner, {}).items()], 20):
                    with suppress(Busy):  # then the session's going waits for that space too, and will do this
                        self._withdraw(session, name, seq)

    def lay_dormant(self, session: Session, space: str, row: Row) -> None:
        """Keep a tuple for its writer's return."""
        session.dormant[row[0]] = space, row
        self.dormant.setdefault(space, {})[row[0]] = session
        self._context.memory.add(session, self._context.memory.cost(row[1]))
        self._context.journal.put(records.Dormant(space, row[0], records.pack_row(row)))

    def drop(self, session: Session, seqs: Sequence[int]) -> None:
        """Drop some of a session's dormant tuples."""
        for seq in effort.each(seqs, 3):
            space, row = session.dormant.pop(seq)
            unlist(self.dormant, space, seq)
            self._context.memory.add(session, -self._context.memory.cost(row[1]))
            self._context.journal.delete(space, records.Dormant.kind, seq)

    def drop_in(self, space: str) -> None:
        """Drop all the dormant tuples of a space."""
        for seq, session in effort.each([*self.dormant.get(space, {}).items()], 3):
            self.drop(session, [seq])

    def rewrites(self, session: Session) -> Iterator[tuple[list[int], dict[str, Any]]]:
        """The seqs of some dormant tuples, and the arguments of the `out` that writes them on their first terms."""
        now = self._context.clock.wall
        for space in self.spaces_of(session):
            self._context.steps.claim(space)
        for (space, _, metadata), group in groupby(sorted(session.dormant.values()), _write_of):
            assert metadata is not None
            rows, expires, due = [row for _, row in group], metadata.expires, metadata.due
            if expires is not None and expires <= now:
                self.drop(session, [row[0] for row in rows])
                continue
            times = {"ttl": expires and expires - now, "delay": due and max(due - now, 0)}
            args = {"space": space, "tuples": [list(cbor.pack_fields(row[1])) for row in rows], "ephemeral": True}
            yield [row[0] for row in rows], cbor.loads(cbor.dumps(args | times | metadata.terms), UNLIMITED)

    def spaces_of(self, session: Session) -> set[str]:
        """Where a session has ephemeral tuples, dormant or not."""
        return {*self._context.ephemeral.get(session.id, {}).values(), *(name for name, _ in session.dormant.values())}

    def _withdraw(self, session: Session | None, name: str, seq: int) -> None:
        self._context.steps.claim(name)
        space = self._spaces.get(name)
        if space and (found := space.locate(seq)) and found[1] is not space.held:
            space.remove([found[0]], found[1])
            if session is not None and not session.said_goodbye:
                self.lay_dormant(session, name, found[0])


def owners_of(rows: Iterable[Row]) -> list[str]:
    """The sessions whose ephemeral tuples are among these rows."""
    return list({row[4].owner: None for row in rows if row[4] and row[4].owner})


def _write_of(dormant: tuple[str, Row]) -> tuple[str, float, Metadata | None]:
    """Tuples that were written together return together, or their `replace` or `unless` would meet each other."""
    space, row = dormant
    return space, row[2], row[4] and Metadata(row[4].expires, row[4].due, terms=row[4].terms)
