"""Finding programs and running them."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from tests.rig.waiting import PATIENCE

ROOT = Path(__file__).parents[2]

unix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix signals or fork")


def require(program):
    """The path of a program. If it is missing the test is skipped, except in CI, where a skip would go unseen."""
    path = shutil.which(program, path=sysconfig.get_path("scripts")) or shutil.which(program)
    if path is None:
        missing(program)
    return path


def missing(what):
    give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
    give_up(f"{what} is not installed")


class Process:
    """A child that talks in lines, can import `tests`, and is killed at the end of a `with`."""

    def __init__(self, *command, env=None):
        # A file, because a pipe that nobody reads would fill and stall the child.
        descriptor, log = tempfile.mkstemp(prefix="linda-test-", suffix=".log")
        self._log = Path(log)
        self._child = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
            encoding="utf-8",
            env={**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1", **(env or {})},
        )
        os.close(descriptor)
        self.pid = self._child.pid

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def stderr(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def line(self):
        line = self._child.stdout.readline()
        assert line, f"the process ended with status {self.wait()}:\n{self.stderr}"
        return line.rstrip("\n")

    def output(self, status=0):
        """The remaining lines of a process that must end with `status`."""
        lines = self._child.stdout.read().splitlines()
        assert self.wait() == status, self.stderr
        return lines

    def tell(self, line=""):
        print(line, file=self._child.stdin, flush=True)

    def signal(self, number):
        self._child.send_signal(number)

    def freeze(self):
        self.signal(signal.SIGSTOP)
        os.waitpid(self.pid, os.WUNTRACED)  # its other threads run on for a moment after the signal is sent

    def thaw(self):
        self.signal(signal.SIGCONT)

    def wait(self, timeout=PATIENCE):
        return self._child.wait(timeout)

    def kill(self):
        self._child.kill()
        self._child.wait()

    def close(self):
        self.kill()
        self._child.stdin.close()
        self._child.stdout.close()
        self._log.unlink(missing_ok=True)
