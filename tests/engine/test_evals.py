"""The options of evals, as the engine sees them: an evaluator here is a caller that claims jobs and reports on them."""

import pytest

from linda.engine.state.access import Grant
from linda.engine.state.computation import Computation
from linda.errors import EvalError, InvalidRequest, SpaceFull, Unauthorized
from linda.wire import protocol
from linda.wire.rights import Right
from tests.engine.bench import SPACE, Bench, query, tuples_of


def submit(caller, id, module="m", space=SPACE, after=(), **options):
    job = {"tuple": ["f()"], "active": [[0, module, ["f", [id], {}]]], "bare": True}
    return caller.ask("eval", space=space, id=id, after=[[SPACE, each] for each in after], **job | options)


def work(caller, modules=("m",), revision=2, spaces=(SPACE,)):
    """The claim's id, and the job."""
    tx = caller.send("work", spaces=spaces, modules=modules, revision=revision, timeout=0)
    return tx, (tuples_of(caller.result(tx)) or [None])[0]


def run(caller, **outcome):
    tx, job = work(caller)
    if job:
        caller.ask("finish", tx=tx, **outcome)
    return job and job[2]


def end(caller, id):
    return caller.ask("eval_ends", space=SPACE, ids=[id], timeout=0)[0]


def states(caller, *ids):
    return [caller.ask("eval_state", space=SPACE, id=id) for id in ids]


def dead(caller):
    return caller.ask("count", space=f"{SPACE}.dead", query=query("(...)"))


@pytest.fixture(params=["steady", "restarting"])
def perhaps_restart(request, bench):
    return bench.restart if request.param == "restarting" else lambda: None


def test_the_highest_priority_goes_first_and_then_the_oldest(bench, caller, perhaps_restart):
    submit(caller, "delayed", delay=5)
    for id, priority in [("low", -1), ("plain", 0), ("high", 2.5), ("later", 0)]:
        submit(caller, id, priority=priority)
    perhaps_restart()
    assert run(caller) == "high"
    bench.sleep(6)
    assert [run(caller) for _ in range(5)] == ["delayed", "plain", "later", "low", None]
    assert caller.contents() == []


def test_attempts_wait_out_a_doubling_backoff_and_a_fatal_error_ends_them(bench, caller, perhaps_restart):
    submit(caller, "e", attempts=5, backoff=1)
    for pause in (1, 2):
        assert run(caller, error="no") == "e"
        perhaps_restart()
        bench.sleep(pause - 0.1)
        assert run(caller) is None
        bench.sleep(0.2)
    run(caller, error="Traceback", type="app.Bad", message="very", fatal=True)
    perhaps_restart()
    assert [end(caller, "e")[part] for part in ("type", "message", "traceback")] == ["app.Bad", "very", "Traceback"]
    assert caller.ask("evals", space=SPACE)[0]["attempt"] == 3


def test_a_released_evaluators_traceback_gives_its_type_and_a_long_one_loses_its_middle(caller):
    submit(caller, "e")
    run(caller, error=f'Traceback (most recent call last):\n  File "x"\nLookupError: start{"." * 30_000}end')
    failure = end(caller, "e")
    assert failure["type"] == "LookupError"
    for text in (failure["message"], failure["traceback"]):
        assert ("start" in text, text.endswith("end"), len(text) <= 16_000) == (True, True, True)


def test_a_key_is_limited_across_modules_and_keeps_its_order(bench, caller, perhaps_restart):
    for id, module, key in [("a1", "other", "a"), ("a2", "m", "a"), ("b1", "m", "b")]:
        submit(caller, id, module, limit_key=key)
    assert [run(caller), run(caller)] == ["b1", None]
    tx, _ = work(caller, ["other"])
    perhaps_restart()
    waiting = caller.send("work", spaces=[SPACE], modules=["m"])
    assert states(caller, "a1", "a2") == ["running", "pending"]
    caller.ask("finish", tx=tx)
    assert tuples_of(caller.result(waiting))[0][2] == "a2"


