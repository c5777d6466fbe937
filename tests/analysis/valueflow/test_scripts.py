"""Scripts as people write them."""

import sys

import pytest

from linda.analysis.report import analyze
from tests.rig.analysis import PRELUDE, report_of

TAKES_A_JOB = [
    'import linda_client as lc\nlc.connect().space("jobs").in_("job", lc.formal("n", int))',
    'from linda_client import connect as c, formal as f\nwith c() as x:\n x.space(name="jobs").in_("job", f("n", int))',
    "from linda_client import aio, formal\nasync def f():\n async with aio.connect() as c:\n"
    '  await c.space("jobs").in_("job", formal("n", int))',
    PRELUDE + 'T = ("job", formal("n", int))\nts.in_(T)',
    PRELUDE + 'T = (formal("n", int),)\nts.in_("job", *T)',
    PRELUDE + 'T = template("job(?n:int)")\nts.in_(T)',
    PRELUDE + 'take = ts.in_\ntake("j" + "ob", formal("n", int))',
    PRELUDE + 'def f(space, t): space.in_(t)\nf(t=("job", formal("n", int)), space=ts)',
    PRELUDE + 'def f(name="jobs"): return client.space(name)\nf().in_("job", formal("n", int))',
    PRELUDE + "class W:\n def __init__(self, s): self.s = s\n @property\n def space(self): return self.s\n"
    'class V(W):\n LABEL = "job"\n def run(self): self.space.in_(self.LABEL, formal("n", int))\nV(ts).run()',
    PRELUDE + "from dataclasses import dataclass\n@dataclass\nclass W:\n s: Space\n"
    ' def run(self): self.s.in_("job", formal("n", int))\nW(ts).run()',
    PRELUDE + 'import threading\ndef f(s): s.in_("job", formal("n", int))\nthreading.Thread(target=f, args=(ts,))',
    PRELUDE + 'import retry\n@retry.often(3)\ndef f(s): s.in_("job", formal("n", int))\nf(ts)',
    PRELUDE + 'with client.transaction() as tx: tx.space("jobs").in_("job", formal("n", int))',
    PRELUDE + 's = client.space("other")\ns = client.space("jobs")\ns.in_("job", formal("n", int))',
    PRELUDE + 'def f():\n global s\n s = ts\ndef g(): s.in_("job", formal("n", int))',
    PRELUDE + 'import names\nfrom names import *\nopened(client).in_(names.JOB, formal("n", int))',
]
NAMES = 'JOB = "job"\ndef opened(client): return client.space(f"{JOB}s")'


@pytest.mark.parametrize("source", TAKES_A_JOB)
def test_every_spelling_reads_the_same(tmp_path, source):
    (only,) = report_of(tmp_path, source, prelude="", names=NAMES).templates
    assert (only.op, only.kind, only.template) == ("in_", "jobs/job", '("job", ?n:int)')


def test_fields_are_classified(tmp_path):
    source = """
        LIMIT = 3
        def f(n):
            ts.in_("job", n, list)
            ts.rd(template("('job', n + 1, [?a, 1], 2.5)", n=n))
            ts.rd("job", LIMIT, int | None, ...)
        f(1)
    """
    assert [(each.template, each.fields) for each in report_of(tmp_path, source).templates] == [
        ('("job", n, ?list)', ["constant", "parametric", "formal"]),
        ('("job", n + 1, ?list, 2.5)', ["constant", "parametric", "formal", "constant"]),
        ('("job", 3, ?:int|None, ...)', ["constant", "constant", "formal", "formal"]),
    ]


def test_a_variable_that_a_loop_changes_has_both_values(tmp_path):
    report = report_of(tmp_path, 's = "a"\nwhile True:\n client.space(s).out("x")\n s = "b"')
    assert [each.space for each in report.templates] == ["a", "b"]


def test_sharing_follows_the_result_and_the_handler(tmp_path):
    source = """
        def total(m): print(sum(m[1]))
        def spoil(m): m[1].append(1)
        ts.out("rows", [1])
        ts.subscribe("rows", list[int], callback=total)
        ts.subscribe("rows", list[int], callback=spoil)
        ts.subscribe("rows", list[int], callback=unheard_of)
        ts.rd("rows", int)
    """
    verdicts = [each.sharing for each in report_of(tmp_path, source).templates]
    assert verdicts == [None, "shared", "copied", "copied", "immutable"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("# x", "# coding: latin-1").encode("latin-1"),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    text, file = f'# x\n{PRELUDE}ts.in_("café", int)\nts.in_("thé")  # linda: ignore\n', tmp_path / "w.py"
    file.write_bytes(text.encode())
    clean = analyze([file])
    file.write_bytes(saved(text))
    assert analyze([file]) == clean
    assert [each.line for each in clean.findings] == [3]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs Python 3.15's syntax")
def test_newer_syntax_is_read(tmp_path):
    source = """
    lazy import json
    merged, flat = {**x for x in [{"a": 1}]}, [*x for x in [[1]]]
    ts.out("job", merged["a"], flat[0], t"{flat}".strings)
    ts.in_("job", int, int, tuple)
    """
    report = report_of(tmp_path, source)
    assert (report.errors, report.findings) == ([], [])
