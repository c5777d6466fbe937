"""Jobs with keys, priorities, dependencies and a schedule, while servers and workers are killed."""

from collections import defaultdict
from contextlib import ExitStack
from itertools import pairwise

import pytest

from linda_client import call, connect, result_of
from tests.rig.postgres import Cluster
from tests.rig.programs import Process, require, unix_only
from tests.rig.servers import Server
from tests.rig.waiting import until

pytestmark = unix_only

JOBS, KEYS, EVERY, KILLS = 2000, 40, 0.5, 4

# A job locks one of its key's seats for as long as it runs, so the kernel is the judge of the limit.
TASKS = """
import fcntl, pathlib, time

def keyed(n, key, limit):
    for seat in range(limit):
        with open(f"seat-{key}-{seat}", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            time.sleep(0.002)
            return n
    pathlib.Path("exceeded").write_text(f"{key} at job {n}")
    return n

def add(*numbers):
    return sum(numbers)
"""


@pytest.fixture(params=["sqlite", "cluster"])
def servers(request, tmp_path):
    with ExitStack() as stack:
        if request.param == "sqlite":
            yield [stack.enter_context(Server(store=tmp_path / "linda.db"))]
        else:
            cluster = stack.enter_context(Cluster(request.getfixturevalue("postgres")))
            cluster.await_roster(*(nodes := [cluster.add(), cluster.add()]))
            yield nodes


def limit_of(key):
    return 1 + key % 2


def submit_all(client):
    """Every tenth job adds up the two before it."""
    handles = []
    with client.transaction() as tx:
        for n in range(JOBS):
            if n % 10 == 9:
                job = call("tasks:add", *map(result_of, handles[-2:]))
                handles.append(tx.space("jobs").submit(job, attempts=None))
            else:
                key = n % KEYS
                job, terms = call("tasks:keyed", n, key, limit_of(key)), {"limit_key": key, "at_once": limit_of(key)}
                handles.append(tx.space("jobs").submit(job, attempts=None, priority=key % 3, **terms))
            tx.space("jobs").eval("result", n, call("tasks:add", result_of(handles[-1])), attempts=None, priority=9)
    return handles


@pytest.mark.timeout(300)
def test_each_job_has_one_result_each_key_its_limit_and_order_and_each_tick_one_run(servers, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tasks.py").write_text(TASKS)
    url = ",".join(server.url for server in servers)
    with ExitStack() as stack:

        def hire():
            options = "--url", url, "--allow", "tasks", "--space", "jobs", "--processes", 2, "--grace", 8
            worker = Process(require("linda-worker"), *options)
            stack.callback(worker.close)
            return worker

        client = stack.enter_context(connect(url, reconnect=None))
        jobs = client.space("jobs")
        jobs.schedule("clock", "tick", call("tasks:add"), every=EVERY, attempts=None, priority=9)
        anchor = jobs.schedules()[0]["next"]
        handles, workers = submit_all(client), [hire(), hire()]
        for turn in range(KILLS):
            until(lambda turn=turn: jobs.count("result", int, int) > (turn + 1) * JOBS // (KILLS + 2), 100)
            if turn % 2:
                workers.pop(0).kill()
                workers.append(hire())
            else:
                servers[turn // 2 % len(servers)].kill()
                servers[turn // 2 % len(servers)].start()
        until(lambda: jobs.count("result", int, int) >= JOBS, 150)
        jobs.unschedule("clock")
        until(lambda: jobs.stats()["evals"]["done"] == sum(jobs.stats()["evals"].values()), 60)

        results = sorted(tuple(match[1:]) for match in jobs.in_many("result", int, int))
        assert results == [(n, 2 * n - 3 if n % 10 == 9 else n) for n in range(JOBS)]
        assert not (tmp_path / "exceeded").exists()

        evals = {each["id"]: each for each in jobs.evals(limit=10_000)}
        ends = defaultdict(list)
        for n, handle in enumerate(handles):
            if n % 10 != 9 and limit_of(n % KEYS) == 1:
                ends[n % KEYS].append(evals[handle.id]["ended"])
        assert all(earlier <= later for times in ends.values() for earlier, later in pairwise(times))

        ticks = [each for each in evals.values() if each["id"].startswith("clock-")]
        assert jobs.count("tick", 0) == len(ticks) > 3
        assert len({((each["submitted"] - anchor).total_seconds() + 1e-4) // EVERY for each in ticks}) == len(ticks)
