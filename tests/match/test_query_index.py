import math
import random
from collections import Counter
from decimal import Decimal

import pytest

from linda.match.query import make_query
from linda.match.query_index import QueryIndex
from linda.match.values.canonical import Record

POOL = [0, 1, 2, 1.0, 0.1, Decimal("0.1"), True, None, math.nan, "a", "b", [1, 2], [1.0, 2], {"k": 1}, Record("P", {})]
TEMPLATES = [
    "(?x, ?y)",
    "(?x:int, ?y)",
    "(?x, ?y:P|str)",
    "(a, ?x, ?y)",
    "([a, ?x], ?y)",
    "(?x, ?y, ...)",
    "(?x, ?y, ?x)",
]
GUARDS = [None, None, "x == b", "x < b", "a <= x <= b", "x >= a and y < b", "x == a or y == b", "x.k == b", "x != b"]


def query(text, where=None, **params):
    return make_query(text, where, params)


def offered(index, *fields):
    return [item for _, items in index.candidates(fields) for item in items]


@pytest.mark.parametrize("seed", range(4))
def test_the_index_equals_trying_every_query(seed):
    chance = random.Random(seed)
    index, filed = QueryIndex(), []
    for item in range(500):
        if filed and chance.random() < 0.35:
            index.remove(*filed.pop(chance.randrange(len(filed))))
        else:
            a, b = chance.choices(POOL, k=2)
            filed.append((query(chance.choice(TEMPLATES), chance.choice(GUARDS), a=a, b=b), item))
            index.add(*filed[-1])
        fields = tuple(chance.choices(POOL, k=chance.choice([1, 2, 2, 3])))
        row = (1, fields, 0.0, "writer", None)
        found = [item for each, items in index.candidates(fields) if each.accepts(row) for item in items]
        assert Counter(found) == Counter(item for each, item in filed if each.accepts(row))
        assert len(index) == len(filed)
    for pair in filed:
        index.remove(*pair)
    assert not index


def test_equal_queries_share_a_group_in_order_of_addition():
    index = QueryIndex()
    for item in "cabc":
        index.add(query("job(?n)"), item)
    index.remove(query("job(?n)"), "c")
    assert [list(items) for _, items in index.candidates(("job", 1))] == [["c", "a", "b"]]
    index.remove(query("job(?n)"), "c")
    assert offered(index, "job", 1) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "where", "fields"),
    [
        ("(n, ?x)", None, (70, 0)),
        ("([n, ?x])", None, ([70, 0],)),
        ("(?x)", "x == n", (70,)),
        ("(?x)", "n - 0.25 < x < n + 0.25", (70,)),
        ("(?x, ?y)", 'x == "IBM" and n - 0.25 < y < n + 0.25', ("IBM", 70)),
        ("(?x, ?y)", "0 < x < 0.1 and n - 0.25 < y < n + 0.25", (0.05, 70)),
    ],
)
def test_queries_that_ask_for_other_values_are_not_offered(text, where, fields):
    index = QueryIndex()
    for n in range(100):
        index.add(query(text, where, n=n), n)
    assert offered(index, *fields) == [70]


def test_shapes_come_and_go():
    index = QueryIndex()
    index.add(query("(?:Kept)"), "kept")
    for n in range(100):
        record = Record(f"R{n}", {})
        assert offered(index, record) == []
        index.add(query(f"(?:R{n})"), n)
        assert offered(index, record) == [n]
        assert offered(index, record, 1) == []
        index.remove(query(f"(?:R{n})"), n)
    assert offered(index, Record("Kept", {})) == ["kept"]
