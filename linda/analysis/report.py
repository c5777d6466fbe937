"""All the analyses, run over some scripts."""

import sys
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from linda.analysis.causality import hints_in, infer
from linda.analysis.findings import Checks, Finding, mismatches, refusal
from linda.analysis.hangs import hangs
from linda.analysis.receivers import Receivers
from linda.analysis.uses import Field, Use, Uses
from linda.analysis.valueflow import library
from linda.analysis.valueflow.files import Script, Unreadable
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.values import ANYWHERE
from linda.errors import LindaError
from linda.match.template.notation import parse_template


class Template(NamedTuple):
    file: str
    line: int
    op: str
    space: str
    template: str
    fields: list[str]
    sharing: str | None
    reason: str | None
    kind: str
    produces: bool
    function: str


class Guard(NamedTuple):
    file: str
    line: int
    parameters: list[str]
    switches: list[str]
    local: list[str]


class Index(NamedTuple):
    space: str
    template: str


class Report(NamedTuple):
    files: int
    templates: list[Template]
    guards: list[Guard]
    sets: list[list[str]]
    groups: list[list[str]]
    indexes: list[Index]
    findings: list[Finding]
    errors: list[Unreadable]


def analyze(paths: Iterable[Path]) -> Report:
    """A file on which an analysis fails is reported as an error, and the others are analysed without it."""
    attempt = _Attempt(list(paths))
    errors: list[Unreadable] = []
    given = 0
    while isinstance(outcome := attempt.run(), Exception):
        script, cause = attempt.exclude_culprit(outcome)
        message = f"cannot be analysed, through a fault in Linda: {type(cause).__name__}: {cause!s:.200}"
        errors.append(Unreadable(script.name, 1, message))
        given += script.given
    return outcome._replace(files=outcome.files + given, errors=outcome.errors + errors)


class _Attempt:
    """Runs the analyses on some of the scripts. They follow values across files, so a failure names no file itself."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._excluded: set[Path] = set()
        self._read: list[Script] = []

    def run(self, most: int = sys.maxsize) -> Report | Exception:
        """Analyse the first `most` scripts that are not excluded."""
        self._read = []
        try:
            return _report(Program(self._paths, admits=partial(self._admits, most)))
        except Exception as error:
            return error

    def exclude_culprit(self, failure: Exception) -> tuple[Script, Exception]:
        """Find by bisection the first script with which the last run fails, and leave it out of later runs."""
        scripts = self._read
        needed = bisect_left(range(len(scripts)), True, key=lambda most: isinstance(self.run(most), Exception))
        if not needed:
            raise failure  # no script is the cause
        cause = self.run(needed)
        self._excluded.add(scripts[needed - 1].path)
        return scripts[needed - 1], cause if isinstance(cause, Exception) else failure

    def _admits(self, most: int, script: Script) -> bool:
        admitted = len(self._read) < most and script.path not in self._excluded
        self._read += [script] * admitted
        return admitted


def _report(program: Program) -> Report:
    flow = Flow(program).settle()
    reader = Uses(flow)
    uses, receivers = reader.all(), Receivers(flow, reader)
    sets, groups = infer(flow, uses, hints_in(flow))
    listed = [use for use in uses if use.certainty != "unlikely"]
    distinct = {(use.place, use.op, use.choice, use.kind, use.text): use for use in listed}  # among a function's copies
    templates = [_template(use, receivers) for use in distinct.values() if use.step.scope.script.given]
    guards, refused = _guards(flow, receivers)
    findings = sorted({*mismatches(uses), *Checks(flow, reader).findings(uses), *refused, *hangs(flow, reader, uses)})
    indexes = sorted({index for use in listed for index in _indexes(use)})
    files = sum(module.script.given for module in program.modules.values()) + len(program.errors)
    return Report(files, templates, guards, sets, groups, indexes, findings, program.errors)


def _template(use: Use, receivers: Receivers) -> Template:
    sharing, reason = receivers.sharing(use) or (None, None)
    scope = use.handlers[0].scope if use.op == "on" else use.step.scope.owner
    function = getattr(scope.node, "name", "<lambda>" if scope.parent else "")
    roles: list[str] = [field.role for field in use.shape.fields]
    place = use.file, use.line, use.op, use.kind.space
    return Template(*place, use.text, roles, sharing, reason, str(use.kind), use.produces, function)


def _guards(flow: Flow, receivers: Receivers) -> tuple[list[Guard], list[Finding]]:
    guards: list[Guard] = []
    refused: list[Finding] = []
    for node, handler in flow.handlers.items():
        try:
            if handler.script.given and (guard := receivers.guard(node, handler)):
                guards.append(Guard(handler.script.name, node.lineno, guard.parameters, guard.switches, guard.local))
        except LindaError as error:
            refused += refusal(node, flow.written[node].step, "bad-guard", error)
    return [guard for guard, _ in groupby(sorted(guards))], refused


def _indexes(use: Use) -> Iterator[Index]:
    """A search by a field that varies needs an index. One by its label alone does not."""
    searches = not use.produces and use.op not in library.LISTENS and use.kind.space != ANYWHERE
    if searches and any(field.role == "parametric" for field in use.fields[use.kind.label != ANYWHERE :]):
        spelled = [_spelled(position, field) for position, field in enumerate(use.fields)] + ["..."] * use.open
        with suppress(LindaError):  # what the server would refuse has no use for an index
            yield Index(use.kind.space, parse_template(f"({', '.join(spelled)})").text)


def _spelled(position: int, field: Field) -> str:
    if field.role == "formal":
        return "?" if field.hint == "any" else f"?:{field.hint}"
    return field.text if field.role == "constant" and field.values else f"p{position}"
