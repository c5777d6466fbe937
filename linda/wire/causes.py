"""One line that says why a tuple died, from the text of its error, which is mostly a Python traceback."""

import re

_OPENING = re.compile(r"^(?:  \+ Exception Group )?Traceback \(most recent call last\):$", re.MULTILINE)
_GROUP_LINE = re.compile(r"^( +)\| (?! |(?:Exception Group )?Traceback )(\S.*)$", re.MULTILINE)
_UNINDENTED = re.compile(r"^\S.*$", re.MULTILINE)
_PARTICULAR = re.compile(r"\b(?:0x[0-9a-fA-F]+|[0-9a-f]{8}[0-9a-f-]*|\d+(?:\.\d+)*)\b|(?<!\w)'[^']*'|\"[^\"]*\"")
_WIDTH = 200


def headline(error: str | None) -> str:
    """The type of the last exception and the first line of its message. Of a group, also those of its first member."""
    openings = [*_OPENING.finditer(text := error or "")]
    if openings and openings[-1][0].startswith(" "):
        lines = _GROUP_LINE.findall(text, openings[-1].end())
        members = (line for indent, line in lines if indent != lines[0][0] and "sub-exception" not in line)
        line = ": ".join([line for _, line in lines[:1]] + [*members][:1])
    else:
        found = _UNINDENTED.search(text, openings[-1].end() if openings else 0)
        line = found[0] if found else ""
    return (line.strip() or text.strip().partition("\n")[0])[:_WIDTH].rstrip()


def cause(error: str | None) -> str:
    """The headline without its numbers, ids and quoted values, so that failures of one kind have the same."""
    return _PARTICULAR.sub("…", headline(error))
