"""The `once` keys that a space has seen."""

from collections.abc import Hashable
from functools import partial
from typing import Any, NamedTuple

from linda.match.values.canonical import key
from linda.space.commons import Commons
from linda.space.timers import Timer
from linda.wire import cbor


class _Use(NamedTuple):
    seq: int  # names its record in the journal
    cost: int
    expiry: Timer | None


class OnceKeys:
    def __init__(self, space: str, commons: Commons) -> None:
        self._space = space
        self._commons = commons
        self._uses: dict[Hashable, _Use] = {}

    def __len__(self) -> int:
        return len(self._uses)

    def __contains__(self, value: Any) -> bool:
        return key(value) in self._uses

    def use(self, value: Any, until: float | None, reserved_by: Any = None, seq: int = 0) -> int:
        """Remember a key, or change the terms of one that is remembered. Returns the number of this use."""
        commons, name = self._commons, key(value)
        self._release(name)
        expiry = None if until is None else commons.calendar.at(until, partial(self._release, name, urgent=False))
        use = self._uses[name] = _Use(seq or commons.seqs(), commons.memory.cost((value,)), expiry)
        commons.memory.used += use.cost
        if commons.journal.enabled:
            commons.journal.put(self._space, "key", use.seq, (cbor.pack(value), until, reserved_by))
        return use.seq

    def is_use(self, value: Any, seq: int) -> bool:
        use = self._uses.get(key(value))
        return use is not None and use.seq == seq

    def forget(self, value: Any) -> bool:
        return self._release(key(value))

    def clear(self) -> None:
        for name in list(self._uses):
            self._release(name)

    def _release(self, name: Hashable, urgent: bool = True) -> bool:
        use = self._uses.pop(name, None)
        if use is not None:
            self._commons.calendar.cancel(use.expiry)
            self._commons.memory.used -= use.cost
            self._commons.journal.delete(self._space, "key", use.seq, urgent=urgent)
        return use is not None
