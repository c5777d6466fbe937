import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from linda_client import connect
from tests.rig.programs import Process, require

AS_GROUP_LEADER = sys.executable, "-c", "import os, sys; os.setpgid(0, 0); os.execv(sys.argv[1], sys.argv[1:])"


@pytest.fixture
def client(server):
    with connect(server.url) as client:
        yield client


@pytest.fixture
def ts(client, name):
    return client.space(name)


@pytest.fixture
def dead(client, name):
    return client.space(f"{name}.dead")


@pytest.fixture
def board(client, name):
    """Where jobs say that they have started, and wait to be let go."""
    return client.space(f"{name}-board")


@pytest.fixture
def worker(server, name, monkeypatch):
    """Start a `linda-worker` for the space `name` in this folder, where it finds `jobs`."""
    monkeypatch.chdir(Path(__file__).parent)
    with ExitStack() as workers:

        def start(*options, allow=("jobs",), processes=1, own_group=False, launcher=()):
            allowed = [word for module in allow for word in ("--allow", module)]
            count = ("--processes", processes) if processes else ()
            command = require("linda-worker"), *allowed, "--space", name, *count, *options
            launcher = AS_GROUP_LEADER if own_group else launcher
            return workers.enter_context(Process(*launcher, *command, env={"LINDA_URL": server.url}))

        yield start


@pytest.fixture
def connect_by(server):
    """Make a client with a transport."""
    with ExitStack() as clients:
        yield lambda transport: clients.enter_context(connect(server.url, transport=transport))
