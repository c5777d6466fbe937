"""The examples that kill some of their own processes."""

from tests.examples.test_examples import run


def test_the_pipeline_counts_every_word_once_though_its_workers_die():
    lines, stderr = run("pipeline.py", "--lines", 48)
    assert [line.partition(":")[0] for line in lines if "killed" in line] == ["split", "count", "merge"]
    assert any("took over" in line for line in lines)
    assert (lines[-1], stderr) == ("480 words in 48 lines, each counted once", "")


def test_services_leave_the_registry_when_they_die_or_retire(server):
    lines, stderr = run("registry.py", env={"LINDA_URL": server.url})
    assert lines == [
        "at first: east (search), west (search), post (mail)",
        "east was killed: west (search), post (mail)",
        "searches now go to west",
        "post retired: west (search)",
    ]
    assert stderr == ""
