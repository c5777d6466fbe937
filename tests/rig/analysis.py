"""Analysing snippets as if they were files."""

import textwrap

from linda.analysis.report import analyze

PRELUDE = 'from linda_client import *; client = connect(); ts = client.space("jobs")\n'


def report_of(folder, source, prelude=PRELUDE, **others):
    """The snippet's lines count from 2, after the prelude."""
    (folder / "main.py").write_text(prelude + textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
    for name, text in others.items():
        (folder / f"{name}.py").write_text(textwrap.dedent(text), encoding="utf-8")
    return analyze([folder])


def assert_findings_as_marked(folder, source):
    """A line that ends in `#! code` has that finding, and no other line has any. Returns the findings."""
    source = textwrap.dedent(source).lstrip("\n")
    lines = enumerate(source.splitlines(), 2)
    marked = [(number, code) for number, line in lines for code in line.partition("#!")[2].split()]
    report = report_of(folder, source)
    assert report.errors == []
    assert [(each.line, each.code) for each in report.findings] == marked, report.findings
    return report.findings
