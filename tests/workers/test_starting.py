"""A worker that could not do its job says why in one line, and takes nothing."""

import pytest


def refusal(process):
    assert process.output(status=2) == []
    assert "Traceback" not in process.stderr
    return process.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("allow", "options", "cause"),
    [
        ([], [], "give --allow MODULE, or --allow-pickle"),
        ([""], [], "--allow takes a module's name"),
        (["app/tasks.py"], [], "--allow takes a module's name"),
        (["jobs", "absent"], [], "No module named 'absent'"),
        (["jobs"], ["--space", "no spaces"], "'no spaces'"),
        (["jobs"], ["--processes", 0], "--processes"),
        (["jobs"], ["--grace", -1], "grace must be"),
        (["jobs"], ["--setup", "jobs:absent"], "--setup jobs:absent has failed: AttributeError"),
        (["jobs"], ["--around", "jobs:pid"], "--around jobs:pid cannot be used: it must give a context manager"),
    ],
)
def test_bad_options_are_refused(worker, allow, options, cause):
    assert cause in refusal(worker(*options, allow=allow))


@pytest.mark.parametrize(
    ("source", "cause"),
    [("1 / 0", "ZeroDivisionError"), ("raise SystemExit", "SystemExit"), ("import os; os._exit(7)", "status 7")],
)
def test_a_module_whose_import_fails_is_refused(worker, tmp_path, monkeypatch, source, cause):
    (tmp_path / "broken.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    line = refusal(worker(allow=["broken"]))
    assert "broken cannot be imported" in line
    assert cause in line


def test_with_no_server_it_says_how_to_start_one(worker, serve):
    server = serve()
    server.kill()
    line = refusal(worker("--url", server.url))
    assert f"no Linda server answers at {server.url}" in line
    assert "linda serve" in line
