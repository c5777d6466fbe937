"""Hints for error messages: a caret beneath the fault in the user's text, and whether a word is a typo of another."""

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


_SHORT, _LONG, _LONGEST = 3, 6, 200
_NO_SEPARATORS = str.maketrans("", "", "-_ ")


def is_slip(one: str, other: str) -> bool:
    """They differ in case and separators, and at most by a letter added, a letter changed or two letters swapped."""
    if one == other or not all(_SHORT <= len(word) <= _LONGEST for word in (one, other)):
        return False
    if _digits(one) != _digits(other):
        return False
    short, long = sorted((word.casefold().translate(_NO_SEPARATORS) for word in (one, other)), key=len)
    at = next((at for at, letter in enumerate(short) if letter != long[at]), len(short))
    if len(short) != len(long):
        return short[at:] == long[at + 1 :]
    if short[at : at + 2] == long[at : at + 2][::-1]:
        return short[at + 2 :] == long[at + 2 :]
    return len(short) >= _LONG and 0 < at < len(short) - 1 and short[at + 1 :] == long[at + 1 :]


def _digits(word: str) -> list[str]:
    return [character for character in word if character.isdigit()]