def test_a_cancelled_job_counts_against_its_key_until_its_function_has_ended(bench, caller, perhaps_restart):
    for id in "abc":
        submit(caller, id, limit_key="k", at_once=2, keep_for=0)
    (first, _), _ = work(caller), work(caller)
    watching = caller.send("eval_watch", space=SPACE, id="a", ended=True)
    caller.ask("eval_cancel", space=SPACE, id="a", stop=True)
    assert caller.result(watching)["stop"]
    perhaps_restart()
    bench.sleep(1)
    assert (run(caller), states(caller, "a")) == (None, ["cancelled"])
    caller.ask("abort", tx=first)
    assert (run(caller), run(caller)) == ("c", None)


@pytest.mark.parametrize("option", [{"time_limit": 5}, {"retry_on": ["OSError"], "attempts": 2}])
def test_a_released_evaluator_is_not_given_options_that_it_would_ignore(caller, option):
    submit(caller, "new", **option)
    submit(caller, "old", priority=-1, backoff=1, limit_key=1)
    assert work(caller, revision=0)[1] == (SPACE, "m", "old", 0, ["f", ["old"], {}])
    assert work(caller, revision=0)[1] is None
    assert work(caller)[1][5].items() <= option.items()


def test_an_eval_awaits_others_and_is_given_their_results(bench, caller, perhaps_restart):
    for id in "ab":
        submit(caller, id, keep_for=0)
    submit(caller, "sum", after="aba")
    assert run(caller, value=1) == "a"
    perhaps_restart()
    bench.sleep(1)
    assert run(caller, value=2) == "b"
    perhaps_restart()
    tx, job = work(caller)
    assert [fields for _, fields, _ in job[5]["results"]] == [[1], [2], [1]]
    caller.ask("finish", tx=tx, value=4)
    bench.sleep(1)
    assert [end(caller, id)["state"] for id in ("a", "b", "sum")] == ["unknown", "unknown", "done"]


def test_a_failure_goes_down_a_chain_of_any_length_and_a_retry_does_too(bench, caller, perhaps_restart):
    submit(caller, "0")
    for n in range(1, 1200):
        submit(caller, str(n), after=[str(n - 1)])
    run(caller, error="Traceback", type="OSError", message="down")
    perhaps_restart()
    assert ("OSError: down" in end(caller, "1199")["message"], dead(caller)) == (True, 1200)
    with pytest.raises(InvalidRequest, match="awaits 4"):
        caller.ask("eval_retry", space=SPACE, id="5")
    assert caller.ask("eval_retry", space=SPACE, id="0")
    assert (dead(caller), run(caller), run(caller), states(caller, "1199")) == (0, "0", "1", ["pending"])


def test_an_eval_that_awaits_two_failures_stays_failed_until_both_are_retried(caller):
    submit(caller, "a"), submit(caller, "b"), submit(caller, "both", after="ab")
    run(caller, error="no"), run(caller, error="no")
    caller.ask("eval_retry", space=SPACE, id="a")
    assert (run(caller), states(caller, "both")) == ("a", ["failed"])
    caller.ask("eval_retry", space=SPACE, id="b")
    assert [run(caller) for _ in range(3)] == ["b", "both", None]


def test_a_graph_in_a_transaction_starts_at_the_commit(bench, caller, perhaps_restart):
    submit(caller, "before", keep_for=0)
    tx = caller.begin()
    submit(caller, "a", tx=tx)
    submit(caller, "b", tx=tx, after=["a", "before"])
    assert (run(caller), run(caller)) == ("before", None)
    perhaps_restart()
    bench.sleep(1)
    caller.ask("commit", tx=tx)
    assert (run(caller), run(caller)) == ("a", "b")


def test_awaiting_needs_the_right_to_read_and_tells_no_other_space_the_cause(bench, caller):
    submit(caller, "secret")
    with pytest.raises(Unauthorized):
        submit(bench.caller(Grant("t", "t:", [("mine", Right.WRITE)])), "spy", space="mine", after=["secret"])
    with pytest.raises(EvalError, match="has no eval 'foreign'"):
        submit(caller, "x", after=["foreign"])
    submit(caller, "later", space="mine", after=["secret"])
    run(caller, error="salary", type="E", message="salary")
    assert "salary" not in str(caller.ask("eval_ends", space="mine", ids=["later"]))
    assert ["mine", SPACE] in caller.ask("list_groups")


