"""Calls from code that interrupts the sync client on its own thread."""

import pytest

from linda_client import connect
from tests.rig.programs import unix_only
from tests.rig.waiting import until

pytestmark = unix_only

WAITER = """
    import math, signal, sys, threading
    from linda_client import Unavailable, connect
    from linda_client._io.sync_connection import BlockingConnection

    BlockingConnection._last_call = property(lambda _: math.inf, lambda *_: None)  # the keeper never reads
    url, name, transport, action = sys.argv[1:]
    client = connect(url, transport=transport)
    ts = client.space(name)

    def interrupt_the_wait():
        # The signal goes from inside the reader's wait, where no lock is held.
        channel = client._connection._transport
        wait = channel.wait

        def signalling(timeout):
            if timeout and threading.current_thread() is threading.main_thread():
                channel.wait = wait
                signal.setitimer(signal.ITIMER_REAL, timeout / 10)
                return wait(1)
            return wait(timeout)

        channel.wait = signalling

    def join():
        writer = threading.Thread(target=ts.out, args=["bye"])
        writer.start()
        writer.join()

    actions = {"out": lambda: ts.out("bye"), "close": client.close, "join": join}
    signal.signal(signal.SIGALRM, lambda *_: (actions[action](), print("handled", flush=True)))
    interrupt_the_wait()
    try:
        print(*ts.in_("last"))
    except Unavailable as error:
        print(error)
"""


@pytest.mark.parametrize("action", ["out", "join"])
def test_the_client_works_during_a_handler_that_interrupts_a_wait(server, name, transport, script, action):
    waiter = script(WAITER, server.url, name, transport, action)
    with connect(server.url) as client:
        ts = client.space(name)
        until(lambda: ts.count("bye"))
        assert waiter.line() == "handled"
        ts.out("last")
        assert waiter.output() == ["last"]


def test_a_handler_can_close_the_client_under_a_wait(server, name, transport, script):
    waiter = script(WAITER, server.url, name, transport, "close")
    assert waiter.output() == ["handled", "the client was closed"]


def test_a_call_at_any_line_of_another_works_or_is_refused(server, name, transport, script):
    source = """
        import sys
        from linda_client import InvalidRequest, connect

        url, name, transport = sys.argv[1:]
        ts = connect(url, transport=transport).space(name)
        seen, outcomes = set(), []

        def interrupt(frame, event, argument):
            if (place := (frame.f_code, frame.f_lineno)) not in seen:
                seen.add(place)
                try:
                    outcomes.append(ts.out("inner"))
                except InvalidRequest as refusal:
                    assert "interrupted the client" in str(refusal)
                    outcomes.append(False)
            return interrupt

        for n in range(20):
            sys.settrace(interrupt)
            ts.out("outer", n)
            assert ts.in_("outer", int) == ("outer", n)
            assert ts.in_many("never", timeout=0.01) == []
            sys.settrace(None)
        print(sorted(set(outcomes)), ts.count("inner") == sum(outcomes))
    """
    assert script(source, server.url, name, transport).output() == ["[False, True] True"]


def test_a_close_that_interrupts_a_send_takes_effect_after_it(server, name, transport):
    client = connect(server.url, transport=transport)
    client.space(name).out("service", ephemeral=True)
    channel = client._connection._transport
    send = channel.send
    channel.send = lambda frame: (client.close(), send(frame))
    client._connection.post("ping", {})
    client._connection.flush()
    with connect(server.url) as watcher:
        until(lambda: not watcher.space(name).count("service"))
