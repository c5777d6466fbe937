"""Where consumer groups meet the engine's other features: limits, rights, leases, restarts and long work."""

import pytest

from linda import effort
from linda.engine.state.access import Grant
from linda.errors import InvalidRequest, LeaseLost, SpaceFull, StoreError, Unauthorized
from linda.limits import UNLIMITED
from linda.space import steps
from linda.wire import cbor, protocol
from linda.wire.rights import Right
from tests.engine.bench import SPACE, Bench, query, tuples_of
from tests.simulation.recount import check_memory

KEYED = {"query": query("('n', ?n, ?key)"), "by": "key"}
ACROSS = {"pattern": query('order(?n), salary(?n) @ "payroll"')}
UNPAID = {"pattern": query('order(?n), not salary(?n) @ "payroll"'), "within": 1}
_LONG_AFTER = 30 * 86_400


@pytest.fixture
def bench():
    return Bench(max_memory=2**30)


@pytest.fixture
def clerk(bench):
    return bench.caller(Grant("clerk", "", [(SPACE, Right.ADMIN)]))


def join(caller, what=KEYED, **options):
    caller.ask("subscribe", **{"space": SPACE, "id": 1, "group": "g", "backoff": 0} | what | options)
    return caller


def publish(caller, *events):
    caller.ask("publish", space=SPACE, tuples=events)


def await_claim(member, **options):
    return member.send("claim", space=SPACE, subscription=1, **options)


def event_in(found):
    return found and tuple(cbor.loads(tuples_of(found)[0][0], UNLIMITED)[0][0][1])


def claim(member, **options):
    """The transaction, and its first event; which is None if there was none to claim."""
    return (tx := await_claim(member, timeout=0, **options)), event_in(member.result(tx))


def sent(member):
    """The events that a member has been sent, each with its token."""
    events = [entry for entry in member.entries if entry[0] == protocol.EVENT]
    return [(tuple(rows[0][1]), receivers[0][1]["token"]) for _, rows, receivers in events]


def handle(member, token):
    member.ask("consumed", epoch=0, received=0, handled=[[1, token]])


def dead(caller):
    return tuples_of(caller.ask("read", space=f"{SPACE}.dead", queries=[query("(...)")], limit=9, timeout=0))


def lag(caller):
    return caller.ask("subscriptions", space=SPACE)[0]["lag"]


def traces(bench):
    """What is left of any backlog, in the engine and in the store."""
    bench.store |= dict(bench.engine.drain(everything=True).changes.records())
    check_memory(bench.engine)
    stored = [address for address, value in bench.store.items() if value is not None]
    return [each for each in [*bench.engine.state.spaces, *stored] if "durable" in str(each)]


# A full server


def test_members_join_and_drain_a_backlog_that_has_filled_the_server():
    bench = Bench(max_memory=200_000)
    producer = join(bench.caller(), pull=True)
    with pytest.raises(SpaceFull):
        for n in range(1000):
            publish(producer, ("n", n, "x" * 1000))
    assert lag(producer) == n
    member = join(bench.caller(), pull=True)
    for expected in range(n):
        tx, event = claim(member)
        assert event[1] == expected
        member.out(("done", expected), tx=tx)
        member.ask("commit", tx=tx)
    check_memory(bench.engine)
    publish(producer, ("n", n, "x" * 1000))


def test_a_full_server_goes_on_sending_events_to_a_member():
    bench = Bench(max_memory=200_000)
    producer = join(bench.caller(), pull=True)
    with pytest.raises(SpaceFull):
        for n in range(1000):
            publish(producer, ("n", n, "x" * 1000))
    member = join(bench.caller())
    stream = bench.engine.state.subscribers.streams[member.connection.session]
    for done in range(n):
        member.ask("consumed", epoch=stream.epoch, received=len(member.entries), handled=[[1, sent(member)[done][1]]])
    assert ([event[1] for event, _ in sent(member)], lag(member)) == ([*range(n)], 0)


def test_a_refusal_for_memory_costs_an_event_no_attempt():
    bench = Bench(max_memory=200_000)
    member = join(bench.caller(), pull=True, attempts=1)
    with pytest.raises(SpaceFull):
        for n in range(1000):
            publish(member, ("n", n, "x" * 1000))
    tx, event = claim(member)
    with pytest.raises(SpaceFull) as refusal:
        member.out(("x" * 50_000,), tx=tx)
    member.ask("abort", tx=tx, error=str(refusal.value))
    bench.sleep(protocol.FULL_PAUSE + 0.1)
    assert (dead(member), claim(member)[1]) == ([], event)


