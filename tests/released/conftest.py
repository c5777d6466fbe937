"""The released commit, taken from git's history, with a Python that imports its code and none of today's."""

import io
import subprocess
import sysconfig
import venv
import zipfile
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.rig.programs import ROOT, require

RELEASED = "0152279d0cfc09a199a46b3c0be53c53e6a5bdd0"

ALONE = {"PYTHONPATH": ""}
"""The environment of a released program, without the path to today's code that the rig gives its processes."""

_PACKAGES = ("linda/", "clients/python/", "clients/shell/")


class Release(NamedTuple):
    python: Path
    tree: Path  # the commit's files, less its Python packages

    @property
    def linda(self):
        return [self.python, "-P", "-m", "linda"]

    @property
    def worker(self):
        return [self.python, "-P", "-c", "from linda_client._worker import main; main()"]


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """The packages are kept out of the tree, since its tests put that on the path of the servers that they start."""
    git = [require("git"), "-C", ROOT]
    if subprocess.run([*git, "cat-file", "-e", RELEASED], capture_output=True).returncode:
        pytest.skip(f"the released commit {RELEASED[:7]} is not in this clone's history; try git fetch --unshallow")
    home = tmp_path_factory.mktemp("release")
    with zipfile.ZipFile(io.BytesIO(subprocess.check_output([*git, "archive", "--format=zip", RELEASED]))) as files:
        for name in files.namelist():
            files.extract(name, home / ("source" if name.startswith(_PACKAGES) else "tree"))
    paths = [home / "source" / folder for folder in ("", "clients/python", "clients/shell")]
    return Release(_python_with(paths, home / "environment"), home / "tree")


@pytest.fixture
def serve_released(release, serve):
    """Like `serve`, for the released server."""
    return partial(serve, command=release.linda, env=ALONE)


def _python_with(paths, home):
    """It borrows this environment's libraries. Their `.pth` files, which lead to today's code, are not read."""
    builder = venv.EnvBuilder(symlinks=sysconfig.get_platform()[:3] != "win")
    builder.create(home)
    lines = [*paths, sysconfig.get_path("purelib"), sysconfig.get_path("platlib")]
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    (libraries / "release.pth").write_text("".join(f"{line}\n" for line in lines))
    return Path(builder.ensure_directories(home).env_exe)
