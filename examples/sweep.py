"""Sweep a heat simulation over grid sizes and time steps, on processes that may be killed.

    python examples/sweep.py

A run whose process is killed is done again, and recorded once. Steps that are too long blow up, and those runs raise
their own exception here. It runs on a server of its own, unless LINDA_URL names one. There the results stay in the
space `sweep`, so a second sweep, or one after Ctrl-C, does only what is missing.
"""

import os
import signal
import sys
from itertools import product

from linda_client import connect, current_job, embedded

try:
    import numpy as np
    from numpy.typing import NDArray
except ModuleNotFoundError:
    sys.exit(f"This example needs NumPy. To get it: {sys.executable} -m pip install numpy")

SIZES = [16, 32, 64]
STEPS = [0.05, 0.1, 0.15, 0.2, 0.25, 2.0]  # the method is stable up to 0.25


def simulate(size: int, step: float) -> NDArray[np.float64]:
    """Let one unit of heat spread from the middle of a plate whose edges wrap round."""
    if (size, step, current_job().attempt) == (32, 0.1, 1):
        os.kill(os.getpid(), signal.SIGTERM)  # as when a rented machine is taken back
    plate = np.zeros((size, size))
    plate[size // 2, size // 2] = 1.0
    with np.errstate(over="raise"):
        for _ in range(300):
            around = sum(np.roll(plate, shift, axis) for shift in (-1, 1) for axis in (0, 1))
            plate += step * (around - 4 * plate)
    return plate


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        sweep = client.space("sweep")
        missing = [run for run in product(SIZES, STEPS) if not sweep.count("result", *run, np.ndarray)]
        print(f"{len(missing)} runs to do")
        with sweep.executor(2) as pool:
            for (size, step), future in [(run, pool.submit(simulate, *run)) for run in missing]:
                try:
                    sweep.out("result", size, step, plate := future.result())
                    print(f"size {size}, step {step:.2f}: peak {plate.max():.6f}")
                except FloatingPointError as error:
                    print(f"size {size}, step {step:.2f} failed:{error.__cause__}")


if __name__ == "__main__":
    main()
