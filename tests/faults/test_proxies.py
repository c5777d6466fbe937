"""A wait goes on through whatever a proxy does to its connection."""

import time

import pytest

from linda_client import Timeout
from linda_client._protocol import heartbeat
from tests.rig.waiting import PATIENCE, background, until


@pytest.fixture(autouse=True)
def impatient_clients(monkeypatch):
    """A silent connection is given up after a second or so, instead of thirteen."""
    monkeypatch.setattr(heartbeat, "_WAITING_PING", 0.2)
    monkeypatch.setattr(heartbeat, "_UNANSWERED", 1.0)


def closes_connections(proxy):
    proxy.cut()


def answers_in_html(proxy):
    before = proxy.connections
    proxy.time_out()
    until(lambda: proxy.connections > before + 12)
    proxy.mend()


def goes_silent(proxy):
    proxy.go_silent()
    proxy.mend()


FAULTS = [closes_connections, answers_in_html, goes_silent]


def timed_wait(ts, timeout):
    """Gives the seconds that it took."""
    started = time.monotonic()
    with pytest.raises(Timeout):
        ts.in_("never", timeout=timeout)
    return time.monotonic() - started


@pytest.mark.parametrize("fault", FAULTS)
def test_a_waiting_taker_gets_one_tuple(server, proxy_to, connect, every_way, fault):
    proxy, direct = proxy_to(server), connect(server.url)
    takers = {direct.space(ts.name): background(ts.in_, "job", int) for ts in every_way(proxy.url)}
    until(lambda: all(ts.stats()["waiters"] for ts in takers))
    fault(proxy)
    for ts in takers:
        ts.out_many([("job", 1), ("job", 2)])
    for ts, taker in takers.items():
        assert taker.result(PATIENCE) == ("job", 1)
        until(lambda ts=ts: ts.rd_many(...) == [("job", 2)])


def test_a_timeout_is_neither_cut_short_nor_begun_again(server, proxy_to, connect, every_way):
    proxy, direct = proxy_to(server), connect(server.url)
    spaces = every_way(proxy.url)
    waits = [background(timed_wait, ts, 1.5) for ts in spaces]

    def all_are_waiting_or_done():
        pairs = zip(spaces, waits, strict=True)
        return all(wait.done() or direct.space(ts.name).stats()["waiters"] for ts, wait in pairs)

    deadline, faults = time.monotonic() + PATIENCE, 0
    while not all(wait.done() for wait in waits):  # a timeout that began again with each would never end
        assert time.monotonic() < deadline
        until(all_are_waiting_or_done)
        FAULTS[faults % 2](proxy)
        faults += 1
    assert faults > 1
    assert min(wait.result() for wait in waits) >= 1.5


def test_a_timeout_holds_while_attempts_to_reconnect_hang(server, proxy_to, every_way, monkeypatch):
    for module in ("sync_connection", "async_connection", "sync_transport", "tunnel"):
        monkeypatch.setattr(f"linda_client._io.{module}.CONNECT_TIMEOUT", 2 * PATIENCE)
    proxy = proxy_to(server)
    spaces = every_way(proxy.url)
    proxy.go_silent()
    proxy.cut()
    waits = [background(timed_wait, ts, 0.2) for ts in spaces]
    assert min(wait.result(PATIENCE) for wait in waits) >= 0.2
