"""Ephemeral tuples, which are there only while the client that wrote them is.

When that client is gone they lie *dormant*, and they are written again if it returns. One that somebody holds at the
time stays with its holder, or a returning writer would double it. It goes dormant only if it is given back.
"""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from linda.engine.calls import Client
from linda.engine.state import State
from linda.limits import UNLIMITED
from linda.match.row import Metadata, Row
from linda.space.journal import pack_row
from linda.wire import cbor


def owners_of(rows: Iterable[Row]) -> list[str]:
    return list({row[4].owner: None for row in rows if row[4] and row[4].owner})


def withdraw_orphans(state: State, owners: Iterable[str]) -> None:
    """Remove the tuples of those of these clients that are gone, unless they are held."""
    for owner in owners:
        client = state.clients.get(owner)
        if client is None or client.gone:
            for seq, space in list(state.commons.owned.get(owner, {}).items()):
                row, shelf = space.place_of(seq)
                if shelf is not space.held:
                    space.remove([row], shelf)
                    if client is not None and not client.said_goodbye:
                        lay_dormant(state, client, space.name, row)


def lay_dormant(state: State, client: Client, space: str, row: Row) -> None:
    client.dormant[row[0]] = space, row
    state.sleepers.setdefault(space, {})[row[0]] = client
    state.commons.memory.used += state.commons.memory.cost(row[1])
    state.commons.journal.put(space, "dormant", row[0], pack_row(row))


def drop_dormant(state: State, client: Client, seqs: Iterable[int]) -> None:
    for seq in seqs:
        space, row = client.dormant.pop(seq)
        del state.sleepers[space][seq]
        if not state.sleepers[space]:
            del state.sleepers[space]
        state.commons.memory.used -= state.commons.memory.cost(row[1])
        state.commons.journal.delete(space, "dormant", seq)


def drop_dormant_in(state: State, space: str) -> None:
    for seq, client in list(state.sleepers.get(space, {}).items()):
        drop_dormant(state, client, [seq])


def rewrites(state: State, client: Client) -> Iterator[tuple[list[int], dict[str, Any]]]:
    """The seqs of some dormant tuples, and the arguments of the `out` that writes them on their first terms."""
    now = state.commons.wall
    for (space, _, notes), group in groupby(sorted(client.dormant.values()), _write_of):
        assert notes is not None
        rows = [row for _, row in group]
        if notes.expires is not None and notes.expires <= now:
            drop_dormant(state, client, [row[0] for row in rows])
            continue
        times = {"ttl": notes.expires and notes.expires - now, "delay": notes.due and max(notes.due - now, 0)}
        args = {"space": space, "tuples": [list(cbor.pack_fields(row[1])) for row in rows], "ephemeral": True}
        yield [row[0] for row in rows], cbor.loads(cbor.dumps(args | times | notes.terms), UNLIMITED)


def _write_of(dormant: tuple[str, Row]) -> tuple[str, float, Metadata | None]:
    """Tuples that were written together return together, or their `replace` or `unless` would meet each other."""
    space, row = dormant
    notes = row[4] and Metadata(row[4].expires, row[4].due, terms=row[4].terms)
    return space, row[2], notes
