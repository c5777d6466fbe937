"""Linda beside its peers, and against itself. Run `python -m benchmarks --help`.

To add a benchmark, declare it in the `BENCHMARKS` of its topic's module. To add a topic, name it in `catalogue`.
"""
