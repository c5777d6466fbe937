import json
import os
import textwrap
from contextlib import ExitStack

import pytest

from tests.rig.programs import ROOT, Process, require

PRELUDE = f"""
import {{ ANY, REST, connect, formal }} from {json.dumps((ROOT / "clients/js/src/index.js").as_uri())};
import {{ fourOnes, outcome, same, withSpace }} from {json.dumps((ROOT / "tests/js/cases.mjs").as_uri())};
const told = () => new Promise((resolve) => {{ process.stdin.ref(); process.stdin.once("data", resolve); }})
    .then(() => process.stdin.unref());
setTimeout(() => process.exit(9), 30_000).unref();
"""


@pytest.fixture(scope="session")
def node():
    program = require("node")
    if not (ROOT / "clients/js/node_modules/cborg").exists():
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("the JavaScript client's packages are not installed: run npm ci in clients/js")
    return program


@pytest.fixture
def javascript(node):
    """Start a module under Node: `javascript(source, url)`. In it, `await told()` waits for a `tell`."""
    with ExitStack() as processes:

        def start(source, url):
            command = (node, "--input-type=module", "--eval", PRELUDE + textwrap.dedent(source))
            return processes.enter_context(Process(*command, env={"LINDA_URL": url}))

        yield start
