import pytest

from linda.match.template.spelling import is_slip

SLIPS = "resize/reszie job/jbo job/jobs result/reslt resize/resise Job/job new-job/new_job stage1/stgae1"
MEANT = "job/job ping/pong lock/unlock stage1/stage2 job/job2 job12/job21 worker-a/worker-b a/b in/int request/reply"


@pytest.mark.parametrize("pair", SLIPS.split() + MEANT.split())
def test_a_slip_is_told_from_a_family_of_labels(pair):
    one, other = pair.split("/")
    assert is_slip(one, other) == is_slip(other, one) == (pair in SLIPS.split())
