"""One worker serves many pipelines, and ties none of them to another."""

import pytest

from linda.analysis.valueflow.copies import MOST_COPIES
from tests.rig.analysis import report_of

PRELUDE = "import asyncio; from functools import partial; from threading import Thread; from linda_client import *; "
PRELUDE += "client = connect(); space = client.space\n"
BODY = 'space({}).in_("job", int); space({}).out("job", 1)'
STAGE = f"def stage(src, dst): {BODY.format('src', 'dst')}\n"
RUN = f" def run(self): {BODY.format('self.src', 'self.dst')}\n"
INIT = " def __init__(self, src, dst): self.src, self.dst = src, dst\n"
WORKER = "class W:\n" + INIT + RUN

# Each is some definitions, and a call that is made once with "a" and "b", and once with "c" and "d".
STYLES = {
    "names": (STAGE, "stage({}, {})"),
    "keywords": (STAGE, "stage(src={}, dst={})"),
    "spaces": ('def stage(src, dst): src.in_("job"); dst.out("job")\n', "stage(space({}), space({}))"),
    "operations": ('def stage(get, put): get("job"); put("job")\n', "stage(space({}).in_, space({}).out)"),
    "claims": ('def stage(s, d):\n for c in space(s).claims("job"): c.space(d).out("job")\n', "stage({}, {})"),
    "collect": ('def stage(src, dst): space(src).collect(dst, "job")\n', "stage({}, {})"),
    "a pair": ("def stage(pair): " + BODY.format("pair[0]", "pair[1]") + "\n", "stage(({}, {}))"),
    "a caller between": (STAGE + "def start(x, y): stage(x, y)\n", "start({}, {})"),
    "helpers": (
        'def named(n): return space(n)\ndef get(n): return named(n).in_("job")\ndef put(n): named(n).out("job")\n'
        "def stage(src, dst): get(src); put(dst)\n",
        "stage({}, {})",
    ),
    "a helper that runs a lambda": (
        'def retry(f): return f()\ndef stage(s, d): retry(lambda: space(s).in_("job")); space(d).out("job")\n',
        "stage({}, {})",
    ),
    "recursion": (STAGE.rstrip() + "; again(src, dst)\ndef again(x, y): stage(x, y)\n", "stage({}, {})"),
    "a closure": (f"def make(src, dst):\n def run(): {BODY.format('src', 'dst')}\n return run\n", "make({}, {})()"),
    "a callback": (
        'def stage(s, d): space(s).subscribe("job", callback=lambda m: space(d).out("job"))\n',
        "stage({}, {})",
    ),
    "a decorator": ("def loud(f):\n def wrapper(*a): f(*a)\n return wrapper\n@loud\n" + STAGE, "stage({}, {})"),
    "a thread": (STAGE, "Thread(target=stage, args=({}, {})).start()"),
    "a thread's keywords": (STAGE, "Thread(target=stage, kwargs={{'src': {}, 'dst': {}}}).start()"),
    "a partial that is called": (STAGE, "partial(stage, {})({})"),
    "one partial for both": (STAGE.replace("(src, d", "(c, src, d") + "go = partial(stage, client)\n", "go({}, {})"),
    "a partial that nothing calls": (STAGE, "job = partial(stage, {}, dst={})"),
    "a partial as a callback": (
        'def put(d, m): space(d).out("job")\n',
        'space({}).subscribe("job", callback=partial(put, {}))',
    ),
    "a pool": (STAGE, "pool.submit(stage, {}, {})"),
    "a partial": (STAGE, "Thread(target=partial(stage, {}, {})).start()"),
    "a method": ("class W:\n " + STAGE.replace("(src, dst)", "(self, src, dst)") + "w = W()\n", "w.stage({}, {})"),
    "a class": (WORKER, "W({}, {}).run()"),
    "a class in a thread": (WORKER, "Thread(target=W({}, {}).run).start()"),
    "a thread's subclass": (WORKER.replace("W:", "W(Thread):"), "W({}, {}).start()"),
    "a dataclass": ("@dataclass\nclass W:\n src: str\n dst: str\n" + RUN, "W({}, {}).run()"),
    "super": (WORKER + "class V(W):\n def __init__(self, x, y): super().__init__(x, y)\n", "V({}, {}).run()"),
    "a base by name": (WORKER + "class V(W):\n def __init__(self, x, y): W.__init__(self, x, y)\n", "V({}, {}).run()"),
    "a property, and state": (
        "class W:\n" + INIT + " @property\n def out(self): return space(self.dst)\n"
        ' def get(self): self.last = space(self.src).in_("job")\n def put(self): self.out.out("job", self.last)\n',
        "W({}, {})",
    ),
    "a method as a callback": (
        'class W:\n def __init__(self, s, d): self.d = d; space(s).subscribe("job", callback=self.got)\n'
        ' def got(self, m): space(self.d).out("job")\n',
        "W({}, {})",
    ),
    "a sink's factory": (
        'def make(s, d):\n class S(Sink):\n  @on(s)\n  def job(self): self.client.space(d).out("job")\n return S()\n',
        "client.attach(make({}, {}))",
    ),
}


