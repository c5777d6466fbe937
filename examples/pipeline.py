"""Count words in a pipeline of three stages, while some of its workers are killed.

    python examples/pipeline.py [--lines N]

Each stage has a space and two worker processes. A worker claims an item and writes its result in one transaction, so
an item whose worker dies is done again, and counted once. Each space has a capacity, so the slow last stage holds back
the others, and in the end the producer. It runs on a server of its own, unless LINDA_URL names one.
"""

import argparse
import multiprocessing
import os
import random
import secrets
import time
from collections import Counter
from contextlib import ExitStack
from multiprocessing.process import BaseProcess

from linda_client import Claim, Client, connect, embedded, formal

CAPACITY = 4
GRACE = 0.2  # seconds until a dead worker's item returns
WORDS = ["in", "out", "read", "eval", "tuple", "space", "match", "claim"]


def split(claim: Claim, onward: str) -> None:
    claim.space(onward).out("item", claim.match.item.split())


def count(claim: Claim, onward: str) -> None:
    claim.space(onward).out("item", dict(Counter(claim.match.item)))


def merge(claim: Claim, onward: str) -> None:
    _, total = claim.space(onward).in_("total", dict)
    time.sleep(0.02)  # stands for slow work
    claim.space(onward).out("total", dict(Counter(total) + Counter(claim.match.item)))


STAGES = [split, count, merge]


def work(url: str, stage: int, spaces: list[str]) -> None:
    onward = spaces[min(stage + 1, len(spaces) - 1)]  # the last stage keeps the total in its own space
    with connect(url, grace=GRACE) as client:
        for claim in client.space(spaces[stage]).claims("item", formal("item"), on_error="raise"):
            with claim:
                if claim.attempt > 1:
                    print(f"{STAGES[stage].__name__}: took over a dead worker's item", flush=True)
                STAGES[stage](claim, onward)


def hire(url: str, stage: int, spaces: list[str], cleanup: ExitStack) -> BaseProcess:
    worker = multiprocessing.get_context("spawn").Process(target=work, args=(url, stage, spaces))
    worker.start()
    cleanup.callback(worker.join)
    cleanup.callback(worker.kill)
    return worker


def count_words(client: Client, lines: list[str]) -> Counter[str]:
    run = secrets.token_hex(4)
    names = [f"pipeline-{run}-{stage.__name__}" for stage in STAGES]
    spaces = [client.space(name) for name in names]
    with ExitStack() as cleanup:
        for space in spaces:
            space.configure(capacity=CAPACITY)
            cleanup.callback(space.drop)
        spaces[-1].out("total", {})
        crews = [[hire(client.url, stage, names, cleanup) for _ in range(2)] for stage in range(len(STAGES))]
        doomed = {len(lines) * (stage + 3) // 6: stage for stage in range(len(STAGES))}

        for number, line in enumerate(lines):
            spaces[0].out("item", line)  # waits while the space is full
            if (stage := doomed.get(number)) is not None:
                crews[stage][0].kill()
                print(f"{STAGES[stage].__name__}: killed a worker", flush=True)
                crews[stage][0] = hire(client.url, stage, names, cleanup)

        # An item enters a space in the commit that removes it from the one before, so none is ever between two.
        for space in spaces:
            space.wait_empty("item", ...)
        return Counter(spaces[-1].rd("total", dict)[1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Count words in a pipeline whose workers get killed.")
    parser.add_argument("--lines", type=int, default=100)
    chance = random.Random(0)
    lines = [" ".join(chance.choices(WORDS, k=10)) for _ in range(parser.parse_args().lines)]

    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        total = count_words(client, lines)
    if total != Counter(" ".join(lines).split()):
        raise SystemExit(f"the counts are wrong: {total}")
    print(f"{total.total():,} words in {len(lines):,} lines, each counted once")


if __name__ == "__main__":
    main()
