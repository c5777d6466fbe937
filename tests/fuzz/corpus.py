"""Good inputs for the mutations to start from."""

from pathlib import Path

from linda.match.template.notation import parse_value
from linda.wire import cbor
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
FRAMES = [
    cbor.dumps([2, [1], *([id, op, args] for id, (op, args) in enumerate(requests, 2))]) for requests in _CONVERSATIONS
]
