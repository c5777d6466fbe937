from decimal import Decimal

import pytest

from linda_client import ANY, InvalidGuard, formal, selector, siena, template
from tests.rig.waiting import PATIENCE, blocked

V = ("v", formal("v"))


def values(matches):
    return [match.v for match in matches]


def is_even(number):
    return number % 2 == 0


def test_an_odd_tuple_breaks_nobody(ts):
    ts.out_many(("job", gb) for gb in ("lots", 8, 80, 24))
    taken = [ts.inp("job", formal("gb"), where="gb <= 24") for _ in range(3)]
    assert taken == [("job", 8), ("job", 24), None]
    assert ts.rd_many(...) == [("job", "lots"), ("job", 80)]


def test_a_guard_narrows_every_operation(ts, dest):
    ts.out_many(("v", n) for n in range(10))
    above = {"where": "v > floor", "params": {"floor": 3}}
    assert ts.count(*V, **above) == 6
    assert values(ts.rd_many(*V, **above)) == [4, 5, 6, 7, 8, 9]
    assert values([ts.rd(*V, **above), ts.rdp(*V, **above), ts.rd_any(V, **above)]) == [4, 4, 4]
    assert values([ts.in_(*V, **above), ts.inp(*V, **above), ts.in_any(V, **above)]) == [4, 5, 6]
    assert values(ts.in_many(*V, limit=1, **above)) == [7]
    assert ts.copy_collect(dest, *V, **above) == ts.collect(dest, *V, **above) == 2
    ts.wait_empty(*V, timeout=0, **above)
    assert values(ts.rd_many(*V)) == [0, 1, 2, 3]


def test_a_guard_narrows_replace_unless_and_hold(ts):
    ts.out_many(("v", n) for n in range(4))
    assert ts.out("v", 4, replace=V, where="v < floor", params={"floor": 2})
    assert ts.out("v", 5, unless=V, where=lambda v: v > 4)
    assert not ts.out("v", 6, unless=V, where=lambda v: v > 4)
    with ts.hold(*V, where="v < 5", order_by="-v", timeout=0):
        assert values(ts.rd_many(*V)) == [2, 3, 5]


@pytest.mark.parametrize(
    "where",
    [selector("v > 1 AND kind LIKE 'a%'"), siena("integer v > 1; string kind == a*")],
    ids=["selector", "siena"],
)
def test_a_filter_narrows_takes_and_waits(ts, where):
    ts.out_many([("v", 1, {"kind": "a"}), ("v", 2, {"kind": "b"}), ("v", 3, {"kind": "a"})])
    assert values(ts.in_many(*V, dict, where=where)) == [3]
    taking = blocked(ts, ts.in_, *V, dict, where=where)
    ts.out_many([("v", 4, {}), ("v", 5, {"kind": "ab"})])
    assert taking.result(PATIENCE).v == 5


def test_waiters_that_differ_only_in_their_guards_get_their_own_tuples(ts):
    waits = [blocked(ts, ts.in_, *V, where="low <= v < low + 10", params={"low": low}) for low in (0, 10, 20)]
    ts.out_many(("v", value) for value in ("odd", 30, 25, 0, 10))
    assert values(wait.result(PATIENCE) for wait in waits) == [0, 10, 25]
    assert values(ts.rd_many(*V)) == ["odd", 30]


def test_a_lambda_takes_its_free_variables_at_each_call(ts):
    ts.out_many(("v", n) for n in range(6))

    def below(limit):
        return values(ts.rd_many(*V, where=lambda v: v < limit and is_even(v)))

    assert (below(3), below(5)) == ([0, 2], [0, 2, 4])


def test_a_guard_goes_with_the_notation(ts):
    ts.out_many([("quote", "IBM", 9.5), ("quote", "IBM", 10.5), ("quote", "HP", 9.0)])
    quotes = template("quote(org, ?price)", org="IBM")
    assert ts.rd_many(quotes, where="price < limit", params={"limit": 10}) == [("quote", "IBM", 9.5)]


@pytest.mark.parametrize("crowd", [0, 1000], ids=["few", "enough for an index"])
def test_numbers_compare_across_types_and_a_bool_is_no_number(ts, crowd):
    ts.out_many(("v", n + 2) for n in range(crowd))
    ts.out_many(("v", value) for value in (1.0, True, "1", Decimal("1.0"), float("nan"), 1, Decimal("0.1")))
    for _ in range(3):
        assert repr(values(ts.rd_many(*V, where="v == 1"))) == repr([1.0, Decimal("1.0"), 1])
        assert repr(values(ts.rd_many(*V, where="0.1 <= v < 1"))) == repr([Decimal("0.1")])


def test_what_cannot_be_evaluated_is_unknown(ts):
    ts.out("v", {"a": 1})
    verdicts = {
        "v.a == 1": 1,
        "v.missing == 1": 0,
        "not v.missing == 1": 0,
        "v.missing == 1 or True": 1,
        "not (v.missing == 1 and False)": 1,
        "not 1 / (v['a'] - 1) > 0": 0,
        "v.a": 0,
    }
    assert {where: ts.count(*V, where=where) for where in verdicts} == verdicts


def test_functions_and_quantifiers(ts):
    ts.out_many([("v", "account/7"), ("v", "Other"), ("v", [1, 2]), ("v", [1, -2])])
    assert values(ts.rd_many(*V, where='like(v, "account/*") and matches(v, "^[a-z]+/[0-9]$")')) == ["account/7"]
    assert values(ts.rd_many(*V, where='v.lower().startswith("o")')) == ["Other"]
    assert values(ts.rd_many(*V, where="len(v) == 2 and all(item > 0 for item in v)")) == [[1, 2]]


def test_a_guard_reads_meta(connect, ts, name):
    ts.out("v", 1)
    connect(name="sensor").space(name).out("v", 2)
    first = ts.rd(*V).meta
    assert values(ts.rd_many(*V, where='meta.source == "sensor"')) == [2]
    assert values(ts.rd_many(*V, where="meta.seq > seen", params={"seen": first.seq})) == [2]
    assert values(ts.rd_many(*V, where="meta.time >= since", params={"since": first.time})) == [1, 2]


def test_a_guard_over_its_budget_is_unknown(ts):
    ts.out_many([("v", 10**9), ("v", 2)])
    for where in ("10 ** v > 0", 'len("ab" * v) > 0', "all(i >= 0 for i in range(v))"):
        assert values(ts.rd_many(*V, where=where)) == [2]


def test_a_bad_guard_is_refused_before_any_tuple_arrives(ts):
    for where in ("v <", "nobody > 1", "open(v)", "lambda: 1", "matches(v, '(')"):
        with pytest.raises(InvalidGuard):
            ts.in_(*V, where=where, timeout=1)
    with pytest.raises(InvalidGuard, match="print"):
        ts.in_(*V, where=lambda v: print(v), timeout=1)
    assert ts.stats()["waiters"] == 0


def test_a_name_may_mean_only_one_thing(ts):
    with pytest.raises(InvalidGuard, match=r"\bv\b"):
        ts.rdp(*V, where="v > 1", params={"v": 2})
    for reserved in ("meta", "prev", "last"):
        with pytest.raises(InvalidGuard, match=reserved):
            ts.rdp(ANY, where="True", params={reserved: 2})
