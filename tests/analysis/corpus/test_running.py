"""The correct programs end, and those that are said to hang do.

One plant of each rule is run here. `python -m tests.analysis.corpus --run` runs them all.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.analysis.corpus.measuring import hangs
from tests.analysis.corpus.planting.plants import RULES, plants
from tests.analysis.corpus.planting.syntax import programs
from tests.rig.programs import Process
from tests.rig.servers import Server

SAMPLE = {plant.name.split(".")[1]: plant for code in RULES for plant in plants(code) if plant.stuck}


def run_to_the_end(program, url):
    with Process(sys.executable, program.path, env={"LINDA_URL": url}) as run:
        return run.wait(), run.stderr


@pytest.fixture(scope="module")
def endings():
    """Each program's exit status and standard error, to come. No two use the same space, so they share a server."""
    with Server() as server, ThreadPoolExecutor(3) as pool:
        yield {program: pool.submit(run_to_the_end, program, server.url) for program in programs()}


@pytest.fixture(scope="module")
def verdicts():
    with ThreadPoolExecutor(3) as pool:
        yield {plant: pool.submit(hangs, plant.source, plant.stuck) for plant in SAMPLE.values()}


@pytest.mark.parametrize("program", programs(), ids=lambda program: program.name)
def test_a_correct_program_ends(endings, program):
    status, stderr = endings[program].result()
    assert status == 0, stderr
    assert "Traceback" not in stderr
    assert "Warning" not in stderr


@pytest.mark.parametrize("plant", SAMPLE.values(), ids=lambda plant: plant.name)
def test_a_planted_program_hangs(verdicts, plant):
    assert verdicts[plant].result()


def test_a_program_that_only_waits_for_its_turn_does_not_count_as_hanging():
    (office,) = [program for program in programs() if program.name == "office"]
    assert not hangs(office.source, 1)
