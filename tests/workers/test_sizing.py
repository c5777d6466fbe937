"""How many processes a pool has."""

import os
import sys

import psutil
import pytest

from linda_client import LindaWarning, Timeout, call
from linda_client._workers.cpus import thread_limits, usable_cpus
from tests.rig.waiting import PATIENCE, until
from tests.workers.watching import reported

pytestmark = pytest.mark.filterwarnings("ignore::linda_client.LindaWarning")

ON_ONE_CPU = """import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.execv(sys.argv[1], sys.argv[1:])"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs affinity")
def test_on_one_cpu_it_has_one_process_and_more_only_while_they_wait(worker, ts, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "7")
    running = worker(processes=None, launcher=(sys.executable, "-c", ON_ONE_CPU))
    threads = ts.submit(call("jobs:environment", "OMP_NUM_THREADS", "MKL_NUM_THREADS"))
    assert threads.result(timeout=PATIENCE) == ["1", "7"]
    children = psutil.Process(running.pid).children
    assert len(children()) == 1
    handles = [ts.eval("primes", n, call("jobs:sieve", n)) for n in (3, 2, 1, 0)]
    assert handles[0].result(timeout=PATIENCE)[2] == [2, 3, 5, 7]
    until(lambda: len(children()) == 1)


def test_at_its_bound_a_pool_warns_and_leaves_the_jobs_to_others(worker, ts):
    running = worker()
    waiting = ts.submit(call("jobs:wait_for", "go"))
    reported(waiting)
    left = ts.submit(call("jobs:pid"))

    def wait():
        with pytest.raises(Timeout):
            left.result(timeout=0.2)
        return any("max_processes" in str(each.message) for each in seen)

    with pytest.warns(LindaWarning) as seen:
        until(wait)
    until(lambda: "raise --max-processes" in running.stderr)
    worker()
    other = left.result(timeout=PATIENCE)
    assert {ts.submit(call("jobs:pid")).result(timeout=PATIENCE) for _ in range(20)} == {other}


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "max 100000"}, 1),
        ("0::/unseen", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("3:cpu,cpuacct:/a", {"cpu/a/cpu.cfs_quota_us": "200000", "cpu/a/cpu.cfs_period_us": "100000"}, 2),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_a_containers_quota_counts(tmp_path, monkeypatch, membership, files, quota):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16), raising=False)
    for name, text in {"proc/self/cgroup": membership, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert usable_cpus(tmp_path) == quota


def test_numeric_libraries_are_left_alone_if_the_user_has_set_openmps_threads(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert thread_limits(2) == {}


@pytest.mark.parametrize(("n", "given", "most"), [(None, None, 64), (3, None, 3), (3, 5, 5)])
def test_a_pool_may_grow_to_64_unless_a_number_is_named(ts, monkeypatch, n, given, most):
    monkeypatch.setattr("linda_client._workers.pool.usable_cpus", lambda: 2)
    assert ts.evaluators(n, max_processes=given)._most == most
