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
