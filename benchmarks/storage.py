"""What the durable store costs over time: loading it again, and what is left of tuples that have come and gone."""

from itertools import islice
from pathlib import Path

from benchmarks.harness.benchmark import Benchmark, Contestant, Trial, expect
from benchmarks.harness.processes import resident_bytes
from benchmarks.harness.servers import launch_linda, start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch
from benchmarks.items import Item, item
from benchmarks.pairs import Carrier, tasks_at
from linda_client import connect

MANY = 1_000_000
FEW = 500  # in a quick run
LAP_SIZE = 10_000
MIB = 2**20


def seconds_to_restart(stage: Stage) -> Trial:
    """From starting the process until it has counted its tuples. Each server before it was killed."""
    store, size = stage.new_folder() / "linda.db", _size(stage)
    with stage.scene() as scene:
        _write(launch_linda(scene, store).url, list(map(item, range(size))))

    def trial() -> float:
        watch = Stopwatch()
        with stage.scene() as scene, watch:
            loaded = scene.enter_context(connect(launch_linda(scene, store).url)).space().stats()["tuples"]
        expect("the number of tuples loaded", loaded, size)
        return watch.seconds

    return trial


def seconds_to_write(stage: Stage) -> Trial:
    items = list(map(item, range(_size(stage))))

    def trial() -> float:
        with stage.scene() as scene:
            return _write(start_linda(scene, durable=True), items)

    return trial


def memory_after_pairs(stage: Stage) -> Trial:
    server = launch_linda(stage, stage.new_folder() / "linda.db")
    carry = tasks_at(stage, server.url)
    _churn(carry, FEW)  # a server that has served nothing has yet to load some of its code
    before = resident_bytes(server.process)
    _churn(carry, _size(stage))
    return lambda: resident_bytes(server.process) / before


def file_after_pairs(stage: Stage) -> Trial:
    folder = stage.new_folder()
    _churn(tasks_at(stage, launch_linda(stage, folder / "linda.db").url), _size(stage))
    return lambda: _bytes_in(folder) / MIB


def _size(stage: Stage) -> int:
    return FEW if stage.effort.quick else MANY


def _write(url: str, items: list[Item]) -> float:
    watch = Stopwatch()
    with connect(url) as client, watch:
        written = client.space().out_many(items)
    expect("the number of tuples written", written, len(items))
    return watch.seconds


def _churn(carry: Carrier, pairs: int) -> None:
    supply = map(item, range(pairs))
    while written := list(islice(supply, LAP_SIZE)):
        expect("the tuples taken", sorted(map(tuple, carry(written))), written)


def _bytes_in(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())


BENCHMARKS = [
    Benchmark(
        "storage.restart",
        f"a restart that loads {MANY:,} tuples, against writing them",
        unit="s",
        contestants=[Contestant("restart", seconds_to_restart), Contestant("out_many", seconds_to_write)],
    ),
    Benchmark(
        "storage.memory",
        f"the server's memory after {MANY:,} out+in pairs",
        unit="times as much",
        contestants=[Contestant("Linda", memory_after_pairs)],
    ),
    Benchmark(
        "storage.file",
        f"the store's files after {MANY:,} out+in pairs",
        unit="MiB",
        contestants=[Contestant("Linda", file_after_pairs)],
    ),
]
