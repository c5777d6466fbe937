"""The requests that read and take tuples."""

from linda.engine import joining, offers, transactions
from linda.engine.calls import Call, Found, Policy, Wait
from linda.engine.finding import best, is_empty, shelves, within
from linda.engine.state import JOBS, State, handler
from linda.engine.waiting import LESS
from linda.errors import InvalidRequest
from linda.match.row import Row
from linda.space import search
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.messages import Claim, Count, Read, Take, WaitEmpty


@handler
def read(state: State, call: Call, message: Read) -> Found | Wait:
    space, tx = state.view(message.space), state.transaction(call)
    if message.pattern is not None:
        found = joining.find(state, call, tx, message, taking=False)
    else:
        among = shelves(space, tx, message.state)
        found = best(call, space, among, message.limit, message.after) or Wait(space.name, reads=message.queries)
    return within(tx, found) if isinstance(found, Wait) else found


@handler
def take(state: State, call: Call, message: Take) -> Found | Wait | None:
    space = state.view(message.space)
    plain = len(call.args) == 2 and len(message.queries) == 1 and call.wait is None and not space.classes
    if plain and call.asked == state.commons.now and (rows := search.find(space.visible, message.queries[0])):
        space.take(rows, space.visible)  # most takes have no options and need not wait, and nothing below applies
        return Found(space.name, 0, rows)
    tx = state.transaction(call)
    if message.pattern is not None:
        found = joining.find(state, call, tx, message, taking=True)
    else:
        found = best(call, space, shelves(space, tx), message.limit) or Wait(space.name, takes=message.queries)
    if isinstance(found, Wait):
        return within(tx, found)
    if offers.is_stale(state, call) and _offer(state, call, found):
        return None
    if tx is not None:
        transactions.require_room(state, tx, len(found.rows))
        found = found._replace(tx=message.tx)
    for name, rows in found.places():
        consume(state.spaces[name], tx, rows)
    return found


@handler
def claim(state: State, call: Call, message: Claim) -> Found | Wait | bool | None:
    """Answers False when a loop of claims has come to its end."""
    space = state.view(message.space)
    if message.until is not None:
        call.hint = None  # it may be the signal to stop, and no job
    if message.pattern is not None:
        found = joining.find(state, call, None, message, taking=True)
    else:
        found = best(call, space, (space.visible,)) or Wait(space.name, takes=message.queries)
    if isinstance(found, Found):
        taken = [(name, rows[0][0]) for name, rows in found.places()]
        return begin_claim(
            state, call, found, None if message.hold else Policy(taken, message.attempts, message.backoff)
        )
    if not (message.until_empty or message.until):
        return found
    if message.pattern is not None:
        raise InvalidRequest("until and until_empty go with a template, not with a pattern")
    signalled = message.until is None or search.find(space.visible, message.until)
    if signalled and all(is_empty(call, space, query) for query in message.queries):
        return False
    return Wait(space.name, [message.until] if message.until else (), message.queries, [(LESS, space.name)])


@handler
def count(state: State, call: Call, message: Count) -> int:
    among = shelves(state.view(message.space), state.transaction(call), message.state)
    return sum(search.count(shelf, message.query) for shelf in among)


@handler
def wait_empty(state: State, call: Call, message: WaitEmpty) -> bool | Wait:
    space = state.view(message.space)
    return is_empty(call, space, message.query) or Wait(space.name, topics=[(LESS, space.name)])


def begin_claim(state: State, call: Call, found: Found, policy: Policy | None) -> Found | None:
    if offers.is_stale(state, call) and _offer(state, call, found):
        return None
    tenure = transactions.begin(state, call, call.message.lease, policy)
    for name, rows in found.places():
        if name != JOBS:
            state.involve(tenure, name)
        tenure.tx.hold(state.spaces[name], rows)
    return found._replace(tx=call.id)


def _offer(state: State, call: Call, found: Found) -> bool:
    """A transaction's own drafts need no offering: nobody else could have them."""
    spaces = [(state.spaces[name], rows) for name, rows in found.places()]
    places = [(space, committed) for space, rows in spaces if (committed := list(filter(space.visible.has, rows)))]
    if places:
        offers.make(state, call, places)
    return bool(places)


def consume(space: Space, tx: Transaction | None, rows: list[Row]) -> None:
    """Take visible rows: for good, or in a transaction, where taking one of its own drafts unwrites it."""
    if tx is None:
        space.take(rows, space.visible)
        return
    drafts = tx.share(space).visible
    committed = [row for row in rows if not drafts.has(row)]
    if len(committed) < len(rows):
        tx.undraft(space, list(filter(drafts.has, rows)))
    if committed:
        tx.hold(space, committed)
