"""Fixtures for every test. What they are built from, and `until` and `require`, are in `tests/rig`."""

import os
import signal
import sys
import textwrap
import uuid
from contextlib import ExitStack

import pytest

from tests.rig.http import Routes
from tests.rig.postgres import start_postgres
from tests.rig.programs import ROOT, Process
from tests.rig.servers import Server

# Most of these start processes of their own, at a second or more each. With them `make test` would take ten minutes.
SLOW = (
    *("benchmarks/", "cluster/", "dashboard/", "examples/", "faults/", "js/", "released/", "workers/"),
    *("analysis/corpus/test_running", "analysis/test_scale", "cli/test_tokens", "relay/test_processes"),
    *("server/http/test_evals", "docs/test_endurance", "docs/test_samples"),
    *("store/test_backup", "store/test_refusals", "store/test_size", "typing/test_checkers"),
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.relative_to(ROOT / "tests").as_posix().startswith(SLOW):
            item.add_marker(pytest.mark.slow)


def pytest_configure():
    # A developer's own LINDA_URL must not lead a test to a server that holds real data.
    for variable in [variable for variable in os.environ if variable.startswith("LINDA_")]:
        del os.environ[variable]
    # A shell's background job ignores Ctrl-C, and so would every process that a test starts.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def server(memory_server):
    """A `linda serve` process that tests share. They keep apart by using `name` for their spaces."""
    return memory_server


@pytest.fixture(scope="session")
def memory_server():
    yield from _shared("memory")


@pytest.fixture(scope="session")
def sqlite_server(tmp_path_factory):
    yield from _shared(tmp_path_factory.mktemp("store") / "linda.db")


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as running:
        yield running


@pytest.fixture(scope="session")
def postgres_server(postgres):
    yield from _shared(postgres.new_database())


def _shared(store):
    with Server(store=store) as shared:
        yield shared
        assert "Traceback" not in shared.stderr, shared.stderr


@pytest.fixture
def path(tmp_path):
    """Where a test may have a store of its own."""
    return tmp_path / "linda.db"


@pytest.fixture
def serve():
    """Start a server for this test alone: `serve("--max-fields", 3)`. It may be killed and started again."""
    with ExitStack() as servers:
        yield lambda *options, **settings: servers.enter_context(Server(*options, **settings))


@pytest.fixture
def name():
    """The name of a space that no other test uses."""
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def routes(server, name):
    """The plain HTTP routes of the space `name`."""
    return Routes(server, name)


@pytest.fixture
def script(tmp_path):
    """Start Python source as a script: `script(source, *arguments, env={...})`. It ends with the test."""
    with ExitStack() as processes:

        def start(source, *arguments, env=None):
            path = tmp_path / f"script_{uuid.uuid4().hex[:8]}.py"
            path.write_text(textwrap.dedent(source), encoding="utf-8")
            return processes.enter_context(Process(sys.executable, path, *arguments, env=env))

        yield start
