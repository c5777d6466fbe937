"""Reading a tuple by its key, beside Rinda, the tuple space that comes with Ruby.

Each server holds the same tuples, and a client in another process reads by the same shuffled keys. Rinda's client is
in Ruby, speaks DRb and times itself. Rinda files tuples by their first field if that is a symbol, so the label is one,
and it scans those that share it. It is also shown with the key folded into the label, which spares it the scan, at the
price that no template can then ask for any item.
"""

import json
import subprocess
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from random import Random

from benchmarks.harness.benchmark import Benchmark, Contestant, Failed, Trial, expect
from benchmarks.harness.processes import installed, launch
from benchmarks.harness.servers import start_linda
from benchmarks.harness.stage import Stage
from benchmarks.harness.timing import Stopwatch, seconds_each
from benchmarks.items import item
from linda_client import connect

TUPLES = 10_000
KEYS = 500
SCRIPT = Path(__file__).with_name("rinda.rb")


def linda_reads(stage: Stage) -> Trial:
    size, random = _size(stage), Random(0)
    space = stage.enter_context(connect(start_linda(stage))).space()
    space.out_many(map(item, range(size)))

    def trial() -> float:
        return 1 / seconds_each(partial(lap, _keys(random, size)), stage.effort.seconds)

    def lap(keys: list[int], watch: Stopwatch) -> int:
        with watch:
            found = [space.rd("item", key, float, str) for key in keys]
        expect("the tuples read", found, list(map(item, keys)))
        return len(keys)

    return trial


def rinda_reads(layout: str, stage: Stage) -> Trial:
    size, random, ruby = _size(stage), Random(0), [installed("ruby"), str(SCRIPT)]
    uri = launch(stage, [*ruby, "serve", layout, str(size)], r"listening on (\S+)\n").greeting[1]

    def trial() -> float:
        keys = _keys(random, size)
        command = [*ruby, "read", layout, uri, str(stage.effort.seconds), *map(str, keys)]
        client = subprocess.run(command, capture_output=True, text=True)
        if client.returncode:
            raise Failed(f"its client ended with status {client.returncode}: {client.stderr.strip()}")
        seconds, found = json.loads(client.stdout)
        wanted = [item(key)[1:] for key in islice(cycle(keys), len(found))]
        expect("the tuples read", [tuple(fields[1:]) for fields in found], wanted)
        return len(found) / float(seconds)

    return trial


def _size(stage: Stage) -> int:
    return 20 if stage.effort.quick else TUPLES


def _keys(random: Random, size: int) -> list[int]:
    return random.sample(range(size), min(size, KEYS))


BENCHMARKS = [
    Benchmark(
        "lookup.keyed-rd",
        f"a keyed rd among {TUPLES:,}",
        unit="reads/s",
        contestants=[
            Contestant("Linda", linda_reads),
            Contestant("Rinda", partial(rinda_reads, "label")),
            Contestant("Rinda, key as label", partial(rinda_reads, "key")),
        ],
    )
]
