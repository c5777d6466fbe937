import pytest

from linda.errors import InvalidGuard
from linda.match.join.pattern import make_pattern
from linda.match.template.classes import parse_class
from tests.match.join.streams import stored, stream

TEXT = "q[3](?p), f(?p, ?n)"
MATCH = stream(("q", 30), ("q", 20), ("q", 10), ("f", 40, 1))


@pytest.mark.parametrize(
    ("where", "verdict"),
    [
        ("p == 40 and f.p == 40 and q[-1].p == 10 and q[k]['p'] == 10", True),
        ("q[n].p == 20 and q[n] > q[0] and len(q) == 3", True),
        ("all(each.p < p for each in q) and any(each.p == 20 for each in q)", True),
        ("all(q[i].p > q[j].p for i in range(3) for j in range(3) if i < j)", True),
        ("all(q[k].p > 15 for k in range(n + 1))", True),
        ("all(i == 2 or q[i] < q[i + 1] for i in range(len(q)))", True),
        ("q[2] < f and f.meta.seq == 3 and f.meta.kind == 'out' and q[0].meta.source == 'ann'", True),
        ("now() - f.meta.time == timedelta(seconds=2)", True),
        ("f < q[2]", False),
        ("q[k + 1].p > 0", False),
        ("not q[k + 1].p > 0", False),
        ("any(q[i].p > 0 for i in range(0))", False),
    ],
)
def test_a_guard_reads_parts_as_events(where, verdict):
    assert make_pattern(TEXT, where, {"k": 2}, events=True).holds(MATCH, 5.0) is verdict


@pytest.mark.parametrize(
    ("text", "where", "complaint"),
    [
        (TEXT, "nobody > 1", "unknown name `nobody`"),
        (TEXT, "q.p > 1", "q is a window"),
        (TEXT, "q[3].p > 1", "from 0 to 2"),
        (TEXT, "f.price > 1", r"a formal of f \(p, n\)"),
        (TEXT, "f > 1", "expected a value"),
        (TEXT, "f.meta.kind == 'in'", "a member of meta"),
        (TEXT, "meta.seq > 1", r"q\[0\].meta"),
        (TEXT, "now() > f.meta.time", "now"),
        ("q[2](?p)", "p > 1", r"q\[0\].p"),
        ("f(?x), f(?y)", "f.x > 1", "name them with `as`"),
        ("f(?k)", "k > 1", "both a formal and a parameter"),
        ("q[500](?p)", "all(a.p >= b.p for a in q for b in q)", "written out"),
    ],
)
def test_a_bad_guard_is_refused_with_a_caret(text, where, complaint):
    with pytest.raises(InvalidGuard, match=complaint) as raised:
        make_pattern(text, where, {"k": 2})
    assert str(raised.value).endswith("^")


def test_a_conjunct_that_reads_no_event_is_a_switch():
    assert [make_pattern(TEXT, "on and p > 1", {"on": on}).off for on in (True, False, 1)] == [False, True, True]


def test_a_measure_is_none_where_it_is_unknown():
    pattern = make_pattern(TEXT, None, {"k": 2})
    assert pattern.measure("k * (p - q[0].p)")(MATCH, 0.0) == 20
    assert pattern.measure("p / (n - 1)")(MATCH, 0.0) is None


def test_only_names_written_outside_windows_join():
    seen = parse_class("Seen(badge:int, sensor:int)")
    events = stream(("Seen", 1, 5), ("Seen", 2, 6), ("Seen", 1, 7))
    text, where = "Seen(...) as a, Seen(...) as b", "a.sensor < b.sensor"
    assert stored(make_pattern(text, where, {}, classes=lambda space: {"Seen": seen}), events) == [0, 1]
    assert stored(make_pattern(text, where, {}, forms=[seen.form.text] * 2), events) == [0, 1]
    assert stored(make_pattern("Seen(P, _), Seen(P, _)", None, {}), events) == [0, 2]
    assert stored(make_pattern("Seen[1](P, _), Seen(P, _)", None, {}), events) == [0, 1]


def test_a_pattern_prints_on_one_line():
    pattern = make_pattern('q[2](?p) @ "m", f(k)', "q[0].p >\n1", {"k": 2})
    assert str(pattern) == '("q", ?p)[2] as q @ "m", ("f", 2) as f where q[0].p > 1'
