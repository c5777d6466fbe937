import subprocess

import pytest

from linda_client import connect
from tests.rig.programs import require
from tests.rig.waiting import PATIENCE


@pytest.fixture
def space(server, name):
    with connect(server.url) as client:
        yield client.space(name)


@pytest.fixture
def command(server, name):
    """The words that start the shell in the test's space."""
    return [require("linda-shell"), "--url", server.url, "--space", name]


@pytest.fixture
def shell(command):
    """Run the shell to its end, giving its status, stdout and stderr."""

    def run(*arguments, stdin=b"", env=None):
        done = subprocess.run([*command, *arguments], input=stdin, capture_output=True, timeout=PATIENCE, env=env)
        return done.returncode, done.stdout.decode().splitlines(), done.stderr.decode().splitlines()

    return run
