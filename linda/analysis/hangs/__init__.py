"""Mistakes that make a program hang, or slowly fill its server. Where it cannot be told, nothing is said.

`statements` reads the scripts into the `model`, with the help of `expressions`, `operations`, `graph` and `terms`.
Each of the other files reads that model for one finding.
"""

from collections.abc import Iterator

from linda.analysis.findings import Finding
from linda.analysis.hangs.bindings import unknown_bindings
from linda.analysis.hangs.deadlocks import deadlocks
from linda.analysis.hangs.guards import never_true
from linda.analysis.hangs.keeping import kept_in
from linda.analysis.hangs.leaks import never_taken
from linda.analysis.hangs.losses import losses
from linda.analysis.hangs.misfits import never_matched
from linda.analysis.hangs.starts import never_started
from linda.analysis.hangs.statements import model_of
from linda.analysis.uses import Use, Uses
from linda.analysis.valueflow.flow import Flow

CODES = frozenset(
    {"deadlock", "never-started", "lost-on-error", "never-taken", "never-matched", "never-true", "unknown-binding"}
)
"""These findings are warnings: they change the exit status only under `--strict`."""


def hangs(flow: Flow, reader: Uses, uses: list[Use]) -> Iterator[Finding]:
    model = model_of(flow, uses)
    kept = list(kept_in(model))
    yield from deadlocks(kept)
    yield from never_started(model)
    yield from losses(kept)
    yield from never_taken(model)
    yield from never_matched(model)
    yield from never_true(uses, flow, reader)
    yield from unknown_bindings(model, reader)
