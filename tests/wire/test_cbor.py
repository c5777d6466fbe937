import math
import re
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from uuid import UUID

import cbor2
import pytest
from cbor2 import CBORTag
from hypothesis import given, settings
from hypothesis import strategies as st

from linda.errors import InvalidRequest, InvalidValue, LimitExceeded, LindaError
from linda.limits import CEILINGS, Limits
from linda.match.values.canonical import Array, same
from linda.match.values.native import canonical
from linda.wire import cbor
from tests.match.strategies import tuples, values

seeded = settings(derandomize=True, deadline=None, max_examples=200)
FLOOD = [n * (2**61 - 1) for n in range(20_000)]


def decode(data):
    return cbor.unpack(cbor.loads(data))


def through(value):
    return decode(cbor.dumps(cbor.pack(value)))


def named(name, content):
    return CBORTag(27, [name, content])


def decodes_or_is_refused(data):
    try:
        value = decode(data)
    except LindaError:
        return
    assert same(through(value), value) and same(canonical(value), value)


@seeded
@given(tuples)
def test_any_tuple_survives(fields):
    data = cbor.dumps(cbor.pack_fields(fields))
    assert same(cbor.unpack_fields(cbor.loads(data)), fields)
    assert cbor.dumps(cbor.loads(data)) == data


@pytest.mark.parametrize(
    "value",
    [
        *map(Decimal, ["1.10", "-0.00", "1E+3", "-Infinity", "9" * 60]),
        *(-0.0, -(10**3999), {"b": 1, "a": 2}, {2**64: 1}, timedelta.min, timedelta.max, timedelta(microseconds=-1)),
        datetime(2000, 1, 1, 9, tzinfo=timezone(timedelta(hours=9))),
        datetime(1900, 1, 1, tzinfo=timezone(timedelta(seconds=1172))),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_value_comes_back_as_it_was_written(value):
    assert repr(through(value)) == repr(value)


@pytest.mark.parametrize(
    "value",
    [2**70, -(2**70), Decimal("-1.10"), UUID(int=7), date(2000, 1, 2), datetime(2000, 1, 2, tzinfo=UTC), {1}, {1: "a"}],
)
def test_a_stock_library_reads_and_writes_the_registered_tags(value):
    assert same(cbor2.loads(cbor.dumps(cbor.pack(value))), value)
    assert same(decode(cbor2.dumps(value)), value)


@pytest.mark.parametrize(
    ("plain", "value"),
    [
        (CBORTag(1, 1.5), datetime(1970, 1, 1, 0, 0, 1, 500_000, UTC)),
        (CBORTag(100, -1), date(1969, 12, 31)),
        (CBORTag(1002, {1: 60}), timedelta(minutes=1)),
        (CBORTag(86, bytes(16)), Array("<f8", (2,), bytes(16))),
        (CBORTag(40, [[2, 1], CBORTag(65, bytes(4))]), Array(">u2", (2, 1), bytes(4))),
    ],
)
def test_spellings_of_other_libraries(plain, value):
    assert same(decode(cbor2.dumps(plain)), value)


@seeded
@given(st.binary(max_size=30))
def test_any_bytes_give_a_value_or_our_error(data):
    decodes_or_is_refused(data)


@seeded
@given(values, st.randoms(use_true_random=False))
def test_damaged_data_gives_a_value_or_our_error(value, random):
    data = cbor.dumps(cbor.pack(value))
    for _ in range(8):
        at = random.randrange(len(data))
        decodes_or_is_refused(data[:at] + random.randbytes(1) + data[at + 1 :])


def test_any_tag_on_any_content_gives_a_value_or_our_error():
    atoms = [None, True, -1, 2**64 - 1, 10**5000, math.nan, math.inf, "", "a", b"", bytes(16), [], {}, {1: 2**63}]
    contents = atoms + [[a, b] for a in [*atoms, [1]] for b in [*atoms, CBORTag(64, 1)]] + [[a, a, a] for a in atoms]
    names = ["$tuple", "$set", "$dict", "$record", "$array", "$timedelta", "$decimal", "$uuid", "$date", "$datetime"]
    for content in contents:
        for number in (0, 1, 2, 3, 4, 27, 37, 40, 86, 100, 258, 1002, 1004, 9):
            decodes_or_is_refused(cbor2.dumps(CBORTag(number, content)))
        for name in names:
            decodes_or_is_refused(cbor2.dumps(named(name, content)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "end of stream"),
        ("0102", "1 trailing bytes"),
        ("9b7fffffffffffffff", "end of stream"),
        ("62c328", "text string"),
        ("a2616101616102", "Duplicate"),
        ("a20101f93c0002", "Duplicate"),  # 1 and 1.0
        ("a1810102", "as a key"),
        ("a2010203bf7f6161ff9f01ffc2410100ff", "as a key"),  # after items of indefinite length
    ],
)
def test_malformed_cbor_is_refused(data, message):
    with pytest.raises(InvalidRequest, match=message):
        cbor.loads(bytes.fromhex(data))


@pytest.mark.parametrize(
    "plain",
    [re.compile("(a*)*"), CBORTag(36, "Subject: a\n\n"), CBORTag(28, [CBORTag(29, 0)]), CBORTag(256, [CBORTag(25, 0)])],
    ids=["regex", "mime", "cycle", "string reference"],
)
def test_tags_that_cbor2_would_act_on_stay_inert_and_are_refused(plain):
    inert = cbor.loads(cbor2.dumps(plain))
    assert type(inert) is CBORTag
    with pytest.raises(InvalidValue, match=f"tag {inert.tag} "):
        cbor.unpack(inert)


@pytest.mark.parametrize(
    ("plain", "message"),
    [
        (cbor2.undefined, "undefined"),
        (CBORTag(258, [1, 1.0]), "two set members are equal"),
        (CBORTag(258, [[1]]), "must be hashable"),
        ({math.nan: 1, float("nan"): 2}, "two dict keys are equal"),
        (named("$dict", [[1, "a"], [True, "b"]]), "two dict keys are equal"),
        (named("$decimal", "sNaN"), "signalling"),
        (named("os.system", "ls"), "names no type"),
        (CBORTag(0, "2000-01-01T00:00:00"), "tag 0"),
        (CBORTag(86, bytes(9)), "needs 8 bytes"),
    ],
)
def test_a_bad_value_is_refused_with_its_place(plain, message):
    with pytest.raises(InvalidValue, match=f"tuple 1: field 0: .*{message}"):
        cbor.unpack_many(cbor.loads(cbor2.dumps([["fine"], [plain]])))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\x81" * 65 + b"\0", "--max-nesting"),
        (b"\x81" * 20_000 + b"\0", "--max-nesting"),
        (b"\xc6" * 20_000 + b"\0", "--max-nesting"),
        (cbor2.dumps(10**4000), "--max-digits"),
        (cbor2.dumps(CBORTag(4, [0, CBORTag(2, b"\xff" * 5_000_000)])), "--max-digits"),
        (cbor2.dumps(CBORTag(4, [300_000, 1])), "--max-digits"),
        (cbor2.dumps(CBORTag(258, FLOOD)), "share one hash"),
        (cbor2.dumps(named("$dict", [[named("$tuple", [n]), 0] for n in FLOOD])), "share one hash"),
    ],
    ids=["lists", "very deep lists", "tags", "int", "mantissa", "exponent", "set flood", "dict flood"],
)
def test_small_inputs_that_would_stall_are_refused(data, message):
    with pytest.raises(LimitExceeded, match=message):
        decode(data)


