"""SIMULATION_SEEDS chooses the seeds: `0-19999` is a soak, and `17` replays one, with its history if it fails."""

import os
import re

import pytest

from linda.engine import outcomes, presence, transactions
from tests.simulation.world import World

_BATCH = 50


def chosen_seeds():
    first, _, last = os.environ.get("SIMULATION_SEEDS", "0-249").partition("-")
    return range(int(first), int(last or first) + 1)


SEEDS = chosen_seeds()


def simulate(seeds):
    for seed in seeds:
        world = World(seed)
        try:
            world.run()
        except Exception as failure:
            replay = f"SIMULATION_SEEDS={seed} pytest tests/simulation -k promises"
            raise AssertionError(f"seed {seed}: {failure!r}\nTo replay it: {replay}") from failure
        finally:
            if len(SEEDS) == 1:
                print(*(f"{when:.4f} {' '.join(map(str, what))}" for when, *what in world.history), sep="\n")


@pytest.mark.parametrize("first", SEEDS[::_BATCH])
def test_the_promises_hold_through_faults(first):
    simulate(range(first, min(first + _BATCH, SEEDS.stop)))


@pytest.mark.parametrize(
    ("module", "function", "complaint"),
    [
        (outcomes, "remember", "doubled|lost"),
        (outcomes, "_give_back", "lost"),
        (transactions, "_watch_lease", "still waiting"),
        (presence, "_clear", "leaked"),
    ],
    ids=["retry bookkeeping", "giving back", "leases", "forgetting clients"],
)
def test_an_engine_with_a_part_taken_out_is_caught(monkeypatch, module, function, complaint):
    monkeypatch.setattr(module, function, lambda *arguments: None)
    for seed in range(300):
        try:
            simulate([seed])
        except AssertionError as failure:
            if re.match(f"seed {seed}: .*({complaint})", str(failure)):
                return
    pytest.fail(f"no seed complained of {complaint}")


def test_a_seed_replays_the_same_run():
    def timeline(seed):
        world = World(seed)
        world.run()
        return [event[:3] for event in world.history]  # the rest may hold an eval's id, which is random

    for seed in range(5):
        assert timeline(seed) == timeline(seed) != timeline(seed + 1)
