"""A report as text, JSON, a Mermaid diagram or GitHub's annotations. What shows it obeys nothing from a script."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import PurePath

from linda.analysis.findings import Finding
from linda.analysis.hangs import CODES
from linda.analysis.report import Guard, Report, Template

_WIDEST = 48  # a longer cell pushes its own row along, and not the whole column


def as_json(report: Report) -> str:
    records = ("templates", "guards", "indexes", "findings", "errors")
    parts = report._asdict()
    return json.dumps(parts | {name: [each._asdict() for each in parts[name]] for name in records}, indent=2)


def as_text(report: Report) -> str:
    """The findings come first, and their count last."""
    sections = [list(map(finding_line, report.findings))]
    sections += [
        [file, *_table(map(_row, templates))] for file, templates in groupby(report.templates, lambda each: each.file)
    ]
    titled = {
        "Guards": [line for guard in report.guards for line in _guard(guard)],
        "Kinds that depend on each other": [f"  {', '.join(kinds)}" for kinds in report.sets if len(kinds) > 1],
        "Causal groups": [f"  {', '.join(spaces)}" for spaces in report.groups],
        "Indexes that --apply prepares": list(_table(report.indexes)),
    }
    sections += [[title, *lines] for title, lines in titled.items() if lines]
    sections += [[_summary(report)]]
    return "\n\n".join("\n".join(map(printable, lines)) for lines in sections if lines)


def as_mermaid(report: Report) -> str:
    """Code is drawn as boxes, and kinds as rounded ones within their spaces. A dotted arrow takes nothing away."""
    kinds = {key: f"k{n}" for n, key in enumerate(sorted({(each.space, each.kind) for each in report.templates}))}
    actors = {key: f"c{n}" for n, key in enumerate(sorted({(each.file, each.function) for each in report.templates}))}
    lines = ["flowchart LR"]
    for number, (space, members) in enumerate(groupby(kinds, lambda key: key[0])):
        lines.append(f"  subgraph s{number}[{_quoted(space)}]")
        lines += [f"    {kinds[key]}([{_quoted(key[1][len(space) + 1 :])}])" for key in members]
        lines.append("  end")
    lines += [f"  {node}[{_quoted(': '.join(filter(None, key)))}]" for key, node in actors.items()]
    arrows = {}
    for each in report.templates:
        actor, kind = actors[each.file, each.function], kinds[each.space, each.kind]
        arrow = "-.->" if each.op.startswith(("rd", "count", "wait", "sub", "on")) else "-->"
        source, target = (actor, kind) if each.produces else (kind, actor)
        arrows[f"  {source} {arrow}|{each.op}| {target}"] = True
    return "\n".join([*lines, *arrows])


def as_github(report: Report) -> str:
    """Workflow commands, which GitHub Actions shows beside the lines that they name."""
    lines = [_annotation("warning" if each.code in CODES else "error", *each) for each in report.findings]
    lines += [_annotation("error", each.file, each.line, "not analysed", each.message) for each in report.errors]
    return "\n".join([*lines, _summary(report)])


FORMATS: dict[str, Callable[[Report], str]] = {
    "text": as_text,
    "json": as_json,
    "mermaid": as_mermaid,
    "github": as_github,
}


def finding_line(finding: Finding) -> str:
    return f"{finding.file}:{finding.line}: {finding.code} {finding.message}"


def printable(text: str) -> str:
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def _annotation(level: str, file: str, line: int, title: str, message: str) -> str:
    path = _escaped(PurePath(file).as_posix(), "%\r\n:,")
    return f"::{level} file={path},line={line},title={title}::" + _escaped(message, "%\r\n")


def _escaped(text: str, special: str) -> str:
    return printable("".join(f"%{ord(char):02X}" if char in special else char for char in text))


def _row(each: Template) -> list[str]:
    sharing = f"{each.sharing}: {each.reason}" if each.sharing == "copied" else each.sharing or ""
    return [f"{each.line:>4}", each.op, f"{'to' if each.produces else 'from'} {each.space}", each.template, sharing]


def _table(cells: Iterable[Sequence[str]]) -> Iterator[str]:
    rows = [list(map(printable, row)) for row in cells]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*rows, strict=True)]
    return (("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows)


def _guard(guard: Guard) -> Iterator[str]:
    yield f"  {guard.file}:{guard.line}" + ("" if any(guard[2:]) else "  never changes")
    for role, parts in (("parameter", guard.parameters), ("switch", guard.switches), ("in the client", guard.local)):
        yield from (f"    {role:<15}{part}" for part in parts)


def _summary(report: Report) -> str:
    counts = {"file": report.files, "template": len(report.templates), "finding": len(report.findings)}
    summary = ", ".join(f"{count or 'no'} {noun}{'s' * (count != 1)}" for noun, count in counts.items())
    return summary + (f"; {len(report.errors)} could not be read" if report.errors else "")


def _quoted(text: str) -> str:
    """Mermaid reads HTML and Markdown even within quotes, so all that could be either becomes an entity."""
    plain = (char if char.isalnum() or char in " ./-" else f"#{ord(char)};" for char in printable(text))
    return f'"{"".join(plain) or " "}"'
