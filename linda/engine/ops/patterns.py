"""Patterns over stored tuples: one search, across spaces, whose result is taken whole or not at all."""

from collections.abc import Iterator

from linda.engine.ops.lookup import matches, shelves
from linda.engine.state.model import Call, Found, Wait
from linda.engine.state.state import State
from linda.errors import InvalidRequest, LimitExceeded
from linda.match.join.pattern import Part, Pattern, make_pattern
from linda.match.join.search import Fetch, find_stored, may_complete
from linda.match.join.solver import TooLong
from linda.match.query import Query
from linda.match.row import Event, Row
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.messages.read import Read
from linda.wire.messages.take import Claim, Take
from linda.wire.rights import Right


def join(state: State, call: Call, tx: Transaction | None, message: Take | Read | Claim, taking: bool) -> Found | Wait:
    """The oldest tuples that complete a pattern, or what to wait for."""
    assert message.pattern is not None
    if message.queries or message.order_by or getattr(message, "limit", 1) != 1:
        raise InvalidRequest("a pattern is matched once, by age: it goes with no other template, limit or order_by")
    if call.hint and call.wait and _is_in_vain(state, tx, call.wait, call.hint):
        return call.wait
    text, params, where = message.pattern
    right = Right.WRITE if taking else Right.READ
    pattern = make_pattern(text, where, params, state.limits, lambda at: state.reach(call, right, at or message.space))
    spanned = [message.space, *(part.space for part in pattern.parts if part.space)]
    state.groups.merge([name for name in spanned if name in state.spaces])  # a read leaves no trace of the others
    try:
        events = find_stored(pattern, _fetcher(_spaces_of(state, pattern, message.space), tx))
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


def _is_in_vain(state: State, tx: Transaction | None, wait: Wait, row: Row) -> bool:
    """Whether a row that woke a pattern completes no match. Any other match has a row that will wake it in its turn.

    If it does complete one, a later row of its batch may complete an older one, so the whole search decides.
    """
    assert wait.pattern is not None
    pattern, overruns = wait.pattern, wait.pattern.overruns
    spaces = _spaces_of(state, pattern, wait.space)
    useful = any(
        may_complete(pattern, _fetcher(spaces, tx), index, _event(spaces[part.space], row))
        for index, part in enumerate(pattern.parts)
        if spaces[part.space].visible.has(row)
    )
    if not useful:
        state.spaces.count_overruns(wait.space, pattern.overruns - overruns)
    return not useful


def _spaces_of(state: State, pattern: Pattern, home: str) -> dict[str | None, Space]:
    """The space of each part. All are got before the search, since getting one may sweep away rows that it chose."""
    return {part.space: state.spaces.to_read(part.space or home) for part in pattern.parts}


def _fetcher(spaces: dict[str | None, Space], tx: Transaction | None) -> Fetch:
    def fetch(part: Part, query: Query) -> Iterator[Event]:
        space = spaces[part.space]
        after, page = 0, 4
        while rows := matches(shelves(space, tx), query, page, after=after):
            yield from (_event(space, row) for row in rows)
            if len(rows) < page:
                return
            after, page = rows[-1][0], min(4 * page, 1024)

    return fetch


def _event(space: Space, row: Row) -> Event:
    return Event(row[0], row[2], "out", space.name, row)


def _wait_for(pattern: Pattern, home: str, taking: bool) -> Wait:
    """Any tuple that fits a part may complete a match."""
    queries: dict[str, list[Query]] = {home: []}
    for part in pattern.parts:
        queries.setdefault(part.space or home, []).append(part.query)
    first, *others = [Wait(space, takes=some) if taking else Wait(space, reads=some) for space, some in queries.items()]
    first.elsewhere, first.pattern = others, pattern
    return first
