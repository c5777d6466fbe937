"""Groups on several nodes: routing, merging, joining and leaving."""

import json
from contextlib import suppress

import pytest

import linda_client
from linda_client import InvalidRequest, LeaseLost, Overflow, call, current_job, formal, pattern, result_of
from linda_client._workers import parcels
from tests.rig.events import opened
from tests.rig.http import Routes, request
from tests.rig.postgres import Cluster
from tests.rig.waiting import PATIENCE, background, blocked, until
from tests.rig.ways import WAYS, unwrapped


@pytest.fixture
def apart(pair, name):
    """The names of two spaces: one on the first node, and one on the second."""
    found = {}
    with linda_client.connect(pair.nodes[0].url) as client:
        for n in range(100):
            client.space(f"{name}-{n}").configure(capacity=None)
            found[pair.owners(pair.nodes[0])[f"{name}-{n}"]] = f"{name}-{n}"
            if len(found) == 2:
                return [found[node] for node in pair.nodes]
    pytest.fail("new spaces all go to one node")


@pytest.fixture(params=WAYS, ids=str)
def client(request, pair):
    with request.param.connect(pair.nodes[0].url) as client:
        yield client


def test_any_node_reaches_every_space(pair, apart, client):
    for space in apart:
        client.space(space).out("n", 1)
    with linda_client.connect(pair.nodes[1].url) as other:
        assert [other.space(space).in_("n", int) for space in apart] == [("n", 1)] * 2
        assert set(apart) <= set(other.spaces())
        assert [group for group in other.groups() if group[0] in apart] == [[space] for space in sorted(apart)]


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_handles_are_followed_on_several_nodes_and_through_a_merge(pair, apart, client):
    with client.transaction() as tx:
        first = [tx.space(apart[0]).submit(call(abs, n)) for n in range(3)]
    second = [client.space(apart[1]).submit(call(abs, n)) for n in range(3)]
    ending = client.as_completed(map(unwrapped, first + second), PATIENCE)
    for handle in (second[0], first[0], second[1]):
        coming = background(next, ending)
        handle.cancel()
        assert coming.result(PATIENCE).id == handle.id
    rest = background(list, ending)
    with linda_client.connect(pair.nodes[1].url) as other:
        later = other.space(apart[0]).submit(call(abs, result_of(unwrapped(second[2]))))
        for handle in (*first[1:], second[2]):
            handle.cancel()
        assert (len(rest.result(PATIENCE)), later.state) == (3, "failed")


def test_plain_http_is_redirected(pair, apart):
    response = Routes(pair.nodes[0], apart[1]).post("out", tuple=["x"])
    assert (response.status, response.headers["Location"]) == (307, f"{pair.nodes[1].url}/v1/spaces/{apart[1]}/out")
    assert Routes(pair.nodes[1], apart[1]).count() == 0


def test_a_claim_over_plain_http_moves_with_its_space(pair, apart):
    receipts = {}
    for node, space in zip(pair.nodes, apart, strict=True):
        Routes(node, space).out("job")
        receipts[space] = Routes(node, space).post("claim", template="(?key)", by="key").body["claim"]
    assert request(pair.nodes[0], "POST", "/v1/groups", json.dumps({"merge": [apart]})).status == 200
    for space, receipt in receipts.items():
        owner = pair.owners(pair.nodes[0])[space]
        (other,) = set(pair.nodes) - {owner}
        assert Routes(other, space).post("commit", claim=receipt).status == 307
        assert Routes(owner, space).post("commit", claim=receipt).status == 200
        assert Routes(owner, space).post("count", template="(...)", state="any").body == {"count": 0}


