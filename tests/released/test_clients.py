"""The released clients pass their own tests against today's server, which their rig finds on the PATH."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.rig.programs import ROOT, missing, require

pytestmark = pytest.mark.timeout(600)

# Whatever depends on the transport. The rest says the same to the server by every way.
OVER_HTTP = [f"tests/behaviour/test_{subject}.py" for subject in ("claims", "connections", "events_durable", "taking")]


def run(release, *arguments):
    path = os.pathsep.join([str(Path(require("linda")).parent), os.environ["PATH"]])
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "PYTHONPATH"))}
    command = [release.python, *arguments]
    done = subprocess.run(command, cwd=release.tree, env=env | {"PATH": path}, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def passes(release, *arguments):
    report = run(release, "-m", "pytest", "-q", "--tb=short", "-p", "no:linda", *arguments)
    return re.search(r"^\d+ passed, \d+ deselected", report, re.MULTILINE)


def test_the_client_is_the_released_one_and_the_server_is_todays(release):
    source = """if True:
        import linda, linda_client
        from tests.rig.programs import require
        print(linda.__file__, linda_client.__file__, require("linda"), sep="\\n")
    """
    package, client, server = map(Path, run(release, "-c", source).splitlines())
    assert package.is_relative_to(release.tree.parent) and client.is_relative_to(release.tree.parent)
    assert server == Path(require("linda"))
    assert not (release.tree / "linda").exists()


def test_the_sync_client_on_a_websocket(release):
    assert passes(release, "tests/behaviour", "-k", "sync-websocket")


def test_the_asyncio_client_over_http(release):
    assert passes(release, *OVER_HTTP, "-k", "asyncio-http")


def test_the_javascript_client(release):
    require("node")
    if not (packages := ROOT / "clients/js/node_modules").exists():
        missing("clients/js/node_modules")
    shutil.copytree(packages, release.tree / "clients/js/node_modules", symlinks=True)
    assert passes(release, "tests/js/test_node.py", "-k", "test_the_cases_pass")
