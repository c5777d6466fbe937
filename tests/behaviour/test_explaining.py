from linda_client import formal, pattern, template
from tests.rig.waiting import PATIENCE, blocked


def causes(explanation):
    return {tuple(miss["tuple"]): miss["cause"] for miss in explanation["misses"]}


def test_explain_says_whether_anything_matches_and_takes_nothing(ts):
    assert ts.explain("job", int)["misses"] == []
    assert ts.explain("job", int)["matches"] is False
    ts.out("job", 1)
    explanation = ts.explain("job", formal("n", int))
    assert explanation["matches"] is True
    assert isinstance(explanation["index"], str) and explanation["index"]
    assert ts.rd(template(explanation["template"])).n == 1


def test_explain_gives_the_cause_of_each_near_miss(ts):
    wanted = ("job", formal("n", int), "eu")
    misses = {("job", 9): "length", ("job", "9", "eu"): "type", ("job", 9, "us"): "value", ("job", 1, "eu"): "guard"}
    for fields, cause in misses.items():
        ts.out(fields, replace=(...,))
        assert causes(ts.explain(*wanted, where="n > 5")) == {fields: cause}
    ts.out("job", 9, "eu", delay=3600, replace=(...,))
    explanation = ts.explain(*wanted, where="n > 5")
    assert (explanation["matches"], causes(explanation)) == (False, {("job", 9, "eu"): "state"})


def test_the_nearest_miss_comes_first_with_the_field_at_fault(ts):
    ts.out_many([("other", None, None)] * 50)
    ts.out("job", 1, 2.0)
    nearest = ts.explain("job", int, int)["misses"][0]
    assert (nearest["tuple"], nearest["field"]) == (("job", 1, 2.0), 2)
    assert "float" in nearest["message"] and "int" in nearest["message"]


def test_among_misses_by_type_the_one_with_the_wanted_value_is_nearest(ts):
    ts.out_many([("job", n, "text") for n in range(10)])
    assert ts.explain("job", 5.0, str)["misses"][0]["tuple"] == ("job", 5, "text")


def test_a_guard_over_its_budget_is_counted_and_explained(ts):
    costly = {"where": "10 ** v > 0"}
    waiting = blocked(ts, ts.rd, template("v(?v)"), **costly)
    ts.out("v", 10**9)
    assert "budget" in ts.waiters()[0]["miss"]["message"]
    ts.out("v", 2)
    assert (waiting.result(PATIENCE).v, ts.stats()["overruns"]) == (2, 1)
    for wanted in (template("v(?v)"), pattern("v(?v) as one")):
        before = ts.stats()["overruns"]
        assert ts.rdp(wanted, **costly).v == 2
        assert ts.stats()["overruns"] > before
    (miss,) = ts.explain(template("v(?v)"), **costly)["misses"]
    assert miss["message"] == "the guard 10 ** v > 0 goes over its budget on it"