def groups_of(tmp_path, source):
    return " ".join(map("".join, report_of(tmp_path, source, PRELUDE).groups))


@pytest.mark.parametrize(("definitions", "call"), STYLES.values(), ids=STYLES)
def test_two_pipelines_stay_apart(tmp_path, definitions, call):
    one, two = call.format('"a"', '"b"'), call.format('"c"', '"d"')
    assert groups_of(tmp_path, f"{definitions}def one(): {one}\ndef two(): {two}\n") == "ab cd"


ONE, TWO = 'stage("a", "b")', 'stage("c", "d")'
MAIN = f"async {STAGE}async def main():\n "
CASES = {
    MAIN + f"await asyncio.gather({ONE}, {TWO})": "ab cd",
    MAIN + f"x = asyncio.create_task({ONE}); y = asyncio.create_task({TWO}); await x; await y": "ab cd",
    MAIN + f"async with asyncio.TaskGroup() as g: g.create_task({ONE}); g.create_task({TWO})": "ab cd",
    MAIN + f"async with asyncio.TaskGroup() as g: g.create_task({ONE})\n await {TWO}": "abcd",
    MAIN + f"await asyncio.gather({ONE}); await asyncio.gather({TWO})": "abcd",
    MAIN + f'await asyncio.gather({ONE}, {TWO}); space("e").out("done")': "abcde",
    STAGE + 'def one(): stage("a", "b")\ndef two(): stage("b", "c")': "abc",
    STAGE + 'stage("a", "b"); stage("c", "d")': "abcd",
    "class W:\n" + RUN + 'class X(W): src, dst = "a", "b"\nclass Y(W): src, dst = "c", "d"': "ab cd",
    'def stage(s, d=None):\n space(s).in_("job")\n if d: space(d).out("job")\n'
    'def one(): stage("a", "b")\ndef two(): stage("c")': "ab c",
    'def stage(s, d):\n global last\n space(d).out("job", last)\n last = space(s).in_("job")\n'
    'def one(): stage("a", "b")\ndef two(): stage("c", "d")': "abcd",
    "class W:\n seen = []\n" + INIT + ' def run(self): self.seen.append(space(self.src).in_("job"))\n'
    ' def tell(self): space(self.dst).out("job", len(self.seen))\nW("a", "b"); W("c", "d")': "abcd",
    WORKER + 'def one(): W("a", "b").run()\ndef two(): getattr(W("c", "d"), "run")()': "ab cd",
}


@pytest.mark.parametrize(("source", "expected"), CASES.items())
def test_only_real_dependencies_join_pipelines(tmp_path, source, expected):
    assert groups_of(tmp_path, source) == expected


@pytest.mark.parametrize("style", ["names", "a class"])
def test_calls_past_the_bound_are_merged_and_none_is_lost(tmp_path, style):
    definitions, call = STYLES[style]
    calls = [f"def f{n}(): " + call.format(f'"in{n}"', f'"out{n}"') for n in range(MOST_COPIES + 2)]
    groups = report_of(tmp_path, definitions + "\n".join(calls), PRELUDE).groups
    assert sorted(map(len, groups)) == [2] * (MOST_COPIES - 1) + [6]


def findings_of(tmp_path, source):
    return [(each.line, each.code) for each in report_of(tmp_path, source, PRELUDE).findings]


def test_a_branch_that_one_caller_never_takes_is_not_blamed(tmp_path):
    source = 'def use(s, write):\n if write: space(s).out("x")\n else: space(s).in_("y")\n'
    assert findings_of(tmp_path, source + 'space("b").out("y"); use("a", 1); use("b", 0); space("a").in_("x")') == []


def test_one_callers_tuples_do_not_hide_anothers_mistake(tmp_path):
    source = 'def put(s, n): space(s).out("x", n)\nput("a", 1); put("b", 1.5)\nspace("a").in_("x", int)\n'
    assert [code for _, code in findings_of(tmp_path, source + 'space("b").in_("x", int)')] == ["wrong-type"]


def test_a_mistake_in_a_worker_and_its_templates_are_reported_once(tmp_path):
    source = 'def f(s): space(s).out("x"); space("log").in_("oops")\nf("a"); f("b")\n'
    report = report_of(tmp_path, source + 'space("a").in_("x"); space("b").in_("x")', PRELUDE)
    assert [each.code for each in report.findings] == ["never-produced"]
    assert [each.kind for each in report.templates if each.function == "f"] == ["a/x", "b/x", "log/oops"]
