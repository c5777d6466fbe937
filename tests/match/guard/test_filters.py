"""What selectors and Siena filters have in common: their names, ranges and identities."""

import subprocess
import sys

import pytest

from linda.errors import InvalidGuard
from linda.match.query import make_query
from linda.match.query_index import QueryIndex
from linda.match.template.classes import parse_class
from linda.match.values.order import ordinal
from tests.match.guard.verdicts import row

CLASSES = {"Seen": parse_class("Seen(room:int, badge:int, more)")}
each_language = pytest.mark.parametrize(
    "where", [{"selector": "badge BETWEEN 2 * 5 AND 20"}, {"siena": "integer badge >= 10; integer badge <= 20"}]
)


@each_language
@pytest.mark.parametrize(
    ("text", "classes", "fields", "path"),
    [
        ("Seen(?badge, ...)", CLASSES, lambda n: ("Seen", n, 0, {"badge": 0}), (1,)),
        ('("Seen", ...)', CLASSES, lambda n: ("Seen", 0, n, {"badge": 0}), (2,)),
        ("Seen(?, ?, ?)", {}, lambda n: ("Seen", 0, 0, {"badge": n}), (3, "badge")),
        ("Seen(...)", {}, lambda n: ("Seen", 0, 0, {"badge": n}), (-1, "badge")),
    ],
)
def test_a_name_is_a_formal_else_an_advertised_field_else_a_key(where, text, classes, fields, path):
    query = make_query(text, where, {}, classes=classes)
    index = QueryIndex()
    index.add(query, "item")
    assert query.ranges == ((path, ordinal(10), ordinal(20)),)
    for n in (9, 10, 20, 21):
        assert query.accepts(row(*fields(n))) == bool(index.candidates(fields(n))) == (10 <= n <= 20)


@pytest.mark.parametrize("fields", [("Seen",), ("Seen", ["badge"]), ("Seen", {})])
@pytest.mark.parametrize("classes", [CLASSES, {}])
def test_a_name_that_finds_nothing_is_null(fields, classes):
    assert make_query('("Seen", ...)', {"selector": "badge IS NULL"}, {}, classes=classes).accepts(row(*fields))


def test_no_range_rules_out_an_int_that_equals_a_float_once_promoted():
    assert make_query("(?x)", {"selector": "x = 9007199254740992.0"}, {}).ranges == ()


def test_identity_follows_the_language_and_the_class():
    def identity(where, classes):
        return make_query("Seen(?a, ?b, ?)", where, {}, classes=classes).identity

    selector = {"selector": "a / 2 > b"}
    assert identity(selector, {}) == identity(dict(selector), {})
    assert len({identity(selector, {}), identity(selector, CLASSES), identity("a / 2 > b", {})}) == 3


@pytest.mark.parametrize(("text", "off"), [("x > 1 AND 1 = 2", True), ("x > 1 AND NOT 1 = 2", False), ("FALSE", True)])
def test_a_conjunct_that_reads_nothing_is_a_switch(text, off):
    assert make_query("(?x)", {"selector": text}, {}).off is off


@pytest.mark.parametrize("where", [{}, {"sql": "a"}, {"selector": 1}, {"siena": []}, {"selector": "a", "siena": ""}])
def test_anything_else_is_no_filter(where):
    with pytest.raises(InvalidGuard, match="filter"):
        make_query("(?x)", where, {})


def test_the_client_loads_no_front_end_until_it_needs_one():
    lazy = {f"linda.match.guard.{name}" for name in ("parsing", "program", "selector", "siena")}
    code = "import sys, linda_client, linda.match.query; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert lazy.isdisjoint(loaded)
