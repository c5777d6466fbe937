"""The types that the standard library gives, checked against what Python really gives."""

import pytest

from tests.rig.analysis import report_of

IMPORTS = "import collections, datetime, os, sys, uuid\n"
KNOWN = [
    'for _, x in {"a": 1.5}.items(): pass',
    'for x, _ in {"a": 1.5}.items(): pass',
    "for x in {n / 2: n for n in range(3)}: pass",
    'd = {}; d["a"] = 1\nfor x in d.keys(): pass',
    'd = {}; d.setdefault(1.5, "a")\nfor x in d: pass',
    'for x in {"a": 1}.values(): pass',
    'for x, _ in enumerate("ab"): pass',
    "for _, (_, x) in enumerate(zip([1], [1.5])): pass",
    "for pair in zip([1], [1.5]): x = pair[-1]",
    'for x, _ in collections.Counter("a b".split()).items(): pass',
    'x = collections.Counter("aab")["a"]',
    "x = sorted(list({1.5}))[0]",
    '_, x = "a,b".upper().split(",")',
    "x = sum(n / 2 for n in range(3))",
    "x = sys.argv[0]",
    'x = os.environ["PATH"]',
    "x = uuid.uuid4().hex",
    "x = datetime.datetime.now().timestamp()",
    'x = "a".encode()',
]
DOUBTFUL = [
    'd = {"a": 1}; d.update({1.5: 1})\nfor x in d: pass',
    'd = {"a": 1}; d[1.5] = 1\nfor x in d: pass',
    'd = {"a": 1, **{1.5: 1}}\nfor x in d: pass',
    'xs = list("a"); xs.append(1.5); x = xs[1]',
    'xs = list("a"); xs[:] = [1.5]; x = xs[0]',
    'x = collections.Counter({"a": 1.5})["a"]',
    "x = sum([1], 1.5)",
    'for _, x in zip(*[("a",), (1.5,)]): pass',
    'x = "ab"[:1].split()',
]


def findings(folder, code, wrong):
    variables = {}
    exec(IMPORTS + code, variables)
    asked = "bool" if wrong else type(variables["x"]).__name__
    report = report_of(folder, f'{IMPORTS}{code}\nts.out("x", x); ts.in_("x", {asked})')
    return [each.code for each in report.findings + report.errors]


@pytest.mark.parametrize("code", KNOWN + DOUBTFUL)
def test_the_real_type_is_never_blamed(tmp_path, code):
    assert findings(tmp_path, code, wrong=False) == []


@pytest.mark.parametrize("code", KNOWN)
def test_another_type_is_blamed(tmp_path, code):
    assert findings(tmp_path, code, wrong=True) == ["wrong-type"]
