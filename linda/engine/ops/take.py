"""The requests that take tuples, for good or in a claim."""

from linda import effort
from linda.engine.ops.lookup import best, by_key, chosen, emptying, is_empty, shelves, within
from linda.engine.ops.patterns import join
from linda.engine.sessions import offers, transactions
from linda.engine.state.model import JOBS, Call, Found, Policy, Wait
from linda.engine.state.state import State
from linda.engine.state.waiters import Queue
from linda.errors import InvalidRequest
from linda.match.row import Row
from linda.space import search
from linda.space.space import Space
from linda.space.transaction import Transaction
from linda.wire.messages.take import Claim, Clear, Take

_TERMS = frozenset({"pattern", "limit", "order_by", "tx"})  # without them, a take is for the oldest match


def take(state: State, call: Call, message: Take) -> Found | Wait | None:
    space = state.spaces.to_read(message.space)
    queries = message.queries
    if len(queries) == 1 and _TERMS.isdisjoint(call.args) and not (call.hint or call.stale or space.classes):
        if rows := search.find(space.visible, queries[0]):
            space.take(rows, space.visible)
            return Found(space.name, 0, rows)
        return Wait(space.name, takes=queries)
    tx = transactions.of(state, call)
    if message.pattern is not None:
        found = join(state, call, tx, message, taking=True)
    else:
        found = best(call, space, shelves(space, tx), message.limit) or Wait(space.name, takes=queries)
    if isinstance(found, Wait):
        return within(tx, found)
    if call.stale and offers.make(state, call, found):
        return None
    if tx is not None:
        transactions.require_room(state, tx, len(found.rows))
        found = found._replace(tx=message.tx)
    for name, rows in found.by_space():
        consume(state.spaces[name], tx, rows)
    return found


def clear(state: State, call: Call, message: Clear) -> int:
    if message.state == "held":
        raise InvalidRequest('clear leaves held tuples to their holders: state is "visible", "delayed" or "any"')
    space = state.spaces.to_read(message.space)
    among = [shelf for shelf in shelves(space, None, message.state) if shelf is not space.held]
    found = chosen(among, message.query, message.cause, message.seq)
    for shelf, rows in zip(among, found, strict=True):
        if rows:
            space.remove(rows, shelf)
    return sum(map(len, found))


def claim(state: State, call: Call, message: Claim) -> Found | Wait | bool | None:
    """Take a tuple in a new transaction. Answers False when a loop of claims has come to its end."""
    if message.subscription is not None:
        return _claim_event(state, call, message, message.subscription)
    space = state.spaces.to_read(message.space)
    if message.until is not None:
        call.hint = None  # it may be the signal to stop, and no job
    if message.by is not None or message.at_once != 1:
        found = by_key(call, space)
    elif message.pattern is not None:
        found = join(state, call, None, message, taking=True)
    else:
        found = best(call, space, (space.visible,)) or Wait(space.name, takes=message.queries)
    if isinstance(found, Found):
        taken = [(name, rows[0][0]) for name, rows in found.by_space()]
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
    signals = [message.until] if message.until else []
    queue = emptying(call, space, [*message.queries, None, *signals])
    return Wait(space.name, signals, found.takes, [Queue(space.name, (queue, *found.topics))], found.wants)


def _claim_event(state: State, call: Call, message: Claim, id: int) -> Found | Wait | bool | None:
    """Claim a backlog's next notice, as the row `(notice, stale)`. Answers True if the subscription is not here."""
    if (member := state.subscribers.member(call.session, id)) is None:
        state.subscribers.flush(call.session)  # word of what became of it must arrive before this answer
        return True
    if member.durable is None or member.subscription.terms.space != message.space:
        raise InvalidRequest(f"only a durable subscription or a group of {message.space!r} has events to claim")
    backlog, name = member.durable.backlog, member.durable.backlog.space.name
    backlog.recall(member.recipient)
    if row := backlog.first():
        found = begin_claim(state, call, Found(name, 0, [row]), member.durable.policy(row))
        return found and found._replace(rows=[(row[0], (row[1][0], backlog.is_stale(row)), *row[2:])])
    if message.until_empty and not backlog.lag:
        return False
    return Wait(name, topics=[Queue(name, message.until_empty), member.feed])


def begin_claim(state: State, call: Call, found: Found, policy: Policy | None) -> Found | None:
    """Open a transaction that holds what was found; or only offer that, and return None."""
    if call.stale and offers.make(state, call, found):
        return None
    tx = transactions.begin(state, call, call.message.lease, policy)
    for name, rows in found.by_space():
        if name != JOBS:
            transactions.involve(state, tx, name)
        tx.hold(state.spaces[name], rows)
    return found._replace(tx=call.id)


def consume(space: Space, tx: Transaction | None, rows: list[Row]) -> None:
    """Take visible rows: for good, or in a transaction, where taking one of its own drafts unwrites it."""
    if tx is None:
        space.take(rows, space.visible)
        return
    drafts = tx.share(space).visible
    committed = [row for row in effort.each(rows) if not drafts.has(row)]
    if len(committed) < len(rows):
        tx.undraft(space, list(filter(drafts.has, effort.each(rows))))
    if committed:
        tx.hold(space, committed)
