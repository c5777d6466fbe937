import json
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from benchmarks.chart import main
from benchmarks.harness.benchmark import Benchmark
from benchmarks.harness.contest import Result
from benchmarks.harness.report import document
from benchmarks.harness.stage import FULL


def result(title, ratio):
    return Result(Benchmark("a.b", title, "things/s", []), "measured", {"us": [ratio], "them": [1]}, ratio)


def chart(folder, text):
    (folder / "run.json").write_text(text)
    return CliRunner().invoke(main, [str(folder / "run.json"), str(folder / "run.svg")])


def test_a_loss_reaches_as_far_left_as_the_same_gain_reaches_right(tmp_path):
    skipped = Result(Benchmark("a.c", "absent", "things/s", []), "skipped", reason="ruby is not installed")
    results = [result("<gain> & more", 4), result("loss", 0.25), skipped]
    assert chart(tmp_path, json.dumps(document(results, FULL))).exit_code == 0
    svg = ElementTree.parse(tmp_path / "run.svg")
    bars = [(float(box.get("x")), float(box.get("width"))) for box in svg.findall("{*}rect[@class='bar']")]
    (parity, gain), (start, loss) = bars
    assert (loss, start + loss) == pytest.approx((gain, parity), abs=0.2)
    assert {"<gain> & more", "0.25", "ruby is not installed"} <= {text.text for text in svg.findall("{*}text")}


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"benchmarks": [{}]}'])
def test_another_kind_of_file_is_refused(tmp_path, text):
    ran = chart(tmp_path, text)
    assert ran.exit_code == 1
    assert "is not what `python -m benchmarks --json` writes" in ran.output
    assert not (tmp_path / "run.svg").exists()
