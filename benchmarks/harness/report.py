"""Results as text and as JSON."""

import os
import platform
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.harness.benchmark import Benchmark
from benchmarks.harness.contest import Result
from benchmarks.harness.stage import Effort
from linda import __version__


def listing(benchmarks: Sequence[Benchmark]) -> str:
    width = max(len(benchmark.name) for benchmark in benchmarks)
    return "\n".join(f"{benchmark.name:{width}}  {benchmark.title}" for benchmark in benchmarks)


def heading(effort: Effort) -> str:
    setting = "Linda {linda}, Python {python}, {system}, {cores} cores".format_map(_setting())
    if effort.quick:
        return f"{setting}\nA quick run on less work: the figures mean nothing."
    return f"{setting}\nMedians of {effort.rounds} rounds, with the lowest and the highest."


def table(result: Result) -> str:
    if result.score is None:
        return f"  {result.status}: {result.reason}"
    units = _units(result.benchmark)
    rows = [
        (name, f"{_number(median(rounds)):>9} {units[name]}  ({_number(min(rounds))} to {_number(max(rounds))})")
        for name, rounds in result.figures.items()
    ]
    rows.append(("ratio" if len(rows) > 1 else "score", f"{_number(result.score):>9}"))
    return "\n".join(f"  {label:22} {text}" for label, text in rows)


def summary(results: Sequence[Result]) -> str:
    return ", ".join(f"{count} {status}" for status, count in Counter(result.status for result in results).items())


def document(results: Sequence[Result], effort: Effort) -> dict[str, Any]:
    return _setting() | effort._asdict() | {"benchmarks": [_entry(result) for result in results]}


def _entry(result: Result) -> dict[str, Any]:
    benchmark = result.benchmark
    return {
        "name": benchmark.name,
        "title": benchmark.title,
        "unit": benchmark.unit,
        "status": result.status,
        "reason": result.reason,
        "score": result.score,
        "ratio": result.score if len(result.figures) > 1 else None,
        "contestants": [
            {
                "name": name,
                "unit": _units(benchmark).get(name),
                "median": median(rounds),
                "lowest": min(rounds),
                "highest": max(rounds),
                "rounds": rounds,
            }
            for name, rounds in result.figures.items()
        ],
    }


def _units(benchmark: Benchmark) -> dict[str, str]:
    return {contestant.name: contestant.unit or benchmark.unit for contestant in benchmark.contestants}


def _setting() -> dict[str, Any]:
    return {
        "linda": __version__,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _processor(),
        "cores": os.cpu_count(),
    }


def _processor() -> str:
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.+)", details.read_text(encoding="utf-8"))
    return model[1] if model else platform.processor()


def _number(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}"
