"""Every page's samples run against a new server. A page needs no entry here.

- Its `python` blocks run in order as one program, which must end well and write nothing to standard error. They show
  results with `assert`. If they take names or tuples for granted, `context/<page>.py` provides those.
- Its `curl` and `linda-shell -c` commands run in order, and must print what the page shows, where `...` stands for
  any text. They share no tuples with the Python.

The default address in a sample becomes that of the test's server.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, commands, program, read
from tests.rig.programs import Process, require, unix_only
from tests.rig.waiting import PATIENCE

CONTEXTS = Path(__file__).parent / "context"
DEFAULT_ADDRESS = re.compile(r"(127\.0\.0\.1|localhost):7411")
RUNNABLE = re.compile(r"\bcurl |^linda-shell .*-c ")


def runnable(text):
    return [command for command in commands(text) if RUNNABLE.search(command.text)]


def each_page_with(samples):
    return pytest.mark.parametrize("page", [page for page in PAGES if samples(read(page))], ids=lambda page: page.name)


def aimed(text, server):
    return DEFAULT_ADDRESS.sub(f"127.0.0.1:{server.port}", text)


def whole_program(page):
    """The page's Python, with the import of its context on the line of its title."""
    context = f"from tests.docs.context.{page.stem} import *" if (CONTEXTS / f"{page.stem}.py").exists() else ""
    return context + program(read(page))


def run_python(source, path, server):
    path.write_text(aimed(source, server), encoding="utf-8")
    with Process(sys.executable, path, env={"LINDA_URL": server.url}) as process:
        process.output()
        assert process.stderr == ""


def run_command(command, folder, server):
    text = aimed(command.text, server)
    assert "curl " not in text or server.url in text, f"line {command.line} must use the default address"
    path = os.pathsep.join([*(str(Path(require(tool)).parent) for tool in ("linda-shell", "curl")), os.environ["PATH"]])
    env = os.environ | {"LINDA_URL": server.url, "PATH": path, "no_proxy": "127.0.0.1"}
    if command.output is None:  # with no output to compare, only the status can show a refusal
        text = f'curl() {{ command curl --fail "$@"; }}\n{text}'
    done = subprocess.run(text, shell=True, cwd=folder, env=env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 0, f"line {command.line} failed: {done.stderr}"
    if command.output is not None:
        shown = ".*".join(map(re.escape, aimed(command.output, server).strip().split("...")))
        assert re.fullmatch(shown, done.stdout.strip(), re.DOTALL), f"line {command.line} printed {done.stdout}"


@each_page_with(program)
def test_python_samples_run(page, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python(whole_program(page), tmp_path / f"{page.stem}_md.py", serve())


@unix_only
@each_page_with(runnable)
def test_commands_print_what_the_page_shows(page, serve, tmp_path):
    server = serve()
    for command in runnable(read(page)):
        run_command(command, tmp_path, server)


def test_the_tutorial_can_be_run_again_on_one_server(serve, tmp_path):
    server = serve()
    for _ in range(2):
        run_python(program(read("docs/tutorial.md")), tmp_path / "tour.py", server)


def test_the_tests_on_the_testing_page_pass(tmp_path, monkeypatch):
    """As a program, that page only defines them."""
    monkeypatch.chdir(tmp_path)
    source = program(read("docs/testing.md"))
    Path("test_jobs.py").write_text(source, encoding="utf-8")
    with Process(sys.executable, "-m", "pytest", "-q", "test_jobs.py") as process:
        assert process.output()[-1].startswith(f"{source.count('def test_')} passed in ")


def test_a_wrong_python_sample_fails_at_its_line(server, tmp_path):
    page = "# Title\n\n```python\nn = 1\n```\n\n```python\nassert n == 2\n```\n"
    with pytest.raises(AssertionError, match="line 8"):
        run_python(program(page), tmp_path / "page.py", server)


@unix_only
@pytest.mark.parametrize(
    "page",
    [
        '```console\n$ curl -s \\\n  http://127.0.0.1:7411/healthz\n{"status": "poorly"}\n```',
        "```sh\ncurl -s http://127.0.0.1:7411/nowhere\n```",
    ],
    ids=["output", "status"],
)
def test_a_wrong_command_fails_at_its_line(page, server, tmp_path):
    (command,) = runnable(page)
    with pytest.raises(AssertionError, match=r"line 2 (printed|failed)"):
        run_command(command, tmp_path, server)
