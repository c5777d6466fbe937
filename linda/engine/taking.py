"""The requests that read and take tuples."""

from linda.engine import offers, transactions
from linda.engine.calls import Call, Found, Policy, Wait
from linda.engine.finding import best, is_empty, shelves, within
from linda.engine.state import State, handler
from linda.engine.waiting import LESS
from linda.match.row import Row
from linda.space import search
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.messages import Claim, Count, Read, Take, WaitEmpty


@handler
def read(state: State, call: Call, message: Read) -> Found | Wait:
    space, tx = state.space(message.space), state.transaction(call)
    found = best(call, space, shelves(space, tx, message.state), message.limit, message.after)
    return found or within(tx, Wait(space.name, reads=message.queries))


@handler
def take(state: State, call: Call, message: Take) -> Found | Wait | None:
    space, tx = state.space(message.space), state.transaction(call)
    found = best(call, space, shelves(space, tx), message.limit)
    if found is None:
        return within(tx, Wait(space.name, takes=message.queries))
    if offers.is_stale(state, call) and (committed := list(filter(space.visible.has, found.rows))):
        offers.make(state, call, space, committed)
        return None
    consume(state, space, tx, found.rows)
    return found if tx is None else found._replace(tx=message.tx)


@handler
def claim(state: State, call: Call, message: Claim) -> Found | Wait | bool | None:
    """Answers False when a loop of claims has come to its end."""
    space = state.space(message.space)
    if message.until is not None:
        call.hint = None  # it may be the signal to stop, and no job
    if found := best(call, space, (space.visible,)):
        policy = None if message.hold else Policy(space.name, found.rows[0][0], message.attempts, message.backoff)
        return begin_claim(state, call, space, found, policy)
    if not (message.until_empty or message.until):
        return Wait(space.name, takes=message.queries)
    signalled = message.until is None or search.find(space.visible, message.until)
    if signalled and all(is_empty(call, space, query) for query in message.queries):
        return False
    return Wait(space.name, [message.until] if message.until else (), message.queries, [(LESS, space.name)])


@handler
def count(state: State, call: Call, message: Count) -> int:
    among = shelves(state.space(message.space), state.transaction(call), message.state)
    return sum(search.count(shelf, message.query) for shelf in among)


@handler
def wait_empty(state: State, call: Call, message: WaitEmpty) -> bool | Wait:
    space = state.space(message.space)
    return is_empty(call, space, message.query) or Wait(space.name, topics=[(LESS, space.name)])


def begin_claim(state: State, call: Call, space: Space, found: Found, policy: Policy | None) -> Found | None:
    if offers.is_stale(state, call):
        offers.make(state, call, space, found.rows)
        return None
    transactions.begin(state, call.client, call.id, call.message.lease, policy).tx.hold(space, found.rows)
    return found._replace(tx=call.id)


def consume(state: State, space: Space, tx: Transaction | None, rows: list[Row]) -> None:
    """Take visible rows: for good, or in a transaction, where taking one of its own drafts unwrites it."""
    if tx is None:
        space.take(rows, space.visible)
        return
    transactions.require_room(state, tx, len(rows))
    drafts = tx.share(space).visible
    committed = [row for row in rows if not drafts.has(row)]
    if len(committed) < len(rows):
        tx.undraft(space, list(filter(drafts.has, rows)))
    if committed:
        tx.hold(space, committed)
