"""The analysis is silent on correct programs, and finds the mistakes that are planted in them.

`python -m tests.analysis.corpus` prints the rates, and lists the misses.
"""

import pytest

from tests.analysis.corpus.measuring import findings, misses
from tests.analysis.corpus.planting.plants import RULES, plants
from tests.analysis.corpus.planting.syntax import programs

# The least share of each code's plants that must be found at a right line.
FLOORS = {
    "deadlock": 1.0,
    "never-started": 1.0,
    "lost-on-error": 1.0,
    "never-taken": 0.76,
    "never-matched": 1.0,
    "never-true": 1.0,
    "unknown-binding": 1.0,
    "never-produced": 1.0,
    "never-consumed": 0.97,
    "wrong-arity": 1.0,
    "wrong-type": 0.9,
    "bad-template": 1.0,
    "bad-guard": 0.9,
}


@pytest.mark.parametrize("program", programs(), ids=lambda program: program.name)
def test_a_correct_program_has_no_finding(program):
    """The report has every finding, with those that change the exit status only under `--strict`."""
    assert findings(program.source) == []


@pytest.mark.parametrize("code", RULES)
def test_planted_mistakes_are_found(code):
    planted, missed = plants(code), [plant.name for plant, _ in misses(code)]
    assert len(planted) >= 10
    assert all(plant.lines for plant in planted)
    assert (len(planted) - len(missed)) / len(planted) >= FLOORS[code], missed


def test_every_rule_plants_something():
    used = {plant.name.split(".")[1] for code in RULES for plant in plants(code)}
    assert used == {rule.__name__ for rules in RULES.values() for rule in rules}
