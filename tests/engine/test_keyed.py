"""Claims by key."""

from collections import Counter
from random import Random

import pytest

from linda.engine.ops.table import HANDLERS
from linda.errors import InvalidRequest
from linda.match.query import Query
from linda.space import indexes, keyed
from linda.wire import protocol
from tests.engine.bench import SPACE, Bench, query, tuples_of

ORDER = query("('order', ?customer, ?n)")


def claim(caller, wanted=ORDER, by="customer", **options):
    id = caller.wait("claim", wanted, timeout=0, by=by, **options)
    return id, (tuples_of(caller.result(id)) or [None])[0]


@pytest.mark.parametrize("seed", range(12))
def test_a_claim_by_key_equals_a_plain_loop(monkeypatch, seed):
    monkeypatch.setattr(keyed, "_SHORT", 3)
    monkeypatch.setattr(indexes, "STEP", 20)
    random, bench = Random(seed), Bench(indexes=2)
    caller, visible, held, resting = bench.caller(), [], {}, []
    for n in range(250):
        action = random.random()
        if action < 0.4:
            visible.append(("order", random.choice("abcd"), n))
            caller.out(visible[-1])
        elif action < 0.7:
            at_once, odd, order_by = random.randint(1, 3), random.random() < 0.3, random.choice([None, None, "-n"])
            busy = Counter(each[1] for each in [*held.values(), *resting])
            fitting = [each for each in visible if busy[each[1]] < at_once and (each[2] % 2 or not odd)]
            wanted = query(ORDER[0], "n % 2 == 1" if odd else None)
            id, got = claim(caller, wanted, at_once=at_once, order_by=order_by, attempts=0)
            assert got == (max if order_by else min)(fitting, key=lambda each: each[2], default=None)
            if got:
                visible.remove(got)
                held[id] = got
        elif action < 0.93 and held:
            taken, end = held.pop(id := random.choice([*held])), random.choice(["commit", "abort", "delay"])
            caller.ask("commit" if end == "commit" else "abort", tx=id, **({"delay": 5} if end == "delay" else {}))
            {"commit": [], "abort": visible, "delay": resting}[end].append(taken)
        elif action < 0.98:
            bench.sleep(6)
            visible, resting = visible + resting, []
        else:
            bench.restart()


def test_a_failure_holds_up_its_own_key_until_it_dies(bench, caller):
    caller.out(["order", "a", 1], ["order", "a", 2], ["order", "b", 3])
    first, _ = claim(caller, attempts=2, backoff=1)
    caller.ask("abort", tx=first, error="no")
    assert [claim(caller)[1] for _ in range(2)] == [("order", "b", 3), None]
    bench.sleep(1.1)
    again, got = claim(caller, attempts=2)
    assert got == ("order", "a", 1)
    waiting = caller.wait("claim", ORDER, by="customer")
    caller.ask("abort", tx=again, error="no")
    assert tuples_of(caller.result(waiting)) == [("order", "a", 2)]


def test_a_tuple_that_was_written_with_a_delay_is_not_in_progress(caller):
    caller.out(["order", "a", 1], delay=5)
    caller.out(["order", "a", 2])
    assert claim(caller)[1] == ("order", "a", 2)


def test_the_key_may_be_inside_a_formal_and_counts_only_for_its_template(caller):
    caller.out(*(["job", region, {"customer": "a", "n": n}] for n in range(2) for region in ("eu", "us")))
    got = [claim(caller, query("('job', r, ?job)", r=r), by="job.customer")[1] for r in ("eu", "eu", "us")]
    assert [each and each[1] for each in got] == ["eu", None, "us"]


def test_a_blocked_keys_backlog_is_not_looked_at(bench, caller, monkeypatch):
    caller.out(*(["order", "big", n] for n in range(5000)), ["order", "small", 0])
    claim(caller)
    looks, accepts = [], Query.accepts
    monkeypatch.setattr(Query, "accepts", lambda *arguments: looks.append(1) or accepts(*arguments))
    assert (claim(caller)[1], claim(caller)[1], len(looks)) == (("order", "small", 0), None, 1)


def test_a_write_for_a_blocked_key_wakes_one_waiter_and_not_all(bench, caller, monkeypatch):
    caller.out(["order", "a", 0])
    claim(caller)
    for _ in range(50):
        caller.wait("claim", ORDER, by="customer")
    runs, handler = [], HANDLERS["claim"]
    monkeypatch.setitem(HANDLERS, "claim", lambda *arguments: runs.append(1) or handler(*arguments))
    caller.out(["order", "a", 1])
    assert len(runs) == 1


def test_frozen_waiters_cost_one_lapse_and_not_one_each(bench, caller):
    waits = [caller.wait("claim", ORDER, by="customer") for _ in range(5)]
    bench.sleep(1)
    caller.out(["order", "a", 0])
    bench.sleep(1.1)
    assert [caller.replies[id][0] for id in waits] == [protocol.AGAIN] * 5


def test_a_loop_by_key_ends_when_all_is_done(caller):
    caller.out(["order", "a", 0], ["order", "a", 1])
    first, _ = claim(caller)
    second = caller.wait("claim", ORDER, by="customer", until_empty=True)
    last = caller.wait("claim", ORDER, by="customer", until_empty=True)
    caller.ask("commit", tx=first)
    assert tuples_of(caller.result(second)) == [("order", "a", 1)]
    caller.ask("commit", tx=second)
    assert caller.result(last) is False


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"by": "client"}, "must name a formal"), ({"by": "customer."}, "must name"), ({"at_once": 2}, "goes with by")],
)
def test_a_bad_key_is_refused(caller, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        caller.ask("claim", space=SPACE, queries=[ORDER], **options)
