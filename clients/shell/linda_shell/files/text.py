"""A file as lines of text, which can be read any number of times."""

import json
import logging
import re
from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path

from linda.limits import DEFAULT_LIMITS
from linda_shell.files.formats import BadLine
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output

LONGEST_LINE = 8 * DEFAULT_LIMITS.tuple_bytes  # JSON spends up to seven characters on a byte of a tuple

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
        with self._path.open(encoding=self._encoding, errors="surrogateescape", newline="") as text:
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

    def _detect(self) -> str:
        from bs4.dammit import UnicodeDammit  # slow to import, and most scripts read no file

        data = self._path.read_bytes()
        if data.startswith(_WORKBOOKS):
            raise InvalidStatement("this is a workbook or an archive, not text; save it as CSV")
        logging.getLogger("bs4.dammit").disabled = True  # it tells of replacing bytes, in a text that is not used
        unicode = json.detect_encoding(data)  # by the byte order mark, or the zeros of UTF-16 and UTF-32
        found = UnicodeDammit(data, user_encodings=[unicode, "Windows-1252"])
        encoding = found.original_encoding or "utf-8"  # an empty file has none
        if not encoding.startswith("utf"):
            doubt = f"{self._path} {_fault(data, unicode)}, so it is read as {encoding.capitalize()}"
            remedy = 'if letters come out wrong, mend the file or name its encoding, as in `encoding "cp1250"`'
            self._output.complain("warning", f"{doubt}; {remedy}")
        return encoding

    def _undecodable(self, number: int) -> BadLine:
        return BadLine(number, f'this is not {self._encoding}; name the encoding, as in `encoding "cp1250"`')


def _fault(data: bytes, unicode: str) -> str:
    """Where a file stops being Unicode. It may be damaged there, or have been in another encoding all along."""
    name = unicode.upper().removesuffix("-SIG")
    try:
        data.decode(unicode)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(error.encoding).count("\n") + 1
        return f"is damaged or is not {name} (line {line}: byte {error.object[error.start]:#04x}, {error.reason})"
    return f"is not {name}"


def _known(encoding: str) -> str:
    try:
        "a".encode(encoding)
    except (LookupError, ValueError):
        raise InvalidStatement(f"there is no encoding {encoding}") from None
    return encoding
