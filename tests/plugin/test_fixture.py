"""The fixture `linda`, in a pytest of the user's. That it is found unasked is tested with the packages."""

import sys

from tests.rig.programs import Process

THEIRS = """
import os, sys, threading
import pytest

def test_unused_it_imports_nothing():
    assert [name for name in sys.modules if name.startswith(("linda", "aiohttp", "cbor2"))] == []

@pytest.mark.parametrize("again", range(2))
def test_each_test_has_an_empty_server_that_connect_reaches(linda, again):
    from linda_client import connect

    assert os.environ["LINDA_URL"] == linda.url
    assert linda.space().count(...) == 0
    with connect() as other:
        other.space().out("left behind")
    assert linda.space().count(...) == 1

def test_nothing_is_left():
    assert "LINDA_URL" not in os.environ
    assert "linda-server" not in [thread.name for thread in threading.enumerate()]
"""


def test_it_gives_a_fresh_server_and_costs_nothing_unused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "test_theirs.py").write_text(THEIRS)
    alone = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    with Process(sys.executable, "-m", "pytest", "-q", "-p", "pytest_linda", "-W", "error", env=alone) as run:
        assert run.output()[-1].startswith("4 passed")
