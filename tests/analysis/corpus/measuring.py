"""What the analysis says of a planted program, and what happens when a program runs."""

import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from linda.analysis.report import analyze
from linda_client import embedded
from tests.analysis.corpus.planting.plants import plants
from tests.rig.programs import Process
from tests.rig.waiting import PATIENCE

# No program of the corpus pauses for more than a fifth of this.
QUIET = 0.5


@contextmanager
def saved(source):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "program.py")
        path.write_text(source, encoding="utf-8")
        yield path


def findings(source):
    with saved(source) as path:
        report = analyze([path])
    assert report.errors == []
    return [(finding.line, finding.code) for finding in report.findings]


def misses(code):
    """The plants that get no finding with their code on a right line, each with the findings that it does get."""
    results = [(plant, findings(plant.source)) for plant in plants(code)]
    return [(plant, got) for plant, got in results if not any((line, code) in got for line in plant.lines)]


def hangs(source, stuck):
    """Whether a run comes to rest with at least `stuck` calls waiting in the server, none of which has a timeout."""
    # The program's main thread says when it ends, by a return or an exception. One that does so has not hung.
    runner = "import runpy, sys\ntry: runpy.run_path(sys.argv[1], run_name='__main__')\nfinally: sys.stderr.write(END)"
    command = sys.executable, "-uc", runner.replace("END", repr(end := "<the end>"))
    with saved(source) as path, embedded() as client, Process(*command, path, env={"LINDA_URL": client.url}) as run:
        before, since = None, time.monotonic()
        while end not in run.stderr and time.monotonic() < since + PATIENCE:
            waiters, _ = now = _state(client)
            if now != before:
                before, since = now, time.monotonic()
            elif len(waiters) >= stuck and time.monotonic() > since + QUIET:
                return True
            time.sleep(0.02)
    return False


def _state(client):
    spaces = [client.space(name) for name in client.spaces()]
    waiters = [(each["template"], each["since"]) for ts in spaces for each in ts.waiters() if each["timeout"] is None]
    return waiters, [ts.stats()["taken"] for ts in spaces]
