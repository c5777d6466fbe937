import json
import subprocess
import sys

import pytest

from benchmarks.catalogue import BENCHMARKS
from tests.rig.programs import ROOT, require


def command(*arguments):
    words = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True)


@pytest.fixture
def quick(tmp_path):
    """Run one benchmark, and give what was printed and its entry in the JSON."""

    def run(name):
        results = tmp_path / "results.json"
        ran = command(name, "--quick", "--json", results, "--folder", tmp_path)
        assert (ran.returncode, ran.stderr) == (0, ""), ran.stdout
        assert list(tmp_path.iterdir()) == [results]
        (entry,) = json.loads(results.read_text())["benchmarks"]
        return ran.stdout, entry

    return run


@pytest.mark.parametrize("declared", BENCHMARKS, ids=lambda declared: declared.name)
def test_each_benchmark_does_its_work(quick, declared):
    names = [contestant.name for contestant in declared.contestants]
    if "Redis" in names:
        require("redis-server")
    printed, entry = quick(declared.name)
    assert entry["status"] == "measured", entry["reason"]
    assert [contestant["name"] for contestant in entry["contestants"]] == names
    for contestant in entry["contestants"]:
        assert 0 < contestant["lowest"] <= contestant["median"] <= contestant["highest"]
        assert contestant["name"] in printed
    assert f"target: {declared.target}" in printed or declared.target is None


def test_a_missing_peer_is_named(quick, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    printed, entry = quick("pairs.one-caller")
    assert "skipped: redis-server is not installed" in printed
    assert (entry["status"], entry["score"]) == ("skipped", None)


def test_a_topic_stands_for_its_benchmarks():
    listed = command("--list", "pairs", "growth.fifo-in").stdout.splitlines()
    assert [line.split()[0] for line in listed] == [
        "pairs.one-caller",
        "pairs.tasks",
        "pairs.batches",
        "growth.fifo-in",
    ]


def test_an_unknown_name_is_refused_with_the_known_ones():
    ran = command("pears")
    assert ran.returncode == 2
    assert "'pears' is no benchmark" in ran.stderr
    assert "pairs.tasks" in ran.stderr
