"""Evals that one version queues, and the other version's worker runs, on today's server."""

import re
import sys
from pathlib import Path

import pytest

from tests.rig.programs import Process, require

PRODUCER = Path(__file__).with_name("producer.py")
# Every public name, and the methods of whatever can be pickled: a pickle names a bound method's function.
PICKLABLE = re.compile(r"^linda_client(?:\.aio)?\.(?:(?:Client|Handle|Sink|Space)\.\w+(?=\()|\w+(?=$|[(:]))", re.M)


@pytest.fixture
def failures(release, serve, tmp_path, monkeypatch):
    """The evals that went wrong. They are stored, and the server is restarted, before the worker starts."""
    monkeypatch.chdir(tmp_path)
    public = PICKLABLE.findall((release.tree / "tests/public.txt").read_text(encoding="utf-8"))

    def run(python, *worker):
        server = serve(store=tmp_path / "linda.db")
        env = {"LINDA_URL": server.url, "PYTHONPATH": ""}
        with Process(python, PRODUCER, "default", *public, env=env) as producer:
            assert producer.line() == "queued"
            server.kill()
            server.start()
            with Process(*worker, "--allow", "math", "--allow-pickle", "--processes", 1, env=env):
                return "\n".join(producer.output())

    return run


def test_todays_worker_runs_the_released_clients_evals(release, failures):
    assert failures(release.python, require("linda-worker")) == ""


def test_the_released_worker_runs_todays_evals(release, failures):
    assert failures(sys.executable, *release.worker) == ""