def test_a_once_key_gives_the_same_eval_until_that_fails(bench, caller, perhaps_restart):
    one, other = caller.begin(), caller.begin()
    ids = [submit(caller, id, once="k", tx=tx) for id, tx in [("a", one), ("again", one), ("b", other)]]
    assert ids == ["a", "a", "b"]
    caller.ask("commit", tx=one), caller.ask("commit", tx=other)
    perhaps_restart()
    assert submit(caller, "c", once="k") == "a"
    assert (run(caller, error="no"), run(caller), states(caller, "b")) == ("a", None, ["failed"])
    assert submit(caller, "d", once="k") == "d"
    with pytest.raises(InvalidRequest, match="d now has its once key"):
        caller.ask("eval_retry", space=SPACE, id="a")


def test_progress_and_states_are_followed_and_counted(bench, caller):
    submit(caller, "e")
    seen, history = 0, []

    def follow(act):
        nonlocal seen
        watching = caller.send("eval_watch", space=SPACE, id="e", seen=seen)
        assert (watching in caller.replies) == (not seen)
        result, now = act(), caller.result(watching)
        seen = now["version"]
        history.append((now["state"], now["progress"]))
        assert {state for state, n in caller.ask("stats", space=SPACE)["evals"].items() if n} == {now["state"]}
        return result

    follow(lambda: None)
    tx, _ = follow(lambda: work(caller))
    follow(lambda: caller.ask("progress", tx=tx, value=0.5))
    follow(lambda: caller.ask("finish", tx=tx))
    assert history == [("pending", None), ("running", None), ("running", 0.5), ("done", 0.5)]


def test_a_pool_ends_the_claim_of_an_evaluator_that_it_has_killed(bench, caller):
    submit(caller, "e")
    for outcome, state in [({"innocent": True}, "pending"), ({"error": "late", "type": "TimeoutError"}, "failed")]:
        child = bench.caller()
        tx, _ = work(child)
        child.disconnect()
        caller.ask("finish", tx=tx, client=child.name, **outcome)
        assert states(caller, "e") == [state]


def test_a_peek_claims_nothing(caller):
    peek = caller.send("work", spaces=[SPACE], modules=["m"], peek=True, bound=4)
    waiting = caller.wait("take", query("('x',)"))
    submit(caller, "e")
    assert (caller.result(peek), run(caller), waiting in caller.replies) == (SPACE, "e", False)


def test_the_tuple_has_its_ttl_and_nothing_is_left_after_keep_for():
    bench = Bench(max_memory=2**30)
    caller = bench.caller()
    caller.out(["first"])
    caller.ask("ping")
    before = bench.engine.state.memory.used
    submit(caller, "e", bare=False, ttl=5, keep_for=9, limit_key=1, once=1)
    run(caller, value=7)
    assert caller.contents() == [("first",), (7,)]
    bench.sleep(10)
    assert (caller.contents(), end(caller, "e")["state"]) == ([("first",)], "unknown")
    assert bench.engine.state.memory.used == before
    assert not (bench.engine.state.evals.counts or bench.engine.state.jobs.queues._queues)


@pytest.mark.parametrize("bare", [True, False])
def test_delivered_results_make_room_and_others_do_not(bare):
    bench = Bench(max_memory=300_000)
    caller = bench.caller()
    submit(caller, "unread")
    run(caller, value=bytes(20_000))
    for n in range(60):
        submit(caller, str(n), bare=bare, once=n)
        run(caller, value=bytes(20_000))
        assert end(caller, str(n))["row"] if bare else caller.take(query("(?bytes)"))
        if n == 30:
            bench.restart()
    assert "has been freed" in end(caller, "0")["error"]
    assert (states(caller, "0"), submit(caller, "new", once=0)) == (["done"], "0")
    with pytest.raises(SpaceFull):
        caller.out([bytes(290_000)])
    assert "row" in end(caller, "unread")


