"""Users' own types, on each client and transport. tests/values/test_records.py has the particulars."""

import enum
import sys
from datetime import date, time
from pathlib import Path

import attrs
import pydantic

from linda_client import ANY, Record, call, formal
from tests.rig.events import opened
from tests.rig.waiting import PATIENCE

Fit = enum.Enum("Fit", "CROP")


@attrs.frozen
class Size:
    width: int
    fit: Fit


class Resize(pydantic.BaseModel, arbitrary_types_allowed=True):
    file: Path
    size: Size
    at: time = time(3)


def test_a_model_comes_back_to_the_readers_that_name_its_class(ts):
    job, wanted = Resize(file=Path("cat.png"), size=Size(640, Fit.CROP)), ("job", formal("job", Resize))
    sub = opened(ts.subscribe(*wanted, group="g", by="job.file"))
    ts.out("job", job)
    size = Record("Size", {"width": 640, "fit": Record("Fit", {"name": "CROP", "value": 1})})
    assert ts.rd("job", ANY)[1] == Record("Resize", {"file": Path("cat.png"), "size": size, "at": time(3)})
    assert ts.rdp(*wanted, where="job.size.width < 640") is None
    with ts.claim(*wanted, where="job.size.width <= 1024", by="job.file") as claim:
        assert claim.match.job == sub.next(PATIENCE).job == job


def test_a_guard_reads_each_part_of_a_date(sync_ts):
    sync_ts.out("due", date(2001, 2, 3))
    assert sync_ts.rdp("due", formal("d"), where="[d.year, d.month, d.day, d.weekday()] == [2001, 2, 3, 5]")


def test_nothing_is_imported_to_rebuild_a_result(sync_ts, tmp_path, monkeypatch):
    (tmp_path / "shapes.py").write_text(
        "from typing import NamedTuple\nclass Dot(NamedTuple): x: int\ndef dot() -> Dot: return Dot(1)"
    )
    monkeypatch.syspath_prepend(tmp_path)
    with sync_ts.evaluators(1, threads=True):
        handle = sync_ts.submit(call("shapes:dot"))
        assert type(handle.result(PATIENCE)).__name__ == "Dot"
    del sys.modules["shapes"]
    assert sync_ts.handle(handle.id).result() == Record("Dot", {"x": 1})
    assert "shapes" not in sys.modules


def test_a_call_is_shown_with_the_fields_of_its_records():
    job = Resize(file=Path("cat.png"), size=Size(640, Fit.CROP))
    assert repr(call("images:resize", job)) == f"call(images:resize, {job!r})"
