"""What an evaluation may spend, and the ways in which it ends without a value.

A unit is about a microsecond. Work is charged from the sizes of its operands before it is done, and never from a clock,
so a guard gives the same answer on every machine.
"""

from typing import Any

from linda.limits import Limits
from linda.match.values.canonical import Array, Record

UNITS = 100_000  # an evaluation cannot yield, so this is the longest that one holds up the server
BYTES_PER_UNIT = 256  # of text that is copied or compared
ITEMS_PER_UNIT = 16  # of a container that is copied
NODES_PER_UNIT = 4  # of the tree


class Unknown(Exception):
    """A part has no value. `and`, `or`, `all` and `any` may still be decided by their other parts."""


class Malformed(Unknown):
    """Text is not the date, number or pattern that it stands for. In a constant part, that makes the guard bad."""


class OverBudget(Exception):
    """The whole evaluation is abandoned."""


class Budget:
    __slots__ = ("left", "limits")

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.left = UNITS

    def charge(self, units: int) -> None:
        if units > self.left:
            raise OverBudget("it is too much work")
        self.left -= units

    def charge_bytes(self, count: int) -> None:
        self.charge(count // BYTES_PER_UNIT)

    def charge_digits(self, digits: float) -> None:
        """Pay for making a number this long, which takes quadratic time."""
        if digits > self.limits.digits:
            raise OverBudget(str(self.limits.exceeded("digits", "a number would be too long")))
        self.charge(int(digits * digits) // 40_000)

    def charge_whole(self, value: Any) -> None:
        """Pay for visiting all of `value`. A part that it holds many times is paid for each time."""
        pending = [value]
        while pending:
            value = pending.pop()
            kind = type(value)
            if kind is str or kind is bytes:
                self.charge_bytes(len(value))
            elif kind is Array:
                pending.append(value.data)
            elif kind is Record:
                pending.append(value._fields)
            elif kind in (list, tuple, set, frozenset, dict):
                self.charge(len(value))
                pending.extend(value)
                if kind is dict:
                    pending.extend(value.values())
            else:
                self.charge_bytes(value.__sizeof__())
