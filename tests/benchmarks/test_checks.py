"""A contestant that skimps on its work gets no figure."""

import asyncio

import pytest

from benchmarks import groups
from benchmarks.coordination import jobs_a_second
from benchmarks.evals import evals_a_second
from benchmarks.events import events_a_second
from benchmarks.harness.benchmark import Failed
from benchmarks.harness.stage import QUICK, Stage


@pytest.fixture
def stage(tmp_path):
    with Stage(QUICK, tmp_path) as stage:
        yield stage


@pytest.mark.parametrize(("lost", "left", "complaint"), [(1, 0, "the results"), (0, 1, "jobs left")])
def test_a_worker_that_loses_a_result_or_keeps_a_job(stage, lost, left, complaint):
    def work(jobs, watch):
        return [("done", job[1]) for job in jobs[lost:]], left

    with pytest.raises(Failed, match=complaint):
        jobs_a_second(lambda stage: work, stage)()


def test_a_farm_that_computes_nothing(stage):
    with pytest.raises(Failed, match="the squares"):
        evals_a_second(lambda stage: lambda numbers: numbers, stage)()


def test_a_bus_that_tells_the_wrong_subscriber(stage):
    def bus(stage, audience):
        async def publish(readings):
            for reading in readings:
                audience.hear(0, reading)

        return publish

    with pytest.raises(Failed, match="the events from level 0"):
        events_a_second(bus, 2, stage)()


@pytest.mark.parametrize(("lost", "left", "complaint"), [(1, 0, "the events handled"), (0, 1, "not acknowledged")])
def test_a_group_that_loses_an_event_or_an_acknowledgement(stage, monkeypatch, lost, left, complaint):
    def start(stage, hear):
        async def publish(readings):
            for reading in readings[lost:]:
                hear(reading)

        return groups.Group(publish, lambda: asyncio.sleep(0, left))

    monkeypatch.setattr(groups, "PATIENCE", 0.05)
    with pytest.raises(Failed, match=complaint):
        groups.events_a_second(start, stage)()
