"""Snippets with their exact findings, often none."""

from pathlib import Path

import pytest

from linda.analysis.report import analyze
from tests.docs.pages import PAGES, program, read
from tests.rig.analysis import report_of

EXAMPLES = Path(__file__).parents[2] / "examples"
JOB = 'ts.out("job", 1)\n'
SINK = 'class S(Sink):\n @on("jobs"{})\n def job(self, n: {}): ...'
WATCH = 'ts.subscribe("job", formal("n"), within=1, {})'
MEAN = ', within=1, aggregate={"avg": "mean(n)"}'
UNDONE = 'ts.subscribe(pattern("job(?n), not done(?n:int)"), within=1)'

CASES = {
    JOB + UNDONE: "",
    JOB + UNDONE + '\nts.out("done", 1)': "",
    JOB + UNDONE + '\nts.out("done", "1")': "3 wrong-type",
    UNDONE: "2 never-produced",
    JOB + 'ts.in_(pattern("job(?n), not done(?n)"))': "3 bad-template",
    JOB + SINK.format(', pattern="job(?n), not done(?n)", within=1, when=lambda done: done.n > 0', "int"): "",
    JOB + WATCH.format('aggregate={"avg": "mean(n)"}, where="avg > prev.avg"'): "",
    JOB + WATCH.format('aggregate={"avg": "mean(n)"}, where=lambda avg: avg > 1'): "",
    JOB + WATCH.format('aggregate={"avg": "mean(n)"}, where="mean > 1"'): "3 bad-guard",
    JOB + WATCH.format('aggregate=whatever(), where="avg > 1"'): "",
    JOB + SINK.format(MEAN + ", when=lambda self, avg: avg > self.top", "int"): "",
    JOB + SINK.format(MEAN + ", when=lambda self, mean: mean > 1", "int"): "4 bad-guard",
    JOB + SINK.format(MEAN + ', when="avg > n"', "int, avg: float"): "",
    JOB + SINK.format(MEAN + ', when="mean > n"', "int"): "4 bad-guard",
    JOB + SINK.format(MEAN, "str, avg: float"): "4 wrong-type",
    JOB + SINK.format(", aggregate=whatever(), when=lambda self, top: top > 1", "int, avg: float"): "",
    JOB + SINK.format(", **whatever()", "int, avg: float"): "",
    JOB + SINK.format(', group="g", by="n", when=lambda n: n > 0', "int"): "",
    JOB + SINK.format(', group="g", when=lambda self, n: n > self.least', "int"): "4 bad-guard",
    JOB + 'for claim in ts.subscribe("job", object, group="g").claims(): print(claim.match)': "",
    JOB + 'ts.in_("job", int)': "",
    'ts.collect("old"); ts.schedule("name"); ts.in_(); ts.out(); ts.out_many(); ts.in_any()': "",
    JOB + 'ts.out("closed"); ts.claims("job", int, until=("closed",))': "",
    JOB + 'ts.out("b", ts.in_(template("job(?n:int)")).n)\nts.in_("b", float)': "4 wrong-type",
    JOB + 'ts.out("b", ts.in_(template("job(?n:int|float)")).n)\nts.in_("b", float)': "",
    JOB + 'T = "job", formal("n", int); ts.out("b", ts.claim(*T).match.n)\nts.in_("b", float)': "4 wrong-type",
    JOB + 'T = whatever() or template("job(?n:int)"); ts.out("b", ts.in_(T).n)\nts.in_("b", float)': "",
    'ts.out("b", round(whatever()))\nts.in_("b", float)': "3 wrong-type",
    JOB + 'ts.in_("job", float)': "3 wrong-type",
    JOB + 'ts.in_("job", bool)': "3 wrong-type",
    JOB + 'ts.in_("job", int | None)': "",
    JOB + 'ts.in_("job", int, int)': "3 wrong-arity",
    JOB + 'ts.in_("job", ...)': "",
    JOB + 'ts.in_("jobs", int)': "2 never-consumed, 3 never-produced",
    JOB + 'ts.in_("job", 2)': "3 never-produced",
    JOB + '_, n = ts.in_("job", int); ts.out("half", n / 2)\nts.in_("half", int)': "4 wrong-type",
    JOB + 'm = ts.in_("job", formal("n", int)); ts.out("b", m.n, m[1])\nts.in_("b", int, str)': "4 wrong-type",
    JOB + 'm = ts.in_("job", formal("n")); ts.out("b", m.n, m[1], m.meta.seq)\nts.in_("b", int, str, int)': "",
    JOB + 'client.space("other").in_("job", int)': "2 never-consumed, 3 never-produced",
    JOB + 'client.space(input()).in_("job", int)': "",
    JOB + "ts.in_(input(), int)": "",
    JOB + "ts.in_(whatever())": "",
    JOB + 'ts.collect("old", "job", int)\nclient.space("old").rd("job", int)': "",
    JOB + 'ts.in_("job", float)  # linda: ignore[wrong-type]': "",
    JOB + 'ts.in_("job", float)  # linda: ignore[wrong-arity]': "3 wrong-type",
    JOB + '# linda: ignore[bad-guard, wrong-type]\nts.in_("job", float)': "",
    JOB + 'ts.in_("job", float); "# linda: ignore"': "3 wrong-type",
    JOB + "ts.in_(template(\"('job', ?n\"))": "3 bad-template",
    JOB + 'ts.in_(template("job(n)"))': "3 bad-template",
    JOB + 'ts.in_(pattern("job[](?n)"))': "3 bad-template",
    JOB + 'ts.in_("job", formal("n", int), where="n >")': "3 bad-guard",
    JOB + 'ts.in_("job", formal("n", int), where="m > 0")': "3 bad-guard",
    JOB + 'ts.in_("job", formal("n", int), where="n > m", params={"m": 1})': "",
    JOB + 'ts.in_("job", formal("n", int), where="n > m", params=whatever())': "",
    JOB + 'ts.in_("job", formal("n", int), where="all(n > i for i in range(3)) and meta.seq > 0")': "",
    JOB + 'ts.in_("job", formal("n", int), where=lambda m: m > 0)': "3 bad-guard",
    JOB + 'ts.in_("job", formal("n", int), where=lambda n: open(n))': "3 bad-guard",
    JOB + 'ts.in_("job", formal("n", int), where=lambda n, k=1: abs(n) > k)': "",
    JOB + 'ts.in_("job", formal("n", int), where=selector("n >"))': "3 bad-guard",
    JOB + SINK.format("", "int"): "",
    JOB + SINK.format("", "str"): "4 wrong-type",
    JOB + SINK.format(", when=lambda self, m: m > 0", "int"): "4 bad-guard",
    'ts.publish("job", 1)\nts.in_("job", int)': "2 never-consumed, 3 never-produced",
    'ts.out("job", whatever())\nts.in_("job", int)': "",
    'ts.out(*whatever())\nts.in_("job", int)': "",
    'ts.out_many(whatever())\nts.in_("job", int)': "",
    'ts.out_many(("job", n / 2) for n in range(3))\nts.in_("job", int)': "3 wrong-type",
    'ts.eval("job", call(abs, 1))\nts.in_("job", int)': "",
    'def f(x): ts.out("job", x)\nf(1.5)\nts.in_("job", int)': "4 wrong-type",
    'def f(x): ts.out("job", x)\nf(1.5)\nregister(f)\nts.in_("job", int)': "",
    'def f(space): space.out("job", 1)\nts.in_("job", int)': "",
    'pool.submit(ts.out, "job", 1)\nts.in_("job", int)': "",
    "f = lambda g=lambda: [x for x in ()]: g(); f()": "",
    'client.space("jobs.dead").in_("job", int)': "",
    'column.in_([1, 2]); mqtt.publish("topic", 1); "text".count("t")': "",
}


