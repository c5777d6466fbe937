"""The pages of the documentation, and the samples in them."""

import re
from typing import NamedTuple

from tests.rig.programs import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCED = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    line: int  # of its first line of code, from 1
    lines: list[str]


class Command(NamedTuple):
    line: int
    text: str
    output: str | None  # None if the page does not show it


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(text):
    for fenced in _FENCED.finditer(text):
        lines = [line.removeprefix(fenced[1]) for line in fenced[3].splitlines()]
        yield Block(fenced[2], text.count("\n", 0, fenced.start(3)) + 1, lines)


def program(text):
    """The page's Python as one program, with each line where it is on the page, so that tracebacks point there."""
    lines = []
    for block in blocks(text):
        if block.language in ("python", "py"):
            lines += [""] * (block.line - 1 - len(lines)) + block.lines
    return "\n".join(lines)


def commands(text):
    """In a `console` block a command follows `$ `, and its output follows it. Any other shell block is all commands."""
    for block in blocks(text):
        source = "".join(f"{line}\n" for line in block.lines)
        if block.language == "console":
            found = re.finditer(r"^\$ ((?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", source, re.MULTILINE)
        elif block.language in ("sh", "bash", "shell"):
            found = re.finditer(r"^((?:.*\\\n)*.+)", source, re.MULTILINE)
        else:
            continue
        for command in found:
            line = block.line + source.count("\n", 0, command.start())
            yield Command(line, command[1], command.groupdict().get("output"))


def table(text, heading):
    """The rows of the tables under a heading, as lists of cells, for the rows that begin with code."""
    section = re.search(rf"^(#+) {re.escape(heading)}\n(.*?)(?=^\1 |\Z)", text, re.MULTILINE | re.DOTALL)[2]
    rows = [line for line in section.splitlines() if line.startswith("| `")]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", row)[1:-1]] for row in rows]
