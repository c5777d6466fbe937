"""The requests that publish events, answer them, and declare their classes."""

from functools import partial
from itertools import count, repeat

from linda.engine.sessions import transactions
from linda.engine.state.model import REPLIES, Call, Found, Session, Wait
from linda.engine.state.state import State
from linda.errors import SchemaError
from linda.events.requests import ANSWER_LIFE, Address
from linda.limits import UNLIMITED
from linda.match.query import Query, make_query
from linda.match.row import Metadata
from linda.match.template.classes import EventClass, parse_class
from linda.space import search
from linda.space.observers import RowChange
from linda.wire.messages.publish import Advertise, Advertised, Answer, Publish, Reply


def publish(state: State, call: Call, message: Publish) -> bool:
    space, tx = state.spaces.to_write(message.space), transactions.of(state, call)
    space.check_classes(message.tuples)
    transactions.require_memory(state, tx, message.tuples)
    if tx is None:
        emit(state, call.session, message)
    else:
        transactions.require_room(state, tx, len(message.tuples) or 1)
        tx.defer(space, message, call.args, partial(emit, state, call.session, message))
    return True


def emit(state: State, session: Session, message: Publish) -> None:
    """Hand published tuples to the subscriptions, now or at a commit."""
    context = state.context
    if message.space in context.observers.watched and message.tuples:
        seqs = count(context.seqs(len(message.tuples)))
        rows = list(zip(seqs, message.tuples, repeat(state.clock.wall), repeat(session.name), repeat(None)))
        to = None if message.to is None else frozenset(message.to)
        context.observers.changes.append(RowChange(message.space, "out", rows, to, message.reply))


def reply(state: State, call: Call, message: Reply) -> bool | None:
    """Keep the first answer to a request, as a short-lived tuple, which makes it as safe as any."""
    replies = state.spaces.to_write(REPLIES)
    if search.find(replies.visible, _addressed(message)):
        return None
    transactions.require_memory(state, None, [(message.value,)])
    replies.add([(message.space, message.to, message.value)], call.session.name, Metadata(expires=ANSWER_LIFE))
    state.router.requests.end(Address(message.space, message.to))
    return True


def answer(state: State, call: Call, message: Answer) -> Found | Wait:
    """Wait for the answer to a request. Patterns that remember the request may use it for just as long."""
    replies, query = state.spaces.to_write(REPLIES), _addressed(message)
    if rows := search.find(replies.visible, query):
        replies.take(rows, replies.visible)
        return Found(REPLIES, 0, rows)
    address = Address(message.space, message.to)
    if message.timeout is not None and call.asked + message.timeout <= state.clock.now:
        state.router.requests.lapse(address)
    else:
        state.router.renew(address)
    return Wait(REPLIES, takes=[query], topics=[address])


def advertise(state: State, call: Call, message: Advertise) -> bool:
    space, declared = state.spaces.to_write(message.space), parse_class(message.text, state.limits)
    former: EventClass | None = space.classes.get(declared.label)
    if former is not None:
        if former.text != declared.text:
            raise SchemaError(f"{space.name!r} has {former.text} already; a class lasts until its space is dropped")
        return True
    if len(space.classes) >= state.limits.classes:
        raise state.limits.exceeded("classes", f"{space.name!r} has {len(space.classes):,} event classes")
    state.memory.require(state.memory.cost_of_text(declared.text))
    space.advertise(declared)
    return True


def advertised(state: State, call: Call, message: Advertised) -> list[str]:
    return sorted(declared.text for declared in state.spaces.to_read(message.space).classes.values())


def _addressed(message: Reply | Answer) -> Query:
    return make_query("(space, to, ?)", None, {"space": message.space, "to": message.to}, UNLIMITED)
