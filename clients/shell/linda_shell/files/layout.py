"""Finds the table in a CSV file from its first lines: the separator, any title, and the header row."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from linda.match.values.printing import glimpse
from linda_shell.files.cells import is_text
from linda_shell.files.formats import BadLine

_SEPARATORS = "\t;,|"  # on a tie the first wins: a comma is more often inside a cell than a semicolon or a tab
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\t]*\s*', re.IGNORECASE)
_FIGURE = re.compile(r"[-+$€£(]?\d[\d\s.,:/%$€£)-]*")


class Row(NamedTuple):
    line: int
    cells: list[str]


class Layout(NamedTuple):
    separator: str
    spaced: bool  # a space follows each separator
    start: int  # the first line that may hold data
    header: list[str] | None
    exported: bool  # the header is one that `export` writes, so rows may differ in length and type
    guesses: Sequence[str] = ()  # what was assumed about the first rows, for the user to hear


def rows(lines: Iterable[str], separator: str, spaced: bool = False, start: int = 1) -> Iterator[Row]:
    """The rows from the line `start` on that are not empty, each with the number of its first line."""
    source = iter(lines)
    for _ in zip(range(start - 1), source, strict=False):
        pass
    reader, line = csv.reader(source, delimiter=separator, skipinitialspace=spaced, strict=True), start
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = start + reader.line_num
    except csv.Error as error:
        raise BadLine(line, f"this is not CSV ({error}); is a quote left open, or not doubled?") from None


def header_for(names: Mapping[int, str], width: int) -> list[str]:
    """A header that cannot be taken for data: it has a `field N`, or else its names are written as formals."""
    mark = "?" if len(names) == width else ""
    return [mark + names[at] if at in names else f"field {at}" for at in range(width)]


def _is_exported(cells: Sequence[str]) -> bool:
    numbered = any(cell == f"field {at}" for at, cell in enumerate(cells))
    return numbered or all(cell.startswith("?") and cell[1:].isidentifier() for cell in cells)


def survey(sample: list[str], options: Mapping[str, Any], formals: Collection[str]) -> Layout:
    """The layout of a file that begins with these lines. A clause in `options` replaces what would be detected."""
    declared = _DECLARATION.fullmatch(sample[0]) if sample else None
    start = max(options.get("skip", 0), bool(declared)) + 1
    separator = options.get("separator") or (declared[1] if declared else _separator(sample, start))
    later = [cell for row in _sampled(sample, separator, False, start) for cell in row.cells[1:] if cell]
    spaced = sum(cell.startswith(" ") for cell in later) * 2 > len(later)
    found = _sampled(sample, separator, spaced, start)
    if not found:
        return Layout(separator, spaced, start, None, False)
    header = options.get("header")
    exported = header is not False and _is_exported(found[0].cells)
    titles = 0 if exported or "skip" in options else _titles(found)
    first, *body = found[titles:]
    guesses = []
    if header is None and (exported or _names_all(first, formals)):
        header = True
    elif header is None:
        header = _is_header(first, body)
        taken, remedy = ("the header", "header false") if header else ("data", "header true")
        guesses.append(f"line {first.line}, {glimpse(first.cells)}, is taken as {taken}; if it is not, add `{remedy}`")
    if titles and not header:
        if options.get("header") is None or len(found[0].cells) < len(first.cells):
            raise _title_or_data(found[0], first, separator)
        first = found[0]
    if not header:
        return Layout(separator, spaced, first.line, None, False, guesses)
    if titles:
        guesses.append(f"the text above line {first.line} is skipped as a title; `skip N` says where the table begins")
    after = first.line + len(re.findall(r"\r\n?|\n", separator.join(first.cells))) + 1
    return Layout(separator, spaced, after, [cell.strip() for cell in first.cells], exported, guesses)


def _title_or_data(doubtful: Row, first: Row, separator: str) -> BadLine:
    remedy = f"add `skip {first.line - 1}` if it is a title, or `skip {doubtful.line - 1}` if not"
    if separator == "," and len(doubtful.cells) == 1:
        remedy += ', or `separator ";"` if the file has one column'
    return BadLine(doubtful.line, f"{glimpse(doubtful.cells)} is shorter than the rows below; {remedy}")


def _sampled(sample: list[str], separator: str, spaced: bool, start: int) -> list[Row]:
    """The rows up to any fault. The sample may end within a quoted cell, and a real fault is met again later."""
    found: list[Row] = []
    with suppress(BadLine):
        for row in rows(sample, separator, spaced, start):
            found += [row]
    return found


def _separator(sample: list[str], start: int) -> str:
    """The one that cuts the most rows into the same number of cells."""

    def agreement(separator: str) -> tuple[bool, int]:
        found = _sampled(sample, separator, True, start)
        if found and _is_exported(found[0].cells):
            return True, len(found[0].cells) * 2 + (separator == ",")
        widths = Counter(len(row.cells) for row in found if len(row.cells) > 1)
        most = max(widths.values(), default=0)
        # A comma cuts even a single row. A rarer mark in a few rows is part of their text.
        return False, 2 * most + 1 if most and (most * 2 >= len(found) or separator == ",") else separator == ","

    return max(_SEPARATORS, key=agreement)


def _filled(row: Row) -> int:
    return sum(1 for cell in row.cells if cell.strip())


def _titles(found: list[Row]) -> int:
    """How many rows come before the table: they begin with text, and fill at most half of its width."""
    width = max(map(_filled, found))
    return next(at for at, row in enumerate(found) if _filled(row) * 2 > width or _is_figure(row.cells[0]))


def _is_figure(cell: str) -> bool:
    return bool(_FIGURE.fullmatch(cell.strip())) or not is_text(cell)


def _names_all(row: Row, formals: Collection[str]) -> bool:
    return bool(formals) and {name.casefold() for name in formals} <= {plain_name(cell) for cell in row.cells}


def _is_header(first: Row, body: list[Row]) -> bool:
    """A header has words above figures. Data has figures itself, or a word that comes again below."""
    heads = figures = repeats = False
    for at, cell in enumerate(first.cells):
        below = [row.cells[at] for row in body if at < len(row.cells) and row.cells[at].strip()]
        if _is_figure(cell):
            figures = True
        elif cell.strip():
            heads |= sum(map(_is_figure, below)) * 2 > len(below)
            repeats |= cell in below
    if heads != figures or (repeats and not heads):
        return heads
    remedy = "add `header true` or `header false`"
    raise BadLine(first.line, f"{glimpse(first.cells)} could be a header or data; {remedy}")


def plain_name(heading: str) -> str:
    """A column's heading as a formal would spell it, in lower case."""
    return "_".join(re.findall(r"\w+", heading.casefold()))
