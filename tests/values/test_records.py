"""The classes that are records, their changes between deploys, and what guards see of them."""

import enum
import queue
import subprocess
import sys
import warnings
from dataclasses import dataclass, field
from datetime import date, datetime, time
from pathlib import Path
from typing import Generic, NamedTuple, NotRequired, TypedDict, TypeVar

import attrs
import pydantic
import pytest

from linda.match.values.native import canonical
from linda.match.values.rebuilding import rebuild_objects
from linda_client import (
    ANY,
    InvalidValue,
    LindaWarning,
    Record,
    Sink,
    aio,
    connect,
    current_job,
    formal,
    on,
    register_record,
    selector,
    siena,
)
from tests.rig.programs import require
from tests.rig.waiting import PATIENCE, until

T = TypeVar("T")


@pytest.fixture
def ts(server, name):
    with connect(server.url) as client:
        yield client.space(name)


@pytest.fixture
def libraries():
    return [pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow")]


def back(value):
    return rebuild_objects(canonical(value), {}, type(value))


def test_validators_and_converters_do_not_run_again():
    class Model(pydantic.BaseModel, Generic[T]):
        n: T
        _seen: list = pydantic.PrivateAttr(default_factory=list)

        @pydantic.field_validator("n")
        @classmethod
        def double(cls, n):
            return 2 * n

    @attrs.frozen(cache_hash=True)
    class Doubled:
        n: int = attrs.field(converter=lambda n: 2 * n)

    for value in (Model[int](n=1), pydantic.RootModel[list[int]]([1]), Doubled(1)):
        assert back(value) == value and type(back(value)) is type(value)
    assert back(Doubled(1)) in {Doubled(1)}


def test_a_model_that_holds_an_enums_values_gets_no_members():
    class Model(pydantic.BaseModel, use_enum_values=True):
        size: enum.StrEnum("Size", "small")

    assert type(back(Model(size="small")).size) is str


def test_rebuilding_follows_a_typed_dict():
    Shade = enum.Enum("Shade", "DARK")

    class Options(TypedDict):
        shades: NotRequired[list[Shade]]

    @attrs.define
    class Paint:
        options: Options | None

    assert back(paint := Paint({"shades": [Shade.DARK]})) == paint


def test_a_missing_field_gets_its_default():
    @dataclass
    class Data:
        a: int
        b: list = field(default_factory=list)

    class Named(NamedTuple):
        a: int
        b: int = 2

    @attrs.define
    class Attrs:
        a: int
        b: int = attrs.Factory(lambda self: self.a + 1, takes_self=True)

    class Model(pydantic.BaseModel):
        a: int
        b: list = []

    for cls in (Data, Named, Attrs, Model):
        assert rebuild_objects(Record(cls.__name__, {"a": 1}), {}, cls) == cls(a=1)


def test_any_other_misfit_is_a_record_and_warns_once(ts):
    Shade = enum.Enum("Shade", "DARK")
    gone = Record("Shade", {"name": "PALE", "value": 2})
    ts.out_many([("shade", gone)] * 2)
    with pytest.warns(LindaWarning, match="Shade does not fit.*no member 'PALE'") as caught:
        assert [ts.in_("shade", Shade)[1] for _ in range(2)] == [gone, gone]
    assert [each.filename for each in caught] == [__file__]


def test_a_registered_class_is_a_record(ts):
    class Money:
        def __init__(self, cents):
            self.cents = cents

    register_record(Money, vars, lambda fields: Money(**fields))
    ts.out("price", Money(5))
    assert ts.rd("price", ANY)[1] == Record("Money", {"cents": 5})
    assert type(ts.rd("price", formal("m", Money), where="m.cents == 5").m) is Money
    with pytest.raises(InvalidValue, match="int is a value already"):
        register_record(int, vars, int)


def test_a_class_is_not_taken_for_a_built_in_record(ts):
    ts.out_many([("file", Record("Path", {"path": "a"})), ("file", Path("a"))])
    assert [each[1] for each in ts.rd_many("file", Path)] == [Path("a")]
    assert type(rebuild_objects(Record("Path", {"path": "a"}), {"Path": Path})) is Record
    with pytest.raises(InvalidValue, match="no class may be called linda_path"):
        ts.out(NamedTuple("linda_path", [("path", str)])("a"), 1)


def test_frames_keep_their_types_and_labels(libraries):
    pandas, polars, _ = libraries
    days = pandas.date_range("2000-01-01", periods=2, tz="UTC")
    columns = {"o": pandas.Series(["a", None], dtype=object), "l": [[1], []], "c": pandas.Categorical(["x", "y"])}
    for frame in (pandas.DataFrame(columns), pandas.DataFrame([[1, 2.0], [3, 4.0]], index=days), pandas.DataFrame()):
        pandas.testing.assert_frame_equal(back(frame), frame, check_index_type=len(frame) > 0, check_column_type=False)
    for series in (pandas.Series([1, None], dtype="Int64"), pandas.Series([1, 2], days, name=("a", 1))):
        pandas.testing.assert_series_equal(back(series), series)
    for value in (polars.DataFrame({"c": polars.Series(["x"], dtype=polars.Categorical)}), polars.Series([None])):
        assert back(value).equals(value)
    with pytest.raises(InvalidValue, match="DataFrame cannot be stored"):
        canonical(pandas.DataFrame({"mixed": [1, "a"]}))


def test_without_pyarrow_a_frame_is_refused_and_read_as_a_record(libraries, monkeypatch):
    frame = libraries[0].DataFrame({"a": [1]})
    record = canonical(frame)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InvalidValue, match=r"linda-space\[frames\]"):
        canonical(frame)
    assert rebuild_objects(record, {}) == record


