"""Tune a scikit-learn model on an executor, kill one of its processes midway, and compare with a serial search.

    python examples/grid_search.py [--megabytes 200]

The data goes to the server once, and from there once to each process. The fit that was lost is done again. It runs on
a server of its own, unless LINDA_URL names one.
"""

import argparse
import os
import signal
import sys
from typing import Any

from linda_client import connect, current_job, embedded

try:
    import numpy as np
    from sklearn.linear_model import Ridge
    from sklearn.model_selection import GridSearchCV
except ModuleNotFoundError:
    sys.exit(f"This example needs scikit-learn. To get it: {sys.executable} -m pip install scikit-learn")

FEATURES = 50
GRID = {"alpha": [0.1, 1e3, 1e5, 1e7]}


def score_or_die(model: Any, features: Any, targets: Any) -> float:
    """Score a model. The process that takes the one doomed tuple is killed instead."""
    if model.alpha == GRID["alpha"][2] and current_job().space.inp("doomed"):
        os.kill(os.getpid(), signal.SIGTERM)
    return float(model.score(features, targets))


def main() -> None:
    parser = argparse.ArgumentParser(description="Tune a model on an executor.")
    parser.add_argument("--megabytes", type=int, default=200, help="the size of the data")
    random = np.random.default_rng(0)
    features = random.normal(size=(parser.parse_args().megabytes * 10**6 // (8 * FEATURES), FEATURES))
    targets = features @ random.normal(size=FEATURES) + random.normal(size=len(features))

    with connect() if os.environ.get("LINDA_URL") else embedded() as client:
        ts = client.space("grid-search")
        ts.out("doomed", ephemeral=True)
        with ts.executor(2) as pool, pool.joblib():
            search = GridSearchCV(Ridge(), GRID, scoring=score_or_die, cv=3, n_jobs=-1).fit(features, targets)
        print(f"processes killed: {1 - ts.count('doomed')}")
    print(f"best: {search.best_params_}, with a score of {search.best_score_:.4f}")

    serial = GridSearchCV(Ridge(), GRID, cv=3).fit(features, targets)
    same = np.allclose(search.cv_results_["mean_test_score"], serial.cv_results_["mean_test_score"], rtol=1e-9)
    print(f"the same as a serial search: {same and search.best_params_ == serial.best_params_}")


if __name__ == "__main__":
    main()
