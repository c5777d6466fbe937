"""What the spaces of one engine share: a clock, a ledger of memory, a journal, observers and one series of seqs."""

from linda.limits import Limits
from linda.space import records
from linda.space.clock import Clock
from linda.space.journal import Journal
from linda.space.memory import Memory
from linda.space.observers import Observers
from linda.space.records import SERVER
from linda.space.steps import Steps

_SEQ_BLOCK = 1_000_000


class Context:
    """The services that a space is given."""

    def __init__(self, now: float, limits: Limits, max_memory: int | None = None, durable: bool = False) -> None:
        self.limits = limits
        self.clock, self.memory, self.journal = Clock(now), Memory(max_memory), Journal(durable)
        self.observers = Observers()
        self.steps = Steps(self.clock, self.journal, self.observers)
        self.ephemeral: dict[str, dict[int, str]] = {}
        """By session and seq: the space that each of its ephemeral tuples is in."""
        self.last_seq = self._reserved = 0

    def seqs(self, count: int = 1) -> int:
        """Take `count` numbers that were never used, and return the first. They are reserved on disk by the block."""
        first = self.last_seq + 1
        self.last_seq += count
        if self.last_seq > self._reserved and self.journal.enabled:
            self._reserved = self.last_seq + _SEQ_BLOCK
            self.journal.put_now(records.Counter(SERVER, "seq", self._reserved))
        return first
