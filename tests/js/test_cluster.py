"""The JavaScript client against two nodes, while groups move and nodes go."""

import pytest

from linda_client import connect
from tests.rig.postgres import Cluster
from tests.rig.programs import unix_only

pytestmark = unix_only

# Everything that a client can have in a space is begun, and must still work once the space is on another node.
THROUGH_A_MOVE = """
    const client = await connect(undefined, { grace: 20 });
    const [here, there] = [client.space(HERE), client.space(THERE)];
    const [news, next] = [["news", formal("n", "int")], async (events) => (await events.next()).bindings.n];
    await Promise.all([here.out(["stays"]), there.outMany([["job", 1], ["job", 2], ["total", 0]])]);

    const transient = await there.subscribe(news, { where: "n > least", params: { least: 0 }, buffer: 4 });
    await transient.update({ least: 2 });
    const durable = await there.subscribe(news, { durable: "d" });
    const member = await there.subscribe(news, { group: "g", by: "n" });
    await there.publish(["news", 1]);
    same(await next(member), 1);
    const [kept, released] = [await there.claim(["job", 1]), await there.claim(["job", 2], { lease: 20 })];
    await kept.space(THERE).out(["done", 1]);
    const tx = client.begin();
    await tx.space(THERE).in(["total", 0]);
    const controller = new AbortController();
    const aborted = outcome(there.in(["unwanted"], { signal: controller.signal }));
    const waiting = there.in(["late"]);
    console.log(await there.count(["job", ANY], { state: "held" }));

    await told();
    MOVE;
    const meanwhile = there.outMany([["late"], ["once"]]);
    same([await outcome(transient.next()), await meanwhile, (await waiting).fields], ["overflow", 2, ["late"]]);
    controller.abort();
    same(await aborted, "AbortError");
    await tx.space(THERE).out(["total", 1]);
    await Promise.all([tx.commit(), kept.commit(), released.release()]);
    await there.out(["unwanted"]);

    await there.publishMany([["news", 2], ["news", 3]]);
    same([await next(durable), await next(durable), await next(durable), await next(transient)], [1, 2, 3, 3]);
    const shared = new Set(); // the event in hand may come again
    while (!(shared.has(2) && shared.has(3))) shared.add(await next(member));
    await member.close();
    await transient.update({ least: 10 });
    for (let n = 11; n < 15; n++) {
        await there.publishMany([["news", 4], ["news", n]]);
        same(await next(transient), n);
    }
    await Promise.all([transient.close(), durable.close()]);
    same([await here.count(["stays"]), (await client.spaces()).includes(THERE)], [1, true]);
    await client.close();
"""
MERGE = 'await client.transaction((tx) => Promise.all([HERE, THERE].map((name) => tx.space(name).out(["both"]))))'


@pytest.fixture
def pair(postgres):
    with Cluster(postgres) as cluster:
        cluster.await_roster(cluster.add(), cluster.add())
        yield cluster
        assert not [node.stderr for node in cluster.nodes if "Traceback" in node.stderr]


def apart(pair):
    """The names of two spaces: one on the first node, and one on the second."""
    found = {}
    with connect(pair.nodes[0].url) as client:
        for name in (f"s{n}" for n in range(100)):
            client.space(name).configure(capacity=None)
            found[pair.owners(pair.nodes[0])[name]] = name
            if len(found) == 2:
                return [found[node] for node in pair.nodes]
    pytest.fail("new spaces all go to one node")


@pytest.mark.parametrize("cause", ["merge", "handover", "death"])
def test_everything_follows_a_group_to_another_node(javascript, pair, cause):
    (staying, leaving), (here, there) = pair.nodes, apart(pair)
    source = f"const [HERE, THERE] = {[here, there]};" + THROUGH_A_MOVE.replace("MOVE", MERGE * (cause == "merge"))
    process = javascript(source, leaving.url)  # the one address that the client is given is the one that goes
    assert process.line() == "2"
    if cause == "handover":
        assert leaving.stop() == 0
    elif cause == "death":
        leaving.kill()
    process.tell()
    process.output()

    assert pair.owners(staying)[there] is staying
    with connect(staying.url) as client:
        left = [tuple(match) for match in client.space(there).rd_many(...) if match[0] != "both"]
    assert sorted(left) == [("done", 1), ("job", 2), ("once",), ("total", 1), ("unwanted",)]


def test_the_deadlocks_of_every_node_are_listed(javascript, pair):
    source = f"""
        const client = await connect(undefined, {{ onWarning() {{}} }});
        for (const space of {apart(pair)}.map((name) => client.space(name))) {{
          await space.out(["lock"]);
          void outcome(space.hold(["lock"], () => space.in(["lock"])));
        }}
        while ((await client.deadlocks()).length < 2);
        await client.close();
    """
    javascript(source, pair.nodes[0].url).output()


def test_one_of_several_addresses_must_answer(javascript, server, serve):
    stopped = serve()
    stopped.stop()
    source = f"""
        const client = await connect();
        await client.spaces();
        await client.close();
        same(await outcome(connect("{stopped.url},{stopped.url}/again")), "unavailable");
        same(await outcome(connect("{server.url},")), "invalid_request");
    """
    javascript(source, f"{stopped.url}, {server.url}").output()
