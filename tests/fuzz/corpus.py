"""Good inputs for the mutations to start from."""

from pathlib import Path

from linda.match.template.notation import parse_value
from linda.wire import cbor, protocol
from linda_shell.statements import STATEMENTS

LITERALS = [
    "[None, true, -1, 0x1f, 1_000, 2.5e3, nan, -inf, 100000000000000000000000]",
    "{'a': (b'\\x00', \"\\u00e9\\n\"), 2: {1, 2}, (1,): frozenset({'x'})}",
    '[Decimal("1.10"), date("2000-01-01"), datetime("2000-01-01T10:00:00+02:00"), timedelta(days=1, seconds=2)]',
    '[UUID("12345678-1234-5678-1234-567812345678"), datetime("2000-01-01T10:00:00"), set()]',
    '[Record("P", {"x": 1}), Array("<i2", (1, 2), b"abcd")]',
]
VALUES = [parse_value(text) for text in LITERALS]
TEMPLATES = [
    *(f"(0, {text})" for text in LITERALS),
    '("a", ?i:int | None, ? f, ?:list[dict[str, float]], ?:Point, _, ...)',
    'quote(?org, [?a, {"k": ?a}], n * 2 + 1, R)',
]
GUARDS = [
    *(f"x in {text}" for text in LITERALS),
    "0 < x <= n ** 2 and not y is None or (x // 2 if x % 3 else -x / n) == round(y, 2)",
    "all(x[i] > y.k for i in range(len(x))) or any(each in y for each in x)",
    'like(x, "a/*") or matches(y, "^(a|b)+$") and x.lower().startswith(y * 2)',
    'hypot(x, y) > sqrt(abs(min(x, y))) or meta.seq > 1 or meta.time - x < y or meta.source == "w"',
]
SELECTORS = [
    "x BETWEEN 1 AND 2.5E3 OR NOT (y * -2 / 0x1F + 017L <> 7.f) AND k IS NOT NULL",
    "x NOT IN ('a', 'it''s') AND y LIKE 'a\\_%' ESCAPE '\\' OR k = TRUE",
]
FILTERS = ["string x == account/*\ntime y >= 01.01.2000\nfloat k > 10000.00", 'integer x != -3\nstring y < "a b"']
PATTERNS = [
    "q[2](?x, ?y), f(?x, ?y)\nall(q[i].y >= q[i + 1].y for i in range(1)) and f.x == q[0].x and q[0] < f",
    'q(?x, _) as left @ "here", q(?x, ?y:int) as right, f(n, ...)\nleft < right or right.y + n > left.x',
]
ABSENCES = [
    "q(?x, ?y), not f(?x, ?z)\ny != n and f.z == y - 1",
    'q[2](?x, ?y), q(?x, _) as r, not q(?x, ...) as other @ "s"\nq[0] < other or r.x > n',
]
AGGREGATES = [
    "count()\na > n",
    "sum(x)\nprev is None or a != prev.a",
    "mean(x * 1e308 if y == 2 else y)\nlast is None or a < last.a",
    "min(abs(x))",
    " max (len(x) + n) ",
]
CRON_LINES = [
    "0 3 * * *\nEurope/Paris",
    "*/15 0-2,23 29 feb *\nAustralia/Lord_Howe",
    "30 2 L 3,10 sun#5\nAmerica/St_Johns",
    "*/7 5 4 LW * 5L\nUTC",
]
ERRORS = [
    "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\nKeyError: 'user-17' at 0x7f at 10.0.0.1",
    '  + Exception Group Traceback (most recent call last):\n  |   File "a.py"\n'
    "  | ExceptionGroup: tasks (1 sub-exception)\n  +-+--- 1 ---\n    | OSError: 9f86d081-884c\n    +---",
]
TYPED_GUARDS = [
    "x > 3 and y.lower() == 'a' or not x.year or x[0] == y.k",
    "x.weekday() < 5 and meta.time - x > timedelta(days=1) or len(y) == x or y.startswith(x)",
    "x == None or {1} <= x or Decimal('1') < y or x is None or like(x, y) or date('2000-01-01') == y",
]
COVERINGS = [
    "x < 10\nx < 5 and y == 2",
    "x >= -0.5 and y == 2\n2 == y and 1 < x <= n",
    "x == 'a/b'\nx == 'a/b' and y > 'a'",
    "x['k'] > 0\nx.k == 1",
]
ADDRESSES = [
    "postgresql://ann:p%40ss@one:5432,[::1]/db?sslmode=require&connect_timeout=3&keepalives=1",
    "postgresql:///db?password=a&channel_binding=prefer&target_session_attrs=read-write",
]
CLASSES = ["Seen(badge:int, sensor:str | None)", "q(x, y:list[tuple[int, Point]], z:dict[str, float])"]
STATEMENT_TEXTS = [
    *(statement.example for statement in STATEMENTS.values()),
    'int i; x = 1\nrepeat 3 { in("a", ?i) where i > x timeout 5 # why\n out("""b\n""", x + 1) }',
]
SHEETS = [
    'name,price,day,ok\r\n"a, ""b""",1.50,2000-01-02,true\r\n\'=c,"1,000",2000-01-03 10:00+02:00,FALSE\r\n',
    "\ufeffsep=;\nn;when\n1.000,5;31.12.2000\n-2e3;1 Jan 2000\nTotal;\n",
    "1\t13/02/2000 1:30 PM\t[1, 2]\n007\tMay 3, 2001\t\n",
]
SCRIPTS = [
    path.read_bytes()
    for path in sorted(Path(__file__).parents[2].glob("examples/*.py"), key=lambda path: path.stat().st_size)[:12]
]

