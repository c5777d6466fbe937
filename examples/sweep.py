"""Sweep a heat simulation over grid sizes and time steps, on workers with little memory and a short life.

    python examples/sweep.py

A worker claims only the runs that fit its memory. The take and the resulting array commit together, so a run whose
worker is killed is done again, and recorded once. Steps that are too long blow up, and those runs end in the dead
space with their tracebacks. It runs on a server of its own, unless LINDA_URL names one. There the results stay in the
space `sweep`, so a second sweep, or one after Ctrl-C, does only what is missing.
"""

import logging
import multiprocessing
import os
import signal
import sys
import time
from multiprocessing.process import BaseProcess

from rich.progress import Progress

from linda_client import Client, connect, embedded, formal

try:
    import numpy as np
    from numpy.typing import NDArray
except ModuleNotFoundError:
    sys.exit(f"This example needs NumPy. To get it: {sys.executable} -m pip install numpy")

SIZES = [16, 32, 64]
STEPS = [0.05, 0.1, 0.15, 0.2, 0.25, 2.0]  # the method is stable up to 0.25
GRACE = 0.2  # seconds until a dead worker's run returns


def simulate(size: int, step: float) -> NDArray[np.float64]:
    """Let one unit of heat spread from the middle of a plate whose edges wrap round."""
    plate = np.zeros((size, size))
    plate[size // 2, size // 2] = 1.0
    with np.errstate(over="raise"):
        for _ in range(300):
            around = sum(np.roll(plate, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            plate += step * (around - 4 * plate)
    time.sleep(0.03)  # stands for a longer run
    return plate


def work(url: str, name: str, memory: int, doomed: bool) -> None:
    logging.getLogger("linda_client").setLevel(logging.CRITICAL)  # the report has the tracebacks
    with connect(url, name=name, grace=GRACE) as client:
        runs = client.space("sweep").claims(
            ("run", formal("size", int), formal("step", float)),
            where=lambda size: 8 * size * size <= memory,
            attempts=2,
            until_empty=True,
        )
        for number, claim in enumerate(runs):
            with claim:
                size, step = claim.match.size, claim.match.step
                if doomed and number >= 3 and claim.attempt == 1:
                    os.kill(os.getpid(), signal.SIGTERM)  # as when a rented machine is taken back
                claim.space("sweep").out("result", size, step, simulate(size, step), claim.attempt)


def hire(url: str, name: str, memory: int, doomed: bool = False) -> BaseProcess:
    worker = multiprocessing.get_context("spawn").Process(target=work, args=(url, name, memory, doomed), daemon=True)
    worker.start()
    return worker


def submit(client: Client) -> None:
    added = client.space("sweep").out_many((("run", size, step) for size in SIZES for step in STEPS), once=True)
    print(f"submitted {added} new runs")


def supervise(client: Client) -> None:
    sweep, dead = client.space("sweep"), client.space("sweep.dead")
    with Progress() as bar:
        task = bar.add_task("runs", total=len(SIZES) * len(STEPS))
        with (
            sweep.subscribe("result", ..., existing=True, callback=lambda _: bar.advance(task)),
            dead.subscribe("run", ..., existing=True, callback=lambda _: bar.advance(task)),
        ):
            small = hire(client.url, "small", memory=10_000)
            large = hire(client.url, "large", memory=50_000, doomed=True)
            large.join()
            if large.exitcode:
                print("the large worker was killed, and a spare takes over")
                hire(client.url, "spare", memory=50_000).join()
            small.join()


def report(client: Client) -> None:
    for result in sorted(client.space("sweep").rd_many("result", int, float, np.ndarray, int), key=lambda m: m[1:3]):
        _, size, step, plate, attempt = result
        print(f"size {size}, step {step:.2f}: peak {plate.max():.6f}, by {result.meta.source}, attempt {attempt}")
    for run in client.space("sweep.dead").rd_many("run", formal("size", int), formal("step", float)):
        print(f"\nsize {run.size}, step {run.step:.2f} failed:\n{run.meta.error}")


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        submit(client)
        supervise(client)
        submit(client)
        report(client)


if __name__ == "__main__":
    main()
