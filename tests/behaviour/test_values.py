import enum
from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import NamedTuple
from uuid import UUID

import numpy as np
import pytest

from linda_client import ANY, InvalidValue, Record, formal, template
from tests.rig.waiting import PATIENCE, blocked

VALUES = [
    *(None, True, 0, -(2**63) - 1, 10**100),
    *(1.0, -0.0, 5e-324, float("inf"), float("nan")),
    *("", "\x00\x1b[0m\n", "日本語 🙂", b"", bytes(range(256))),
    *(Decimal("1.10"), Decimal("-0"), Decimal("1E+30"), UUID(int=2**128 - 1)),
    *(date.min, datetime.max, datetime(1969, 12, 31, 23, 59, 59, 1, UTC)),
    datetime(2000, 1, 1, tzinfo=timezone(-timedelta(hours=3, minutes=30))),
    *(timedelta(microseconds=-1), timedelta.max),
    *([], (), {}, set(), frozenset(), {1}, frozenset({(1, b"a")})),
    {"k": [(1, 1.0, True), {None: {Decimal("2.50")}}], (1, 2): date(2000, 2, 29)},
]
NUMBERS = [1, 1.0, True, 2**53 + 1, 2**53, float(2**53)]


@dataclass(frozen=True)
class Point:
    x: int
    y: int


class Size(NamedTuple):
    x: int
    y: int


def test_every_value_comes_back_as_written_and_matches_itself(ts, other):
    for value in VALUES:
        ts.out("v", value)
    for value in reversed(VALUES):
        read = other.rd("v", value, timeout=0)
        assert repr(read[1]) == repr(value)
    for match in other.rd_many("v", ANY):
        assert ts.inp(match) is not None
    assert ts.count(...) == 0


def test_a_batch_keeps_values_as_single_writes_do(ts):
    ts.out_many(("v", value) for value in VALUES)
    assert repr([value for _, value in ts.in_many("v", ANY)]) == repr(VALUES)


def test_what_is_read_matches_only_itself(ts):
    containers = [(1, 2), [1, 2], {(1, 2): "a"}]
    ts.out_many(("v", value) for value in containers)
    for match, value in zip(ts.rd_many("v", ANY), containers, strict=True):
        assert type(match[1]) is type(value)
        assert ts.rd_many(match) == [("v", value)]


@pytest.mark.parametrize("crowd", [0, 1000], ids=["few", "enough for an index"])
def test_numbers_that_python_calls_equal_stay_apart(ts, crowd):
    ts.out_many(("n", f"filler {i}") for i in range(crowd))
    ts.out_many(("n", number) for number in NUMBERS)
    for number in NUMBERS * 3:
        assert [repr(match[1]) for match in ts.rd_many("n", number)] == [repr(number)]
    assert [ts.count("n", kind) for kind in (int, float, bool)] == [3, 2, 1]


def test_numbers_that_python_calls_equal_are_separate_once_keys(ts):
    # True as a key means "the tuple itself", so the keys are wrapped.
    assert all(ts.out("wrapped", once=[number]) for number in NUMBERS)
    assert all(ts.out("whole", number, once=True) for number in NUMBERS)
    assert all(ts.out("bare", once=number) for number in NUMBERS)
    assert not any(ts.out("again", once=[number]) for number in NUMBERS)


def test_numbers_that_python_calls_equal_wake_separate_waiters(ts):
    waits = [blocked(ts, ts.in_, "n", number) for number in NUMBERS]
    ts.out_many(("n", number) for number in reversed(NUMBERS))
    assert repr([wait.result(PATIENCE)[1] for wait in waits]) == repr(NUMBERS)


def test_bytes_never_match_text(ts):
    ts.out_many([("bytes", b"a"), ("text", "a")])
    assert ts.rd_many(str, "a") == [("text", "a")]
    assert ts.rd_many(str, b"a") == [("bytes", b"a")]


def test_datetimes_do_not_depend_on_anyones_time_zone(serve, script):
    source = """
        import sys
        from datetime import datetime, timedelta, timezone
        from tests.rig.ways import WAYS

        url, role = sys.argv[1:]
        for way in WAYS:
            with way.connect(url) as client:
                if role == "write":
                    noon = datetime(2024, 6, 1, 12)
                    client.space().out(noon, noon.replace(tzinfo=timezone(timedelta(hours=9))))
                else:
                    print(*(moment.isoformat() for moment in client.space().in_(datetime, datetime)))
    """
    url = serve(env={"TZ": "America/New_York"}).url
    script(source, url, "write", env={"TZ": "Asia/Tokyo"}).output()
    read = script(source, url, "read", env={"TZ": "UTC"}).output()
    assert read == ["2024-06-01T12:00:00 2024-06-01T12:00:00+09:00"] * 4


