import json
import sys

import pytest

from linda.wire.operations import OPERATIONS
from linda_client import connect
from tests.docs.pages import blocks, read
from tests.js.crossing import crossing
from tests.rig import jobs
from tests.rig.programs import ROOT, Process


def test_the_cases_pass(node, serve):
    server = serve("--token", "a-secret-for-node")
    env = {"LINDA_URL": server.url, "LINDA_TOKEN": "a-secret-for-node"}
    with Process(node, "--test-reporter=tap", ROOT / "tests/js/behaviour.test.mjs", env=env) as process:
        report = []
        while not (line := process.line()).startswith("# fail"):
            report.append(line)
        assert line == "# fail 0", "\n".join(report)
        assert "# pass 0" not in report
        process.output()
    assert "Traceback" not in server.stderr


def test_the_facts_about_operations_are_the_servers(node):
    source = f"""
        import * as facts from {json.dumps((ROOT / "clients/js/src/facts.js").as_uri())};
        console.log(JSON.stringify(facts, (_, value) => (value instanceof Set ? [...value].sort() : value)));
    """
    with Process(node, "--input-type=module", "--eval", source) as process:
        assert json.loads(process.line()) == {
            fact: sorted(op for op, facts in OPERATIONS.items() if getattr(facts, fact))
            for fact in ("local", "remembered", "waits")
        }


@pytest.mark.parametrize("crowd", [0, 2000])
def test_values_cross_languages_exactly(javascript, server, name, crowd):
    with connect(server.url) as client, crossing(client.space(name), crowd):
        javascript(f"await withSpace({{ url: process.env.LINDA_URL }}, '{name}', fourOnes)", server.url).output()


def test_the_samples_in_the_manual_run(node, serve):
    source = "\n".join(
        line for block in blocks(read("docs/javascript.md")) if block.language == "js" for line in block.lines
    )
    source = source.replace('"linda-client"', json.dumps((ROOT / "clients/js/src/index.js").as_uri()))
    assert "assert" in source
    with Process(node, "--input-type=module", "--eval", source, env={"LINDA_URL": serve().url}) as process:
        process.output()
        assert process.stderr == ""


@pytest.mark.usefixtures("node")
def test_a_javascript_worker_serves_a_python_producer():
    with Process(sys.executable, ROOT / "examples/two_languages.py") as process:
        assert process.output() == [
            "1234.5 in de-DE: 1.234,50",
            "1234567.0 in en-IN: 12,34,567.00",
            "1.0 in not a locale failed: RangeError: Incorrect locale information provided",
        ]


def test_a_python_worker_runs_javascripts_jobs(javascript, server, name):
    source = f"""
        const client = await connect();
        const space = client.space("{name}");
        const submit = (name, ...rest) => space.submit(`{jobs.__name__}:${{name}}`, ...rest);
        same(await (await submit("scale", [[1.5]], {{ kwargs: {{ by: 2 }}, timeLimit: 30 }})).result(), [1.5, 1.5]);

        const slow = await submit("halfway");
        for await (const {{ state, progress }} of slow.updates())
          if (state === "running" && progress) await space.out(["go", progress]);
        same(await slow.result(), {{ done: 0.5 }});

        const failing = await submit("needs_a_tuple", [], {{ attempts: 2, retryOn: "OSError" }});
        const error = await failing.result().catch((error) => error);
        same([error.name, error.traceback.includes("not mended")], ["EvalError", true]);
        same((await failing.status()).attempt, 2);
        console.log(error.type);
        await space.out(["mended"]);
        same([await failing.retry(), await failing.result()], [true, "well"]);
        await client.close();
    """
    with jobs.worker(server, name):
        assert javascript(source, server.url).output()[0].endswith("ConnectionResetError")
