"""Nodes that die or freeze, and a database that goes away."""

import time

import pytest

import linda_client
from linda_client import formal
from tests.rig.http import Routes, request
from tests.rig.postgres import Cluster, locking, start_postgres
from tests.rig.programs import unix_only
from tests.rig.proxy import Proxy
from tests.rig.waiting import PATIENCE, background, blocked, stays_waiting, until

pytestmark = unix_only

JOBS, QUEUES = 5000, 4

WORKER = """
    import asyncio, sys
    from linda_client import aio, formal

    async def work(client, queue):
        async for claim in client.space(queue).claims("job", formal("n", int), attempts=None, until=("stop",)):
            async with claim:
                await claim.space(queue).out("done", claim.match.n)
                if claim.match.n % 10 == 0:
                    _, total = await claim.space(queue).in_("total", int)
                    await claim.space(queue).out("total", total + 1)

    async def main(url, *queues):
        async with aio.connect(url, reconnect=None) as client:
            await asyncio.gather(*(work(client, queue) for queue in queues for _ in range(4)))

    asyncio.run(main(*sys.argv[1:]))
"""


@pytest.mark.timeout(240)
def test_every_job_has_one_result_whatever_happens_to_nodes_and_database(script):
    with start_postgres() as postgres, Cluster(postgres) as cluster:
        nodes = [cluster.add() for _ in range(3)]
        cluster.await_roster(*nodes)
        everywhere = ",".join(node.url for node in nodes)
        client = cluster.enter_context(linda_client.connect(everywhere, reconnect=None))
        queues, jobs, heard = [client.space(f"q{n}") for n in range(QUEUES)], iter(range(JOBS)), set()
        for queue in queues:
            queue.out("total", 0)
            queue.subscribe("done", int, durable="audit", callback=lambda m: heard.add(m[1]))
        workers = [script(WORKER, everywhere, *(queue.name for queue in queues)) for _ in range(2)]

        def under_load():
            """Give out a seventh of the jobs, and return while some of them are being worked on."""
            before = len(heard)
            for queue in queues:
                queue.out_many(("job", n) for _, n in zip(range(JOBS // QUEUES // 7), jobs, strict=False))
            until(lambda: len(heard) > before + 50, 60)

        def owner(queue, asking):
            return until(lambda: cluster.owners(asking).get(queue.name))

        under_load()
        killed = owner(queues[0], nodes[0])
        killed.kill()
        under_load()
        alive = [node for node in nodes if node is not killed]
        frozen = owner(queues[1], alive[0])
        frozen.process.freeze()
        under_load()
        frozen.process.thaw()
        newcomer = cluster.add()
        under_load()
        for one, other in (queues[:2], queues[2:]):
            one.copy_collect(other, "nothing")
        under_load()
        postgres.crash()
        postgres.start()
        under_load()
        again = owner(queues[3], newcomer)
        again.kill()
        again.start()
        queues[0].out_many(("job", n) for n in jobs)
        for queue in queues:
            queue.out("stop")
        for worker in workers:
            assert worker.wait(120) == 0, worker.stderr

        assert sorted(m[1] for queue in queues for m in queue.rd_many("done", int)) == list(range(JOBS))
        assert sum(m[1] for queue in queues for m in queue.rd_many("total", int)) == JOBS // 10
        until(lambda: len(heard) == JOBS)
        assert client.groups() == [["q0", "q1"], ["q2", "q3"]]
        assert "lease ran out" in frozen.stderr or frozen is again
        for node in cluster.nodes:
            assert "Traceback" not in node.stderr and postgres.password not in node.stderr, node.stderr


def test_a_killed_nodes_spaces_answer_again_within_ten_seconds_and_holds_survive(postgres):
    with Cluster(postgres) as cluster, linda_client.connect(cluster.add().url) as client:
        doomed, ts = cluster.nodes[0], client.space()
        ts.out_many([("job", 1), ("job", 2)])
        ts.out("me", ephemeral=True)
        cluster.await_roster(doomed, heir := cluster.add())
        until(lambda: len(client._connection.router.sessions) == 2)
        wait = blocked(ts, ts.in_, "late")
        with ts.claim("job", formal("n", int)) as claim:
            doomed.kill()
            killed = time.monotonic()
            claim.space().out("done", claim.match.n)
            assert time.monotonic() - killed < 10
        assert Routes(heir, "default").post("out", tuple=["late"]).status == 200
        assert wait.result(PATIENCE) == ("late",)
        assert ts.rd_many(...) == [("job", 2), ("me",), ("done", 1)]


def test_a_node_frozen_past_its_lease_neither_reads_nor_writes_its_old_groups(postgres):
    with Cluster(postgres) as cluster:
        stale = Routes(cluster.add(), "s")
        stale.out("x")
        cluster.await_roster(stale.server, cluster.add())
        stale.server.process.freeze()
        late = [background(stale.post, action, template='("x")') for action in ("rdp", "inp")]
        fresh = Routes(cluster.nodes[1], "s")
        until(lambda: fresh.post("inp", template='("x")').status == 200)
        stale.server.process.thaw()
        assert {answer.result(PATIENCE).status for answer in late} <= {204, 307}
        cluster.await_roster(*cluster.nodes)


def test_a_commit_whose_outcome_is_unknown_happens_once_and_nothing_is_acknowledged_meanwhile(postgres, serve):
    with Proxy(postgres) as proxy:
        direct = postgres.new_database()
        node = serve(store=direct.replace(f":{postgres.port}/", f":{proxy.port}/"))
        with linda_client.connect(node.url) as client:
            ts = client.space()
            ts.out("first")
            with locking(direct, "linda.log"):
                writing = background(ts.out, "second")
                waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = 'linda.log'::regclass"
                until(lambda: postgres.sql(direct, waiting) != "0")
                proxy.drop_replies()
            until(lambda: proxy.swallowed)
            proxy.cut()
            until(lambda: request(node, "GET", "/healthz").status == 503)
            reading = background(ts.rd_many, ...)
            assert stays_waiting(writing) and stays_waiting(reading)
            proxy.mend()
            assert writing.result(PATIENCE) is True
            assert reading.result(PATIENCE) == [("first",), ("second",)]
            node.kill()
            node.start()
            assert ts.rd_many(...) == [("first",), ("second",)]
