"""Every rule applied to every program."""

import random
from dataclasses import dataclass
from functools import cache

from tests.analysis.corpus.planting import leaks, slips, waits
from tests.analysis.corpus.planting.edits import apply
from tests.analysis.corpus.planting.syntax import programs

RULES = {
    "deadlock": [
        waits.swap_two_acquisitions,
        waits.drop_the_sorting,
        waits.drop_the_odd_one_out,
        waits.drop_the_ticket,
        waits.split_the_pattern,
    ],
    "never-started": [waits.drop_the_first_tuple],
    "lost-on-error": [
        leaks.take_instead_of_holding,
        leaks.drop_the_finally,
        leaks.drop_the_transaction,
        leaks.return_in_between,
        leaks.raise_in_between,
    ],
    "never-taken": [leaks.drop_the_expiry, leaks.read_instead_of_taking],
    "never-matched": [slips.write_another_number_type],
    "never-true": [slips.compare_with_another_type],
    "unknown-binding": [slips.misspell_an_attribute, slips.misspell_an_option],
    "never-produced": [slips.misspell_a_template_label],
    "never-consumed": [slips.misspell_a_tuple_label],
    "wrong-arity": [slips.ask_for_one_more_field],
    "wrong-type": [slips.ask_for_another_type],
    "bad-template": [slips.break_the_notation],
    "bad-guard": [slips.break_the_guard],
}
# So that a long program does not outweigh the others, a rule is applied at no more places in each than this.
MOST = 2


@dataclass(frozen=True)
class Plant:
    """A program with one mistake. A finding with this `code` is right on any of the `lines`."""

    code: str
    program: str
    name: str
    source: str
    lines: frozenset
    stuck: int


@cache
def plants(code):
    found = []
    for program in programs():
        for rule in RULES[code]:
            name, edits = f"{program.name}.{rule.__name__}", list(enumerate(rule(program), 1))
            for number, edit in sorted(random.Random(name).sample(edits, min(MOST, len(edits)))):
                found.append(Plant(code, program.name, f"{name}.{number}", *apply(program.tree, edit), edit.stuck))
    return found
