"""Where a dead event came from, so that it can be sent back to that one subscription.

Each event of a notice goes to the dead space of its own space, with the notice's other parts in its metadata. The
tuples of one notice have consecutive seqs, which is how one finds the others.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from linda.engine.state.access import Grant
from linda.engine.state.spaces import Spaces
from linda.engine.state.subscribers import Durable
from linda.events.durable import notice_in
from linda.events.notice import Notice, Packet
from linda.limits import UNLIMITED
from linda.match.row import Row
from linda.wire import cbor
from linda.wire.rights import Right


class Origin(NamedTuple):
    """The stored `origin` of a dead event."""

    space: str
    subscription: str
    revision: int
    spaces: Sequence[str]  # of each of the notice's events
    position: int  # of this one
    stripped: bytes  # the notice, without its events' fields

    @classmethod
    def of(cls, row: Row) -> "Origin | None":
        """That of a dead row, if it was a stored event."""
        return cls(*row[4].origin) if row[4] and row[4].origin else None

    def notice(self, rows: Sequence[Row]) -> Notice:
        """The notice again, from the dead rows of all its events."""
        events, extra, key = cbor.loads(self.stripped, UNLIMITED)
        for event, row in zip(events, rows, strict=True):
            event[1] = [*cbor.pack_fields(row[1])]
        return Notice(Packet(events, 0), extra, tuple(cbor.unpack(value, UNLIMITED) for value in key))


def bury_events(spaces: Spaces, durable: Durable, row: Row, source: str, error: str) -> None:
    """Write the events in a row of a backlog to their dead spaces."""
    terms, (packet, extra, _), tuples = durable.subscription.terms, notice_in(row), [*durable.tuples_in(row)]
    events: list[Any] = [[event[0], None, *event[2:]] for event in packet.rows]
    stripped, names = cbor.dumps([events, extra, [*map(cbor.pack, row[1][2:])]]), [name for name, _ in tuples]
    for position, (name, fields) in enumerate(tuples):
        origin = Origin(terms.space, terms.stored_as or "", row[1][1], names, position, stripped)
        spaces.bury(name, fields, source, error, origin=[*origin])


def died_in(row: Row, grant: Grant) -> str | None:
    """The subscription in which a dead event died, if the token may read all of that subscription's spaces."""
    origin = Origin.of(row)
    return origin.subscription if origin and grant.has_all(Right.READ, (origin.space, *origin.spaces)) else None