def test_a_merge_moves_a_group_with_its_tuples_waiters_holds_and_subscriptions(pair, apart, client):
    here, there = apart
    ts = client.space(there)
    ts.out_many([("job", 1), ("job", 2)])
    ts.out("me", ephemeral=True)
    ts.out("first", once="key")
    handle = ts.eval("root", call("math:sqrt", 9))
    transient, durable = opened(ts.subscribe("news", int)), opened(ts.subscribe("news", int, durable="d"))
    wait = blocked(ts, ts.in_, "late")
    with ts.claim("job", formal("n", int)) as claim, linda_client.connect(pair.nodes[1].url) as merger:
        claim.space(there).out("done", claim.match.n)
        with merger.transaction() as tx:
            tx.space(here).out("x")
            tx.space(there).publish("news", 1)
        assert pair.owners(pair.nodes[0])[there] is pair.nodes[0]
        assert ts.count("job", int, state="held") == 1
    assert durable.next(PATIENCE) == ("news", 1)
    with pytest.raises(Overflow):
        transient.next(PATIENCE)
    ts.out_many([("late",), ("news", 2)])
    assert wait.result(PATIENCE) == ("late",)
    until(lambda: transient.next(PATIENCE) == ("news", 2))
    assert not ts.out("second", once="key")
    assert ts.rd_many(...) == [("job", 2), ("me",), ("first",), ("done", 1), ("news", 2)]
    with client.space().evaluators(1):
        assert handle.result(PATIENCE) == ("root", 3.0)


def test_an_executors_calls_and_shares_move_with_their_space_and_go_with_it(pair, apart):
    here, there = apart
    with linda_client.connect(pair.nodes[0].url) as client:
        ts = client.space(there)
        with ts.executor(1) as pool:
            data = pool.share(bytes(3_000_000))
            running = pool.submit(lambda: (current_job().space.out("begun"), current_job().space.rd("go"))[1][0])
            queued, mapped = pool.submit(bytes.hex, data), pool.map(abs, range(300), timeout=PATIENCE)
            ts.in_("begun", timeout=PATIENCE)
            with client.transaction() as tx:
                tx.space(here).out("x")
                tx.space(there).out("x")
            assert pair.owners(pair.nodes[0])[there] is pair.nodes[0]
            stranger = {"spaces": [there], "modules": [""], "revision": 3, "timeout": 0, "at": there}
            assert parcels.ask(client._connection, "work", **stranger) is None
            ts.out("go")
            assert (running.result(PATIENCE), queued.result(PATIENCE)) == ("go", "00" * 3_000_000)
            assert list(mapped) == list(range(300))
        until(lambda: ts.evals() == [])


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_an_executor_outlives_the_node_of_its_space(postgres, ending):
    with Cluster(postgres) as cluster:
        cluster.await_roster(cluster.add(), cluster.add())
        with linda_client.connect(",".join(node.url for node in cluster.nodes)) as client:
            ts = client.space()
            with ts.executor(1) as pool:
                data = pool.share(bytes(2_000_000))
                running = pool.submit(lambda: (current_job().space.out("begun"), current_job().space.rd("go"))[1][0])
                queued = pool.submit(len, data)
                ts.in_("begun", timeout=PATIENCE)
                getattr(cluster.owners(cluster.nodes[0])[ts.name], ending)()
                ts.out("go")
                assert (running.result(PATIENCE), queued.result(PATIENCE)) == ("go", 2_000_000)
            until(lambda: ts.evals() == [])


def test_a_collect_and_a_pattern_bring_their_spaces_together(pair, apart, client):
    here, there = apart
    client.space(here).out("a")
    client.space(there).out("b")
    assert client.space(there).rd(pattern(f'a() @ "{here}", b()'), timeout=PATIENCE).a == ("a",)
    assert client.space(here).collect(there, "a") == 1
    assert sorted(apart) in client.groups()


def test_a_split_waits_for_the_transactions_that_span_it(pair, apart):
    with linda_client.connect(pair.nodes[0].url) as client:

        def split():
            yield "split", {"spaces": apart[:1], "at": apart[0]}

        with client.transaction() as tx:
            for space in apart:
                tx.space(space).out("x")
            with pytest.raises(InvalidRequest, match="both sides"):
                client._connection.run(split())
        client._connection.run(split())
        assert apart[:1] in client.groups()


