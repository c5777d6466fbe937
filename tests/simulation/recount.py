"""What an engine has charged, and what it has let be in progress, counted afresh from what it keeps."""

from collections import Counter

from linda.engine.state.jobs import Turn
from linda.engine.state.model import JOBS, POOLS, Found
from linda.space.memory import EVAL, INDEX_ENTRY, ITEM, SCHEDULE, SESSION, SPACE, SUBSCRIPTION, TRANSACTION, WAITER


def check_memory(engine):
    memory = engine.state.memory
    parts = {part.__name__: sum(part(engine.state, memory)) for part in (clients, spaces, evals, subscriptions)}
    assert memory.used == sum(parts.values()), f"miscounted: {memory.used} bytes are charged, for {parts}"


def check_keys(engine):
    """No key has more tuples in progress than its limit."""
    spaces, busy = engine.state.spaces, Counter()
    for name in {JOBS, "deliveries"} & spaces.keys():
        for _, fields, *_ in [*spaces[name].held.rows, *spaces[name].delayed.rows]:
            if name != JOBS:
                busy[fields[1], 1] += 1
            elif len(fields) > 6 and (turn := Turn(*fields[6])).limit_key is not None:
                busy[turn.limit_key, turn.at_once] += 1
    assert all(count <= limit for (_, limit), count in busy.items()), f"over a limit: {busy}"


def clients(engine, memory):
    for client in engine.sessions.values():
        yield SESSION
        yield from (waiter(memory, call) for call in client.calls.values() if call.wait)
        yield memory.cost_of([row for _, row in client.dormant.values()])
        for result in client.outcomes.values():
            yield memory.cost_of(result.rows) if type(result) is Found else ITEM
        for tx in client.transactions.values():
            yield TRANSACTION + sum(memory.cost_of_request(deferred.args) for deferred in tx.deferred.values())
            for share in tx.shares.values():
                yield from shelves(memory, share.visible, share.delayed)


def waiter(memory, call):
    queries = [query for wait in (call.wait, *call.wait.elsewhere) for query in (*wait.reads, *wait.takes)]
    compiled = memory.cost_of_text(*(text for query in queries for text in (query.form.text, query.where)))
    return WAITER + memory.cost_of_request(call.args) + compiled


def spaces(engine, memory):
    for name, space in engine.spaces.items():
        yield 0 if name in POOLS else SPACE
        yield from shelves(memory, *space.shelves)
        yield from (use.cost for use in space.keys._uses.values())
        yield memory.cost_of_text(*space.prepared, *(declared.text for declared in space.classes.values()))


def shelves(memory, *some):
    for each in some:
        yield memory.cost_of(list(each.rows)) + INDEX_ENTRY * sum(index.size for index in each.indexes.values())


def evals(engine, memory):
    return [EVAL + memory.cost(run.contents) for run in engine.evals.values()] + [
        SCHEDULE + len(each.record.args) for some in engine.schedules.values() for each in some.values()
    ]


def subscriptions(engine, memory):
    subscribers = engine.subscribers
    members = [member for members in subscribers.members.values() for member in members.values()]
    yield from (SUBSCRIPTION for member in members if member.subscription.terms.group)
    for each in {each.subscription for each in [*members, *subscribers.durables.values()]}:
        yield engine.router.cost_of(each.terms, each.interest.params) + each.interest.weight
    for stream in subscribers.streams.values():
        yield from (cost for _, cost in stream._kept)
        for feed in stream.feeds.values():
            yield from (item.packet.cost for item in feed._backlog if type(item) is not list)
            yield sum(feed._loan._charged.values()) if feed._loan else 0
