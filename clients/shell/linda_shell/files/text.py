"""A file as lines of text, which can be read any number of times."""

import io
import json
import re
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

from linda.limits import DEFAULT_LIMITS
from linda_shell.files.formats import BadLine
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output

LONGEST_LINE = 8 * DEFAULT_LIMITS.tuple_bytes  # JSON spends up to seven characters on a byte of a tuple

_BEYOND_ASCII = re.compile("[\x80-\ud7ff\ue000-\U0010ffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class TextFile:
    def __init__(self, path: Path, encoding: str | None, output: Output, advance: Callable[[int], None]) -> None:
        self._path, self._output, self._advance = path, output, advance
        if not path.is_file():
            raise InvalidStatement("this is not a regular file")
        self._encoding = _known(encoding) if encoding is not None else self._detect()

    def lines(self) -> Generator[str, None, None]:
        """Each line with its ending."""
        with self._open(self._encoding) as text:
            number = 0
            try:
                for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1):
                    if len(line) == LONGEST_LINE:
                        raise BadLine(number, f"a line must have fewer than {LONGEST_LINE:,} characters")
                    if not line.isascii() and _SURROGATE.search(line):
                        raise self._undecodable(number)
                    self._advance(len(line))
                    yield line.lstrip("\ufeff") if number == 1 else line
            except UnicodeError:
                raise self._undecodable(number + 1) from None

    def _open(self, encoding: str) -> io.TextIOWrapper:
        return self._path.open(encoding=encoding, errors="surrogateescape", newline="")

    def _detect(self) -> str:
        with self._path.open("rb") as file:
            start = file.read(4)
        if start in _WORKBOOKS:
            raise InvalidStatement("this is a workbook or an archive, not text; save it as CSV")
        encoding = json.detect_encoding(start)  # by the byte order mark, or the zeros of UTF-16 and UTF-32
        if encoding != "utf-8" or not self._is_legacy():
            return encoding
        remedy = 'if letters come out wrong, name another, as in `encoding "cp1250"`'
        self._output.complain("warning", f"{self._path} is not UTF-8, so it is read as Windows-1252; {remedy}")
        return "cp1252"

    def _is_legacy(self) -> bool:
        """Whether there are bytes beyond ASCII, and none is UTF-8. Otherwise a stray byte is damage."""
        undecoded = False
        with self._open("utf-8") as text:
            while chunk := text.read(1 << 20):
                if not chunk.isascii() and _BEYOND_ASCII.search(chunk):
                    return False
                undecoded |= not chunk.isascii()
        return undecoded

    def _undecodable(self, number: int) -> BadLine:
        return BadLine(number, f'this is not {self._encoding}; name the encoding, as in `encoding "cp1250"`')


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InvalidStatement(f"there is no encoding {encoding}") from None
    return encoding