_S, _QUERY = {"space": "s"}, ["(label, ?x)", {"label": "a"}, "x > 0"]
_PAIR = ["a(?x) as p, a(?y) as q", {}, "p.x < q.y"]
_UNMET = ["a(?x), not b(?y)", {}, "y == x"]
_FILL = "out", _S | {"tuples": {"width": 2, "fields": ["a", 1, "a", 2, "a", 3]}, "ttl": 9, "delay": 0}
_WRITE = _S | {"tuples": [["a", 4], ["b", cbor.pack(VALUES[2])]]}
_CONVERSATIONS = [
    [_FILL, ("take", cbor.dumps(_S | {"queries": [_QUERY], "limit": 2, "order_by": "-x"})), ("cancel", {"call": 3})],
    [("begin", {"lease": 5}), ("out", _WRITE | {"tx": 2, "once": 1, "replace": _QUERY}), ("commit", {"tx": 2})],
    [_FILL, ("claim", _S | {"queries": [_QUERY], "attempts": 1, "backoff": 1}), ("abort", {"tx": 3, "error": "e"})],
    [_FILL, ("read", _S | {"pattern": _PAIR, "timeout": 1}), ("collect", _S | {"query": _QUERY, "dest": "t"})],
    [
        ("subscribe", _S | {"id": 1, "query": _QUERY, "by": "x", "priority": "x", "buffer": 2, "on": ["out", "in"]}),
        ("publish", _WRITE),
        ("update", {"id": 1, "params": {"label": "b"}, "version": 1}),
        ("consumed", {"epoch": 0, "received": 1, "counts": [[1, 1]], "handled": [[1, 1]]}),
    ],
    [
        ("subscribe", _S | {"id": 1, "pattern": _PAIR, "durable": "d", "existing": True, "within": 5, "keep": 3}),
        _FILL,
        ("redeliver", {"id": 1, "token": 1}),
        ("unsubscribe", {"id": 1}),
    ],
    [
        ("subscribe", _S | {"id": 1, "query": _QUERY, "aggregate": {"m": "mean(x)"}, "within": 5, "by": "x"}),
        _FILL,
        ("update", {"id": 1, "params": {"label": "b"}, "version": 1}),
    ],
    [
        ("subscribe", _S | {"id": 1, "pattern": _UNMET, "group": "g", "by": "x", "within": 5, "attempts": 2}),
        _FILL,
        ("publish", _S | {"tuples": [["b", 2]]}),
        ("listen", {"id": 1, "epoch": 0, "received": 0, "timeout": 9}),
    ],
    [
        ("eval", _S | {"id": "e", "tuple": ["a", None, None], "active": [[1, "m", ["f"]], [2, None, "1 + 1"]]}),
        ("work", {"spaces": ["s"], "modules": ["m"]}),
        ("finish", {"tx": 3, "value": 1}),
        ("eval_result", _S | {"id": "e"}),
    ],
    [("advertise", _S | {"text": "a(x:int)"}), _FILL, ("explain", _S | {"query": _QUERY}), ("survey", _S)],
    [("configure", _S | {"capacity": 2}), _FILL, ("merge", {"groups": [["s", "t"]]}), ("drop", _S), ("bye", {})],
]
_JOB = {"tuple": [None], "active": [[0, "m", ["f"]]], "bare": True}
_WORK = "work", {"spaces": ["s"], "modules": ["m"], "revision": protocol.REVISION}
_RETRIED = {"attempts": 2, "backoff": 1, "retry_on": ["E"], "time_limit": 5, "keep_for": 9}
_DYING = [_FILL, ("claim", _S | {"queries": [_QUERY], "attempts": 1}), ("abort", {"tx": 3, "error": "E: 1"})]
_ABOUT_JOBS = [
    [
        ("eval", _S | _JOB | _RETRIED | {"id": "e", "priority": 1.5, "limit_key": "k", "at_once": 2, "once": 1}),
        _WORK,
        ("progress", {"tx": 3, "value": [1]}),
        ("finish", {"tx": 3, "error": "E: 1", "type": "E", "message": "1", "fatal": True}),
        ("eval_retry", _S | {"id": "e"}),
        ("evals", _S | {"state": "pending", "limit": 2}),
    ],
    [
        ("eval", _S | _JOB | {"id": "e", "delay": 1, "ephemeral": True, "private": True, "owner": "o"}),
        ("eval", _S | _JOB | {"id": "f", "after": [["s", "e"]], "beside": "e", "ephemeral": True}),
        ("eval_watch", _S | {"id": "f", "seen": 1, "timeout": 3}),
        ("eval_ends", _S | {"ids": ["e", "f"], "timeout": 3}),
        ("eval_cancel", _S | {"id": "e", "stop": True}),
    ],
    [
        ("schedule", _S | {"name": "n", "request": "eval", "args": _JOB | _RETRIED, "cron": "* * * * * */9"}),
        ("schedule", _S | {"name": "m", "request": "out", "args": {"tuples": [["a", 1]], "ttl": 1}, "every": 7}),
        ("schedules", _S),
        ("unschedule", _S | {"name": "o"}),
    ],
    [_FILL, *[("claim", _S | {"queries": [_QUERY], "by": "x", "at_once": 2, "order_by": "-x"})] * 2, ("holders", _S)],
    [*_DYING, ("retry", _S | {"query": _QUERY, "cause": "E: …"}), ("clear", _S | {"query": _QUERY, "state": "any"})],
    [*_DYING, ("browse", {"space": "s.dead"}), ("release", _S | {"holder": "h"}), ("deadlocks", {})],
]


def _frames(conversations):
    return [cbor.dumps([2, [1], *([id, *each] for id, each in enumerate(requests, 2))]) for requests in conversations]


FRAMES, JOB_FRAMES = _frames(_CONVERSATIONS), _frames(_ABOUT_JOBS)
