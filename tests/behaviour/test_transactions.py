import time
import warnings

import pytest

from linda_client import InvalidValue, LeaseLost, LindaError, LindaWarning, Timeout, formal
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until

N = [("n", 1), ("n", 2), ("n", 3)]


def test_a_commit_changes_several_spaces_at_once(client, connect, ts, other, name):
    results = connect().space(f"{name}-results")
    ts.out("job", 1)
    with client.transaction() as tx:
        _, n = tx.space(name).in_("job", int)
        tx.space(f"{name}-results").out("done", n)
        assert (other.count(...), other.count(..., state="held"), results.count(..., state="any")) == (0, 1, 0)
    assert (other.count(..., state="any"), results.rd_many(...)) == (0, [("done", 1)])


def test_an_exception_aborts_and_puts_tuples_back_in_their_places(client, ts, name):
    ts.out_many(N)
    places = [match.meta.seq for match in ts.rd_many(...)]
    with pytest.raises(KeyError), client.transaction() as tx:
        tx.space(name).in_("n", 2)
        tx.space(name).in_("n", 1)
        tx.space(name).out("n", 4)
        raise KeyError
    assert [match.meta.seq for match in ts.rd_many(...)] == places
    assert [ts.inp("n", int) for _ in N] == N


def test_commit_and_abort_end_it_early(client, other, name):
    with client.transaction() as tx:
        tx.space(name).out("kept")
        tx.commit()
        assert other.rd_many(...) == [("kept",)]
    with client.transaction() as tx:
        tx.space(name).in_("kept")
        tx.space(name).out("dropped")
        tx.abort()
        assert other.rd_many(...) == [("kept",)]
    assert other.rd_many(..., state="any") == [("kept",)]


def test_a_finished_transaction_does_nothing_more(client, ts, name):
    with client.transaction() as tx:
        space = tx.space(name)
        space.out("in time")
    for late in (lambda: space.out("late"), lambda: space.inp("in time")):
        with pytest.raises(LindaError):
            late()
    assert ts.rd_many(...) == [("in time",)]


def test_an_empty_transaction_commits_and_aborts(client):
    with client.transaction():
        pass
    with pytest.raises(KeyError), client.transaction():
        raise KeyError


def test_it_sees_its_own_writes_and_not_what_it_took(client, ts, other, name):
    ts.out_many(N[:2])
    with client.transaction() as tx:
        mine = tx.space(name)
        mine.in_("n", 1)
        mine.out("n", 3)
        assert mine.rd_many(...) == N[1:] and mine.count(...) == 2
        assert mine.rd("n", formal("n"), order_by="-n").n == 3
        assert not mine.out("n", 4, unless=("n", 3))
        assert other.rd_many(...) == [("n", 2)]


def test_what_it_writes_and_takes_again_is_never_seen(client, other, name):
    reading = blocked(other, other.rd, str)
    with client.transaction() as tx:
        tx.space(name).out("fleeting")
        assert tx.space(name).inp(str) == ("fleeting",)
        tx.space(name).out("lasting")
    assert reading.result(PATIENCE) == ("lasting",)
    assert other.rd_many(...) == [("lasting",)]


def test_a_read_takes_no_lock(client, ts, other, name):
    ts.out("a")
    with client.transaction() as tx:
        tx.space(name).rd("a")
        assert other.inp("a") == ("a",)


def test_an_abort_wakes_those_who_wait_for_what_it_held(client, ts, other, name):
    ts.out("a")
    with client.transaction() as tx:
        tx.space(name).in_("a")
        taking = blocked(other, other.in_, "a")
        tx.abort()
    assert taking.result(PATIENCE) == ("a",)


def test_a_tuple_that_it_waited_for_is_held_like_any_other(client, other, name):
    with client.transaction() as tx:
        taking = blocked(other, tx.space(name).in_, "a")
        other.out("a")
        assert taking.result(PATIENCE) == ("a",)
        assert other.count("a", state="held") == 1
        tx.abort()
    assert other.rd_many(...) == [("a",)]


def test_it_outlives_a_timeout_and_a_refusal(client, ts, name):
    with client.transaction() as tx:
        tx.space(name).out("a")
        with pytest.raises(Timeout):
            tx.space(name).in_("missing", timeout=0.01)
        with pytest.raises(InvalidValue):
            tx.space(name).out(object())
    assert ts.rd_many(...) == [("a",)]


def test_an_abort_undoes_bulk_operations_and_replace(client, ts, dest, name):
    ts.out_many([*N, ("config", 1), ("moved", 1)])
    before = ts.rd_many(...)
    with client.transaction() as tx:
        mine, there = tx.space(name), tx.space(f"{name}-dest")
        assert mine.in_many("n", int) == N
        mine.out("config", 2, replace=("config", int))
        assert mine.collect(there, "moved", int) == 1
        mine.out_many([("new", 1), ("new", 2)])
        assert mine.rd_many(...) == [("config", 2), ("new", 1), ("new", 2)]
        assert (there.count(...), dest.count(...)) == (1, 0)
        tx.abort()
    assert (ts.rd_many(...), dest.count(...)) == (before, 0)