def test_the_states_of_delivered_evals_go_as_a_last_resort():
    caller = Bench(max_memory=50_000).caller()
    for n in range(200):
        submit(caller, str(n), once="key" if n == 1 else None)
        run(caller)
        end(caller, str(n))
    assert [end(caller, id)["state"] for id in "012"] == ["unknown", "done", "unknown"]
    assert submit(caller, "again", once="key") == "1"


def test_a_result_that_was_read_makes_no_room_while_it_is_awaited_or_an_executor_keeps_it():
    caller = Bench(max_memory=100_000).caller()
    for id in ("awaited", "piece"):
        submit(caller, id, ephemeral=id == "piece")
        caller.ask("finish", tx=work(caller, revision=protocol.REVISION)[0], value=bytes(20_000))
        end(caller, id)
    submit(caller, "later", after=["awaited"], delay=5)
    with pytest.raises(SpaceFull):
        caller.out([bytes(90_000)])
    assert ["row" in end(caller, id) for id in ("awaited", "piece")] == [True, True]


def test_drop_cancels_evals_and_frees_results(caller):
    submit(caller, "done"), run(caller, value=1), submit(caller, "a"), submit(caller, "b", after="a")
    caller.ask("drop", space=SPACE)
    assert (states(caller, "done", "a", "b"), dead(caller)) == (["done", "cancelled", "cancelled"], 0)
    assert "has been freed" in end(caller, "done")["error"]


def test_a_job_that_needs_a_newer_evaluator_says_so(bench, caller):
    work(caller, revision=0)
    notes = []
    bench.engine.state.outbox.send = lambda _, id, status, body: notes.append((status, body))
    submit(caller, "e", time_limit=1)
    bench.sleep(4)
    assert [(status, "newer linda-worker" in body) for status, body in notes] == [(protocol.NOTE, True)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"retry_on": ["OSError"]}, "needs attempts"),
        ({"at_once": 2}, "limit_key"),
        ({"ttl": 1}, "submit leaves none"),
        ({"time_limit": 0}, "more than 0"),
        ({"priority": float("nan")}, "finite number"),
    ],
)
def test_options_that_make_no_sense_are_refused(caller, options, cause):
    with pytest.raises(InvalidRequest, match=cause):
        submit(caller, "e", **options)


def test_a_field_that_kills_its_evaluators_frees_its_key_while_another_field_runs(bench, caller):
    fields = {"tuple": ["f()", "g()"], "active": [[at, "m", ["f", [], {}]] for at in range(2)], "bare": False}
    submit(caller, "two", limit_key="k", at_once=2, **fields)
    submit(caller, "next", limit_key="k", at_once=2)
    work(caller)
    for _ in range(5):
        caller.ask("abort", tx=work(caller)[0], error="died")
    assert (states(caller, "two"), run(caller)) == (["failed"], "next")


def test_making_room_for_an_eval_does_not_free_what_it_awaits_unnoticed():
    caller = Bench(max_memory=100_000).caller()
    submit(caller, "big"), run(caller, value=bytes(60_000)), end(caller, "big")
    with pytest.raises(EvalError, match="has been freed"):
        submit(caller, "later", after=["big"], once=bytes(60_000))


def test_a_jobs_claim_cannot_be_committed(caller):
    submit(caller, "e")
    tx, _ = work(caller)
    with pytest.raises(InvalidRequest, match="finish"):
        caller.ask("commit", tx=tx)
    assert caller.ask("eval_cancel", space=SPACE, id="e")


def test_an_eval_fails_if_its_once_key_leads_to_a_freed_result(bench, caller):
    tx = caller.begin()
    submit(caller, "late", once="k", tx=tx)
    submit(caller, "sum", after=["late"], tx=tx)
    submit(caller, "first", once="k")
    run(caller, value=1)
    caller.ask("drop", space=SPACE)
    caller.ask("commit", tx=tx)
    assert "no longer kept" in end(caller, "sum")["error"]


@pytest.mark.parametrize("in_transaction", [False, True])
def test_a_split_does_not_part_an_eval_from_one_that_it_awaits(caller, in_transaction):
    submit(caller, "part")
    submit(caller, "sum", space="other", after=["part"], tx=caller.begin() if in_transaction else None)
    with pytest.raises(InvalidRequest, match="an eval uses spaces on both sides"):
        caller.ask("split", spaces=["other"])


