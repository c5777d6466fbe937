"""The excerpt under an error: a line of the user's text, and a caret that a terminal shows beneath the fault."""

from itertools import accumulate
from unicodedata import category, east_asian_width


def excerpt(before: str, after: str) -> str:
    """Two indented lines, with the caret under the start of `after`. A tab or control character becomes one space."""
    before, after = _printable(before), _printable(after)
    return f"  {before}{after}\n  {' ' * sum(map(_columns, before))}^"


def offset_over(line: str, caret: str) -> int:
    """Which character of an excerpt's line stands over its caret."""
    return sum(end < len(caret) for end in accumulate(map(_columns, line)))


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def _columns(char: str) -> int:
    if category(char) in ("Mn", "Me") or "\u1160" <= char <= "\u11ff":  # marks and Hangul vowels join what precedes
        return 0
    return 2 if east_asian_width(char) in ("W", "F") else 1