def test_pending_absences_count_towards_the_limit():
    bench = Bench(max_memory=200_000)
    member = join(bench.caller(), UNPAID, pull=True)
    with pytest.raises(SpaceFull):
        for n in range(1000):
            publish(member, ("order", n))
    check_memory(bench.engine)
    bench.sleep(2)
    assert lag(member) == n


# A limited token


def complete(bench, caller, what):
    publish(join(caller, what, pull=True), ("order", 1))
    caller.ask("publish", space="payroll", tuples=[("salary", 1 if what is ACROSS else 2)])
    bench.sleep(2)
    assert lag(caller) == 1


@pytest.mark.parametrize("what", [ACROSS, UNPAID])
def test_a_group_that_reads_a_secret_space_is_not_listed_joined_or_claimed_from(bench, caller, clerk, what):
    complete(bench, caller, what)
    own = what | {"pattern": query(what["pattern"][0].removesuffix(' @ "payroll"'))}
    for terms in own, own | {"resume": True}, KEYED, own | {"group": None, "durable": "g"}:
        with pytest.raises(Unauthorized) as refusal:
            join(clerk, terms)
        assert "payroll" not in str(refusal.value)
    assert clerk.result(await_claim(clerk, timeout=0)) is True
    assert claim(caller)[1] == ("order", 1)
    (holder,) = caller.ask("holders", space=SPACE)
    assert (clerk.ask("subscriptions", space=SPACE), clerk.ask("holders", space=SPACE), clerk.entries) == ([], [], [])
    assert clerk.ask("release", space=SPACE, holder=holder["id"]) is None


@pytest.mark.parametrize("what", [ACROSS, UNPAID])
def test_a_newer_member_cannot_bring_a_secret_space_into_a_group(caller, clerk, what):
    join(clerk, what | {"pattern": query(what["pattern"][0].removesuffix(' @ "payroll"'))})
    with pytest.raises(InvalidRequest, match="another group's name"):
        join(caller, what)


def test_a_claim_that_outlasts_its_group_shows_nothing_through_the_next_of_that_name(bench, caller, clerk):
    complete(bench, caller, ACROSS)
    tx, _ = claim(caller)
    caller.ask("unsubscribe", space=SPACE, durable="g")
    join(clerk, attempts=1)
    assert clerk.ask("holders", space=SPACE) == []
    caller.ask("abort", tx=tx, error="a bug")
    assert (sent(clerk), dead(clerk), lag(clerk)) == ([], [], 0)


def test_a_token_that_may_only_read_cannot_join(bench, caller):
    join(caller)
    with pytest.raises(Unauthorized):
        join(bench.caller(Grant("reader", "", [(SPACE, Right.READ)])))


# The end of a group


ENDS = {
    "commit": lambda bench, member, tx: member.ask("commit", tx=tx),
    "abort": lambda bench, member, tx: member.ask("abort", tx=tx),
    "fail": lambda bench, member, tx: member.ask("abort", tx=tx, error="a bug"),
    "die": lambda bench, member, tx: (member.disconnect(), bench.sleep(_LONG_AFTER)),
}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("op", ["drop", "unsubscribe"])
def test_a_group_that_ends_while_its_events_are_in_progress_leaves_nothing(bench, caller, op, end, restart):
    claimant = join(bench.caller(), pull=True, attempts=1)
    publish(caller, ("n", 1, "a"), ("n", 2, "b"), ("n", 3, "a"))
    tx, _ = claim(claimant)
    assert sent(join(bench.caller(), attempts=1))
    caller.ask(op, space=SPACE, **({"durable": "g"} if op == "unsubscribe" else {}))
    if restart:
        bench.restart()
    ENDS[end](bench, claimant, tx)
    assert (traces(bench), dead(caller)) == ([], [])


def test_the_end_of_a_group_ends_the_claims_that_wait(bench, caller):
    waiting = await_claim(member := join(bench.caller(), pull=True))
    caller.ask("drop", space=SPACE)
    assert (member.result(waiting), member.entries[-1][0], traces(bench)) == (True, protocol.ENDED, [])


