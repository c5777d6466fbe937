"""What a caller is told when the server stays away, or comes back without its tuples."""

from contextlib import ExitStack

import pytest

from linda_client import OutcomeUnknown, Timeout, Unavailable
from tests.rig.waiting import PATIENCE, background, blocked, until


def errors(calls):
    return [type(call.exception(PATIENCE)) for call in calls]


def test_a_write_that_was_sent_has_an_unknown_outcome_and_one_that_was_not_never_happens(
    server, proxy_to, connect, every_way
):
    proxy, direct = proxy_to(server), connect(server.url)
    spaces = every_way(proxy.url, reconnect=0.3)
    proxy.drop_replies()
    writes = [background(ts.out, "sent") for ts in spaces]
    reads = [background(ts.rd, "never") for ts in spaces]
    until(lambda: all(direct.space(ts.name).count("sent") for ts in spaces))
    proxy.cut()
    assert errors(writes) == [OutcomeUnknown] * 4
    assert errors(reads) == [Unavailable] * 4
    assert errors([background(ts.out, "unsent") for ts in spaces]) == [Unavailable] * 4
    proxy.mend()
    for ts in spaces:
        assert until(lambda ts=ts: contents(ts)) == [("sent",)]


def test_a_take_whose_caller_gave_up_is_undone_when_the_client_is_back(server, proxy_to, connect, every_way):
    proxy, direct = proxy_to(server), connect(server.url)
    spaces = every_way(proxy.url, reconnect=0.3)
    for ts in spaces:
        ts.out_many([("job", 1), ("job", 2)])
    watched = [direct.space(ts.name) for ts in spaces]
    proxy.drop_replies()
    takes = [background(ts.in_, "job", int) for ts in spaces]
    until(lambda: all(ts.count(...) == 1 for ts in watched))
    proxy.cut()
    assert errors(takes) == [OutcomeUnknown] * 4
    proxy.mend()
    until(lambda: all(ts.rd_many(...) == [("job", 1), ("job", 2)] for ts in watched))


def test_with_no_end_to_reconnecting_only_a_timeout_ends_a_call(server, proxy_to, every_way):
    proxy = proxy_to(server)
    spaces = every_way(proxy.url, reconnect=None)
    proxy.drop_replies()
    proxy.cut()
    writes = [background(ts.out, "patient") for ts in spaces]
    assert errors([background(ts.in_, "never", timeout=0.2) for ts in spaces]) == [Timeout] * 4
    assert not any(write.done() for write in writes)
    proxy.mend()
    assert [write.result(PATIENCE) for write in writes] == [True] * 4
    assert [ts.rd_many(...) for ts in spaces] == [[("patient",)]] * 4


def test_a_restarted_memory_store_is_reported_once(serve, every_way):
    server = serve()
    waiting, idle = every_way(server.url), every_way(server.url)
    takers = [blocked(ts, ts.in_, "job") for ts in waiting]
    server.kill()
    server.start()
    for taker in takers:
        with pytest.raises(Unavailable, match="earlier tuples are gone"):
            taker.result(PATIENCE)
    for ts in idle:
        with pytest.raises(Unavailable, match="earlier tuples are gone"):
            ts.out("unaware")
    for ts in waiting + idle:
        assert ts.count(...) == 0


def test_the_time_that_the_server_is_down_counts_towards_no_grace(serve, path, every_way):
    server = serve(store=path)
    spaces = every_way(server.url, grace=0.1)
    for ts in spaces:
        ts.out("job")
    with ExitStack() as claims:
        for ts in spaces:
            claims.enter_context(ts.claim("job")).space(ts.name).out("done")
        assert server.stop() == 0
        server.start()
    assert [ts.rd_many(..., state="any") for ts in spaces] == [[("done",)]] * 4


def contents(ts):
    """None while the client has yet to reconnect."""
    try:
        return ts.rd_many(...)
    except Unavailable:
        return None


def test_every_read_raises_unavailable(server, proxy_to, connect, name):
    proxy = proxy_to(server)
    ts = connect(proxy.url, reconnect=0.3).space(name)
    proxy.drop_replies()
    reads = [background(read) for read in (ts.waiters, ts.holders, ts.stats, ts.subscriptions, ts.advertised)]
    until(lambda: b"capacity" in proxy.swallowed)
    proxy.cut()
    assert errors(reads) == [Unavailable] * 5
