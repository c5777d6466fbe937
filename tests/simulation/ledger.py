"""What the callers were told, to be set against what the spaces hold in the end."""

from collections import Counter
from contextlib import contextmanager

from linda_client import LeaseLost, SpaceFull, StoreError, Timeout, Unavailable


class Mishap(Exception):
    """Raised by a workload on purpose, to abort a transaction or fail an attempt."""


DID_NOT_HAPPEN = LeaseLost, Mishap, SpaceFull, StoreError, Timeout, Unavailable


class Ledger:
    """A write that ends in a cancellation, a death or `OutcomeUnknown` may have happened or not, but not twice."""

    def __init__(self):
        self.written = set()
        self.possible = set()
        self._taken = []

    @contextmanager
    def writing(self, *tuples):
        self.possible.update(tuples)
        try:
            yield
        except DID_NOT_HAPPEN:
            self.possible.difference_update(tuples)
            raise
        self.written.update(tuples)

    def took(self, *matches):
        self._taken += map(tuple, matches)

    def balance(self, left, excused=()):
        """Every tuple written was taken once or is among those `left`. Only the `excused` may have vanished."""
        seen = Counter([*self._taken, *map(tuple, left)])
        doubled = sorted(fields for fields, times in seen.items() if times > 1)
        assert not doubled, f"doubled: {doubled}"
        assert not (phantoms := sorted(seen.keys() - self.possible)), f"there, though refused: {phantoms}"
        lost = sorted(fields for fields in self.written - seen.keys() if fields not in excused)
        assert not lost, f"lost: {lost}"