def test_a_group_that_is_made_again_outlasts_a_claim_from_before(bench, caller):
    publish(join(caller, pull=True), ("n", 1, "a"))
    tx, _ = claim(caller)
    caller.ask("unsubscribe", space=SPACE, durable="g")
    publish(join(caller, pull=True), ("n", 2, "a"))
    caller.ask("commit", tx=tx)
    bench.restart()
    assert claim(caller)[1] == ("n", 2, "a")


def test_pending_absences_end_with_their_group(bench, caller):
    publish(join(caller, UNPAID), ("order", 1))
    caller.ask("unsubscribe", space=SPACE, durable="g")
    bench.sleep(2)
    assert (traces(bench), sent(caller)) == ([], [])


# Members that fall silent


def test_a_lease_that_runs_out_costs_an_attempt_and_keeps_the_keys_order(bench, caller):
    silent, heir = (join(bench.caller(), pull=True, attempts=2) for _ in range(2))
    publish(caller, ("n", 1, "a"), ("n", 2, "a"))
    tx, _ = claim(silent, lease=2)
    silent.out(("done", 1), tx=tx)
    assert claim(heir)[1] is None
    bench.sleep(3)
    assert claim(heir, lease=2)[1] == ("n", 1, "a")
    with pytest.raises(LeaseLost):
        silent.ask("commit", tx=tx)
    bench.sleep(3)
    assert (caller.contents(), dead(caller), claim(heir)[1]) == ([], [("n", 1, "a")], ("n", 2, "a"))


@pytest.mark.parametrize("claims", [False, True])
def test_a_member_that_never_returns_after_a_restart_keeps_its_key_only_for_its_grace(bench, caller, claims):
    lost = join(bench.caller(), pull=claims)
    publish(caller, ("n", 1, "a"), ("n", 2, "a"))
    assert (claim(lost)[1] if claims else sent(lost)[0][0]) == ("n", 1, "a")
    heir = join(bench.caller())
    bench.callers.remove(lost)
    bench.restart()
    bench.sleep(1)
    assert not sent(heir)
    bench.sleep(60)
    handle(heir, sent(heir)[0][1])
    handle(heir, sent(heir)[1][1])
    assert [event for event, _ in sent(heir)] == [("n", 1, "a"), ("n", 2, "a")]
    (group,) = caller.ask("subscriptions", space=SPACE)
    assert (group["members"], group["lag"]) == (1, 0)


def test_a_member_leaves_though_the_store_has_refused_that_once(bench, caller):
    leaver, heir = join(bench.caller()), join(bench.caller(), pull=True)
    publish(caller, ("n", 1, "a"))
    bench.engine.dispatcher.refusals = {(leaver.name, 99): StoreError("the disk is full")}
    leaver.repeat(99, "unsubscribe", {"id": 1})
    bench.sleep(5)
    assert leaver.replies.pop(99)[0] == protocol.AGAIN
    assert leaver.result(leaver.repeat(99, "unsubscribe", {"id": 1}))
    assert claim(heir)[1] == ("n", 1, "a")


def test_a_member_that_joined_and_left_stays_away_when_both_requests_are_repeated(bench, caller):
    for _ in range(2):
        caller.repeat(98, "subscribe", {"space": SPACE, "id": 1, "group": "g"} | KEYED)
        caller.repeat(99, "unsubscribe", {"id": 1})
        assert caller.ask("subscriptions", space=SPACE)[0]["members"] == 0


@pytest.mark.parametrize("fails", [False, True])
def test_a_late_report_from_before_a_restart_does_not_end_the_next_attempt(bench, caller, fails):
    member, rival = join(bench.caller()), join(bench.caller(), pull=True)
    publish(caller, ("n", 1, "a"), ("n", 2, "a"))
    bench.restart()
    epoch = bench.engine.state.subscribers.streams[member.connection.session].epoch
    member.ask("consumed", epoch=epoch, received=0, returned=[[1, 0]])
    (event, former), (again, present) = sent(member)
    member.ask("redeliver", id=1, token=former, error="a bug") if fails else handle(member, former)
    assert (again, len(sent(member)), claim(rival)[1]) == (event, 2, None)
    handle(member, present)
    assert sent(member)[2][0] == ("n", 2, "a")


def test_an_event_that_kills_each_member_dies_and_its_key_moves_on(bench, caller):
    publish(join(caller, pull=True), ("n", 1, "a"), ("n", 2, "a"))
    for _ in range(2):
        victim = join(bench.caller(), attempts=2)
        assert sent(victim)[0][0] == ("n", 1, "a")
        victim.disconnect()
        bench.sleep(60)
    assert (dead(caller), claim(caller)[1]) == ([("n", 1, "a")], ("n", 2, "a"))