@pytest.mark.parametrize("option", [{"limit_key": bytes(200_000)}, {"retry_on": ["E" * 250] * 800, "attempts": 2}])
def test_options_need_memory_too(option):
    with pytest.raises(SpaceFull):
        submit(Bench(max_memory=100_000).caller(), "e", **option)


def test_a_retry_goes_through_a_fan_in_once(caller, monkeypatch):
    parts = [str(n) for n in range(200)]
    for id, after in [("root", []), ("other", []), *((part, ["root"]) for part in parts)]:
        submit(caller, id, after=after)
    submit(caller, "sum", after=[*parts[:100], "other", *parts[100:]])
    assert [run(caller, error="no"), run(caller, error="no")] == ["root", "other"]
    looks, is_lost = [], Computation.is_lost.fget
    monkeypatch.setattr(Computation, "is_lost", property(lambda run: looks.append(run) or is_lost(run)))
    caller.ask("eval_retry", space=SPACE, id="root")
    assert states(caller, "0", "sum") == ["pending", "failed"]
    assert len(looks) < 5 * len(parts)


def test_a_result_is_weighed_once_for_all_who_await_it(caller, monkeypatch):
    submit(caller, "root")
    for n in range(20):
        submit(caller, str(n), after=["root"])
    weighed = []
    monkeypatch.setattr("linda.engine.state.evals.weigh", lambda fields: weighed.append(fields) or 100)
    run(caller, value=7)
    assert weighed == [(7,)]


def test_only_the_ends_of_a_vast_traceback_are_searched(caller):
    submit(caller, "e")
    run(caller, error="KeyError: first\n" + " \n" * 50_000 + "OSError: hidden\n" + " \n" * 50_000)
    assert end(caller, "e")["type"] == "KeyError"


def test_a_job_is_not_called_unserved_by_the_timer_of_an_earlier_one(bench, caller):
    submit(caller, "first"), run(caller)
    work(caller, modules=["other"])
    notes = []
    bench.engine.state.outbox.send = lambda _, id, status, body: notes.append(body)
    bench.sleep(2.9)
    submit(caller, "second")
    bench.sleep(1)
    assert not notes
    bench.sleep(2.1)
    assert len(notes) == 1


@pytest.mark.parametrize("leave", [lambda evaluator: evaluator.ask("bye"), lambda evaluator: evaluator.disconnect()])
def test_a_job_is_not_called_unserved_while_a_pool_replaces_its_processes(bench, caller, leave):
    for id in "abcd":
        submit(caller, id)
    for _ in range(3):
        run(evaluator := bench.caller())
        leave(evaluator)
        bench.sleep(2)
    notes = []
    bench.engine.state.outbox.send = lambda _, id, status, body: notes.append(body)
    bench.sleep(7)
    assert ["no connected evaluator" in note for note in notes] == [True]


def test_an_eval_that_awaits_its_delay_or_a_result_does_not_hold_its_key(caller):
    submit(caller, "part", module="other")
    submit(caller, "delayed", limit_key="k", delay=5)
    submit(caller, "awaiting", limit_key="k", after=["part"])
    submit(caller, "ready", limit_key="k")
    assert run(caller) == "ready"


def test_deaths_count_apart_from_attempts(caller):
    submit(caller, "e", attempts=2)
    assert run(caller, error="no") == "e"
    for _ in range(4):
        caller.ask("abort", tx=work(caller)[0], error="died")
    assert (run(caller), states(caller, "e")) == ("e", ["done"])


def test_by_default_an_eval_has_one_attempt_and_is_kept_for_a_day(bench, caller):
    submit(caller, "e"), run(caller, error="no")
    bench.sleep(86_399)
    assert states(caller, "e") == ["failed"]
    bench.sleep(2)
    assert end(caller, "e")["state"] == "unknown"


def test_the_list_of_evals_shows_no_owner_and_no_payload(caller):
    submit(caller, "e", owner="secret owner", active=[[0, "m", ["f", ["secret argument"], {}]]])
    (listed,) = caller.ask("evals", space=SPACE)
    assert "secret" not in str(listed)
