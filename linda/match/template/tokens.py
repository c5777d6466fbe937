"""The first pass over notation: words, literals and marks, gathered by their brackets and parted at commas.

It is enough to tell formals from actuals. What an actual means is left to the guard language.
"""

import re
from typing import NamedTuple, TypeAlias

from linda.errors import InvalidTemplate
from linda.limits import Limits
from linda.match.template.hints import excerpt

NAME = r"[^\W\d]\w*"
_QUOTED = "|".join(
    rf"{quote * 3}(?:[^{quote}\\]++|\\[\s\S]|{quote}(?!{quote * 2}))*+{quote * 3}"
    rf"|(?!{quote * 3}){quote}(?:[^{quote}\\\n]++|\\[\s\S])*+{quote}"
    for quote in "\"'"
)
STRING = rf"[bBrRuU]{{0,2}}(?:{_QUOTED})"  # Python's string or bytes literal; it means the same under any flags
_TOKEN = re.compile(
    rf"(?P<string>{STRING})"
    r"|(?P<number>0[xX]\w*|\.?\d(?:[eE][-+]|[\w.])*+)"
    rf"|(?P<name>{NAME})"
    r"|(?P<mark>\.\.\.|[-+*/%<>=!&|^~.,:?()\[\]{}])"
    r"|(?P<stray>\S)"
)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_CONTEXT = 60  # characters shown on each side of a caret


class Token(NamedTuple):
    """A word, literal or mark; or a "group", which is a pair of brackets and all that is between them."""

    sort: str
    text: str  # of a group, its opening bracket
    start: int
    end: int
    items: "tuple[Item, ...]" = ()
    comma: bool = False  # whether a group has one


Item: TypeAlias = list[Token]
"""What stands between two commas. Never empty."""


def mistake(text: str, at: int, complaint: str) -> InvalidTemplate:
    """An error that shows the line of `text` around `at`, over a caret."""
    start = text.rfind("\n", 0, at) + 1
    before = text[max(start, at - _CONTEXT) : at]
    after = text[at : at + _CONTEXT].partition("\n")[0]
    return InvalidTemplate(f"{complaint}\n{excerpt(before, after)}")


class _Open:
    """A group whose closing bracket is still to come."""

    def __init__(self, opener: str, start: int) -> None:
        self.opener, self.start = opener, start
        self.items: list[Item] = [[]]

    def closed(self, end: int) -> Token:
        return Token("group", self.opener, self.start, end, tuple(filter(None, self.items)), len(self.items) > 1)


def scan(text: str, limits: Limits) -> list[Token]:
    """The tokens of `text` that are in no brackets."""
    stack = [_Open("", 0)]
    deepest = 2 * limits.nesting + 4  # a record or a frozenset takes two brackets for one level of nesting
    for found in _TOKEN.finditer(text):
        token = Token(found.lastgroup or "", found[0], *found.span())
        group = stack[-1]
        if token.text in _CLOSERS:
            if len(stack) > deepest:
                raise limits.exceeded("nesting", f"brackets are nested more than {deepest} deep")
            stack.append(_Open(token.text, token.start))
        elif token.text == _CLOSERS.get(group.opener):
            stack.pop()
            stack[-1].items[-1].append(group.closed(token.end))
        elif token.text == "," and group.opener and group.items[-1]:
            group.items.append([])
        elif token.sort == "stray" or token.text in (",", ")", "]", "}"):
            raise mistake(text, token.start, _unexpected(token, group))
        else:
            group.items[-1].append(token)
    if len(stack) > 1:
        raise mistake(text, len(text.rstrip()), f"expected {_CLOSERS[stack[-1].opener]}")
    return stack[0].items[0]


def _unexpected(token: Token, group: _Open) -> str:
    if token.text in "\"'":
        return f"expected a {token.text} to close this string"
    if not group.opener:
        return f"unexpected {token.text!r}; a tuple's fields go in parentheses"
    wanted = f"a comma or {_CLOSERS[group.opener]}" if group.items[-1] else "a value or a formal"
    return f"expected {wanted}, not {token.text!r}"


def split(item: Item, mark: str) -> list[Item]:
    """The runs of tokens between marks. A run may be empty."""
    runs: list[Item] = [[]]
    for token in item:
        if token.text == mark:
            runs.append([])
        else:
            runs[-1].append(token)
    return runs
