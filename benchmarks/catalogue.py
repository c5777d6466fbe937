"""Every benchmark, and choosing among them by name."""

from collections.abc import Sequence

from benchmarks import (
    aggregates,
    bytecodes,
    cluster,
    coordination,
    evals,
    events,
    executor,
    footprint,
    groups,
    growth,
    guards,
    lookup,
    pairs,
    patterns,
    relays,
    sharing,
    sinks,
    stalls,
    storage,
)
from benchmarks.harness.benchmark import Benchmark

BENCHMARKS = [
    benchmark
    for topic in (
        pairs,
        bytecodes,
        coordination,
        evals,
        executor,
        lookup,
        events,
        groups,
        growth,
        stalls,
        footprint,
        storage,
        guards,
        patterns,
        aggregates,
        sharing,
        sinks,
        relays,
        cluster,
    )
    for benchmark in topic.BENCHMARKS
]


def choose(names: Sequence[str]) -> list[Benchmark]:
    """The benchmarks that have one of these names or topics; all of them if there are no names."""
    known = dict.fromkeys(name for benchmark in BENCHMARKS for name in (benchmark.topic, benchmark.name))
    for name in names:
        if name not in known:
            raise LookupError(f"{name!r} is no benchmark or topic; choose from {', '.join(known)}")
    return [benchmark for benchmark in BENCHMARKS if not names or benchmark.name in names or benchmark.topic in names]
