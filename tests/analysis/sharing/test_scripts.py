"""What scripts do with the results of reads, judged from their text."""

import ast
import builtins

import pytest

from linda.analysis import sharing
from linda.analysis.sharing.flow import Flow
from tests.rig.analysis import report_of

FIELDS = [sharing.Field(None, sharing.IMMUTABLE), sharing.Field("rows", sharing.shape_of("list[float]"))]


def resolve(called):
    return f"builtins.{called.id}" if isinstance(called, ast.Name) and hasattr(builtins, called.id) else None


def verdicts(source, fields=FIELDS):
    module = ast.parse(source)
    calls = [each for each in ast.walk(module) if isinstance(each, ast.Call) and ast.unparse(each.func)[:3] == "ts."]
    many = ("subscribe", "claims", "in_many")
    return [sharing.of_result(module, call, fields, resolve, many=call.func.attr in many) for call in calls]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("_, rows = ts.in_()\nprint(sum(rows))", None),
        ("m = ts.in_()\nsave(m.rows[0], m[0], m.meta.seq)", None),
        ("for m in ts.subscribe():\n    total = sum(m['rows'])", None),
        ("with ts.subscribe() as sub:\n    print(sub.next().rows)\n    sub.close()", None),
        ("for c in ts.claims():\n    with c:\n        c.space('r').out(len(c.match.rows))", None),
        ("m = ts.in_()\nm.rows.append(1)", "line 2 calls append"),
        ("save(ts.in_())", "line 1 passes it to save"),
        ("def f():\n    m.rows.pop()\nm = ts.in_()\nf()", "line 2 calls pop"),
        ("def f():\n    m.rows.pop()\nlater(f)\nm = ts.in_()", "line 1 stores it where other code can reach it"),
        ("with ts.claim() as c:\n    c.match[1][0] = 1", "line 2 changes an item"),
        ("found = ts.in_many()\nfound[:1][0].rows.pop()", "line 2 calls pop"),
        ("found = ts.in_many()\nfound.pop().rows.pop()", "line 2 calls pop"),
        ("found = ts.in_many()\nfound.sort(key=save)", "line 2 passes it to sort"),
    ],
)
def test_a_result_is_followed(source, reason):
    (verdict,) = verdicts(source)
    assert verdict == ("copied", reason) if reason else verdict.sharing == "shared", verdict


def test_scalars_need_no_proof():
    fields = [sharing.Field("n", sharing.shape_of("tuple[int | None, ...]"))]
    assert verdicts("save(ts.in_())", fields)[0].sharing == "immutable"


def chain_of_calls(size):
    calls = "".join(f"def f{n + 1}(x): return f{n}(x) + f{n}(x)\n" for n in range(size // 10))
    return f"def f0(x): return len(x)\n{calls}f{size // 10}(ts.in_())"


def many_reads(size):
    return "".join(f"m{n} = ts.in_()\nprint(m{n})\n" for n in range(size))


@pytest.mark.parametrize("script", [chain_of_calls, many_reads])
def test_the_work_is_linear(script, monkeypatch):
    steps, step = [], Flow._step
    monkeypatch.setattr(Flow, "_step", lambda *args: steps.append(1) or step(*args))

    def work(size):
        steps.clear()
        assert {verdict.sharing for verdict in verdicts(script(size))} == {"shared"}
        return len(steps)

    assert work(300) < 2.5 * work(150)


TEXT = '"tick[4](?time:int, ?q:Quote), hint(?price:float), book({1: ?rows})"'
RECEIVERS = [
    f"class S(Sink):\n @on('m', pattern={TEXT})\n def react(self, tick, price, rows):\n  BODY",
    f"class S(Sink):\n @on('m', pattern=pattern({TEXT}, Quote=Quote))\n def react(self, rows, tick, price):\n  BODY",
    f"def react(m):\n tick, price, rows = m.tick, m.hint.price, m['rows']\n BODY\n"
    f"ts.subscribe(pattern({TEXT}), callback=react)",
    f"def f():\n m = ts.in_(pattern({TEXT}))\n tick, price, rows = m[0], m.price, m.book.rows\n BODY",
]


@pytest.mark.parametrize("receiver", RECEIVERS)
@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("print(tick[0].q.price, sum(each.time for each in tick), len(rows)); save(price)", "shared"),
        ("tick[0].q.price = price", "copied"),
        ("tick.pop()", "copied"),
        ("save(rows)", "copied"),
    ],
)
def test_the_receiver_of_a_pattern_is_judged_on_its_whole_match(tmp_path, receiver, body, verdict):
    record = "from dataclasses import dataclass\n@dataclass\nclass Quote:\n price: float\n"
    report = report_of(tmp_path, record + receiver.replace("BODY", body))
    assert {each.kind.partition("/")[2]: each.sharing for each in report.templates} == {
        "tick": verdict,
        "hint": "immutable",
        "book": verdict,
    }
    assert not [each for each in report.findings if "Quote" in each.message and "parameter" in each.message]


def test_a_window_of_scalars_is_still_a_list(tmp_path):
    source = "ts.subscribe(pattern('tick[2](?n:int)'), callback=lambda m: m.tick.pop())"
    assert [each.sharing for each in report_of(tmp_path, source).templates] == ["copied"]