def test_a_once_key_is_reserved_until_an_abort_releases_it(client, other, name):
    with client.transaction() as tx:
        assert tx.space(name).out("a", once="key")
        assert not other.out("b", once="key")
        tx.abort()
    with client.transaction() as tx:
        assert tx.space(name).out("c", once="key")
    assert not other.out("d", once="key")


def test_ttl_and_delay_count_from_the_commit(client, ts, name):
    with client.transaction() as tx:
        tx.space(name).out("brief", ttl=0.05)
        tx.space(name).out("later", delay=0.05)
        watching = blocked(ts, ts.rd, "brief")
        time.sleep(0.06)
        committing = time.monotonic()
    assert ts.rd("later", timeout=PATIENCE) and time.monotonic() - committing > 0.03
    assert watching.result(PATIENCE) == ("brief",)


def test_once_for_counts_from_the_commit(client, other, name):
    with client.transaction() as tx:
        tx.space(name).out("a", once="key", once_for=0.05)
        time.sleep(0.06)
        assert not other.out("b", once="key")
        committing = time.monotonic()
    until(lambda: other.out("b", once="key"))
    assert time.monotonic() - committing > 0.03


def test_an_ephemeral_tuple_that_it_wrote_goes_with_the_client(client, other, name):
    with client.transaction() as tx:
        tx.space(name).out("service", ephemeral=True)
    assert other.count("service") == 1
    client.close()
    assert other.count(..., state="any") == 0


def test_a_tuple_that_expires_while_held_does_not_come_back(client, ts, other, name):
    with client.transaction() as tx:
        taking = blocked(other, tx.space(name).in_, "brief")
        other.out("brief", ttl=0.1)
        taking.result(PATIENCE)
        time.sleep(0.11)
        tx.abort()
    assert ts.count(..., state="any") == 0


def test_wait_empty_waits_for_the_holds_of_others_and_not_its_own(client, ts, other, name):
    ts.out("job")
    with client.transaction() as tx:
        tx.space(name).in_("job")
        emptied = background(other.wait_empty, "job")
        tx.space(name).wait_empty("job", timeout=0)
        assert stays_waiting(emptied)
    emptied.result(PATIENCE)


def test_wait_empty_sees_no_gap_between_a_take_and_the_work_that_it_makes(client, ts, other, name):
    ts.out("job", 1)
    with client.transaction() as tx:
        emptied = background(other.wait_empty, "job", int)
        tx.space(name).in_("job", 1)
        tx.space(name).out("job", 2)
        assert stays_waiting(emptied)
    assert stays_waiting(emptied)
    ts.in_("job", 2)
    emptied.result(PATIENCE)


def test_a_counter_loses_no_update(client, connect, ts, name):
    def add_ten(client):
        for _ in range(10):
            with client.transaction() as tx:
                _, n = tx.space(name).in_("counter", int)
                tx.space(name).out("counter", n + 1)

    ts.configure(capacity=1)
    ts.out("counter", 0)
    for adder in [background(add_ten, each) for each in (client, client, connect())]:
        adder.result(PATIENCE)
    assert ts.rd_many(...) == [("counter", 30)]


def test_closing_a_client_aborts_its_transactions(connect, ts, name):
    ts.out("a")
    leaver = connect()
    with pytest.raises(LindaError), leaver.transaction() as tx:
        tx.space(name).in_("a")
        tx.space(name).out("b")
        leaver.close()
    assert until(lambda: ts.rd_many(...)) == [("a",)]


def test_a_transaction_whose_space_was_dropped_brings_nothing_back(client, ts, other, name):
    ts.out("a")
    with pytest.raises((KeyError, LeaseLost)), client.transaction() as tx:
        tx.space(name).in_("a")
        other.drop()
        raise KeyError
    assert ts.count(..., state="any") == 0


def test_an_out_that_bypasses_the_open_transaction_warns_once(client, ts, name):
    with pytest.warns(LindaWarning, match="transaction") as caught, client.transaction() as tx:
        for n in range(3):
            ts.out("bypass", n)
        tx.abort()
    assert len(caught) == 1
    assert ts.count("bypass", int) == 3


def test_a_batch_that_bypasses_a_claim_warns_but_a_write_under_a_hold_does_not(ts):
    ts.out("job")
    with warnings.catch_warnings(action="error", category=LindaWarning), ts.hold("job"):
        ts.out("guarded")
    with pytest.warns(LindaWarning, match=r"claim\.space"), ts.claim("job"):
        ts.out_many([("bypass",)])


def test_an_out_elsewhere_or_afterwards_does_not_warn(client, ts, name):
    with warnings.catch_warnings():
        warnings.simplefilter("error", LindaWarning)
        with client.transaction() as tx:
            tx.space(name).out("inside")
            background(ts.out, "another thread").result(PATIENCE)
            tx.commit()
            ts.out("after the commit")
        ts.out("after the block")
