"""Finding deadlocks: cycles of transactions, each waiting for a tuple that only the next one holds.

A waiting request stands for the transaction that it is part of, and for those that its client says are open around it.
It is *blocked* if it has a match that is held, and none that is visible or delayed. It is *stuck* if all the holders of
those matches have requests that are stuck too. A new tuple could still free it, so nothing is ever aborted for this.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from linda.engine.state.access import Grant
from linda.engine.state.model import Call, OpenTransaction, Outbox
from linda.engine.state.spaces import Spaces
from linda.match.query import Query
from linda.space import search
from linda.space.clock import Unready
from linda.space.context import Context
from linda.space.space import Space
from linda.wire import protocol
from linda.wire.clipping import clip, clip_tuple
from linda.wire.rights import Right

_WARN_AFTER = 1.0  # seconds of waiting
_RAREST = 30.0  # the most seconds between looks at a request that has waited long
_LOOK_AGAIN = 0.1  # seconds, when a space is busy
_MOST_HELD = 64  # held matches of a query; more than this are taken to be jobs in progress, and not locks
_SHOWN = 5  # held tuples, in the description of a request


class _Block(NamedTuple):
    """What a request waits for, and the requests of those who hold it."""

    space: str
    queries: Sequence[Query]
    behind: list[Call]


class Deadlocks:
    """The requests that wait while their transactions hold something."""

    def __init__(self, context: Context, spaces: Spaces, outbox: Outbox) -> None:
        self._clock, self._steps, self._spaces, self._outbox = context.clock, context.steps, spaces, outbox

    def watch(self, call: Call) -> None:
        """Look in a while whether a request that has begun to wait is in a deadlock, and if so warn all who are."""
        if holding := [*_holding(call)]:
            for tx in holding:
                tx.waiting = call
            self._clock.after(_WARN_AFTER, partial(self._check, call))

    def among(self, calls: Iterable[Call], grant: Grant) -> Iterator[list[dict[str, Any]]]:
        """The cycles that these requests are in, as far as a token may see them. This may raise `Unready`."""
        blocks: dict[Call, _Block | None] = {}
        seen: set[Call] = set()
        for call in calls:
            if call not in seen and (cycle := self._cycle_through(call, blocks)):
                seen.update(cycle)
                if shown := _described(cycle, grant):
                    yield shown

    def _check(self, call: Call) -> None:
        """Warn every request in this one's cycle, once all of them have waited for `_WARN_AFTER`.

        A cycle can also close with no new request, as when another holder commits. So a request that is in none is
        checked again from time to time.
        """
        if call.is_warned or call.wait is None:
            return
        try:
            cycle = self._cycle_through(call, {})
        except Unready:
            self._clock.after(_LOOK_AGAIN, partial(self._check, call))
            return
        now = self._clock.now
        if not cycle or any(each.asked > call.asked and now - each.asked < _WARN_AFTER for each in cycle):
            self._clock.after(min(max(now - call.asked, _WARN_AFTER), _RAREST), partial(self._check, call))
            return
        for each in cycle:
            if not each.is_warned:
                each.is_warned = True
                self._outbox.send(each.session.connection, each.id, protocol.NOTE, _warning(each, cycle))

    def _cycle_through(self, start: Call, blocks: dict[Call, _Block | None]) -> dict[Call, _Block]:
        """The shortest cycle from a request back to it, in order; or nothing, unless the request is stuck."""
        found: dict[Call, _Block] = {}
        came_from: dict[Call, Call] = {}
        for call in (queue := [start]):
            if call not in blocks:
                blocks[call] = self._block_of(call)
            if (block := blocks[call]) is None:
                return {}
            found[call] = block
            fresh = [other for other in block.behind if other not in came_from]
            came_from |= dict.fromkeys(fresh, call)
            queue += (other for other in fresh if other is not start)
        if start not in came_from:
            return {}
        way = [came_from[start]]
        while way[-1] is not start:
            way.append(came_from[way[-1]])
        return {call: found[call] for call in reversed(way)}

    def _block_of(self, call: Call) -> _Block | None:
        """What blocks a request, if anything. One part can block a pattern; several templates must all be blocked."""
        if (wait := call.wait) is None:
            return None
        for each in (wait, *wait.elsewhere):
            self._steps.claim(each.space)
            queries, space = [*each.takes, *each.reads], self._spaces.get(each.space)
            for some in [[query] for query in queries] if wait.pattern else [queries]:
                if space is not None and (behind := self._holders(call, space, some)):
                    return _Block(space.name, some, behind)
        return None

    def _holders(self, call: Call, space: Space, queries: Sequence[Query]) -> list[Call]:
        """The waiting requests of those who hold every match, if they all have one."""
        behind: dict[Call, None] = {}
        for query in queries:
            held = search.find(space.held, query, _MOST_HELD + 1)
            if len(held) > _MOST_HELD or search.find(space.visible, query) or search.find(space.delayed, query):
                return []
            for row in held:
                self._steps.left -= 5 + len(space.shares) // 10
                holder = next((tx for share, tx in space.shares.items() if row[0] in share.held), None)
                other = holder.waiting if isinstance(holder, OpenTransaction) else None
                if other is None or other.wait is None or (other is call and not _is_one_tuple(query)):
                    return []
                behind[other] = None
        return [*behind]


def _holding(call: Call) -> Iterator[OpenTransaction]:
    """The transactions for which a request stands, if they hold anything."""
    for id in (getattr(call.message, "tx", None) or 0, *getattr(call.message, "aside", ())):
        if (tx := call.session.transactions.get(id)) and any(share.held for share in tx.shares.values()):
            yield tx


def _is_one_tuple(query: Query) -> bool:
    """Whether a query has only actuals.

    Only then does a request block itself. One that holds a match of a wider query may just be gathering a batch.
    """
    return len(query.form.positions) == query.form.arity and not query.form.open


def _described(cycle: dict[Call, _Block], grant: Grant) -> list[dict[str, Any]]:
    return [_entry(call, block, grant) for call, block in cycle.items() if grant.on(block.space) >= Right.READ]


def _entry(call: Call, block: _Block, grant: Grant) -> dict[str, Any]:
    shares = (each for tx in _holding(call) for each in tx.shares.items())
    readable = (share for space, share in shares if "/" not in space.name and grant.on(space.name) >= Right.READ)
    return {
        "client": call.session.name,
        "space": block.space,
        "template": clip(" or ".join(map(str, block.queries))),
        "holds": [
            clip_tuple(row[1]) for row in islice((row for each in readable for row in each.held.values()), _SHOWN)
        ],
    }


def _warning(call: Call, cycle: dict[Call, _Block]) -> str:
    own = _entry(call, cycle[call], call.session.grant)
    waits = f"deadlock: this waits for {own['template']} in {own['space']!r}"
    if len(cycle) == 1:
        return f"{waits}, which it holds itself"
    return (
        f"{waits} while it holds {', '.join(own['holds']) or 'something'}, in a cycle of {len(cycle)} that "
        "client.deadlocks() shows. Take such tuples in one order everywhere, or together with a pattern"
    )