def test_a_node_that_joins_is_given_groups_and_one_that_stops_hands_them_over(postgres):
    with Cluster(postgres) as cluster, linda_client.connect(cluster.add().url) as client:
        first, spaces = cluster.nodes[0], [client.space(f"s{n}") for n in range(6)]
        for space in spaces:
            space.out("before")
        seqs = [space.rd("before").meta.seq for space in spaces]
        second = cluster.add()
        until(lambda: list(cluster.owners(first).values()).count(second) == 3)
        waits = [blocked(space, space.in_, "after") for space in spaces]
        assert first.stop() == 0
        assert list(cluster.owners(second).values()) == [second] * 6
        for space, wait, seq in zip(spaces, waits, seqs, strict=True):
            space.out("after")
            assert wait.result(PATIENCE).meta.seq > seq == space.rd("before").meta.seq


def test_a_claim_that_brings_two_nodes_groups_together_costs_no_attempt(pair, apart, client):
    jobs, results = map(client.space, apart)
    jobs.out("job")
    attempts = []
    for _ in range(2):
        with suppress(LeaseLost), jobs.claim("job", attempts=1, timeout=0) as claim:
            attempts.append(claim.attempt)
            claim.space(results.name).out("done")
        if results.count("done"):
            break
    assert (set(attempts), jobs.count(..., state="any"), results.count("done")) == ({1}, 0, 1)
    assert len({pair.owners(pair.nodes[0])[space] for space in apart}) == 1


def test_a_list_of_addresses_reaches_every_space_though_its_first_node_is_dead(pair, apart, serve):
    dead = serve()
    dead.kill()
    for way in WAYS:
        with way.connect(f"{dead.url},{pair.nodes[1].url}") as client:
            assert all(client.space(space).out("x") for space in apart)


def test_the_registry_forgets_a_space_that_was_only_read(postgres, name):
    with Cluster(postgres) as cluster, linda_client.connect(cluster.add().url) as client:
        client.space("written").out("a")
        assert client.space("read").rdp(...) is None

        def owned():
            return postgres.sql(cluster.store, "SELECT space FROM linda.owners ORDER BY space").split()

        assert owned() == ["read", "written"]
        until(lambda: owned() == ["written"])
        assert client.space("read").out("b")


@pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")
def test_what_died_or_was_held_before_a_move_is_mended_after_it(pair, apart):
    with linda_client.connect(pair.nodes[0].url) as client, linda_client.connect(pair.nodes[1].url) as operator:
        groups = [client.space(name).subscribe("event", group="g") for name in apart]
        for ts, group in zip(map(client.space, apart), groups, strict=True):
            ts.out_many([("job",), ("lock",)])
            ts.publish("event")
            ts.claim("job").fail("no good")
            for claim in group.claims(until_empty=True):
                claim.fail("no good")
        txs = [client.transaction() for _ in apart]
        for tx, name in zip(txs, apart, strict=True):
            tx.space(name).in_("lock")
        waits = [background(tx.space(name).in_, "lock") for tx, name in zip(txs, apart, strict=True)]
        until(lambda: {cycle[0]["space"] for cycle in operator.deadlocks()} >= {*apart})
        holders = [operator.space(name).holders() for name in apart]

        assert request(pair.nodes[0], "POST", "/v1/groups", json.dumps({"merge": [apart]})).status == 200
        for ts, (holder,), wait in zip(map(operator.space, apart), holders, waits, strict=True):
            assert (ts.release(holder), ts.retry(...)) == (True, 2)
            with pytest.raises(LeaseLost):
                wait.result(PATIENCE)
            assert (ts.clear(...), [each["lag"] for each in ts.subscriptions()]) == (2, [1])
