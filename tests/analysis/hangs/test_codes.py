"""The findings other than `deadlock`: each mistake beside the correct programs that look most like it."""

import pytest

from tests.rig.analysis import assert_findings_as_marked

TURNS = """
def ping():
    while True:
        ts.in_("ping"){}
        ts.out("pong")
def pong():
    while True:
        ts.in_("pong"); ts.out("ping")
"""
LOCK = 'import json, sys\nts.out("lock"); ts.out("count", 0)\nts.rd("lock"); ts.rd("count", int)\n'
PRICE = 'ts.out("price", 1.5); ts.rd("price", float)\n'
CELLS = 'def work(i):\n for j in range(9): ts.out("cell", i, j){}\nts.rd_many("cell", int, int)\n'
JOB = 'ts.out("job", 1, "a"); T = "job", formal("size", int), formal("name", str)\n'

CASES = {
    "never-started": [
        TURNS.format("  #! never-started"),
        TURNS.format("") + 'ts.out("pong")',
        TURNS.format("") + "ts.out(*whatever())",
        TURNS.format("") + 'def unseen(space): space.out("ping")',
        TURNS.format("") + 'def later():\n yield\n ts.out("ping")\nfor _ in later(): pass',
        TURNS.format("") + 'class A:\n ts.out("ping")',
        'def f():\n n = ts.in_("n", int)[1]  #! never-started\n ts.out("n", n + 1)',
        'def f():\n try: ts.in_("n", timeout=1)\n except Timeout: pass\n ts.out("n")',
        'def f():\n if ts.inp("n"): pass\n ts.out("n")',
        'def f(i):\n if i: ts.in_("n")\n ts.out("n")',
        'def f(i):\n for _ in range(i): ts.in_("n")\n ts.out("n")',
        'async def f():\n task = create_task(ts.in_("n"))\n await ts.out("n")',
        'ts.out("lock", "a")\ndef f():\n ts.in_("lock", "b")  #! never-started\n ts.out("lock", "b")',
        'class S(Sink):\n @on("jobs")  #! never-started\n def tick(self, n: int): ts.publish("tick", n + 1)',
        'with ts.subscribe("tick") as ticks:\n ts.publish("tick")\n for _ in ticks: ts.publish("tick")',
        'ts.schedule("s", "n", every=1)\ndef f(): ts.in_("n"); ts.out("n")',
        'def f(): ts.in_any(("a",), ("b",)); ts.out("a")\nts.out("b")',
    ],
    "lost-on-error": [
        LOCK + 'def f(x):\n ts.in_("lock")  #! lost-on-error\n if x: return\n ts.out("lock")',
        LOCK + 'def f(x):\n ts.in_("lock")  #! lost-on-error\n json.loads(x)\n ts.out("lock")',
        LOCK + 'def g(x):\n if x: raise KeyError\ndef f(x):\n ts.in_("lock")  #! lost-on-error\n g(x)\n ts.out("lock")',
        LOCK + 'def f(xs):\n for x in xs:\n  ts.in_("lock")  #! lost-on-error\n  if x: continue\n  ts.out("lock")',
        LOCK + 'def f(x):\n m = ts.in_("count", int)  #! lost-on-error\n if m[1] < x: return\n ts.out(m)',
        LOCK + 'def f():\n ts.in_("lock")  #! lost-on-error\n ts.rd("count", int, timeout=1)\n ts.out("lock")',
        LOCK + 'def f():\n _, n = ts.in_("count", int)\n print(n)\n ts.out("count", n + 1)',
        LOCK + 'def f(x):\n ts.in_("lock")\n try:\n  if x: return\n  json.loads(x)\n finally: ts.out("lock")',
        LOCK + 'def f(x):\n ts.in_("lock")\n try: json.loads(x)\n except ValueError: pass\n ts.out("lock")',
        LOCK + 'def f(x):\n ts.in_("lock")\n if x:\n  ts.out("lock"); return\n ts.out("lock")',
        LOCK + 'def f():\n try: ts.in_("lock", timeout=1)\n except Timeout: return\n ts.out("lock")',
        LOCK
        + 'def f(x):\n with client.transaction() as tx:\n  s = tx.space("jobs"); s.in_("lock"); open(x); s.out("lock")',
        LOCK
        + 'def g(s, x): s.in_("lock"); open(x); s.out("lock")\nwith client.transaction() as t: g(t.space("jobs"), 1)',
        LOCK + 'def f(x):\n m = ts.in_("count", int)\n try: open(x)\n except OSError: ts.out(m)',
        LOCK + 'def f():\n while True:\n  _, n = ts.in_("count", int)\n  if n > 9: return\n  ts.out("count", n + 1)',
        LOCK + 'def f():\n n = ts.in_("count", int)[1]\n if n > 9:\n  ts.out("lock"); return\n ts.out("count", n + 1)',
        LOCK + 'def f(x):\n ts.in_("lock")\n with ExitStack() as s:\n  s.callback(ts.out, "lock"); open(x)',
        LOCK
        + """
def acquire():
    try: ts.in_("lock", timeout=1)
    except Timeout: return False
    return True
def f():
    if not acquire(): return
    ts.out("lock")
""",
        LOCK
        + """
def f(x):
    held = False
    try:
        ts.in_("lock"); held = True
        open(x)
    finally:
        if held: ts.out("lock")
""",
        'ts.out("mail", 0)\ndef f(me, to):\n ts.in_("mail", me); open("log"); ts.out("mail", to)',
    ],
    "never-taken": [
        'while True:\n try: ts.out("ready"); break\n except Unavailable: pass\nts.rd("ready")',
        'def f():\n while True: ts.out("load", 1)  #! never-taken\nts.rd("load", int)',
        'for n in range(9): ts.out("load", n)  #! never-taken\nts.rd("load", int)',
        'ts.schedule("s", "load", 1, every=1)  #! never-taken\nts.rd("load", int)',
        'ts.publish("e"); ts.subscribe("e", callback=lambda m: ts.out("n", 1))  #! never-taken\nts.rd("n", int)',
        'def f():\n while True: ts.out("load", 1, ttl=5)\nts.rd("load", int)',
        'def f():\n while True: ts.out("load", 1, replace=("load", int))\nts.rd("load", int)',
        'def f():\n while True: ts.out("load", 1)\nts.rd("load", int); ts.in_many("load", ...)',
        'def f():\n while True: ts.out("load", 1)\nts.rd("load", int); ts.clear("load", int)',
        'def f():\n while True: ts.out("load", 1)\nts.rd("load", int); ts.drop()',
        'for n in range(9): ts.out("square", n, n * n)\nts.rd("square", 3, int)',
        'for n in range(9): ts.out("point", n)\nts.rd_many("point", int)',
        'ts.out("a")\nfor c in ts.claims("a", until_empty=True): c.space("jobs").out("b")\nts.rd_many("b")',
        'ts.out("a")\ndef main():\n for c in ts.claims("a", until_empty=True): ts.out("b")\n ts.rd_many("b")',
        'while line := input(): ts.out("word", line, 1)\nts.rd("word", "a", int)',
        'n = 0\nwhile n < 9: n += 1; ts.out("square", n, n * n)\nts.rd("square", 3, int)',
        'while not stop.is_set(): ts.out("load", now())  #! never-taken\ndef show(): ts.rd_many("load", float)',
        'ts.out("f", 0, 1)\nfor i in range(1, 9): ts.out("f", i, i * ts.rd("f", i - 1, int)[2])',
        CELLS.format("") + "for i in range(4): Thread(target=work, args=(i,)).start()",
        CELLS.format("") + "Thread(target=work, args=(0,)).start(); Thread(target=work, args=(1,)).start()",
        CELLS.format("") + "pool.map(work, range(4))",
        CELLS.format("  #! never-taken") + "while True: Thread(target=work, args=(0,)).start()",
        CELLS.format("  #! never-taken") + "server.on_request(work)",
    ],
    "never-matched": [
        PRICE + 'ts.out("price", 2)  #! never-matched\nts.count("price", ...)',
        PRICE + 'ts.out("price", 2)  #! never-consumed never-matched',
        PRICE + 'def post(price):\n ts.out("price", price)  #! never-matched\npost(2.5); post(2)',
        PRICE + 'ts.out("price", 2); ts.rd("price", int)',
        PRICE + 'def post(price=None):\n if price is None: return\n ts.out("price", price)\npost(2.5); post()',
        PRICE + 'def put(x): ts.out("price", x)\ndef post(p):\n if isinstance(p, float): put(p)\npost(2.5); post("a")',
        PRICE + 'def post(p):\n match p:\n  case float(): ts.out("price", p)\npost(2.5); post("a")',
        PRICE + 'def post(p):\n if p > 0 or now(): pass\n ts.out("price", p)  #! never-matched\npost(2.5); post(2)',
        PRICE + 'ts.out("price", whatever())',
        PRICE + 'ts.out("price", None); ts.in_("price", ANY)',
        'ts.out("set", "n", 1); ts.out("set", "s", "x"); ts.rd("set", "n", int); ts.rd("set", "s", ANY)',
    ],
    "never-true": [
        JOB + """ts.in_(*T, where="size == '1'")  #! never-true""",
        JOB + "ts.in_(*T, where=lambda name: name > 1)  #! never-true",
        JOB + 'limit = "9"; ts.in_(*T, where=lambda size: size < limit)  #! never-true',
        JOB + 'ts.in_(*T, where="size < top", params={"top": "9"})  #! never-true',
        JOB + 'class S(Sink):\n @on("jobs", when=lambda n: n == "1")  #! never-true\n def job(self, n: int, m): ...',
        JOB + """ts.in_(*T, where="size > 0.5 or name == 1")""",
        JOB + """ts.in_("job", formal("size"), str, where="size == '1'")""",
        JOB + "top = None; ts.in_(*T, where=lambda size: size < top)",
    ],
    "unknown-binding": [
        JOB + "print(ts.in_(*T).sise)  #! unknown-binding",
        JOB + 'print(ts.in_(*T)["sise"])  #! unknown-binding',
        JOB + "for m in ts.in_many(*T): print(m.sise)  #! unknown-binding",
        JOB + "for c in ts.claims(*T): print(c.match.sise)  #! unknown-binding",
        JOB + "def show(m): print(m.sise)  #! unknown-binding\nts.subscribe(*T, callback=show)",
        JOB + "async def f():\n async with ts.claim(*T) as c: c.match.sise  #! unknown-binding",
        JOB + 'ts.in_(*T, order_by="-sise")  #! unknown-binding',
        JOB + 'ts.claim(*T, by="nane.first")  #! unknown-binding',
        JOB + 'm = ts.in_(*T, order_by="-size"); m.size, m["name"], m.meta, m.index(1); ts.claim(*T, by="name.x")',
        JOB + 'for m in ts.subscribe(*T, within=1, aggregate={"n": "count()"}): m.n',
        JOB + 'm = ts.in_(pattern("job(?a, ?b) as first, job(?c, ?d)")); m.first, m.job, m.d',
        JOB + 'ts.in_("job", ...).size',
        JOB
        + 'def show(m): return m.size if whatever() else m.n\nshow(ts.in_(*T)); show(ts.in_("job", formal("n"), str))',
    ],
}


@pytest.mark.parametrize(
    "source", [pytest.param(each, id=f"{code}-{n}") for code, cases in CASES.items() for n, each in enumerate(cases)]
)
def test_findings(tmp_path, source):
    assert_findings_as_marked(tmp_path, source)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (CASES["never-started"][0], ['the first ("ping")', "main.py:8 writes one only after"]),
        (CASES["lost-on-error"][0], ["the return at", "main.py:7 loses it", "`hold`"]),
        (CASES["lost-on-error"][4], ["a transaction"]),
        (CASES["never-matched"][2], ["written as int by the call at", "main.py:5, and asked for as float"]),
        (CASES["unknown-binding"][0], ["did you mean size?"]),
    ],
)
def test_a_message_gives_the_cause_and_the_remedy(tmp_path, source, words):
    (finding,) = assert_findings_as_marked(tmp_path, source)
    assert [each for each in words if each not in finding.message] == []