@pytest.mark.parametrize("kind", ["linda_pandas_frame", "linda_polars_frame"])
def test_a_damaged_frame_is_an_error_for_its_reader_alone(libraries, ts, kind):
    arrow = libraries[2]

    def stream(column, **options):
        table, sink = arrow.table({"a": column}), arrow.BufferOutputStream()
        with arrow.ipc.new_stream(sink, table.schema, options=arrow.ipc.IpcWriteOptions(**options)) as writer:
            writer.write_table(table)
        return sink.getvalue().to_pybytes()

    good = stream(["text"])
    vast = stream(arrow.Array.from_buffers(arrow.null(), 2**30, [None]))
    for data in (None, b"", good[:-20], good.replace(b"text", b"\xff" * 4), stream([0], compression="zstd"), vast):
        ts.out("frame", Record(kind, {"arrow": data}))
        with pytest.raises(InvalidValue, match="DataFrame is damaged"):
            ts.in_("frame", ANY)
    ts.out("frame", Record(kind, {"arrow": good}))
    assert list(ts.in_("frame", ANY)[1]["a"]) == ["text"]


def test_a_damaged_record_costs_a_claim_its_attempts_and_blocks_nothing(ts):
    ts.out_many([("at", Record("linda_time", {"hour": 99})), ("at", time(1))])
    with pytest.raises(InvalidValue, match="damaged"):
        ts.rd_many("at", ANY)
    with pytest.raises(InvalidValue, match="damaged"):
        ts.claim("at", ANY, attempts=2)
    handled = []
    for claim in ts.claims("at", ANY, attempts=2, on_error="log", until_empty=True):
        with claim:
            handled.append(claim.match[1])
    assert handled == [time(1)] and ts.count("at", ANY, state="any") == 0


def test_in_many_gets_past_a_damaged_record(ts, caplog):
    damaged = "at", Record("linda_time", {"hour": 99})
    ts.out_many([damaged, ("at", time(1)), damaged, ("at", time(2))])
    with pytest.raises(InvalidValue, match="damaged"):
        ts.in_many("at", ANY, limit=1)
    assert ts.in_many("at", ANY) == [("at", time(1)), ("at", time(2))]
    assert "linda_time is damaged" in caplog.text and ts.count(..., state="any") == 0


def test_a_damaged_report_of_progress_does_not_spoil_the_list_of_evals(ts):
    with ts.evaluators(1, threads=True):
        ts.submit(lambda: (current_job().report(Record("linda_time", {})), current_job().space.rd("go")))
        until(lambda: ts.evals()[0]["progress"] == Record("linda_time", {}))
        ts.out("go")


