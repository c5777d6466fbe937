"""Cuts text into tokens.

The shell only needs to see where a statement and its clauses begin and end. What lies between is a `Phrase`, whose
text goes to the notation or the guard language. Any text can be cut, so that half-typed input can be coloured and
completed.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from linda.match.template.tokens import STRING

CLOSER_OF = {"(": ")", "[": "]", "{": "}"}
OPERATOR_WORDS = frozenset({"and", "or", "not", "in", "is", "if", "else", "for"})
LITERAL_WORDS = frozenset({"True", "False", "None", "true", "false", "null", "nan", "inf"})

_TOKEN = re.compile(
    rf"""
      (?P<space>         [ \t\f]+ | \\\n )
    | (?P<comment>       \#.* )
    | (?P<string>        {STRING} )
    | (?P<unclosed_long> (?: "{{3}} | '{{3}} ) [\s\S]* )
    | (?P<unclosed>      ["'].* )
    | (?P<number>        \d[\w.]* )
    | (?P<name>          \w+ )
    | (?P<opener>        [(\[{{] )
    | (?P<closer>        [)\]}}] )
    | (?P<separator>     [;\n] )
    | (?P<symbol>        [=!<>]= | . )
    """,
    re.VERBOSE,
)


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def nesting(self) -> int:
        """How this token changes the depth of brackets."""
        return (self.kind == "opener") - (self.kind == "closer")

    @property
    def is_word(self) -> bool:
        return self.kind == "name" and self.text not in OPERATOR_WORDS

    @property
    def ends_value(self) -> bool:
        """Whether only an operator could go on from here. A word that follows must then begin a clause."""
        return self.is_word or self.kind in ("string", "number", "closer")


def scan(text: str) -> Iterator[Token]:
    """Every token of `text`, spaces and comments included."""
    return (Token(found.lastgroup or "", found.group(), found.start()) for found in _TOKEN.finditer(text))


def tokenize(text: str) -> list[Token]:
    return [token for token in scan(text) if token.kind not in ("space", "comment")]


class Phrase:
    """A tuple, template, expression or name within a statement, on one line and without its comments."""

    def __init__(self, tokens: Sequence[Token]) -> None:
        self.tokens = [token for token in tokens if token.text != "\n"]
        self.text = self.rewritten({})
        self.words = {token.text for token in self.tokens if token.is_word}
        self.untyped_formals = {at: token.text for at, token in enumerate(self.tokens) if self._is_untyped_formal(at)}

    def rewritten(self, replacements: Mapping[int, str]) -> str:
        """The text, with the tokens at some positions replaced."""
        return "".join(self._gap(at) + replacements.get(at, token.text) for at, token in enumerate(self.tokens))

    def fields(self) -> list["Phrase"]:
        """What commas separate within the outermost parentheses of a well-formed tuple."""
        fields: list[list[Token]] = []
        depth = 0
        for token in self.tokens[:-1]:
            if (depth, token.text) in ((0, "("), (1, ",")):
                fields.append([])
            elif depth:
                fields[-1].append(token)
            depth += token.nesting
        return [Phrase(field) for field in fields if field]

    def items(self) -> list["Phrase"]:
        """What commas separate outside all brackets."""
        items: list[list[Token]] = [[]]
        depth = 0
        for token in self.tokens:
            if (depth, token.text) == (0, ","):
                items.append([])
            else:
                items[-1].append(token)
            depth += token.nesting
        return list(map(Phrase, items))

    @property
    def is_pattern(self) -> bool:
        """Whether it has what only a pattern has: several parts, a window, `as`, `@` or `not`."""
        depths = accumulate((token.nesting for token in self.tokens), initial=0)
        outside = [token for token, depth in zip(self.tokens, depths, strict=False) if not depth]
        is_negated = any(word.text == "not" and label.kind == "name" for word, label in pairwise(outside))
        return is_negated or any(token.text in (",", "[", "as", "@") for token in outside[1:])

    def _is_untyped_formal(self, at: int) -> bool:
        return self.tokens[at].is_word and self._text(at - 1) == "?" and self._text(at + 1) != ":"

    def _gap(self, at: int) -> str:
        return " " if at and self.tokens[at - 1].end < self.tokens[at].start else ""

    def _text(self, at: int) -> str:
        return self.tokens[at].text if 0 <= at < len(self.tokens) else ""
