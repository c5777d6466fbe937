"""What an operator can do from a client: `retry`, `clear` and `release`."""

import pytest

import linda_client
from linda_client import InvalidRequest, LeaseLost, LindaWarning, SpaceFull, expr, formal, pattern
from tests.rig.events import drain, opened
from tests.rig.waiting import PATIENCE


def kill(ts, *fields):
    ts.out(*fields)
    opened(ts.claim(*fields)).fail("no good")


def fail_all(subscription):
    for claim in subscription.claims(until_empty=True):
        claim.fail("no good")


def test_dead_tuples_that_match_go_back_with_their_attempts_afresh(client, ts):
    for n in range(3):
        kill(ts, "job", n)
    assert ts.retry("job", formal("n"), where="n > least", params={"least": 0}) == 2
    assert (ts.rd_many(...), client.space(f"{ts.name}.dead").rd_many(...)) == ([("job", 1), ("job", 2)], [("job", 0)])
    assert (ts.rdp("job", 1).meta.error, opened(ts.claim("job", 1)).attempt, ts.retry("other")) == (None, 1, 0)


def test_a_retry_that_does_not_fit_changes_nothing(sync, sync_ts):
    for n in range(2):
        kill(sync_ts, "job", n)
    sync_ts.configure(capacity=1)
    with pytest.raises(SpaceFull, match="no room for 2 more"):
        sync_ts.retry(...)
    assert (sync_ts.count(...), sync.space(f"{sync_ts.name}.dead").count(...)) == (0, 2)


def test_a_dead_event_goes_back_to_its_one_subscription_as_it_was(serve, path):
    server = serve(store=path)
    with linda_client.connect(server.url) as client:
        ts = client.space()
        options = {"by": "n", "within": 600, "aggregate": {"seen": "count()"}}
        groups = [ts.subscribe("n", formal("n"), group=name, **options) for name in "abc"]
        live = ts.subscribe("n", formal("n"))
        ts.publish("n", {"big": 2**70})
        (original,) = drain(live)
        for group in groups[:2]:
            fail_all(group)
        server.kill()
        server.start()
        assert ts.retry(..., subscription="b") == 1
        assert {each["group"]: each["lag"] for each in ts.subscriptions()} == {"a": 0, "b": 1, "c": 1, None: 0}
        again = next(groups[1].claims())
        assert (again.match, again.match.meta, again.match.seen, again.attempt) == (original, original.meta, 1, 1)
        assert ts.count(...) == 0


def test_a_patterns_events_go_back_together_and_once(sync, sync_ts):
    far = sync.space(f"{sync_ts.name}-far")
    sub = sync_ts.subscribe(pattern(f'a(?n), a(?n) as b, c(?n) @ "{far.name}"'), durable="d")
    for n in (1, 2):
        sync_ts.publish_many([("a", n), ("a", n)])
        far.publish("c", n)
    fail_all(sub)
    assert sync.space(f"{far.name}.dead").clear("c", 2) == 1
    with pytest.warns(LindaWarning, match="left 2 dead.*another event of its match"):
        assert sync_ts.retry(...) == 2
    assert [tuple(m) for m in drain(sub)] == [(("a", 1), ("a", 1), ("c", 1))]
    assert sync.space(f"{far.name}.dead").count(...) == 0


def test_an_event_whose_subscription_has_ended_stays_dead(sync_ts):
    sub = sync_ts.subscribe("n", int, group="g")
    sync_ts.publish("n", 1)
    fail_all(sub)
    sync_ts.unsubscribe("g")
    with pytest.warns(LindaWarning, match="'g', which has ended"):
        assert sync_ts.retry(...) == 0
    assert sync_ts.count(...) == 0


def test_a_failed_eval_goes_back_to_the_evaluators(sync, sync_ts):
    dead = sync.space(f"{sync_ts.name}.dead")
    handle = sync_ts.eval("ratio", expr("1 / 0"))
    first = dead.rd(..., timeout=PATIENCE).meta.seq
    assert sync_ts.retry("ratio", ...) == 1
    assert (handle.state, sync_ts.count(...)) == ("failed", 0)
    assert [each.meta.seq > first for each in dead.rd_many(...)] == [True]


def test_clear_removes_what_nobody_holds_and_tells_nobody(ts, other):
    ts.out_many(("n", n) for n in range(4))
    ts.out("n", 4, delay=600)
    ts.out("n", 5, delay=600)
    claim, sub = opened(other.claim("n", 0)), opened(ts.subscribe(..., on=("in", "expire")))
    assert ts.clear("n", formal("n"), where="n % 2 == 1", state="visible") == 2
    assert ts.clear("n", 5, state="delayed") == 1
    assert ts.clear("n", int) == 2
    claim.abort()
    assert (ts.rd_many(..., state="any"), drain(sub)) == ([("n", 0)], [])


def test_release_ends_a_transaction_and_tells_its_owner(ts, other, recwarn):
    ts.out("lock")
    claim = opened(other.claim("lock"))
    (holder,) = ts.holders()
    assert (ts.release(holder), ts.release(holder["id"])) == (True, False)
    with pytest.raises(LeaseLost, match="an operator released it"):
        claim.commit()
    assert any("an operator has released" in str(each.message) for each in recwarn)
    assert opened(ts.claim("lock")).attempt == 1


def test_mistakes_are_refused(sync, sync_ts):
    for mistake, remedy in [
        (lambda: sync_ts.clear(), r"write clear\(\.\.\.\)"),
        (lambda: sync_ts.clear(..., state="held"), "leaves held tuples"),
        (lambda: sync.transaction().space(sync_ts.name).retry(...), "part of a transaction"),
        (lambda: sync_ts.release(7), r"holders\(\) lists"),
    ]:
        with pytest.raises(InvalidRequest, match=remedy):
            mistake()
