import math
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import product

from linda.limits import DEFAULT_LIMITS
from linda.match.guard.budget import Budget, Unknown
from linda.match.guard.operators import compare
from linda.match.join.entries import HIGH, LOW, UNDER, key_cells, span_cells
from linda.match.values.canonical import Record, same

VALUES = [
    *(0, 1, -1, 2**53, 2**53 + 1, 10**23, 10**23 - 1, 10**400, -(10**400), True, False, None),
    *(0.0, -0.0, 0.1, 1.0, 2.0**53, 1e23, 1e308, math.inf, -math.inf, math.nan),
    *map(Decimal, ("0.1", "0.10000000000000000001", "1.0", "1e23", "1e400", "1e-400", "-Infinity", "NaN")),
    *("", "a", "a\0", "é", "\U0001f600", "a" * 40, "a" * 41, "a" * 50, "a" * 50 + "b", b"", b"a"),
    *(date(2000, 1, 1), date(2000, 1, 2), datetime.min, datetime.max, timedelta(0), timedelta(microseconds=1)),
    *(datetime(2000, 1, 1, 1, tzinfo=zone) for zone in (UTC, timezone(timedelta(hours=1)))),
    datetime(2000, 1, 1, tzinfo=UTC),
    *([1], [1.0], [2], (1,), {1}, {1.0}, {1, 2}, {"k": 1}, {"k": 1.0}, Record("R", {"k": 1}), Record("R", {"k": 1.0})),
]


def holds(a, symbol, b):
    try:
        return compare(Budget(DEFAULT_LIMITS), symbol, a, b)
    except Unknown:
        return False


def test_keys_and_spans_never_part_what_a_guard_puts_together():
    for a, b in product(VALUES, repeat=2):
        if holds(a, "==", b) or same(a, b):
            assert key_cells(a)[0] == key_cells(b)[0], (a, b)
        if holds(a, "<", b):
            assert span_cells(a)[LOW] < span_cells(b)[HIGH], (a, b)
        if holds(a, "<=", b):
            assert span_cells(a)[UNDER] < span_cells(b)[HIGH], (a, b)
