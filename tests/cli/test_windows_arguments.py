"""On Windows, where no shell does it, click expands globs, variables and `~` in arguments. Here click is told so."""

import os
import sys
from importlib.metadata import entry_points
from types import SimpleNamespace

import click.core
import pytest

from tests.rig.tokens import linda_token


@pytest.fixture
def run(monkeypatch, tmp_path, capsys):
    """Run a command in a folder that holds `pages.py`, and give its status and all that it printed."""
    (tmp_path / "pages.py").write_text("ts.out('page')\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))

    def run(program, *arguments):
        monkeypatch.setattr(sys, "argv", [program, *arguments])
        with pytest.raises(SystemExit) as end:
            entry_points(group="console_scripts")[program].load()()
        return end.value.code, "".join(capsys.readouterr())

    return run


def test_a_rights_glob_is_not_matched_against_files(run, path):
    assert run("linda", "token", "create", "crawler", "--write", "pages*", "--store", str(path))[0] == 0
    assert "pages*" in linda_token(path, "list")


def test_a_glob_is_no_name_of_a_workers_space(run, server):
    status, said = run("linda-worker", "--url", server.url, "--allow", "no-module", "--space", "pages*")
    assert status == 2 and "pages*" in said


def test_a_statement_keeps_its_text(run, server, name):
    statements = 'out("$HOME"); in(?text)'
    assert run("linda-shell", "--url", server.url, "--space", name, "-c", statements) == (0, '("$HOME")\n')


def test_the_files_to_analyze_may_be_a_glob(run):
    assert run("linda", "analyze", "pag*.py") == run("linda", "analyze", "pages.py")


def test_a_path_may_begin_at_home(run, server, path, tmp_path):
    linda_token(path, "create", "reader", "--read", "s")
    assert run("linda", "backup", "--store", "~/linda.db", "~/copy.db")[0] == 0
    assert (tmp_path / "copy.db").exists()
    (tmp_path / "empty.linda").touch()
    assert run("linda-shell", "--url", server.url, "~/empty.linda") == (0, "")
