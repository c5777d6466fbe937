import pytest

import linda_client
from linda_client import InvalidRequest, Timeout, formal
from tests.rig.waiting import PATIENCE, background


def test_a_hold_hides_its_tuple_and_puts_it_back_in_its_place(ts, other):
    ts.out_many([("seat", 1), ("seat", 2)])
    with ts.hold("seat", formal("n", int)) as first, other.hold("seat", formal("n", int)) as second:
        assert (first.match.n, second.match.n) == (1, 2)
        with pytest.raises(Timeout), other.hold("seat", int, timeout=0.01):
            pass
    assert ts.rd_many(...) == [("seat", 1), ("seat", 2)]


def test_exceptions_never_wear_a_held_tuple_out(ts):
    ts.out("lock")
    for _ in range(6):
        with pytest.raises(KeyError), ts.hold("lock", timeout=0):
            raise KeyError
    with ts.claim("lock", timeout=0) as claim:
        assert claim.attempt == 1


def test_even_a_commit_puts_the_tuple_back(ts):
    ts.out("lock")
    with ts.hold("lock") as hold:
        hold.commit()
        assert ts.count("lock") == 1


def test_a_hold_refuses_writes_that_it_would_lose(ts, name):
    ts.out("lock")
    with ts.hold("lock") as hold, pytest.raises(InvalidRequest, match="commits nothing"):
        hold.space(name)


def test_a_lock_admits_one_at_a_time(connect, ts, name):
    def increment(space):
        for _ in range(5):
            with space.hold("lock"):
                space.out("n", space.rd("n", int)[1] + 1, replace=("n", int))

    ts.out_many([("lock",), ("n", 0)])
    for thread in [background(increment, connect().space(name)) for _ in range(3)]:
        thread.result(PATIENCE)
    assert ts.rd_many("n", int) == [("n", 15)]


def test_a_dead_holders_tuple_returns_at_no_cost(script, server, name, transport):
    source = """
        import sys
        from linda_client import connect

        url, name, transport = sys.argv[1:]
        ts = connect(url, grace=0, transport=transport).space(name)
        ts.out("lock")
        with ts.hold("lock", lease=0.2 if transport == "http" else None):
            print("holding", flush=True)
            input()
    """
    holder = script(source, server.url, name, transport)
    holder.line()
    holder.kill()
    with linda_client.connect(server.url).space(name).claim("lock", timeout=PATIENCE) as claim:
        assert claim.attempt == 1
