"""Reports of progress from jobs that share a process."""

import pytest

from linda_client import call, current_job
from tests.rig.waiting import PATIENCE
from tests.workers.watching import reported


def report_while_another_is_sent(wait):
    job = current_job()
    with job._attempt._sending:
        job.report("only")
    if wait:
        job.space.rd("go")


@pytest.mark.parametrize("wait", [True, False])
def test_a_first_report_is_not_lost_to_a_neighbours(ts, wait):
    with ts.evaluators(1, threads=True):
        handle = ts.submit(call(report_while_another_is_sent, wait))
        assert reported(handle) == "only"
        ts.out("go")
        handle.result(timeout=PATIENCE)
