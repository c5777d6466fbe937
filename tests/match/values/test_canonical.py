import copy
import math
import pickle
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import combinations

import pytest
from hypothesis import given, settings

from linda.errors import InvalidValue
from linda.match.values.canonical import Array, Record, key, same, type_name, weigh
from tests.match.strategies import values

TOKYO = timezone(timedelta(hours=9))
DIFFERENT = [
    *(None, True, False, 0, 1, -1, 2**53, 2**53 + 1, 2**64, 0.0, 1.0, float(2**53), math.nan, math.inf, -math.inf),
    *map(Decimal, ["0", "1", "-1", "10", "0.1", "NaN", "Infinity", "-Infinity", "1." + "0" * 40 + "1"]),
    *("", "1", "a", "n", b"", b"a", b"n", date(2000, 1, 1), datetime(2000, 1, 1), datetime(2000, 1, 1, tzinfo=UTC)),
    *(timedelta(0), [], (), {}, set(), frozenset(), [1], [1.0], [True], (1,), {1}, {1.0}, frozenset({1}), [[1]]),
    *(["ab", "c"], ["a", "bc"], [[1], 2], [[1, 2]], {1: 2}, {2: 1}, {1.0: 2}, {1: 2.0}, {"x": 1}),
    *(Record("A", {"x": 1}), Record("B", {"x": 1}), Record("A", {"x": True})),
    *(Array("|u1", (2,), b"ab"), Array("|i1", (2,), b"ab"), Array("|u1", (1, 2), b"ab"), Array("|u1", (2,), b"ac")),
]


def test_values_differ_by_type_at_every_depth():
    for a, b in combinations(DIFFERENT, 2):
        assert not same(a, b), (a, b)
        assert key(a) != key(b), (a, b)
        assert key({"k": [a]}) != key({"k": [b]}), (a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (math.nan, -float("nan")),
        (0.0, -0.0),
        (Decimal("1.10"), Decimal("1.1")),
        (Decimal("100"), Decimal("1e2")),
        (Decimal("-0.00"), Decimal(0)),
        (Decimal("NaN"), Decimal("-NaN")),
        (datetime(2000, 1, 1, 9, tzinfo=TOKYO), datetime(2000, 1, 1, tzinfo=UTC)),
        (datetime.min.replace(tzinfo=TOKYO), datetime.min.replace(hour=1, tzinfo=timezone(timedelta(hours=10)))),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        ({0, 8}, {8, 0}),
        (Record("P", {"x": 1, "y": 2}), Record("P", {"y": 2, "x": 1})),
    ],
)
def test_values_that_match_though_written_differently(a, b):
    assert same(a, b) and same([a], [b])
    assert key(a) == key(b) and key([a]) == key([b])


@settings(derandomize=True, deadline=None, max_examples=150)
@given(values, values)
def test_keys_are_equal_exactly_when_values_match(a, b):
    twin = pickle.loads(pickle.dumps(a))
    assert same(a, twin) and key(a) == key(twin) and weigh([a]) == weigh([twin])
    assert same(a, b) == (key(a) == key(b))


@pytest.mark.parametrize("wrap", [int, Decimal, lambda n: (n,), lambda n: frozenset({n})])
def test_values_that_share_a_hash_get_keys_that_do_not(wrap):
    flood = [wrap(n * (2**61 - 1)) for n in range(500)]
    assert len({hash(key(value)) for value in flood}) == len(flood)


def test_a_record_hides_none_of_its_fields():
    record = Record("Job", {"name": "a", "fields": 2, "keys": 3})
    assert (record.name, record.fields, record["keys"]) == ("a", 2, 3)
    assert "name" in record and not hasattr(record, "other")
    assert copy.deepcopy(record) == record == eval(repr(record))
    assert hash(record) == hash(copy.copy(record))
    with pytest.raises(TypeError):
        hash(Record("Job", {"steps": []}))


@pytest.mark.parametrize(("name", "fields"), [("$tuple", {}), ("", {}), (1, {}), ("A", {1: 2}), ("A", [])])
def test_a_malformed_record_is_refused(name, fields):
    with pytest.raises(InvalidValue, match="record"):
        Record(name, fields)


@pytest.mark.parametrize(
    ("dtype", "shape", "data"),
    [
        ("|O8", (1,), bytes(8)),
        ("f8", (1,), bytes(8)),
        ("<f8", (2,), bytes(8)),
        ("<f8", (-1, -1), bytes(8)),
        ("<f8", (True,), bytes(8)),
        ("<f8", (1,) * 33, bytes(8)),
        ("<f8", (0, 2**62), b""),
        ("<U2", (1,), bytes(2)),
        ("|u1", (1,), "a"),
    ],
)
def test_a_malformed_array_is_refused(dtype, shape, data):
    with pytest.raises(InvalidValue, match="array"):
        Array(dtype, shape, data)


def test_type_names():
    named = [None, True, Decimal(1), Record("Point", {}), Array("|u1", (0,), b"")]
    assert list(map(type_name, named)) == ["None", "bool", "Decimal", "Point", "ndarray"]


def test_weight_counts_what_is_nested():
    payload = bytes(100_000)
    for holder in (payload, [(payload,)], {payload: 1}, {payload}, Record("A", {"x": payload})):
        assert 100_000 < weigh([holder]) < 101_000
    assert 100_000 < weigh([Array("|u1", (100_000,), payload)]) < 101_000
