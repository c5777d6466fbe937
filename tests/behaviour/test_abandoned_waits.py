"""A wait that ends without a tuple removes nothing, however it ends."""

import signal
import time

import pytest

from linda_client import connect
from tests.rig.programs import unix_only
from tests.rig.waiting import PATIENCE, background, until
from tests.rig.ways import WAYS

HAND_OVER = 0.2  # a taker that asked more recently than this may take a tuple to its grave
PROMISED = 3  # seconds within which others can have the tuple

TAKER = """
    import sys
    from tests.rig.ways import Way

    url, name, *way = sys.argv[1:]
    with Way(*way).connect(url) as client:
        print(client.space(name).in_("job", int)[1], flush=True)
"""


@pytest.fixture
def takers(server, name, script):
    """For each way, a space and a process that has long been blocked in it. They wait side by side to save time."""
    with connect(server.url) as client:
        pairs = [(client.space(f"{name}-{way}"), script(TAKER, server.url, f"{name}-{way}", *way)) for way in WAYS]
        until(lambda: all(space.stats()["waiters"] for space, _ in pairs))
        time.sleep(2 * HAND_OVER)
        yield pairs


def test_a_killed_taker_takes_nothing(takers):
    for space, taker in takers:
        taker.kill()
        space.out("job", 1)
        assert space.in_("job", int, timeout=PROMISED) == ("job", 1)
        assert space.stats()["waiters"] == 0


@unix_only
def test_a_taker_that_is_frozen_and_then_killed_leaves_the_tuple_in_its_place(takers):
    for space, taker in takers:
        taker.freeze()
        space.out_many([("job", 1), ("job", 2)])
        taker.kill()
        space.rd("job", 1, timeout=PROMISED)
        until(lambda space=space: space.rd_many(...) == [("job", 1), ("job", 2)])


@unix_only
def test_a_frozen_taker_is_passed_over_and_goes_on_waiting_when_it_thaws(takers):
    for space, taker in takers:
        taker.freeze()
        space.out("job", 1)
    rivals = [background(space.in_, "job", int, timeout=PROMISED) for space, _ in takers]
    assert [rival.result(PATIENCE) for rival in rivals] == [("job", 1)] * len(takers)
    for space, taker in takers:
        taker.thaw()
        space.out("job", 2)
        assert taker.output() == ["2"]
        assert space.count(..., state="any") == 0


@unix_only
def test_ctrl_c_ends_the_wait_and_the_client_still_works(server, name, transport, script):
    source = """
        import signal, sys
        from linda_client import connect

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
        url, name, transport = sys.argv[1:]
        with connect(url, transport=transport) as client:
            try:
                client.space(name).in_("job", int)
            except KeyboardInterrupt:
                print("interrupted", flush=True)
            input()
            print(client.space(name).inp("job", int)[1])
    """
    with connect(server.url) as client:
        ts, waiter = client.space(name), script(source, server.url, name, transport)
        until(lambda: ts.stats()["waiters"])
        waiter.signal(signal.SIGINT)
        assert waiter.line() == "interrupted"
        ts.out("job", 1)
        assert ts.rd("job", int, timeout=PROMISED) and ts.in_many("job", int, limit=1, timeout=PROMISED)
        ts.out("job", 2)
        waiter.tell()
        assert waiter.output() == ["2"]


@unix_only
def test_frozen_waits_of_every_kind_hold_nothing_up_and_cost_no_attempt(server, name, script):
    source = """
        import sys, threading
        from linda_client import connect

        url, *names = sys.argv[1:]
        client = connect(url)
        waits = [
            lambda ts: ts.in_many("job", timeout=None),
            lambda ts: ts.in_any(("job",), ("other",)),
            lambda ts: ts.claim("job", attempts=1),
            lambda ts: ts.hold("job"),
            lambda ts: client.transaction().space(ts.name).in_("job"),
        ]
        for wait, name in zip(waits, names, strict=True):
            threading.Thread(target=wait, args=[client.space(name)]).start()
    """

    def attempt(space):
        space.out("job")
        with space.claim("job", timeout=PROMISED) as claim:
            return claim.attempt

    with connect(server.url) as client:
        spaces = [client.space(f"{name}-{n}") for n in range(5)]
        waiter = script(source, server.url, *(space.name for space in spaces))
        until(lambda: all(space.stats()["waiters"] for space in spaces))
        waiter.freeze()
        time.sleep(1.1 * HAND_OVER)
        rivals = [background(attempt, space) for space in spaces]
        assert [rival.result(PATIENCE) for rival in rivals] == [1] * len(spaces)


def test_a_process_that_is_killed_after_its_take_does_not_give_the_tuple_back(server, name, script):
    source = """
        import sys
        from linda_client import connect

        ts = connect(sys.argv[1], grace=0).space(sys.argv[2])
        ts.out("alive", ephemeral=True)
        print(*ts.in_("job"), flush=True)
        input()
    """
    with connect(server.url) as client:
        ts, taker = client.space(name), script(source, server.url, name)
        ts.out("job")
        assert taker.line() == "job"
        taker.kill()
        ts.wait_empty("alive", timeout=PATIENCE)
        assert ts.count(..., state="any") == 0


def test_the_holds_of_a_killed_process_return(server, name, script):
    source = """
        import sys
        from linda_client import connect

        url, name = sys.argv[1:]
        with connect(url, grace=0.1) as client, client.transaction() as tx:
            tx.space(name).out("result")
            print(tx.space(name).in_("job"), flush=True)
            input()
    """
    with connect(server.url) as client:
        ts, holder = client.space(name), script(source, server.url, name)
        ts.out("job")
        holder.line()
        holder.kill()
        ts.rd("job", timeout=PATIENCE)
        assert ts.rd_many(..., state="any") == [("job",)]
