"""The `once` keys that a space has seen."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from linda import effort
from linda.match.values.canonical import key
from linda.space import records
from linda.space.clock import Timer
from linda.space.context import Context
from linda.wire import cbor


class _Use(NamedTuple):
    """One use of a key."""

    seq: int  # names its record in the journal
    cost: int
    expiry: Timer | None


class OnceKeys:
    """The keys that are in use, each perhaps until some time. One is free then, even if its timer is late."""

    def __init__(self, space: str, context: Context) -> None:
        self._space = space
        self._context = context
        self._uses: dict[Hashable, _Use] = {}

    def __len__(self) -> int:
        return len(self._uses)

    def __contains__(self, value: Any) -> bool:
        use = self._uses.get(key(value))
        return use is not None and (use.expiry is None or use.expiry[0] > self._context.clock.wall)

    def use(self, value: Any, until: float | None, reserved_by: Any = None, seq: int = 0) -> int:
        """Remember a key, or change the terms of one that is remembered. Returns the number of this use."""
        context, name = self._context, key(value)
        self._release(name)
        expiry = None if until is None else context.clock.calendar.at(until, partial(self._lapse, name))
        use = self._uses[name] = _Use(seq or context.seqs(), context.memory.cost((value,)), expiry)
        context.memory.add(self, use.cost)
        if context.journal.enabled:
            context.journal.put(records.OnceKey(self._space, use.seq, cbor.pack(value), until, reserved_by))
        return use.seq

    def is_use(self, value: Any, seq: int) -> bool:
        """Whether a key is still in the use that had this number."""
        use = self._uses.get(key(value))
        return use is not None and use.seq == seq

    def forget(self, value: Any) -> bool:
        """Release a key. Returns whether it was in use."""
        used = value in self
        self._release(key(value))
        return used

    def clear(self) -> None:
        """Release every key."""
        for name in effort.each(list(self._uses), 4):
            self._release(name)

    def _lapse(self, name: Hashable) -> None:
        self._context.steps.claim(self._space)
        self._release(name, urgent=False)

    def _release(self, name: Hashable, urgent: bool = True) -> None:
        use = self._uses.pop(name, None)
        if use is not None:
            self._context.clock.calendar.cancel(use.expiry)
            self._context.memory.add(self, -use.cost)
            self._context.journal.delete(self._space, records.OnceKey.kind, use.seq, urgent=urgent)
