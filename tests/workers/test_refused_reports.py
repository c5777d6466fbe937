import sys

import pytest

from linda.limits import KIB
from linda_client import EvalError, call, connect
from tests.faults.test_full_disk import limit_files
from tests.rig.waiting import PATIENCE, until


def noting(runs):
    """A job that appends its mark to a file each time it runs."""

    def job(mark, size):
        with runs.open("a") as file:
            file.write(mark)
        return bytes(size)

    return job


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_result_that_the_store_refuses_is_kept_and_not_computed_again(serve, tmp_path):
    server, job = serve(store=tmp_path / "linda.db"), noting(tmp_path / "runs")
    with connect(server.url) as client:
        ts = client.space()
        limit_files(server, 300 * KIB)
        large, small = ts.eval(call(job, "L", 400 * KIB)), ts.eval(call(job, "s", 1))
        with ts.evaluators(1):
            until(lambda: "cannot write to the store" in server.stderr)
            limit_files(server, None)
            assert large.result(timeout=PATIENCE) == (bytes(400 * KIB),)
            assert small.result(timeout=PATIENCE) == (bytes(1),)
    assert (tmp_path / "runs").read_text() == "Ls"


def test_the_job_behind_a_result_that_is_too_large_runs_once(serve, tmp_path):
    job = noting(tmp_path / "runs")
    with connect(serve("--max-tuple-bytes", 100 * KIB).url) as client:
        ts = client.space()
        large, small = ts.eval(bytes(60 * KIB), call(job, "L", 60 * KIB)), ts.eval(call(job, "s", 1))
        with ts.evaluators(1):
            assert small.result(timeout=PATIENCE) == (bytes(1),)
            with pytest.raises(EvalError, match="too large"):
                large.result(timeout=PATIENCE)
    assert (tmp_path / "runs").read_text() == "Ls"
