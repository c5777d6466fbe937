import linecache
import math
import runpy
from datetime import date
from functools import partial
from math import sqrt as root
from types import SimpleNamespace

import pytest

from linda.errors import InvalidGuard
from linda.match.guard.lambdas import translate
from tests.match.guard.verdicts import query_over, row

FLOOR = 2


def distance(a, b=4):
    """A docstring is no statement."""
    return root(a * a + b * b)


def exceeds_all(value, others):
    return all(value > i for i in others)


def two_steps(a):
    b = a + 1
    return b * b


def endless(a):
    return endless(a)


def eighth(a):
    return a * a * a * a * a * a * a * a


class Monitor:
    def __init__(self):
        self.centre, self.__reach = SimpleNamespace(x=5), 2

    def near(self, x):
        return abs(x - self.centre.x) <= self.__reach


def accepted(function, values=range(10)):
    text, params = translate(function, ["x"])
    query = query_over(text, "x", params)
    return [value for value in values if query.accepts(row(0, value))]


def guards():
    limit, monitor, origin, prefix, i = 7, Monitor(), None, "AB", [3, 4]
    yield lambda x: FLOOR < x <= limit
    yield lambda x: distance(x) == 5 or distance(b=x, a=6) == 10
    yield lambda x: math.hypot(x, 1) < math.pi and x in {1, 2, 3}
    yield lambda x: any(exceeds_all(i, [x]) for i in range(limit))
    yield lambda x: exceeds_all(x, i)
    yield lambda x: monitor.near(x + 1)
    yield monitor.near
    yield lambda x, limit=3, *, step=2: x * step < limit
    yield lambda x: x > 3 if origin is None else x > origin.x
    yield lambda x: len(prefix.lower()) == x and date(2000, 1, x) > date(2000, 1, 1)
    yield (
        lambda x: (
            x > 1  # a comment
            and x - (2 - 1) < 3
        )
    )


@pytest.mark.parametrize("function", list(guards()))
def test_a_translation_accepts_what_the_function_would(function):
    expected = [x for x in range(10) if function(x)]
    assert 0 < len(expected) < 10
    assert accepted(function) == accepted(function) == expected


def test_free_variables_become_parameters_with_their_values_at_the_call():
    settings = SimpleNamespace(limit=1)
    guard = lambda price: price < settings.limit  # noqa: E731
    assert translate(guard, ["price"]) == ("price < _settings_limit", {"_settings_limit": 1})
    settings.limit = 2
    assert translate(guard, ["price"]) == ("price < _settings_limit", {"_settings_limit": 2})


def test_arguments_stay_names_and_generated_names_avoid_them():
    x = 1
    text, params = translate(lambda _x, meta, given: _x + x < given + meta.seq, ["_x", "x"])
    assert (text, params) == ("_x + _x2 < given + meta.seq", {"_x2": 1})


def test_a_repeat_follows_a_callee_that_has_changed():
    def guard_with(function):
        return lambda x: function(x, 5) == 5

    def shifted(by):
        return lambda a, b: a + by

    callees = [min, max, shifted(1), shifted(2)]
    assert [accepted(guard_with(callee), [3, 4, 6]) for callee in callees] == [[6], [3, 4], [4], [3]]


def test_lambdas_on_one_line_are_told_apart():
    several = [lambda x: x - 1 > 7, lambda x: 1 - x > 0, lambda x: x < 2, (lambda n: lambda x: x == n)(4)]
    assert [accepted(one) for one in several] == [[9], [0], [0, 1], [4]]


def test_functions_that_only_guards_have_need_no_import():
    assert accepted(lambda x: like(x.lower(), "a*"), ["Ab", "b", 1]) == ["Ab"]  # noqa: F821


@pytest.mark.parametrize(
    ("function", "part"),
    [
        (lambda x: print(x), r"`print\(x\)`"),
        (lambda x: x.count(1) > 0, r"`x.count\(1\)`"),
        (lambda x: x < date.today(), r"`date.today\(\)`"),
        (lambda x: f"{x}" == "1", "f'{x}'"),
        (lambda x: x[1:] == [], r"`x\[1:\]`"),
        (lambda x: two_steps(x), "`two_steps`.*one `return`"),
        (lambda x: endless(x), "`endless`.*calls itself"),
        (lambda x: distance(x, c=1) > 1, "do not fit"),
        (lambda x: eighth(eighth(eighth(eighth(eighth(eighth(x)))))) > 1, "too long"),
        (lambda x: x < math.nothing, "`math.nothing`"),
        (lambda x: x < nowhere, "unknown name `nowhere`"),  # noqa: F821
        (lambda *x: True, r"\* or \*\*"),
        (partial(distance, 1), "not partial"),
    ],
)
def test_what_cannot_be_translated_is_named(function, part):
    with pytest.raises(InvalidGuard, match=part):
        translate(function, ["x"])


def test_without_source_the_error_gives_the_remedy():
    with pytest.raises(InvalidGuard, match=r"no source.*as text"):
        translate(eval("lambda x: x > 12345"), ["x"])


def test_source_that_a_notebook_registers_is_found(monkeypatch):
    cell, name, namespace = "import math\nguard = lambda x: math.sqrt(x) == 3\n", "<cell 1>", {"math": math}
    monkeypatch.setitem(linecache.cache, name, (len(cell), None, cell.splitlines(keepends=True), name))
    exec(compile("\n" + cell.splitlines()[1], name, "exec"), namespace)  # a notebook compiles each statement alone
    assert accepted(namespace["guard"]) == [9]


def test_a_file_edited_since_it_was_loaded_is_not_believed(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("guard = lambda x: x > 54321\n")
    guard = runpy.run_path(str(script))["guard"]
    script.write_text("guard = lambda x: x < 54321\n")
    with pytest.raises(InvalidGuard, match="edited"):
        translate(guard, ["x"])
