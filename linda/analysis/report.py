"""All the analyses, run over some scripts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from linda.analysis.causality import hints_in, infer
from linda.analysis.checks import Checks, refusal
from linda.analysis.fields import Field
from linda.analysis.findings import Finding, mismatches
from linda.analysis.reading import library
from linda.analysis.reading.files import Unreadable
from linda.analysis.reading.flow import Flow
from linda.analysis.reading.program import Program
from linda.analysis.reading.values import ANYWHERE
from linda.analysis.receivers import Receivers
from linda.analysis.uses import Use, Uses
from linda.errors import LindaError
from linda.match.notation import parse_template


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
    program = Program(paths)
    flow = Flow(program).settle()
    reader, receivers = Uses(flow), Receivers(flow)
    uses = reader.all()
    sets, groups = infer(flow, uses, hints_in(flow))
    listed = [use for use in uses if use.certainty != "unlikely"]
    templates = [_template(use, receivers) for use in listed if use.step.scope.script.given]
    guards, refused = _guards(flow, receivers)
    findings = sorted({*mismatches(uses), *Checks(flow, reader).findings(uses), *refused})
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
    return sorted(guards), refused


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
