"""The requests that write tuples."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter
from typing import Any

from linda import effort
from linda.engine.ops.lookup import matches, shelves, within
from linda.engine.ops.take import consume
from linda.engine.sessions import transactions
from linda.engine.state.model import Call, Wait
from linda.engine.state.state import State
from linda.engine.state.waiters import ROOM, Queue
from linda.errors import InvalidRequest, SpaceFull
from linda.match.query import Query
from linda.match.row import NO_METADATA, Fields, Metadata, Row
from linda.match.values.canonical import key
from linda.space import search
from linda.space.shelf import Shelf
from linda.space.space import Space, shifted
from linda.space.transaction import Transaction
from linda.wire.messages.write import Collect, Forget, Out
from linda.wire.rights import Right

_CONDITIONS = frozenset({"once", "keys", "unless", "replace", "ephemeral"})
_FIELDS, _METADATA, _ORIGIN = itemgetter(1), itemgetter(4), itemgetter(3, 4)


def out(state: State, call: Call, message: Out) -> list[int] | Wait | None:
    """Write tuples. Answers how many were added, of how many that were dealt with; or None if it was declined."""
    space, tuples = state.spaces.to_write(message.space), message.tuples
    tx = transactions.of(state, call) if message.tx else None
    if space.classes:
        space.check_classes(tuples)
    if space.capacity is not None or not _CONDITIONS.isdisjoint(call.args):
        return _out_on_conditions(state, call, message, space, tx)
    if state.memory.limit is not None and call.wait is None:
        transactions.require_memory(state, tx, tuples)
    if tx is not None:
        transactions.require_room(state, tx, len(tuples))
    _produce(state, space, tx, tuples, call.session.name, _metadata(call, message))
    return [len(tuples)] * 2


def _out_on_conditions(
    state: State, call: Call, message: Out, space: Space, tx: Transaction | None
) -> list[int] | Wait | None:
    """A write that depends on what is in the space, or on its writer's presence."""
    # A returning client's tuples were in the space together, so they neither replace nor exclude each other.
    spared = state.context.ephemeral.get(call.session.id, ()) if call.id == Call.REWRITE else ()
    if _declined(space, message, spared):
        return None
    capacity = None if call.id == Call.REWRITE else space.capacity  # nobody could wait for room, or take a refusal
    offered = message.tuples if capacity is None or tx else message.tuples[:capacity]
    tuples, keys = _unseen(state, space, message, offered)
    if offered and not keys and not tuples:
        return [0, len(offered)]  # every key was used before, so nothing is replaced either
    replaced = _replaced(space, tx, message.replace, spared) if message.replace else []
    if call.wait is None and call.id != Call.REWRITE:  # a waiting or dormant tuple is charged for already
        freed = sum(state.memory.cost(row[1]) for _, rows in replaced for row in effort.each(rows, 3))
        transactions.require_memory(state, tx, tuples, freed)
    if capacity is not None and (wait := _wait_for_room(space, tx, len(tuples), replaced)):
        return wait
    transactions.require_room(state, tx, len(tuples))
    if message.replace:
        _replace(call, space, tx, replaced)
        state.outcomes.supersede(space.name, message.replace.accepts, tx)
    if message.ephemeral:
        state.sessions.store(call.session, call.place)  # so that it is remembered, should a take of them be undone
    for value in effort.each(keys, 10):
        _use_key(space, tx, value, message.once_for)
    _produce(state, space, tx, tuples, call.session.name, _metadata(call, message))
    return [len(tuples), len(offered)]


def collect(state: State, call: Call, message: Collect) -> int:
    state.reach(call, Right.READ if message.copy else Right.WRITE, message.space)
    state.reach(call, Right.WRITE, message.dest)
    space, tx = state.spaces.to_read(message.space), transactions.of(state, call)
    if message.dest == space.name:
        raise InvalidRequest(f"collect needs two spaces, but {space.name!r} was given for both")
    if space.name not in state.spaces:
        return 0
    dest = state.spaces.to_write(message.dest)
    state.groups.merge((space.name, dest.name))
    rows = matches(shelves(space, tx), message.query, search.ALL)
    if not rows:
        return 0
    tuples = list(map(_FIELDS, rows))
    dest.check_classes(tuples)
    if dest.capacity is not None and _wait_for_room(dest, tx, len(rows), []):
        raise _full(dest, len(rows))
    transactions.require_room(state, tx, 2 * len(rows))
    drafts = {row[0] for row in effort.each(rows) if not space.visible.has(row)} if tx else set()
    if message.copy:
        transactions.require_memory(state, tx, tuples)
    else:
        consume(space, tx, rows)
    alike = (lambda row: (row[3], _afresh(state, row, row[0] in drafts))) if any(map(_METADATA, rows)) else _ORIGIN
    for (source, metadata), run in groupby(effort.each(rows, 3), alike):
        _produce(state, dest, tx, list(map(_FIELDS, run)), source, metadata)
        effort.spend(10)
    return len(rows)


def forget(state: State, call: Call, message: Forget) -> bool:
    return state.spaces.to_read(message.space).keys.forget(message.key)


