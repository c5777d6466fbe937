"""A full space makes writers wait, and a full server refuses them. Takes drain both."""

import pytest

from linda_client import SpaceFull
from tests.rig.waiting import PATIENCE, blocked

BALLAST = bytes(20_000)


def fill(ts):
    for n in range(1000):
        try:
            ts.out("job", n, BALLAST)
        except SpaceFull as refusal:
            assert "--max-memory" in str(refusal)
            return n
    raise AssertionError("the server never filled")


def test_a_writer_waits_for_room_even_through_a_restart(serve, path, every_way):
    server = serve(store=path)
    spaces = every_way(server.url)
    for ts in spaces:
        ts.configure(capacity=2)
        ts.out_many([("job", 1), ("job", 2)])
    writers = [blocked(ts, ts.out, "job", 3) for ts in spaces]
    server.kill()
    server.start()
    for ts, writer in zip(spaces, writers, strict=True):
        assert ts.count(...) == 2 and not writer.done()
        assert [ts.in_("job", int, timeout=PATIENCE)[1] for _ in range(3)] == [1, 2, 3]
        assert writer.result(PATIENCE) is True
        assert ts.count(...) == 0


def test_a_full_server_refuses_writes_until_it_is_drained(serve, path, every_way):
    for ts in every_way(serve("--max-memory", "1M", store=path).url):
        kept = fill(ts)
        assert 40 < kept < 53
        assert [ts.in_("job", int, bytes, timeout=0)[1] for _ in range(kept)] == list(range(kept))
        assert ts.out("job", 0, BALLAST) and ts.inp("job", 0, bytes)


def test_a_store_larger_than_the_limit_opens_and_can_be_drained(serve, path, connect):
    roomy = serve(store=path)
    connect(roomy.url).space().out_many(("job", n, BALLAST) for n in range(100))
    roomy.kill()
    ts = connect(serve("--max-memory", "1M", store=path).url).space()
    with pytest.raises(SpaceFull):
        ts.out("more")
    assert len(ts.in_many("job", int, bytes)) == 100
    assert ts.out("more")
