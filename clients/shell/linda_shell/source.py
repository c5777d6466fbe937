"""Reads a script a passage at a time, so that a program can talk to the shell through a pipe."""

import codecs
import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from linda_shell.tokens import scan


class Passage(NamedTuple):
    """Whole lines that leave no bracket or string open, unless the script ends there."""

    text: str
    line: int = 1


class Balance:
    """Tells, line by line, whether a statement is still open. Each line is scanned once."""

    def __init__(self) -> None:
        self.depth = 0
        self._quotes = ""
        self._continued = False

    @property
    def open(self) -> bool:
        return self.depth > 0 or bool(self._quotes) or self._continued

    def feed(self, lines: str) -> None:
        text, self._quotes = self._quotes + lines, ""
        for token in scan(text):
            self.depth += token.nesting
            self._continued = token.text == "\\\n"
            if token.kind == "unclosed_long":
                self._quotes = token.text[:3]
            elif token.kind == "unclosed":
                self.depth = 0  # no further line can mend this, so let the parser report it now


def passages(lines: Iterable[str]) -> Iterator[Passage]:
    balance, gathered, first = Balance(), [], 1
    for number, line in enumerate(lines, 1):
        # Scripts that were joined with `cat` have a byte order mark in the middle too.
        gathered.append(line if balance.open else line.removeprefix("\ufeff"))
        balance.feed(gathered[-1])
        if not balance.open:
            yield Passage("".join(gathered), first)
            balance, gathered, first = Balance(), [], number + 1
    if gathered:
        yield Passage("".join(gathered), first)


def decoded(stream: io.BufferedReader) -> io.TextIOWrapper:
    """The lines of UTF-8, or of the UTF-16 that Windows PowerShell writes, with any line ending.

    Bytes that are not UTF-8 become lone surrogates, which the parser refuses with their line and column.
    """
    if stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return io.TextIOWrapper(stream, "utf-16", "strict")
    return io.TextIOWrapper(stream, "utf-8", "surrogateescape")
