"""The estimate behind `--max-memory`: one ledger of the bytes that clients have made the server keep.

Each charge has an owner, such as a session or a space, and freeing the owner refunds all of it. Without a limit nothing
is counted.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from linda.errors import SpaceFull
from linda.match.row import Fields, Row
from linda.match.values.canonical import weigh
from linda.wire import cbor
from linda.wire.protocol import NO_ATTEMPT

# The bytes charged for each thing kept, beside its values.
ITEM = 200  # a row, a key, an outcome or an event
INDEX_ENTRY = 100
REMEMBERED = 500  # an event that a subscription keeps for a pattern, or for `prev`
EVAL = 500
WAITER = SCHEDULE = 1000
SESSION = TRANSACTION = 2000
SPACE = 2500
SUBSCRIPTION = 4000

_COMPILED = 100  # bytes that each character of a template or guard becomes
_RESERVE = 0.05  # of the limit
_ATTAINABLE = 0.75  # of the limit; a job that writes more might not fit even in a server that has nothing else to keep


class Memory:
    """The ledger, and the prices of what goes in it."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.used = 0
        self.reclaim: Callable[[float], None] = lambda down_to: None
        """Frees what is only kept for convenience, until no more than so much is in use."""
        self._charges: dict[Hashable, int] = {}

    def add(self, owner: Hashable, more: int) -> None:
        """Raise an owner's charge; or, by a negative amount, lower it."""
        if self.limit is not None:
            self.used += more
            if total := self._charges.pop(owner, 0) + more:
                self._charges[owner] = total

    def charge(self, owner: Hashable, total: int) -> None:
        """Set an owner's charge."""
        self.add(owner, total - self._charges.get(owner, 0))

    def free(self, owner: Hashable) -> None:
        """Refund all that an owner is charged."""
        self.used -= self._charges.pop(owner, 0)

    def cost(self, fields: Fields) -> int:
        """The price of one tuple."""
        return ITEM if self.limit is None else ITEM + weigh(fields)

    def cost_of(self, rows: Sequence[Row]) -> int:
        """The price of some rows."""
        return sum(self.cost(row[1]) for row in rows)

    def cost_of_request(self, args: dict[str, Any]) -> int:
        """The price of a request's arguments. What is inside a tag cannot be weighed, but shows in the encoded size."""
        return ITEM if self.limit is None else max(self.cost((args,)), len(cbor.dumps(args)))

    def cost_of_text(self, *texts: object) -> int:
        """The price of templates and guards, once they are compiled."""
        return _COMPILED * sum(len(str(text)) for text in texts if text)

    def require(self, more: int, freed: int = 0, taken: int = 0, written: int = 0) -> None:
        """Raise `SpaceFull` unless there is room for a write, which itself has `freed` some bytes.

        What its transaction has `taken`, less what that has `written`, makes room too. Such a write may also use a
        reserve past the limit, since otherwise the producers would get every byte that the workers free.
        """
        freed += max(taken - written, 0)
        if self.limit is None or more <= freed:
            return
        if self.used > (room := self.limit * (1 + _RESERVE * bool(taken)) + freed - more) >= 0:
            self.reclaim(room)
        if self.used > room:
            raise SpaceFull(
                f"the server keeps about {self.used:,} bytes and this needs {more:,} more, "
                f"but the limit --max-memory is {self.limit:,}; take some tuples out, or raise it"
                + (f" ({NO_ATTEMPT})" if written + more <= self.limit * _ATTAINABLE else "")
            )
