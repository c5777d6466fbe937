import json
import subprocess
import sys

import pytest

from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness.postgres import programs
from tests.rig.programs import ROOT, missing, require

PROGRAMS = {
    "Redis": "redis-server",
    "Dramatiq": "redis-server",
    "Celery": "redis-server",
    "NATS": "nats-server",
    "JetStream": "nats-server",
    "Rinda": "ruby",
}


def command(*arguments):
    words = [sys.executable, "-m", "benchmarks", *map(str, arguments)]
    return subprocess.run(words, cwd=ROOT, capture_output=True, text=True)


def run_quickly(folder, *names):
    """Gives what was printed for each benchmark, and its entry in the JSON."""
    results = folder / "results.json"
    ran = command(*names, "--quick", "--json", results, "--folder", folder)
    assert ran.stderr == ""
    assert list(folder.iterdir()) == [results]
    entries = json.loads(results.read_text())["benchmarks"]
    assert ran.returncode == any(entry["status"] == "failed" for entry in entries)
    tables = ran.stdout.split("\n\n")[1:-1]
    return {entry["name"]: (table, entry) for table, entry in zip(tables, entries, strict=True)}


@pytest.fixture(scope="module")
def whole_run(tmp_path_factory):
    """One command runs them all, so that a benchmark adds only its own work to these tests."""
    return run_quickly(tmp_path_factory.mktemp("benchmarks"))


@pytest.mark.timeout(1800)  # the first waits for them all
@pytest.mark.parametrize("declared", BENCHMARKS, ids=lambda declared: declared.name)
def test_each_benchmark_does_its_work(whole_run, declared):
    names = [contestant.name for contestant in declared.contestants]
    for peer in PROGRAMS.keys() & names:
        require(PROGRAMS[peer])
    if "cluster" in declared.name and programs() is None:
        missing("PostgreSQL")
    printed, entry = whole_run[declared.name]
    assert entry["status"] == "measured", entry["reason"]
    assert [contestant["name"] for contestant in entry["contestants"]] == names
    for contestant in entry["contestants"]:
        assert contestant["lowest"] <= contestant["median"] <= contestant["highest"]
        assert contestant["lowest"] > 0 or contestant["unit"] in ("leases", "bytes/tuple")  # which may well be none
        assert contestant["name"] in printed


def test_a_missing_peer_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    printed, entry = run_quickly(tmp_path, "pairs.one-caller")["pairs.one-caller"]
    assert "skipped: redis-server is not installed" in printed
    assert (entry["status"], entry["score"]) == ("skipped", None)


def test_a_topic_stands_for_its_benchmarks():
    listed = command("--list", "pairs", "growth.fifo-in").stdout.splitlines()
    assert [line.split()[0] for line in listed] == [
        "pairs.one-caller",
        "pairs.tasks",
        "pairs.batches",
        "pairs.documents",
        "growth.fifo-in",
    ]


def test_an_unknown_name_is_refused_with_the_known_ones():
    ran = command("pears")
    assert ran.returncode == 2
    assert "'pears' is no benchmark" in ran.stderr
    assert "pairs.tasks" in ran.stderr
