"""The requests that publish events, answer them, and declare their classes."""

from itertools import count, repeat

from linda.engine import transactions
from linda.engine.calls import Call, Client, Found, Wait
from linda.engine.state import REPLIES, State, at_commit, handler
from linda.errors import SchemaError
from linda.limits import UNLIMITED
from linda.match.query import Query, make_query
from linda.match.row import Metadata
from linda.match.template.classes import EventClass, parse_class
from linda.space import search
from linda.space.commons import News
from linda.wire.messages import Advertise, Advertised, Answer, Publish, Reply

_ANSWER_LIFE = 60.0  # seconds for which an answer waits for a requester that has lost its connection


@handler
def on_publish(state: State, call: Call, message: Publish) -> bool:
    space, tx = state.space(message.space), state.transaction(call)
    space.check_classes(message.tuples)
    transactions.require_memory(state, tx, message.tuples)
    if tx is None:
        publish(state, call.client, message)
    else:
        transactions.require_room(state, tx, len(message.tuples) or 1)
        tx.defer(space, message, (message.op, call.args))
    return True


@at_commit
def publish(state: State, client: Client, message: Publish) -> None:
    commons = state.commons
    if message.space in commons.watched and message.tuples:
        seqs = count(commons.seqs(len(message.tuples)))
        rows = list(zip(seqs, message.tuples, repeat(commons.wall), repeat(client.name), repeat(None)))
        to = None if message.to is None else frozenset(message.to)
        commons.news.append(News(message.space, "out", rows, to, message.reply))


@handler
def reply(state: State, call: Call, message: Reply) -> bool | None:
    """An answer is a short-lived tuple, so it is as safe as any. Only the first is kept."""
    replies = state.space(REPLIES)
    if search.find(replies.visible, _addressed(message)):
        return None
    state.commons.memory.require([(message.value,)])
    replies.add([(message.space, message.to, message.value)], call.client.name, Metadata(expires=_ANSWER_LIFE))
    return True


@handler
def answer(state: State, call: Call, message: Answer) -> Found | Wait:
    replies, query = state.space(REPLIES), _addressed(message)
    if rows := search.find(replies.visible, query):
        replies.take(rows, replies.visible)
        return Found(REPLIES, 0, rows)
    return Wait(REPLIES, takes=[query])


@handler
def advertise(state: State, call: Call, message: Advertise) -> bool:
    space, declared = state.space(message.space), parse_class(message.text, state.limits)
    former: EventClass | None = space.classes.get(declared.label)
    if former is not None:
        if former.text != declared.text:
            raise SchemaError(f"{space.name!r} has {former.text} already; a class lasts until its space is dropped")
        return True
    if len(space.classes) >= state.limits.classes:
        raise state.limits.exceeded("classes", f"{space.name!r} has {len(space.classes):,} event classes")
    state.commons.memory.require_bytes(state.commons.memory.cost_of_text(declared.text))
    space.advertise(declared)
    return True


@handler
def advertised(state: State, call: Call, message: Advertised) -> list[str]:
    return sorted(declared.text for declared in state.view(message.space).classes.values())


def _addressed(message: Reply | Answer) -> Query:
    return make_query("(space, to, ?)", None, {"space": message.space, "to": message.to}, UNLIMITED)