def test_subclasses_and_buffers_arrive_as_their_base_types(ts):
    level = enum.IntEnum("Level", "LOW HIGH")
    ts.out("v", level.HIGH, defaultdict(list, k=[1]), bytearray(b"a"), memoryview(b"b"))
    assert repr(tuple(ts.inp("v", int, dict, bytes, bytes))) == repr(("v", 2, {"k": [1]}, b"a", b"b"))


def test_numpy_scalars_arrive_as_python_numbers(ts):
    ts.out("v", np.int64(3), np.float32(1.5), np.bool_(True))
    assert repr(tuple(ts.rdp("v", int, float, bool))) == repr(("v", 3, 1.5, True))
    assert ts.rdp("v", np.int64(3), ANY, ANY) is not None


def test_an_array_keeps_its_dtype_and_shape(ts):
    strided = np.arange(24, dtype=np.int16).reshape(4, 6)[::2, ::-3]
    ts.out("v", strided)
    _, array = ts.rdp("v", np.ndarray)
    assert (array.dtype, array.shape, array.tolist()) == (np.int16, (2, 2), strided.tolist())
    assert ts.count("v", array) == 1
    assert ts.count("v", array.astype(np.int32)) == 0


def test_a_formal_that_names_a_record_class_rebuilds_it(ts):
    ts.out_many([("v", Size(1, 2)), ("v", (1, 2)), ("v", Point(1, 2))])
    assert ts.rdp("v", formal("p", Point)).p == Point(1, 2)
    assert [type(size) for _, size in ts.rd_many("v", Size)] == [Size]
    assert [type(plain) for _, plain in ts.rd_many("v", tuple)] == [tuple]
    assert ts.count("v", Point(1, 2)) == 1 and ts.count("v", Point(2, 1)) == 0


def test_any_other_reader_gets_a_record_that_it_can_write_back(ts):
    ts.out("v", Point(1, 2))
    _, record = ts.in_(template('("v", ?:Point)'))
    assert isinstance(record, Record) and (record.x, record["y"]) == (1, 2)
    ts.out("copy", record)
    assert ts.rdp("copy", Point) == ("copy", Point(1, 2))


def test_a_lone_named_tuple_is_one_field(ts):
    ts.out(Size(1, 2))
    assert ts.rdp(int, int) is None
    assert ts.rdp(Size) == (Size(1, 2),)


def test_changing_what_was_written_or_read_leaves_the_tuple_alone(ts):
    items = [1]
    ts.out("v", items)
    items.append(2)
    ts.rd("v", list)[1].append(3)
    assert ts.rd("v", list) == ("v", [1])


def test_a_value_that_could_not_come_back_is_refused_by_field_and_type(ts):
    cycle = []
    cycle.append(cycle)
    refused = {"object": object(), "complex": 1j, "range": [{"k": range(2)}], "str": "\ud800", "list": cycle}
    for kind, value in refused.items():
        with pytest.raises(InvalidValue, match=r"field 2\b") as refusal:
            ts.out("v", 0, value)
        assert kind in str(refusal.value)
    assert ts.count(...) == 0


def test_a_tuple_needs_a_field_and_holds_no_formal(ts):
    for fields in [(), ("v", int), ("v", ANY), ("v", formal("x")), ("v", ...)]:
        with pytest.raises(InvalidValue):
            ts.out(*fields)
    assert ts.count(...) == 0


def test_a_bad_value_deep_in_a_document_is_named(ts):
    bad = "page", {"links": [{"text": "\ud800"}]}
    with pytest.raises(InvalidValue, match=r"field 1\['links'\]\[0\]\['text'\].*surrogate"):
        ts.out(bad)
    with pytest.raises(InvalidValue, match=r"tuple 1: field 1\['links'\]"):
        ts.out_many([("page", {}), bad])
    assert ts.count(...) == 0


def test_a_long_batch_keeps_what_its_documents_held_when_they_were_read(ts):
    def pages():
        early = {"seen": [1]}
        yield from [("page", early)] * 1000
        early["seen"].append(2)
        yield "page", {"seen": []}

    assert ts.out_many(pages()) == 1001
    first, second = ts.rd_many("page", {"seen": [1]}, limit=2)
    first[1]["seen"].clear()
    assert second == ts.rd("page", dict) == ("page", {"seen": [1]})


def test_a_formal_knows_a_record_class_by_its_name_alone(ts):
    namesake = NamedTuple("Point", [("x", int), ("y", int)])  # noqa: UP014
    ts.out("v", Point(1, 2))
    _, point = ts.rd("v", namesake, timeout=0)
    assert (type(point), point) == (namesake, (1, 2))


def test_every_way_to_read_rebuilds_records_within_other_types(ts):
    fields = "v", [Point(1, 2)], Size(3, 4)
    wanted = "v", list[Point], Size | None
    ts.out_many([fields] * 2)
    with ts.claim(*wanted, timeout=0) as claim:
        matches = [claim.match, ts.rd_any(("other",), wanted), *ts.rd_many(*wanted), *ts.in_many(*wanted)]
    assert [repr(tuple(match)) for match in matches] == [repr(fields)] * 4