def test_the_deepest_spelling_fits_in_a_frame():
    value = Array("<f8", (1, 1), bytes(8))
    for _ in range(64):
        value = {date.min: value}
    [[options]] = cbor.loads(cbor.dumps([[{"tuples": [cbor.pack_fields((value,))]}]]))
    assert cbor.unpack_many(options["tuples"]) == [(value,)]


def test_flat_tuples_are_not_copied():
    fields = ("a", 1, 1.5, b"", None, True)
    assert cbor.pack_fields(fields) is fields
    assert cbor.is_flat([fields]) and not cbor.is_flat([fields, ((1, 2),)])
    assert cbor.unpack_many(cbor.loads(cbor.dumps([fields]))) == [fields]


@pytest.mark.parametrize(
    ("plain", "message"),
    [("ab", "array of tuples"), ([[1], "ab"], "tuple 1: .*not str"), ([[]], "one field"), ([[1, 2, 3]], "max-fields")],
)
def test_what_is_not_a_list_of_tuples_is_refused(plain, message):
    with pytest.raises(LindaError, match=message):
        cbor.unpack_many(plain, Limits(fields=2))


def test_tuples_nested_to_the_highest_limit_stay_within_pythons_stack():
    value = 0
    for _ in range(CEILINGS.nesting):
        value = (value,)
    data = cbor.dumps(cbor.pack(canonical(value, CEILINGS)))
    assert cbor.unpack(cbor.loads(data, CEILINGS), CEILINGS) == value