def _produce(
    state: State, space: Space, tx: Transaction | None, tuples: list[Fields], source: str, metadata: Metadata | None
) -> None:
    if not tuples:
        return
    if tx is None:
        space.add(tuples, source, metadata)
    else:
        tx.write(space, tuples, source, metadata)
        state.waiters.announce(tx)


def _declined(space: Space, message: Out, spared: Collection[int]) -> bool:
    """Whether `once` or `unless` stops a write. Others' drafts and reserved keys count, or both could commit."""
    if message.once is not None and message.once in space.keys:
        return True
    if message.unless is None:
        return False
    drafts = [shelf for share in space.shares for shelf in (share.visible, share.delayed)]
    found = (search.find(shelf, message.unless, len(spared) + 1) for shelf in (*space.shelves, *drafts))
    return any(row[0] not in spared for rows in found for row in rows)


def _unseen(state: State, space: Space, message: Out, tuples: list[Fields]) -> tuple[list[Fields], list[Any]]:
    """The tuples whose own keys are new, and all the keys that writing them uses."""
    if message.keys is False and message.once is None:
        return tuples, []
    keys = [] if message.once is None else [message.once]
    if message.keys is not False:
        own = message.tuples if message.keys is True else message.keys
        if len(own) != len(message.tuples):
            raise InvalidRequest(f"there are {len(own)} keys for {len(message.tuples)} tuples")
        fresh: dict[Any, tuple[Fields, Any]] = {}
        for fields, value in zip(effort.each(tuples, 4), own, strict=False):
            if value not in space.keys:
                fresh.setdefault(key(value), (fields, value))
        tuples = [fields for fields, _ in fresh.values()]
        keys += [value for _, value in fresh.values()]
    if len(space.keys) + len(keys) > state.limits.once_keys:
        raise state.limits.exceeded("once_keys", f"{space.name!r} would have {len(space.keys) + len(keys):,} keys")
    return tuples, keys


def _replaced(
    space: Space, tx: Transaction | None, query: Query, spared: Collection[int]
) -> list[tuple[Shelf, list[Row]]]:
    found = [(shelf, search.find(shelf, query, search.ALL)) for shelf in shelves(space, tx, "any")]
    if spared:
        found = [(shelf, [row for row in rows if row[0] not in spared]) for shelf, rows in found]
    return [(shelf, rows) for shelf, rows in found if rows]


def _replace(call: Call, space: Space, tx: Transaction | None, replaced: list[tuple[Shelf, list[Row]]]) -> None:
    """Remove replaced rows. A transaction only holds them for now, and its commit removes whatever matches then."""
    for shelf, rows in replaced:
        if tx is None:
            space.remove(rows, shelf)
        elif shelf is space.visible:
            tx.hold(space, rows, replaced=True)
        elif shelf not in space.shelves:
            tx.undraft(space, rows)
    if tx is not None:
        args = {"space": space.name, "tuples": [], "replace": call.args["replace"]}
        tx.defer(space, Out(space=space.name, tuples=[], replace=call.message.replace), args, lambda: None)


def _wait_for_room(
    space: Space, tx: Transaction | None, adding: int, replaced: list[tuple[Shelf, list[Row]]]
) -> Wait | None:
    """The wait for room, if there is too little. What is replaced, or taken by the transaction, counts as room."""
    assert space.capacity is not None
    share = tx.shares.get(space) if tx else None
    held, drafted = (share.held, share.drafted) if share else ({}, 0)
    needed = adding - len(held) - sum(row[0] not in held for _, rows in replaced for row in rows)
    if not adding or drafted + needed <= 0 or space.size + space.drafted + needed <= space.capacity:
        return None
    undrafted = sum(len(rows) for shelf, rows in replaced if shelf not in space.shelves)
    if drafted - undrafted + adding > space.capacity:
        raise SpaceFull(f"this transaction writes more tuples to {space.name!r} than its capacity, {space.capacity:,}")
    return within(tx, Wait(space.name, topics=[Queue(space.name, ROOM)], error=_full(space, adding)))


def _full(space: Space, needed: int) -> SpaceFull:
    return SpaceFull(f"{space.name!r} has no room for {needed:,} more: its capacity is {space.capacity:,}")


def _use_key(space: Space, tx: Transaction | None, value: Any, lasting: float | None) -> None:
    if tx is None:
        space.keys.use(value, None if lasting is None else space.context.clock.wall + lasting)
    else:
        tx.reserve(space, value, lasting)


def _metadata(call: Call, message: Out) -> Metadata | None:
    if not message.ephemeral:
        return None if message.ttl is None and not message.delay else Metadata(message.ttl, message.delay or None)
    terms = {name: call.args[name] for name in ("unless", "replace") if call.args.get(name)}
    return Metadata(message.ttl, message.delay or None, owner=call.session.id, terms=terms)


def _afresh(state: State, row: Row, is_draft: bool) -> Metadata | None:
    """A collected tuple leaves its failures behind, but keeps the rest of its life and its owner.

    Its `replace` and `unless` were about the space that it leaves, so they do not apply when its owner comes back.
    """
    if row[4] is None:
        return None
    metadata = Metadata(expires=row[4].expires, owner=row[4].owner, terms={} if row[4].owner else None)
    return None if metadata == NO_METADATA else metadata if is_draft else shifted(metadata, -state.clock.wall)
