"""Real code of every style, and much of it. `make soak` sets STDLIB_FILES=all."""

import os
import random
import sys
import sysconfig
from pathlib import Path

import pytest

from linda.analysis.report import analyze
from linda.analysis.valueflow.copies import MOST_COPIES
from linda.analysis.valueflow.files import scripts_in
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.program import Program
from tests.rig.analysis import report_of

# Only a script that uses a space is read for hangs.
USE = b"\nimport linda_client; ts = linda_client.connect().space(); ts.out('job'); ts.in_('job')\n"


@pytest.mark.timeout(1800)
def test_the_standard_library_has_no_findings(tmp_path):
    files = list(scripts_in(Path(sysconfig.get_path("stdlib"))))
    if os.environ.get("STDLIB_FILES") != "all":
        small = [file for file in files if file.stat().st_size < 40_000]
        files = [tmp_path / f"copy_{number}.py" for number in range(25)]  # apart from all that they import
        for copy, file in zip(files, random.Random(0).sample(small, len(files)), strict=True):
            copy.write_bytes(file.read_bytes() + USE)
    report = analyze(files)
    assert report.files == len(files) > 5 * len(report.errors)
    assert report.findings == []


GROWING = {
    "calls": "def f{n}(s): s.in_('k{n}', int); s.out('k{m}', 1); f{m}(s)\n",
    "copies": "def f{n}(s): s.in_('k{n}', int); h{n}(s); h{n}(ts)\nf{n}(client.space('s{n}'))\n"
    "def h{n}(s): s.out('k{n}', 1)\n",
    "instances": "class C{n}:\n def __init__(self, s): self.s = s\n def run(self): self.s.out('k{n}')\n"
    "C{n}(ts).run(); C{n}(client.space('s{n}'))\n",
    "script": "ts.out('k{n}', {n}); m = ts.in_('k{n}', list); len(m[1])\n",
    "locks": "def f{n}():\n with ts.hold('k{n}'), ts.hold('k{m}'): f{m}(); f{m}()\nts.out('k{n}')\n",
    "branches": "m{n} = ts.in_('k{n}', int)\nif m{n}[1] > {n}: x{n} = 1\nfor i in (1, 2): ts.out('k{m}', i)\n",
    "methods": "class C{n}:\n def run(self, s): self.n = s.rd('k{n}', float); C{m}().run(ts); s.out('k{n}', 1)\n",
}


@pytest.mark.timeout(600)  # counting every call is slow
@pytest.mark.parametrize("piece", GROWING.values(), ids=GROWING)
def test_work_is_linear_in_the_size_of_the_code(tmp_path, piece):
    def calls(size):
        count = 0

        def profile(frame, event, argument):
            nonlocal count
            count += 1

        sys.setprofile(profile)
        try:
            report_of(tmp_path, "".join(piece.format(n=n, m=n + 1) for n in range(size)))
        finally:
            sys.setprofile(None)
        return count

    assert calls(160) < 4.6 * calls(40)


def test_calls_that_double_at_each_level_make_a_bounded_number_of_copies(tmp_path):
    levels = "".join(f"def f{n}(s): f{n + 1}(s); f{n + 1}(s)\n" for n in range(30))
    calls = "def f30(s): s.out('k')\nf0(client.space('a')); f0(client.space('b'))\n"
    (file := tmp_path / "script.py").write_text(
        f"import linda_client\nclient = linda_client.connect()\n{levels}{calls}"
    )
    program = Program([file])
    assert len(program.scopes) < len(Flow(program).settle().program.scopes) <= MOST_COPIES * len(program.scopes)
