"""What becomes of the holds, leases and ephemeral tuples of a client that is cut off."""

import time
from contextlib import ExitStack

import pytest

from linda_client import LeaseLost
from tests.rig.proxy import Proxy
from tests.rig.waiting import PATIENCE, blocked
from tests.rig.ways import WAYS


@pytest.fixture
def proxy(server):
    with Proxy(server) as proxy:
        yield proxy


@pytest.fixture
def remote(proxy, connect, name):
    """The space `name`, through the proxy, for a client with some grace."""
    return lambda grace: connect(proxy.url, grace=grace).space(name)


def cut_off(proxy):
    """Close its connections, and turn new ones away until it is mended."""
    proxy.drop_replies()
    proxy.cut()


def vanish(proxy, far, ts):
    """Cut a client off until it is gone. Over plain HTTP a cut shows at once only while a request is open."""
    blocked(ts, far.rd, "never")
    cut_off(proxy)
    ts.wait_empty(..., timeout=PATIENCE)


def test_a_cut_within_the_grace_changes_nothing(proxy, remote, ts, name):
    far = remote(grace=60)
    far.out("job")
    far.out("service", ephemeral=True)
    with far.claim("job") as claim:
        claim.space(name).out("done")
        cut_off(proxy)
        assert ts.in_many("job", timeout=0.05) == []
        assert ts.rd_many(...) == [("service",)]
        proxy.mend()
    assert ts.rd_many(..., state="any") == [("service",), ("done",)]


def test_a_gone_clients_claim_returns_and_its_commit_is_refused(proxy, remote, way, ts, name):
    lease = 0.25 if way.transport == "http" else None  # there every claim has a lease, which grace does not shorten
    ts.out("job")
    with pytest.raises(LeaseLost), remote(grace=0.02).claim("job", lease=lease) as late:
        late.space(name).out("done")
        cut_off(proxy)
        ts.rd("job", timeout=PATIENCE)
        proxy.mend()
    assert ts.rd_many(..., state="any") == [("job",)]
    with ts.claim("job") as claim:
        assert claim.attempt == 2


def test_a_lease_outlasts_the_grace(proxy, remote, ts):
    ts.out("job")
    with remote(grace=0).claim("job", lease=60):
        cut_off(proxy)
        assert ts.in_many("job", timeout=0.05) == []
        proxy.mend()
    assert ts.count(..., state="any") == 0


def test_a_lease_ends_before_the_grace(proxy, connect, ts, name):
    ts.out("job")
    with pytest.raises(LeaseLost), connect(proxy.url, grace=60).transaction(lease=0.25) as tx:
        tx.space(name).in_("job")
        tx.space(name).out("done")
        cut_off(proxy)
        ts.rd("job", timeout=PATIENCE)
        proxy.mend()
        with pytest.raises(LeaseLost):
            tx.check()
    assert ts.rd_many(..., state="any") == [("job",)]


def test_the_client_renews_a_lease_by_itself(ts, other):
    ts.out("job")
    with ts.claim("job", lease=0.3) as claim:
        assert other.in_many("job", timeout=0.5) == []
        claim.check()


def test_closing_removes_ephemeral_tuples_in_every_state(connect, ts, name):
    service = connect(grace=60)
    service.space(name).out_many([("held",), ("visible",)], ephemeral=True)
    service.space(name).out("delayed", ephemeral=True, delay=60)
    service.space(name).out("lasting")
    with ts.hold("held"):
        service.close()
    assert ts.rd_many(..., state="any") == [("lasting",)]


def test_a_client_that_comes_back_writes_the_ephemeral_tuples_that_it_still_had(proxy, remote, ts):
    far = remote(grace=0)
    far.out_many([("service", 1), ("service", 2), ("service", 3)], ephemeral=True)
    ts.in_("service", 2)
    for _ in range(2):
        vanish(proxy, far, ts)
        proxy.mend()
        ts.rd("service", 3, timeout=PATIENCE)
        assert far.rd_many(...) == [("service", 1), ("service", 3)]


def test_a_leader_that_comes_back_does_not_unseat_its_successor(proxy, remote, ts):
    far = remote(grace=0)
    assert far.out("leader", "old", ephemeral=True, unless=("leader", str))
    vanish(proxy, far, ts)
    assert ts.out("leader", "new", ephemeral=True, unless=("leader", str))
    proxy.mend()
    assert far.rd_many(...) == [("leader", "new")]


def test_time_when_the_server_is_down_does_not_count(serve, tmp_path, name):
    server = serve(store=tmp_path / "linda.db")
    with ExitStack() as clients, ExitStack() as claims:
        for way in WAYS:
            ts = clients.enter_context(way.connect(server.url, grace=1.2)).space(name)
            ts.out("job")
            ts.out("service", ephemeral=True)
            claim = claims.enter_context(ts.claim("job", lease=1.2 if way.transport == "http" else None))
            claim.space(name).out("done")
        written = [m.meta.seq for m in ts.rd_many("service")]
        server.kill()
        time.sleep(1.3)
        server.start()
        claims.close()
        assert (ts.count("job", state="any"), ts.count("done")) == (0, len(WAYS))
        assert [m.meta.seq for m in ts.rd_many("service")] == written
