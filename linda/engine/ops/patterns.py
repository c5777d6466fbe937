"""Patterns over stored tuples: one search, across spaces, whose result is taken whole or not at all."""

from collections.abc import Iterator

from linda.engine.ops.lookup import matches, shelves
from linda.engine.state.model import Call, Found, Wait
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LimitExceeded
from linda.match.join.pattern import Part, Pattern, make_pattern
from linda.match.join.search import find_stored
from linda.match.join.solver import TooLong
from linda.match.query import Query
from linda.match.row import Event
from linda.space.transaction import Transaction
from linda.wire.messages.read import Read
from linda.wire.messages.take import Claim, Take
from linda.wire.rights import Right


def join(state: State, call: Call, tx: Transaction | None, message: Take | Read | Claim, taking: bool) -> Found | Wait:
    """The oldest tuples that complete a pattern, or what to wait for."""
    assert message.pattern is not None
    if message.queries or message.order_by or getattr(message, "limit", 1) != 1:
        raise InvalidRequest("a pattern is matched once, by age: it goes with no other template, limit or order_by")
    text, params, where = message.pattern
    right = Right.WRITE if taking else Right.READ
    pattern = make_pattern(text, where, params, state.limits, lambda at: state.reach(call, right, at or message.space))
    spanned = [message.space, *(part.space for part in pattern.parts if part.space)]
    state.groups.merge([name for name in spanned if name in state.spaces])  # a read leaves no trace of the others

    def fetch(part: Part, query: Query) -> Iterator[Event]:
        space = state.spaces.to_read(part.space or message.space)
        after, page = 0, 4
        while rows := matches(shelves(space, tx), query, page, after=after):
            yield from (Event(row[0], row[2], "out", space.name, row) for row in rows)
            after, page = rows[-1][0], min(4 * page, 1024)

    try:
        events = find_stored(pattern, fetch)
    except TooLong:
        raise LimitExceeded(
            f"the search for {pattern} went past its budget; join its parts by an equality, or narrow them"
        ) from None
    finally:
        state.spaces.count_overruns(message.space, pattern.overruns)
    if events is None:
        return _wait_for(pattern, message.space, taking)
    if taking:
        state.groups.merge(spanned)  # its outcome is kept with the request's space, whether that exists or not
    forms = [part.query.form.text for part in pattern.parts]
    return Found(
        message.space, 0, [event.row for event in events], spaces=[event.space for event in events], forms=forms
    )


def _wait_for(pattern: Pattern, home: str, taking: bool) -> Wait:
    """Any tuple that fits a part is worth another search."""
    queries: dict[str, list[Query]] = {home: []}
    for part in pattern.parts:
        queries.setdefault(part.space or home, []).append(part.query)
    first, *others = [Wait(space, takes=some) if taking else Wait(space, reads=some) for space, some in queries.items()]
    first.elsewhere = others
    return first
