"""What users install: built from a copy of the tree with junk in it, and used in new environments far from both."""

import os
import re
import shutil
import subprocess
import sys
import tarfile
import zipfile
from types import SimpleNamespace

import pytest

from linda import __version__
from tests.rig.http import request
from tests.rig.programs import ROOT, Process, require

pytestmark = pytest.mark.timeout(600)

PACKAGES = ["linda/", "clients/python/", "clients/shell/"]
JUNK = [
    "linda.db",
    "notes.txt",
    "examples/linda.db-wal",
    "linda/copy.db",
    "linda/copy.db.lock",
    "linda/.env",
    "linda/__pycache__/errors.pyc",
    "linda/server/http/assets/node_modules/left/index.js",
    "clients/js/node_modules/left/index.js",
]
APART = {"PYTHONPATH": ""}


def run(*command, cwd, **env):
    words = [str(word) for word in command]
    done = subprocess.run(words, cwd=cwd, env=os.environ | APART | env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def files():
    listed = run(require("git"), "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def clone(files, tmp_path_factory):
    clone = tmp_path_factory.mktemp("clone")
    for name in files + JUNK:
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
    for name in files:
        shutil.copy(ROOT / name, clone / name)
    git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy the tree"]):
        run(*git, *words, cwd=clone)
    for name in JUNK:
        (clone / name).write_text("junk")
    return clone


@pytest.fixture(scope="module")
def built(clone, tmp_path_factory):
    """`build` makes the wheel from the sdist."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, clone, cwd=folder)
    return SimpleNamespace(sdist=next(folder.glob("*.tar.gz")), wheel=next(folder.glob("*.whl")))


@pytest.fixture(scope="module", params=["wheel", "git"])
def scripts(request, clone, tmp_path_factory):
    """The folder of an installation's programs."""
    source = request.getfixturevalue("built").wheel if request.param == "wheel" else f"git+{clone.as_uri()}"
    home = tmp_path_factory.mktemp("environment")
    scripts = home / ("Scripts" if sys.platform == "win32" else "bin")
    run(sys.executable, "-m", "venv", home, cwd=home)
    run(scripts / "python", "-m", "pip", "install", "--no-compile", source, cwd=home)
    return scripts


@pytest.fixture
def installed_server(scripts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Process(scripts / "linda", "serve", "--port", 0, env=APART) as process:
        url = process.line().removeprefix("listening on ")
        yield SimpleNamespace(url=url, port=int(url.rpartition(":")[2]))
        assert "Traceback" not in process.stderr


def test_the_distribution_has_its_name_and_oldest_python(built):
    with zipfile.ZipFile(built.wheel) as wheel:
        metadata = wheel.read(f"linda_space-{__version__}.dist-info/METADATA").decode().splitlines()
    assert {"Name: linda-space", "Requires-Python: >=3.11"} <= set(metadata)


def test_the_wheel_has_the_packages_and_nothing_else(built, files):
    with zipfile.ZipFile(built.wheel) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert names == {re.sub(r"^clients/\w+/", "", name) for name in files if name.startswith(tuple(PACKAGES))}


def test_the_sdist_has_the_project_and_no_junk(built, files):
    with tarfile.open(built.sdist) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names - set(files) == {"PKG-INFO"}
    assert {name for name in files if not re.search(r"(^|/)\.", name)} <= names


def test_each_command_gives_its_version(scripts, tmp_path):
    for command in ("linda", "linda-shell", "linda-worker"):
        assert run(scripts / command, "--version", cwd=tmp_path) == f"{command}, version {__version__}\n"


def test_it_serves_the_shell_an_example_and_metrics(scripts, installed_server, tmp_path):
    url = installed_server.url
    assert run(scripts / "linda-shell", "-c", 'out("n", 1); in("n", ?n)', cwd=tmp_path, LINDA_URL=url) == '("n", 1)\n'
    example = shutil.copy(ROOT / "examples/primes.py", tmp_path)
    said = run(scripts / "python", example, 1000, cwd=tmp_path, LINDA_URL=url)
    assert said == "primes below 1,000: 168, the largest 997\n"
    assert b'linda_taken_total{space="default"} 1' in request(installed_server, "GET", "/metrics").data


def test_it_serves_the_dashboard(installed_server):
    page = request(installed_server, "GET", "/")
    assert (page.status, page.media) == (200, "text/html")
    wanted = re.findall(r'"[./]*(assets/[^"]+)"', page.data.decode())
    assert wanted
    assert [path for path in wanted if request(installed_server, "GET", f"/{path}").status != 200] == []


def test_pytest_finds_the_fixture(scripts, tmp_path):
    run(scripts / "python", "-m", "pip", "install", "--no-compile", "pytest", cwd=tmp_path)
    sample = re.search(r"```python\n(.*?)```", (ROOT / "docs/testing.md").read_text(encoding="utf-8"), re.DOTALL)[1]
    (tmp_path / "test_theirs.py").write_text(sample)
    assert "1 passed" in run(scripts / "pytest", "-W", "error", cwd=tmp_path)