# Operators


@pytest.mark.parametrize("kind", ["group", "durable"])
def test_a_claimed_event_is_among_the_holders_and_can_be_released(bench, caller, kind):
    member = join(bench.caller(), **{"group": None, kind: "g"}, attempts=1)
    publish(caller, ("n", 1, "a"))
    caller.out(("stock",))
    tx, event = claim(member, lease=9)
    (holder,) = caller.ask("holders", space=SPACE)
    assert [holder[name] for name in ("held", "tuples", "attempt", "lease")] == [1, ['("n", 1, "a")'], 1, 9]
    member.take(query("('stock',)"), tx=tx)
    (holder,) = caller.ask("holders", space=SPACE)
    assert (holder["held"], holder["tuples"]) == (2, ['("n", 1, "a")', '("stock")'])
    assert caller.ask("release", space=SPACE, holder=holder["id"])
    with pytest.raises(LeaseLost):
        member.ask("commit", tx=tx)
    assert (caller.ask("holders", space=SPACE), dead(caller), claim(member)[1]) == ([], [], event)


# Size


def join_many(caller, count, **options):
    for id in range(1, count + 1):
        join(caller, id=id, **options)


@pytest.mark.parametrize("claims", [False, True])
def test_an_event_wakes_one_of_a_thousand_members_and_their_end_pauses_for_others(bench, caller, monkeypatch, claims):
    join_many(crowd := bench.caller(), 1000, pull=claims)
    waits = [crowd.send("claim", space=SPACE, subscription=id) for id in range(1, 1001) if claims]
    monkeypatch.setattr(steps, "SLICE", 500)
    monkeypatch.setattr(effort, "CHUNK", 10)
    for n in range(3):
        assert caller.send("publish", space=SPACE, tuples=[("n", n, n)]) in caller.replies
        assert not bench.engine.state.steps.paused
    assert len(crowd.replies.keys() & waits if claims else sent(crowd)) == 3
    ending = caller.send("unsubscribe", space=SPACE, durable="g")
    assert ending not in caller.replies
    bench.caller().ask("out", space="aside", tuples=[("x",)])
    assert caller.result(ending)
    bench.finish()
    assert [entry[0] for entry in crowd.entries].count(protocol.ENDED) == 1000
    assert crowd.replies.keys() >= {*waits}


@pytest.mark.slow
def test_a_blocked_key_with_a_vast_backlog_delays_neither_other_keys_nor_other_clients(bench, caller, monkeypatch):
    stuck, member = (join(bench.caller(), pull=True) for _ in range(2))
    for first in range(0, 100_000, 10_000):
        publish(caller, *(("n", n, "hot") for n in range(first, first + 10_000)))
    held, _ = claim(stuck)
    bench.restart()
    with monkeypatch.context() as patched:
        patched.setattr(steps, "SLICE", 500)
        publish(caller, ("n", -1, "cold"))
        assert event_in(member.replies[await_claim(member)][1]) == ("n", -1, "cold")
        waiting = await_claim(member)
        assert stuck.send("commit", tx=held) in stuck.replies
        assert event_in(member.replies[waiting][1]) == ("n", 1, "hot")
    ending = caller.send("unsubscribe", space=SPACE, durable="g")
    assert member.send("out", space="aside", tuples=[("x",)]) in member.replies
    assert (ending in caller.replies, bench.finish() > 10) == (False, True)


@pytest.mark.parametrize(("kind", "pauses"), [("group", [1, 2, 4, 8]), ("durable", [0, 0, 0, 0])])
def test_by_default_an_event_has_five_attempts_and_only_a_group_pauses_between_them(bench, caller, kind, pauses):
    caller.ask("subscribe", space=SPACE, id=1, **KEYED, **{kind: "g"})
    publish(caller, ["n", 1, "a"])
    for pause in [*pauses, 0]:
        tx, event = claim(caller)
        assert event == ("n", 1, "a")
        caller.ask("abort", tx=tx, error="no")
        if pause:
            bench.sleep(pause - 0.1)
            assert claim(caller)[1] is None
            bench.sleep(0.2)
    assert caller.ask("count", space=f"{SPACE}.dead", query=query("(...)")) == 1