@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_findings(tmp_path, source, expected):
    report = report_of(tmp_path, source)
    assert not report.errors
    assert ", ".join(f"{each.line} {each.code}" for each in report.findings) == expected


@pytest.mark.parametrize(
    "writing_back",
    [
        'with client.transaction() as tx: s = tx.space("jobs"); s.out(s.in_("job", int))',
        'ts.out(*ts.rd("job", int))',
        'ts.out(ts.rd(template("job(?n)")))',
        'ts.out(ts.rd("job", ...))',
        'ts.out(ts.rd_any(("job", int), ("job", 1)))',
        'ts.out_many(ts.in_many("job", int))',
        'for m in ts.in_many("job", int): ts.out(m)',
        'for c in ts.claims("job", int): c.space("jobs").out(c.match, delay=1)',
        'ts.subscribe("job", int, callback=lambda m: ts.publish(m))',
    ],
)
def test_a_match_that_is_written_again_hides_no_other_label(tmp_path, writing_back):
    report = report_of(tmp_path, f'{JOB}{writing_back}\nts.out("result", 1)\nts.in_("reslut", int)')
    assert [(each.line, each.code) for each in report.findings] == [(4, "never-consumed"), (5, "never-produced")]


def test_a_finding_names_the_nearest_producer(tmp_path):
    report = report_of(tmp_path, 'ts.in_("job", int)\nts.out("log", "x")\nts.out("jobs", 1)')
    assert report.findings[0].message.endswith(f'the nearest producer is out("jobs", 1) at {tmp_path / "main.py"}:4')


@pytest.mark.parametrize("path", [EXAMPLES, *sorted(EXAMPLES.glob("*.py"))], ids=lambda path: path.name)
def test_the_examples_are_clean(path):
    report = analyze([path])
    assert report.templates
    assert report.findings == report.errors == []


# These samples show one side of an exchange. The tutorial's writes an int for a float, to show what then happens.
MEANT = {
    "guards.md": [("never-produced", "job"), ("never-produced", "job"), ("never-produced", "car")],
    "python.md": [("never-consumed", "invoice"), ("never-consumed", "invoice"), ("never-consumed", "counted")],
    "sinks.md": [("never-produced", "order"), ("never-produced", "order")],
    "tutorial.md": [("never-consumed", "temperature"), ("never-matched", "temperature")],
}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_manual_s_samples_are_clean(tmp_path, page):
    report = report_of(tmp_path, program(read(page)), prelude="")
    labels = [(each.code, each.message.split('"')[1]) for each in report.findings]
    assert (labels, report.errors) == (MEANT.get(page.name, []), []), report.findings


@pytest.mark.parametrize(
    ("example", "right", "wrong", "code"),
    [
        ("subscriptions", 'formal("price", float)', 'formal("price", int)', "wrong-type"),
        ("client_server", 'ts.out("server", index, request)', 'ts.out("server", request)', "wrong-arity"),
        ("registry", 'in_("retire"', 'in_("retired"', "never-produced"),
        ("registry", 'registry.in_("retire", name)', "pass", "never-consumed"),
        ("philosophers", "fork(a) as", "fork(a as", "bad-template"),
        ("subscriptions", "price < limit", "cost < limit", "bad-guard"),
    ],
)
def test_a_mistake_seeded_in_an_example_is_found(tmp_path, example, right, wrong, code):
    source = (EXAMPLES / f"{example}.py").read_text(encoding="utf-8")
    assert right in source
    assert code in {each.code for each in report_of(tmp_path, source.replace(right, wrong), prelude="").findings}
