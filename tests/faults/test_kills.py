"""Anything can be killed at any moment, and every job is still done, with exactly one result."""

import random

from tests.rig.waiting import PATIENCE, until
from tests.rig.ways import TRANSPORTS

JOBS = 5000
ROUNDS = 8

PRODUCER = """
    import sys
    from linda_client import connect

    url, transport, first, last = sys.argv[1:]
    with connect(url, transport=transport) as client:
        for n in range(int(first), int(last)):
            client.space("jobs").out("job", n)
    print("all written")
"""

WORKER = """
    import sys
    from linda_client import connect, formal

    url, transport = sys.argv[1:]
    lease = 1 if transport == "http" else None
    with connect(url, transport=transport, grace=0.2) as client:
        print("connected", flush=True)
        for claim in client.space("jobs").claims("job", formal("n", int), attempts=None, lease=lease):
            with claim:
                claim.space("results").out("done", claim.match.n)
"""


def test_every_job_has_one_result_though_the_server_and_the_workers_are_killed(serve, path, script, connect):
    server, chance = serve(store=path), random.Random(5)
    client = connect(server.url)
    jobs, results = client.space("jobs"), client.space("results")
    jobs.configure(capacity=200)  # so that the producers are still at work at every kill
    shares = [("websocket", 0, JOBS * 4 // 5), ("http", JOBS * 4 // 5, JOBS)]
    producers = [script(PRODUCER, server.url, *share) for share in shares]
    transports = [*TRANSPORTS, "websocket"]
    workers = [script(WORKER, server.url, transport) for transport in transports]
    for worker in workers:
        worker.line()
    for round in range(1, ROUNDS + 1):
        until(lambda round=round: results.count(...) >= JOBS * round // (ROUNDS + 1))
        victim = chance.randrange(len(workers))
        workers[victim].kill()
        if round % 3:
            server.kill()
            server.start()
        workers[victim] = script(WORKER, server.url, transports[victim])
        workers[victim].line()
    for producer in producers:
        assert producer.output() == ["all written"]
        assert producer.stderr == ""
    jobs.wait_empty(..., timeout=PATIENCE)
    assert sorted(results.rd_many(...)) == [("done", n) for n in range(JOBS)]
    assert "Traceback" not in server.stderr
