"""What a subscription that remembers events does about one request is counted as effort, and so pauses for others."""

import pytest

from linda.space import steps
from tests.engine.bench import SPACE, query
from tests.engine.listening import Listener, publish

LONG = [*range(20)]
SCAN = "any(any(i + j < 0 for i in x) for j in x)"
COUNTED = {"aggregate": {"n": "count()", "low": "min(x)"}, "within": 10}
RISING = [("a", n) for n in range(500)]
COSTLY = {  # the terms, the events that come first, the seconds that pass, and the one that is costly
    "aggregate": ({"query": query("a(?x)"), **COUNTED, "aggregate": {"n": f"sum({SCAN})"}}, [], 0, ("a", LONG)),
    "guard of aggregates": ({"query": query("a(?x)", SCAN), **COUNTED}, [], 0, ("a", LONG)),
    "guard with prev": ({"query": query("a(?x)", f"prev is not None or {SCAN}")}, [], 0, ("a", LONG)),
    "new minimum": ({"query": query("a(?x)", "n < 0"), **COUNTED}, RISING, 0, ("a", -1)),
    "many pending": ({"pattern": query("a(?v), not b(?x)", "x > v"), "within": 10}, RISING[:200], 0, ("b", -1)),
    "guard of a veto": ({"pattern": query("a(?v), not b(?x)", SCAN), "within": 10}, [], 0, ("b", LONG)),
    "many vetoed": ({"pattern": query("a(_), not b()"), "within": 10}, RISING[:50], 0, ("b",)),
    "old vetoes": ({"pattern": query("b(?v), c(?v), not a(?v)"), "within": 10}, RISING, 11, ("a", 0)),
    "old parts": ({"pattern": query("a(?v), b(?v)"), "within": 10}, RISING, 11, ("a", 0)),
}


@pytest.mark.parametrize("kind", [*COSTLY])
def test_one_costly_event_pauses_and_others_are_served(bench, caller, monkeypatch, kind):
    terms, earlier, seconds, costly = COSTLY[kind]
    other, _ = bench.caller(), Listener(bench, **terms)
    publish(caller, *earlier, ("unwanted",))
    bench.sleep(seconds)
    monkeypatch.setattr(steps, "SLICE", 150)
    caller.send("publish", space=SPACE, tuples=[costly])
    assert bench.engine.state.steps.paused
    assert other.send("out", space="aside", tuples=[["n", 1]]) in other.replies
    bench.finish()
