"""SIMULATION_SEEDS chooses the seeds: `0-19999` is a soak, and `17` replays one, with its history if it fails."""

import os
import re

import pytest

from linda.engine import outcomes, presence, transactions
from linda.events.stream import Feed, Stream
from linda_client._decoding import Decoder
from linda_client._subscription import BaseSubscription
from tests.simulation.audiences import Broadcast, Latecomers, Relay, Tuners
from tests.simulation.workloads import Handover, Jobs
from tests.simulation.world import World

_BATCH = 50


def chosen_seeds():
    first, _, last = os.environ.get("SIMULATION_SEEDS", "0-249").partition("-")
    return range(int(first), int(last or first) + 1)


SEEDS = chosen_seeds()


def simulate(seeds, only=None):
    for seed in seeds:
        world = World(seed, only)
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


def nothing(*arguments):
    return None


def handle_on_receipt(subscription, once=False, take=BaseSubscription._take):
    if event := take(subscription, once):
        subscription._conclude(event[0], None)
    return event


SABOTAGE = {
    "retry bookkeeping": (outcomes, "remember", nothing, Handover, "doubled|lost"),
    "giving back": (outcomes, "_give_back", nothing, Handover, "lost"),
    "leases": (transactions, "_watch_lease", nothing, Jobs, "still waiting"),
    "forgetting clients": (presence, "_clear", nothing, Handover, "leaked"),
    "word of a gap": (Feed, "miss", nothing, Broadcast, "unheard"),
    "resuming a stream": (Stream, "resume", nothing, Broadcast, "unheard"),
    "closing a stream": (Stream, "close", nothing, Broadcast, "leaked"),
    "existing tuples": (Feed, "begin_with", nothing, Latecomers, "unheard"),
    "judging again": (Decoder, "accepts", lambda *arguments: True, Tuners, "stale"),
    "waiting for the handler": (BaseSubscription, "_take", handle_on_receipt, Relay, "never handled"),
}


@pytest.mark.parametrize("part", SABOTAGE)
def test_an_engine_with_a_part_taken_out_is_caught(monkeypatch, part):
    owner, function, substitute, workload, complaint = SABOTAGE[part]
    monkeypatch.setattr(owner, function, substitute)
    for seed in range(300):
        try:
            simulate([seed], only=workload)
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