async def test_an_asyncio_take_removes_a_damaged_record(server, name):
    async with aio.connect(server.url) as client:
        ts = client.space(name)
        await ts.out("at", Record("linda_path", {"path": 1}))
        with pytest.raises(InvalidValue, match="damaged"):
            await ts.in_("at", ANY)
        assert await ts.count("at", ANY, state="any") == 0


def test_the_shell_shows_built_in_records_as_they_are(ts, server, name):
    ts.out("at", Path("a"), Record("linda_time", {}))
    shell = require("linda-shell"), "--url", server.url, "--space", name, "-c", "ls"
    shown = subprocess.run(shell, capture_output=True, text=True, check=True).stdout
    assert shown == '("at", Record("linda_path", {"path": "a"}), Record("linda_time", {}))\n'


def test_a_subscription_outlives_a_damaged_record(ts):
    heard = queue.Queue()
    with ts.subscribe("at", ANY, callback=heard.put), ts.subscribe("at", ANY) as pulled:
        ts.out_many([("at", Record("linda_time", {"hour": 99})), ("at", time(1))])
        assert heard.get(timeout=PATIENCE)[1] == time(1)
        with pytest.raises(InvalidValue, match="linda_time is damaged"):
            next(iter(pulled))
        assert next(iter(pulled))[1] == time(1)


def test_importing_the_client_loads_none_of_the_libraries():
    loaded = "{'attr', 'pandas', 'polars', 'pyarrow', 'pydantic'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", f"import sys, linda_client; sys.exit({loaded} or None)"], check=True)


def test_guards_read_dates_and_times_with_and_without_an_index(ts):
    ts.out_many([("due", date(1990 + n % 20, 3, 1), n) for n in range(2000)])
    ts.out_many([("at", datetime(2000, 3, 1, 9, 30)), ("at", time(9, 30))])
    today = date(2000, 3, 1)
    for _ in range(5):
        assert ts.count("due", formal("d", date), int, where=lambda d: d.year == 2000) == 100
    assert ts.count("at", formal("t"), where="t.hour == 9 and t.minute == 30 and t.second == 0") == 2
    assert ts.count("at", formal("t"), where=lambda t: t.weekday() == today.weekday()) == 1
    assert ts.count("at", formal("t", time), where="t < noon", params={"noon": time(12)}) == 1


def test_filters_see_a_records_fields(ts):
    ts.out_many([("quote", Record("Quote", {"price": price})) for price in (5.0, 50.0)])
    assert [ts.count("quote", ANY, where=each) for each in (selector("price < 10"), siena("float price < 10"))] == [
        1,
        1,
    ]


@pytest.mark.parametrize(
    ("kind", "guard", "cause"),
    [
        (int, "x == '1'", "int and str are never equal"),
        (str, "x != '' and x > 1", "str and int have no order"),
        (date, "x.hour == 1", "date has no member 'hour'"),
        (date, "x < datetime(2000, 1, 1)", "date and datetime have no order"),
        (int, "x.startswith('a')", "`startswith` cannot take int"),
        (int, "x", "int is neither true nor false"),
        (int, "x == 1.0", None),
        (int, "x == '1' or x == 1", None),
        (int, "not x == '1'", None),
        (int | None, "x is None", None),
        (dict, "x.a == 1", None),
    ],
)
def test_a_guard_that_types_make_false_warns_once(ts, kind, guard, cause):
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(2):
            ts.count("never", formal("x", kind), where=guard)
    assert [str(each.message).rpartition(": ")[2] for each in caught] == ([cause] if cause else [])


def test_a_sinks_guard_may_read_a_path_or_a_frozen_model(server, name):
    class Limit(pydantic.BaseModel, frozen=True):
        most: int

    class Watcher(Sink):
        file, limit = Path("a"), Limit(most=5)

        @on(name, when=lambda self, file, size: file == self.file and size < self.limit.most, pull=True)
        def changed(self, file: Path, size: int):
            return file, size

    with connect(server.url) as client:
        client.attach(watcher := Watcher())
        client.space(name).out_many([("changed", Path(file), size) for file, size in (("b", 1), ("a", 9), ("a", 2))])
        assert watcher.next("changed", PATIENCE) == (Path("a"), 2)
