"""mypy and pyright check `samples/` and the Python of every page, as they would a user's program.

Both report an `ignore` that was not needed, so a sample marks with one each line that must be an error.
"""

import json
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.docs.pages import PAGES, read
from tests.docs.test_samples import whole_program
from tests.rig.programs import ROOT, missing, require

SOURCES = [str(ROOT), str(ROOT / "clients/python")]
PYRIGHT = ROOT / "clients/js/node_modules/pyright/index.js"
CONTROL = """\
from linda_client import Space

def add(ts: Space) -> None:
    print(ts.rd("a", str)[1] + 1)
    print(ts.rd("a", int)[1] + 1)  # type: ignore
"""
MYPY = """
[mypy]
mypy_path = {}
explicit_package_bases = true
follow_imports = silent
check_untyped_defs = true
implicit_reexport = false
warn_unused_ignores = true
"""


def mypy(folder):
    if find_spec("mypy") is None:
        missing("mypy")
    (folder / "mypy.ini").write_text(MYPY.format(",".join(SOURCES)), encoding="utf-8")
    output = run(folder, sys.executable, "-m", "mypy", "--cache-dir", ROOT / ".mypy_cache/samples", ".")
    return [(file, int(line), text) for file, line, text in re.findall(r"^(.+?):(\d+): error: (.*)", output, re.M)]


def pyright(folder):
    node = require("node")
    if not PYRIGHT.exists():
        missing("clients/js/node_modules/pyright")
    settings = {"extraPaths": SOURCES, "reportUnnecessaryTypeIgnoreComment": "error"}
    (folder / "pyrightconfig.json").write_text(json.dumps(settings), encoding="utf-8")
    report = json.loads(run(folder, node, PYRIGHT, "--outputjson", "--pythonpath", sys.executable))
    errors = [each for each in report["generalDiagnostics"] if each["severity"] == "error"]
    return [(Path(each["file"]).name, each["range"]["start"]["line"] + 1, each["message"]) for each in errors]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")
    assert done.returncode in (0, 1), done.stdout + done.stderr
    return done.stdout


@pytest.mark.timeout(300)
@pytest.mark.parametrize("checker", [mypy, pyright])
def test_only_the_mistakes_are_errors(checker, tmp_path):
    shutil.copytree(Path(__file__).with_name("samples"), tmp_path, dirs_exist_ok=True)
    for page in PAGES:
        if "```py" in read(page):
            (tmp_path / f"{page.stem}_md.py").write_text(whole_program(page), encoding="utf-8")
    (tmp_path / "control.py").write_text(CONTROL, encoding="utf-8")

    errors = checker(tmp_path)

    assert not [error for error in errors if error[0] != "control.py"], "\n".join(map(str, errors))
    assert {line for _, line, _ in errors} == {4, 5}, "a mistake and a needless `ignore` must both be reported"
