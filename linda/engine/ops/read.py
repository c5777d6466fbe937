"""The requests that read and count tuples."""

from linda.engine.ops.lookup import best, emptying, is_empty, shelves, within
from linda.engine.ops.patterns import join
from linda.engine.sessions import transactions
from linda.engine.state.model import Call, Found, Wait
from linda.engine.state.state import State
from linda.space import search
from linda.wire.messages.read import Count, Read, WaitEmpty


def read(state: State, call: Call, message: Read) -> Found | Wait:
    space, tx = state.spaces.to_read(message.space), transactions.of(state, call)
    if message.pattern is not None:
        found = join(state, call, tx, message, taking=False)
    else:
        among = shelves(space, tx, message.state)
        found = best(call, space, among, message.limit, message.after) or Wait(space.name, reads=message.queries)
    return within(tx, found) if isinstance(found, Wait) else found


def count(state: State, call: Call, message: Count) -> int:
    among = shelves(state.spaces.to_read(message.space), transactions.of(state, call), message.state)
    return sum(search.count(shelf, message.query) for shelf in among)


def wait_empty(state: State, call: Call, message: WaitEmpty) -> bool | Wait:
    space = state.spaces.to_read(message.space)
    return is_empty(call, space, message.query) or Wait(space.name, topics=[emptying(call, space, [message.query])])
