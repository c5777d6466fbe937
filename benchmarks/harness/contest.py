"""Measuring one benchmark's contestants.

All are prepared before any is measured, and each has a round that does not count, in which connections open and indexes
are built. Then they take turns, a different one first in each round, so that a machine whose speed drifts favours none.
"""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Literal

from benchmarks.harness.benchmark import Benchmark, Failed, Skipped, Trial
from benchmarks.harness.stage import Effort, Stage
from linda.errors import LindaError

Status = Literal["measured", "skipped", "failed"]
Figures = dict[str, list[float]]
"""Each contestant's figure in each round, in the order of declaration."""


@dataclass(frozen=True)
class Result:
    benchmark: Benchmark
    status: Status
    figures: Figures = field(default_factory=dict)
    score: float | None = None
    reason: str | None = None  # why it was skipped, or how it failed


def hold(benchmark: Benchmark, effort: Effort, folder: Path) -> Result:
    try:
        figures = _measure(benchmark, effort, folder)
    except Skipped as why:
        return Result(benchmark, "skipped", reason=str(why))
    except Failed as why:
        return Result(benchmark, "failed", reason=str(why))
    ours, *others = map(median, figures.values())
    score = ours / others[0] if others else ours
    return Result(benchmark, "measured", figures, score)


def _measure(benchmark: Benchmark, effort: Effort, folder: Path) -> Figures:
    with ExitStack() as stages:
        trials: dict[str, Trial] = {}
        for contestant in benchmark.contestants:
            with _blaming(contestant.name):
                trials[contestant.name] = contestant.prepare(stages.enter_context(Stage(effort, folder)))
        figures: Figures = {name: [] for name in trials}
        for name in _turns(list(trials), 1 + effort.rounds):
            gc.collect()  # nobody pays for another's garbage
            with _blaming(name):
                figures[name].append(trials[name]())
    return {name: rounds[1:] for name, rounds in figures.items()}


def _turns(names: list[str], rounds: int) -> Iterator[str]:
    for _ in range(rounds):
        yield from names
        names = names[1:] + names[:1]


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (Failed, LindaError) as error:
        raise Failed(f"{name}: {error}") from error
