import enum
import subprocess
import sys
from collections import defaultdict
from dataclasses import InitVar, dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings

from linda.errors import InvalidValue, LimitExceeded
from linda.limits import Limits
from linda.match.values.canonical import Array, Record, same
from linda.match.values.native import canonical, canonical_fields, canonical_many
from linda.match.values.rebuilding import rebuild_objects
from tests.match.strategies import tuples


class Point(NamedTuple):
    x: int
    y: int


@dataclass(frozen=True, slots=True)
class Route:
    stops: "list[Point]"


@dataclass
class Price:
    cents: int
    rate: InitVar[int]
    label: str = field(init=False)

    def __post_init__(self, rate):
        self.cents *= rate
        self.label = f"{self.cents}c"


class Level(enum.IntEnum):
    HIGH = 3


class Shouting(str):
    def __str__(self):
        return self.upper()


class Summer(tzinfo):
    def utcoffset(self, moment):
        return timedelta(hours=2)


def nested(depth):
    value = 0
    for _ in range(depth):
        value = [value]
    return value


@settings(derandomize=True, deadline=None)
@given(tuples)
def test_a_canonical_tuple_is_unchanged(fields):
    assert same(canonical_fields(fields), fields)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Level.HIGH, 3),
        (Shouting("a"), "a"),
        (defaultdict(list, a=[Level.HIGH]), {"a": [3]}),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"abcd")[::2], b"ac"),
        (Point(1, 2), Record("Point", {"x": 1, "y": 2})),
        (np.int64(2**53 + 1), 2**53 + 1),
        (np.float32(1.5), 1.5),
        (np.float64(1.5), 1.5),
        (np.bool_(True), True),
        (np.str_("a"), "a"),
        (np.bytes_(b"a"), b"a"),
        (np.datetime64("2000-01-02"), date(2000, 1, 2)),
        (np.datetime64("2000-01-02T03", "ns"), datetime(2000, 1, 2, 3)),
        (np.timedelta64(2000, "ns"), timedelta(microseconds=2)),
    ],
)
def test_conversions(value, expected):
    assert same(canonical(value), expected)


def test_an_aware_datetime_keeps_its_offset_and_not_its_zone():
    moment = canonical(datetime(2000, 7, 1, 12, tzinfo=Summer()))
    assert moment.isoformat() == "2000-07-01T12:00:00+02:00" and not isinstance(moment.tzinfo, Summer)


def test_later_changes_to_the_original_do_not_reach_the_copy():
    original = {"a": [1]}
    copy = canonical(original)
    original["a"].append(2)
    assert copy == {"a": [1]}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (object(), "field 1: .*type object"),
        ({"a": [0, 1j]}, r"field 1\['a'\]\[1\]: .*type complex"),
        (Point(1, range(3)), r"field 1\.y: .*type range"),
        (Route, "type type"),
        (enum.Enum("Colour", {"RED": 1j}).RED, r"field 1\.value: .*type complex"),
        ("a\ud800", "lone surrogate U.D800"),
        ({"\udfff": 1}, "lone surrogate"),
        (Decimal("sNaN"), "signalling"),
        ({float("nan"), float("nan")}, "two set members are equal"),
        (np.complex64(1), "complex64"),
        (np.datetime64(1, "ns"), "datetime64"),
        (np.datetime64("NaT", "s"), "datetime64"),
        (np.timedelta64(1, "M"), "timedelta64"),
        (np.array([None]), "dtype object"),
        (np.zeros(1, dtype=[("a", "i4")]), "ndarray of dtype"),
        (np.ma.array([1], mask=[True]), "MaskedArray"),
    ],
)
def test_what_would_not_come_back_is_refused_by_place_and_type(value, message):
    with pytest.raises(InvalidValue, match=message):
        canonical_fields(("a", value))


def test_a_cycle_is_refused():
    loop = []
    loop.append({"again": loop})
    with pytest.raises(InvalidValue, match="list contains itself"):
        canonical(loop)


@pytest.mark.parametrize(
    ("within", "past", "option"),
    [
        ([nested(64)], [nested(65)], "nesting"),
        ([nested(64)], [nested(20_000)], "nesting"),
        ([10**4000 - 1], [-(10**4000)], "digits"),
        ([Decimal("1e4000")], [Decimal("1e300000")], "digits"),
        ([Decimal("9" * 4000)], [Decimal("9" * 4001)], "digits"),
        ([0] * 1024, [0] * 1025, "fields"),
    ],
    ids=["nesting", "nesting that crashes cbor2", "int", "exponent", "mantissa", "fields"],
)
def test_limits(within, past, option):
    assert canonical_fields(within) == tuple(within)
    with pytest.raises(LimitExceeded, match=f"--max-{option}"):
        canonical_fields(past)


def test_a_small_value_that_unfolds_into_a_vast_one_is_refused():
    value = [0]
    for _ in range(60):
        value = [value, value]
    with pytest.raises(LimitExceeded, match="--max-tuple-bytes"):
        canonical(value)


def test_a_bad_tuple_among_many_is_named():
    assert canonical_many(iter([("a", 1), ["b", Level.HIGH]])) == [("a", 1), ("b", 3)]
    with pytest.raises(InvalidValue, match="tuple 11: expected a tuple of fields, not str"):
        canonical_many([("a",), "ab"], first=10)
    with pytest.raises(InvalidValue, match=r"tuple 0: .*at least one field"):
        canonical_many([()])
    with pytest.raises(LimitExceeded, match=r"tuple 1: .*--max-fields is 1"):
        canonical_many([(1,), (1, 2)], Limits(fields=1))


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4)[::2, ::-1],
        np.asfortranarray(np.arange(6, dtype=">i2").reshape(2, 3)),
        np.array(5),
        np.zeros((0, 3)),
        np.array([True, False]),
        np.array([1 + 2j]),
        np.array(["a", "bcd"]),
        np.array(["2000-01-01"], dtype="M8[ns]"),
    ],
)
def test_an_array_comes_back_equal_and_writable(array):
    [back] = rebuild_objects(canonical([array]), {})
    assert (back.dtype, back.shape) == (array.dtype, array.shape)
    assert np.array_equal(back, array) and back.flags.writeable


def test_without_numpy_an_array_stays_an_array(monkeypatch):
    monkeypatch.setitem(sys.modules, "numpy", None)
    array = Array("|u1", (1,), b"a")
    assert rebuild_objects(canonical(array), {}) is array


def test_importing_the_codecs_does_not_import_numpy():
    script = "import sys, linda.match.values.native, linda.wire.cbor, linda.wire.json; sys.exit('numpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_record_is_rebuilt_without_running_its_initialiser():
    assert rebuild_objects(canonical(Price(2, 100)), {"Price": Price}) == Price(200, 1)


def test_a_record_class_may_extend_a_builtin():
    @dataclass
    class Failure(ValueError):
        reason: str

    assert rebuild_objects(canonical(Failure("full")), {"Failure": Failure}) == Failure("full")


def test_records_named_in_a_class_are_rebuilt_with_it():
    route = Route([Point(1, 2)])
    back = rebuild_objects(canonical(route), {"Route": Route})
    assert back == route and type(back.stops[0]) is Point


def test_a_record_stays_when_the_class_is_unknown_or_differs():
    record = Record("Point", {"x": 1, "z": 2})
    assert rebuild_objects(record, {}) == rebuild_objects(record, {"Point": Point}) == record
    members = {Record("Price", {"cents": 1, "label": "1c"})}
    assert rebuild_objects(members, {"Price": Price}) == members
