"""Python's half of `fourOnes` in cases.mjs."""

from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import numpy as np

from linda_client import ANY


@dataclass
class Point:
    x: float


ONES = [1, 1.0, True, 2**53 + 1]
VALUES = [
    *ONES,
    *(-0.0, 2.0**53, float("nan"), -(10**30), b"a", (1, [1.0]), {1.0: (2,)}, {"a": {1}}, frozenset({(1,)})),
    *(Decimal("1.10"), Decimal("-1E-30"), Decimal(10**30), Decimal("-0"), UUID(int=7), Point(1.0)),
    *(date(1, 2, 3), datetime(2000, 1, 2, 3, 4, 5, 6), datetime(2000, 1, 2, tzinfo=UTC)),
    *(timedelta(microseconds=-1), timedelta.max, np.eye(2), np.array([True]), np.array(["a"])),
    *(np.arange(2).astype(dtype) for dtype in ("i1", "u1", ">i4", "<u8", "<f2", ">f4")),
]


@contextmanager
def crossing(space, crowd):
    """A crowd makes the space large enough to be searched by an index."""
    space.out_many([("v", one) for one in ONES] + [("any", value) for value in VALUES])
    space.out_many(("crowd", n) for n in range(crowd))
    yield
    assert [repr(space.rdp("key", one)[1]) for one in ONES] == [repr(one) for one in ONES]
    assert not any(space.out("again", once=(one,)) for one in ONES)
    written, copied = ([repr(match[1]) for match in space.rd_many(label, ANY)] for label in ("any", "copy"))
    assert len(copied) == len(VALUES)
    assert copied == written
