import sys

import pytest

from benchmarks.harness.benchmark import Failed
from benchmarks.harness.processes import launch
from benchmarks.harness.stage import QUICK, Stage


def test_a_program_ends_with_its_stage(tmp_path):
    with Stage(QUICK, tmp_path) as stage:
        running = launch(stage, [sys.executable, "-uc", "import time; print('ready'); time.sleep(600)"], "ready")
        assert running.process.poll() is None
    assert running.process.poll() is not None


def test_a_program_that_cannot_start_says_why(tmp_path):
    with Stage(QUICK, tmp_path) as stage, pytest.raises(Failed, match="status 1: no room"):
        launch(stage, [sys.executable, "-c", "raise SystemExit('no room')"], "ready")
