"""Reads CSV in two passes: one to learn each column's type, and one to convert."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import Any

from linda.limits import DEFAULT_LIMITS, MIB
from linda.match.values.printing import glimpse
from linda_shell.files.columns import Column
from linda_shell.files.formats import BadLine
from linda_shell.files.layout import Row, plain_name, rows, survey
from linda_shell.files.row_template import RowTemplate
from linda_shell.files.text import LONGEST_LINE, TextFile
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output

_SAMPLE_LINES, _SAMPLE_SIZE = 500, 4 * MIB
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


class Sheet:
    def __init__(self, file: TextFile, template: RowTemplate, options: Mapping[str, Any], output: Output) -> None:
        csv.field_size_limit(LONGEST_LINE)
        self._file, self._template, self._options, self._output = file, template, options, output
        self._layout = survey(_sample(file), options, template.names)
        for guess in self._layout.guesses:
            output.complain("warning", guess)
        self._header = _trimmed(self._layout.header or [])
        self._picked = self._pick()
        if not self._picked:
            self._check_order()
        self._columns: list[Column] = []

    def records(self) -> Iterator[tuple[int, int, list[Any]]]:
        """Each row's line, its size, and its values."""
        self._infer()
        for row in self._rows():
            cells = self._cells(row)
            if not self._layout.exported:
                cells += [""] * (len(self._columns) - len(cells))
            try:
                values = [column.value(cell) for column, cell in zip(self._columns, cells, strict=False)]
            except InvalidStatement as error:
                raise BadLine(row.line, error) from None
            yield row.line, sum(map(len, cells)) + len(cells), values

    def _pick(self) -> list[int] | None:
        """Where the formals' columns are, if the header names them all."""
        headings, names = [*map(plain_name, self._header)], [name.casefold() for name in self._template.names]
        by_name = self._template.all_named and all(headings.count(name) == 1 for name in names)
        return [*map(headings.index, names)] if by_name else None

    def _check_order(self) -> None:
        """Columns are about to fill the formals in order. Refuse or warn if the header's names speak against that."""
        headings, formals = [*map(plain_name, self._header)], self._template.formals
        astray = [name for at, name in enumerate(formals) if name and headings[at : at + 1] != [name.casefold()]]
        remedy = "to pick columns by name, name every formal after one column and leave out `...`"
        for name in astray:
            if name.casefold() in headings[: len(formals)]:
                at = headings.index(name.casefold())
                other = f"?{formals[at]}" if formals[at] else "another formal"
                raise InvalidStatement(f"column {glimpse(self._header[at])} would fill {other}, not ?{name}; {remedy}")
        if astray and any(name.casefold() in headings for name in self._template.names):
            doubt = f"the header does not have ?{astray[0]} at its position, so the columns are taken in order"
            self._output.complain("warning", f"{doubt}; {remedy}")

    def _rows(self) -> Iterator[Row]:
        layout = self._layout
        return rows(self._file.lines(), layout.separator, layout.spaced, layout.start)

    def _cells(self, row: Row) -> list[str]:
        if self._picked:
            return [row.cells[at] if at < len(row.cells) else "" for at in self._picked]
        return row.cells if self._layout.exported else _trimmed(row.cells)

    def _infer(self) -> None:
        width, row = len(self._layout.header or []), None
        if not self._layout.exported:
            self._widen(len(self._picked or self._header))
        for row in self._rows():
            width = width or len(row.cells)
            self._check_width(row, width)
            cells = self._cells(row)
            self._widen(len(cells))
            for column, cell in zip(self._columns, cells, strict=False):
                column.see(row.line, cell)
        if row and not self._layout.exported and _TOTAL.fullmatch(row.cells[0].strip()):
            self._output.complain("warning", f"line {row.line} looks like a row of totals; it becomes a tuple too")
        self._settle()

    def _settle(self) -> None:
        evidence = set().union(*(column.evidence() for column in self._columns))
        point_is_usual = self._layout.separator == "," or self._layout.exported
        for column in self._columns:
            column.settle(evidence, point_is_usual)
            if surprise := column.surprise():
                self._output.complain("warning", surprise)
        if self._header:
            self._output.note(f"columns: {glimpse(', '.join(self._header), 200)}")

    def _check_width(self, row: Row, width: int) -> None:
        """Empty cells may be added at the end of a row. A missing or further cell has probably shifted the others."""
        if len(row.cells) > DEFAULT_LIMITS.fields and len(_trimmed(row.cells)) > DEFAULT_LIMITS.fields:
            raise BadLine(row.line, DEFAULT_LIMITS.exceeded("fields", f"the row has {len(row.cells):,} cells"))
        least = len(self._header) or width
        if not self._layout.exported and (len(row.cells) < least or len(_trimmed(row.cells)) > width):
            expected = f"expected {least} cells between {glimpse(self._layout.separator)}"
            raise BadLine(row.line, f"{expected}, as in the first row, but there are {len(row.cells)}")

    def _widen(self, width: int) -> None:
        for slot in range(len(self._columns), width):
            at = self._picked[slot] if self._picked else slot
            name = f"column {glimpse(self._header[at]) if self._header[at:] and self._header[at] else at + 1}"
            self._columns.append(Column(name, self._template.kind(slot), self._layout.exported, self._options))


def _sample(file: TextFile) -> list[str]:
    sample: list[str] = []
    size = 0
    with closing(file.lines()) as lines:
        while len(sample) < _SAMPLE_LINES and size < _SAMPLE_SIZE and (line := next(lines, None)) is not None:
            sample.append(line)
            size += len(line)
    return sample


def _trimmed(cells: list[str]) -> list[str]:
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]
