"""The statements that diagnose and mend an outage, on one in which every text of a user's has escapes."""

import json
from contextlib import closing, suppress

import pytest

from linda_client import LeaseLost, call, connect, formal
from linda_shell.completion import suggest
from linda_shell.output import JsonOutput, Output
from linda_shell.session import Session
from linda_shell.source import Passage
from linda_shell.terminal import TerminalOutput
from tests.rig import jobs
from tests.rig.waiting import PATIENCE, background, until

ESCAPES = "\x1b[2J\x9bm\x07\u202e[bold]"

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")


@pytest.fixture
def ts(server, name):
    with connect(server.url, name="w\x1b[2J") as client:
        yield client.space(name)


@pytest.fixture
def printed(server, name, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run(text, output=TerminalOutput):
        with closing(Session(server.url, name, output())) as session:
            session.execute(Passage(text))
        said = "".join(capsys.readouterr())
        assert said.replace("\n", "").isprintable(), text
        return said

    return run


@pytest.fixture
def values(printed):
    return lambda text: [*map(json.loads, printed(text, JsonOutput).splitlines())]


@pytest.fixture
def completed(server, name):
    def complete(typed):
        with closing(Session(server.url, name, Output())) as session:
            begun, suggestions = suggest(typed, session)
        assert all((each.text + each.meaning).isprintable() for each in suggestions)
        return [typed.removesuffix(begun) + each.text for each in suggestions]

    return complete


@pytest.fixture
def dead(ts):
    """More than a page: 40 of one cause, and 20 of another."""
    ts.out_many(("job", n) for n in range(60))
    for n in range(60):
        with suppress(OSError, ValueError), ts.claim("job", n, attempts=1):
            raise OSError(f"host {n} is down") if n % 3 else ValueError(f"bad {ESCAPES} {n}")


def words(text):
    return [line.split() for line in text.splitlines()]


def test_a_person_sees_the_oldest_dead_tuples_and_the_causes_of_all(dead, printed):
    text = printed("dead")
    assert ("host 8 is" in text, "host 10 is" in text, "the oldest 10 of 60" in text) == (True, False, True)
    assert words(text).count(["40", "OSError:", "host", "…", "is", "down"]) == 1
    assert ["20", "ValueError:", "bad"] in [line[:3] for line in words(text)]
    assert "the oldest" not in printed("dead job(?n) where n < 5")


def test_a_program_gets_every_dead_tuple_and_anyone_a_whole_traceback(dead, printed, values, name):
    entries = values("dead")
    assert [entry["tuple"] for entry in entries] == [f'("job", {n})' for n in range(60)]
    assert values(f"use {name}.dead; dead limit 51") == entries[:51]
    assert values('dead cause "OSError: host 1 is down" limit 2') == entries[1:3]
    one = f"dead seq {entries[57]['seq']}"
    assert values(one) == [entries[57]] and ESCAPES in entries[57]["error"]
    for output in Output, TerminalOutput:
        assert printed(one, output).startswith('("job", 57)\nTraceback (most recent call last):\n')
    assert values(f"dead job(58) seq {entries[57]['seq']}") == []


def test_causes_complete_and_are_retried_or_cleared_together(dead, ts, printed, values, completed):
    (down,), (bad,) = completed('retry cause "OS'), completed("clear cause Val")
    assert values(f"retry seq {values('dead job(1)')[0]['seq']}") == [1]
    assert printed(down) == "sent 39 dead tuples back\n"
    assert values("clear job(0) state dead; clear job(1) state dead") == [1, 0]
    assert printed(bad) == f"removed 19 tuples from {ts.name}.dead\n"
    assert (sorted(n for _, n in ts.rd_many(...)), values("dead")) == ([n for n in range(60) if n % 3], [])


def test_a_groups_dead_events_go_back_to_it_until_it_ends(ts, printed, values, completed):
    options = {"by": "host", "within": 60, "aggregate": {"avg": "mean(ms)"}}
    groups = [ts.subscribe("t", formal("host"), formal("ms"), group=name, **options) for name in ("a-1", ESCAPES)]
    ts.publish("t", "h", 1)
    for claim in (claim for group in groups for claim in group.claims(until_empty=True)):
        claim.fail(ESCAPES)
    assert "aggregate avg = mean(ms) by host within 60" in printed("subscriptions")
    assert "subscription" in printed("dead") and len(values("dead subscription a-1")) == 1
    assert values(*completed("retry subscription a-")) == [1]
    assert [each["lag"] for each in ts.subscriptions()] == [1, 0]
    assert printed(completed("unsubscribe ")[1]).startswith("ended ")
    assert [each["group"] for each in ts.subscriptions()] == ["a-1"]


def test_why_shows_a_deadlock_which_release_ends(server, ts, printed, values, completed):
    ts.out("lock", ESCAPES)
    with connect(server.url, name="w\x1b[2J") as client:
        tx = client.transaction()
        tx.space(ts.name).in_("lock", ESCAPES)
        waiting = background(tx.space(ts.name).in_, "lock", ESCAPES)
        (holder,), _ = ts.holders(), until(ts.waiters)
        text, (found,) = printed("why"), values("why")
        assert all(part in text for part in ("Waiters", "but is held", "Holders", holder["id"], "Deadlocks"))
        assert found["holders"] == [holder] and ts.name in [cycle[0]["space"] for cycle in found["deadlocks"]]
        (statement,) = completed("release ")
        assert values(f"{statement}; {statement}") == [True, False]
        with pytest.raises(LeaseLost):
            waiting.result(PATIENCE)


def test_evals_and_schedules_are_listed_and_ended(ts, printed, values, completed):
    handle = ts.submit(call("math:sqrt", 4))
    ts.schedule(ESCAPES, "tick", cron="0 3 * * *")
    assert [handle.id, "math:sqrt", "pending"] in [line[:3] for line in words(printed("evals"))]
    assert "No worker can run 1 pending eval" in printed("why")
    assert "0 3 * * * (UTC)" in printed("schedules") and values("schedules")[0]["name"] == ESCAPES
    (cancel,), (unschedule,) = completed(f"cancel {handle.id[:5]}"), completed("unschedule ")
    assert values(f"{cancel} stop true; {cancel}; evals state pending") == [True, False]
    assert values("evals state cancelled")[0]["id"] == handle.id
    assert printed(unschedule).startswith("ended the schedule") and ts.schedules() == []


def test_causes_are_counted_and_completed_beyond_the_oldest_thousand(ts, printed, values, completed):
    ts.out_many(("job", n) for n in range(1003))
    for n in range(1003):
        with ts.claim("job", n, attempts=1) as claim:
            claim.fail(f"OSError: {n}" if n < 1001 else f"KeyError: {n}")
    assert [x for x in words(printed("dead")) if x[-1:] == ["…"]] == [
        ["1,001", "OSError:", "…"],
        ["2", "KeyError:", "…"],
    ]
    assert ["3", "OSError:", "…"] in words(printed("dead job(?n) where n >= 998"))
    (statement,) = completed('dead cause "Key')
    assert [entry["tuple"] for entry in values(statement)] == ['("job", 1001)', '("job", 1002)']
    assert len(values('dead cause "OSError: 1"')) == 1001


@pytest.mark.parametrize("error", [f"OSError: {'x' * 190} and more", "OSError: 5'abc'"], ids=["cut", "quoted"])
def test_a_completed_cause_finds_its_tuples(ts, values, completed, error):
    ts.out("job")
    with ts.claim("job", attempts=1) as claim:
        claim.fail(error)
    assert len(values(*completed("dead cause "))) == 1
    assert values(*completed("retry cause ")) == [1]


def test_why_names_the_module_that_the_connected_worker_does_not_allow(server, ts, printed):
    with jobs.worker(server, ts.name):
        ts.submit(call("math:sqrt", 4))
        until(lambda: ts._look("evaluators")["evaluators"])
        assert f"1 pending eval. Start `linda-worker --allow math --space {ts.name}`" in printed("why")


def test_spaces_shows_jobs_that_wait_and_a_group_that_lags(ts, printed, values):
    ts.subscribe("t", int, group="audit").close()
    ts.publish_many([("t", n) for n in range(7)])
    ts.submit(call("math:sqrt", 4))
    (entry,) = (each for each in values("spaces counts true") if each["space"] == ts.name)
    assert (entry["jobs"], entry["lag"]) == (1, 7)
    assert {"jobs", "lag"} <= {*printed("spaces").split()}


def test_a_space_that_has_only_a_schedule_is_dropped(ts, values):
    ts.schedule("nightly", "tick", cron="0 3 * * *")
    assert (values(f"drop {ts.name}"), ts.schedules()) == ([True], [])


def test_spaces_has_counts_for_a_person_and_names_for_a_script(dead, ts, printed, values):
    ts.out_many([("job",)] * 1200)
    assert [line[:3] for line in words(printed("spaces")) if ts.name in line[0]] == [[ts.name, "1,200", "60"]]
    assert {ts.name, f"{ts.name}.dead"} <= {*printed("spaces", Output).splitlines()}
    (entry,) = (each for each in values("spaces counts true") if each["space"] == ts.name)
    assert (entry["tuples"], entry["dead"]) == (1200, 60)
    assert "is a space of its own, and has 60 tuples" in printed(f"drop {ts.name}")


def test_ls_shows_age_expiry_and_due_time(ts, printed, values):
    ts.out("plain", ESCAPES)
    ts.out("fleeting", ttl=5 * 86_400)
    ts.out("later", delay=9 * 3600)
    plain, fleeting, later = values("ls state any times true")
    assert (plain["expires_in"], plain["due_in"], 0 <= plain["age"] < 3600) == (None, None, True)
    assert (round(fleeting["expires_in"] / 86_400), round(later["due_in"] / 3600)) == (5, 9)
    assert [line[-2:] for line in words(printed("ls state any times true"))[-2:]] == [["5", "d"], ["9", "h"]]
    ts.out_many(("n", n) for n in range(120))
    assert "the oldest 50 of 120" in printed("ls n(?) times true") and len(values("ls times true")) == 122
