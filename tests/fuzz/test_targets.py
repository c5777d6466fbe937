import random

import pytest

from tests.fuzz.targets import TARGETS

ROUNDS = {"analyser": 10, "frames": 60, "jobs": 30, "arrow": 40}


@pytest.mark.parametrize("name", TARGETS)
def test_the_seeds_are_read_and_their_mutations_are_read_or_refused(name):
    target, chance = TARGETS[name], random.Random(name)
    for seed in target.seeds:
        target.read(seed)
    for _ in range(ROUNDS.get(name, 100)):
        target.run(target.mutated(chance, *chance.choices(target.seeds, k=2)))
