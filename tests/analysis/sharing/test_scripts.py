"""What scripts do with the results of reads, judged from their text."""

import ast
import builtins

import pytest

from linda.analysis import sharing
from linda.analysis.sharing.flow import Flow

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
