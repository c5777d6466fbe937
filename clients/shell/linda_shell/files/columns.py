"""The type of a column, from all of its cells or from a template.

A column starts with every reading, and each cell strikes out those that cannot read it. If none is left the column is
text. If two are left that disagree about some cell, the file's other columns or a clause must choose: never a guess.
"""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from linda.match.template.kinds import Kind
from linda.match.template.notation import parse_value
from linda.match.values.printing import glimpse
from linda_client import LindaError
from linda_shell.files import cells
from linda_shell.files.formats import BadLine
from linda_shell.grammar import InvalidStatement

_NUMERIC = re.compile(r"(-?)(0|[1-9]\d{0,19})(?:([.,])(\d{1,20}))?", re.ASCII)
_READINGS: dict[type, tuple[cells.Reading, ...]] = {
    **dict.fromkeys((int, float, Decimal), cells.NUMBERS),
    **dict.fromkeys((date, datetime), cells.MOMENTS),
    bool: (cells.TRUTH,),
}


class Column:
    """Is shown every cell, then settled, and then converts them. With `mixed`, each cell has a type of its own."""

    def __init__(self, name: str, kind: Kind | None, mixed: bool, chosen: Mapping[str, str]) -> None:
        self.name, self._kind, self._mixed = name, kind, mixed or kind is not None
        wanted = [each for tag, some in _READINGS.items() if kind and tag in kind.tags for each in some]
        readings = dict.fromkeys(wanted if kind else cells.INFERRED)
        self._readings = [each for each in readings if chosen.get(each.clause, each.choice) == each.choice]
        self._types: set[tuple[cells.Reading, type]] = set()  # what each reading has found
        self._doubts: dict[str, tuple[int, str]] = {}  # by clause: the first cell on which rivals disagree
        self._shapes: set[tuple[object, ...]] = set()
        self._misfit: tuple[int, str] | None = None
        self._numeric_lead = 0  # cells that look like numbers, less those that do not

    def see(self, line: int, cell: str) -> None:
        if not (text := cell.strip()):
            return
        numeric = _NUMERIC.fullmatch(text)
        self._numeric_lead += 1 if numeric else -1
        if numeric:
            # Plain numbers of one shape fare alike under every reading, so only the first needs trying.
            if (shape := (numeric[2] == "0", numeric.span(2), numeric[3], len(text))) in self._shapes:
                return
            self._shapes.add(shape)
        if self._readings or not self._misfit:
            self._try(line, cell, text)

    def _try(self, line: int, cell: str, text: str) -> None:
        values = {each: value for each in self._readings if (value := each.read(text)) is not None}
        if not values and not self._misfit:
            self._misfit = line, cell
        if len(values) < len(self._readings):
            rivals = {each.clause for each in values}
            spared = [each for each in self._readings if self._mixed and each.clause not in rivals]
            self._readings = [*values, *spared]
        if len(set(values.values())) > 1:
            self._doubts.setdefault(next(iter(values)).clause, (line, cell))
        self._types.update(zip(values, map(type, values.values()), strict=True))

    def evidence(self) -> set[tuple[str, str]]:
        """The clauses that this column's cells have decided, each with its choice."""
        clauses = [each.clause for each in self._readings]
        return {(each.clause, each.choice) for each in self._readings if clauses.count(each.clause) == 1}

    def settle(self, evidence: set[tuple[str, str]], point_is_usual: bool) -> None:
        for clause, (line, cell) in self._doubts.items():
            rivals = [each for each in self._readings if each.clause == clause]
            if len(rivals) < 2:
                continue
            backed = [each for each in rivals if (clause, each.choice) in evidence]
            if not backed and clause == "decimal" and point_is_usual and "." in cell:
                backed = [each for each in rivals if each.choice == "."]
            if len(backed) != 1:
                meanings = " or ".join(str(each.read(cell.strip())) for each in rivals)
                remedies = " or ".join(f'`{clause} "{each.choice}"`' for each in rivals)
                raise BadLine(line, f"{glimpse(cell)} in {self.name} could be {meanings}; add {remedies}")
            self._readings = [each for each in self._readings if each not in rivals or each in backed]

    def surprise(self) -> str | None:
        """Why a column that is mostly numbers is text, if it is."""
        if self._mixed or not self._misfit or self._numeric_lead <= 0:
            return None
        line, cell = self._misfit
        return f"{self.name} is read as text, because of {glimpse(cell)} on line {line}; `as TEMPLATE` gives types"

    def value(self, cell: str) -> Any:
        if self._kind:
            return self._typed(cell, self._kind)
        if not self._readings:
            return cells.unguarded(cell)
        value = self._read(cell)
        if value is None:
            return cells.unguarded(cell) if cell.strip() else None
        if type(value) is Decimal or (type(value) is int and self._also_has(Decimal)):
            return float(Decimal(value))
        return _midnight(value) if type(value) is date and self._also_has(datetime) else value

    def _also_has(self, wider: type) -> bool:
        return not self._mixed and (self._readings[0], wider) in self._types

    def _read(self, cell: str) -> Any:
        text = cell.strip()
        for reading in self._readings:
            if (value := reading.read(text)) is not None:
                return value
        return None

    def _typed(self, cell: str, kind: Kind) -> Any:
        if not cell.strip() and kind.accepts(None):
            return None
        text = cells.unguarded(cell)
        value = self._read(cell if str in kind.tags else text)
        if value is not None and kind.accepts(value):
            return value
        for tag, convert in _CONVERSIONS.get(type(value), {}).items():
            if tag in kind.tags and (converted := convert(value)) is not None:
                return converted
        if str in kind.tags:
            return text
        with suppress(LindaError, ValueError):
            if kind.accepts(value := UUID(text.strip()) if UUID in kind.tags else parse_value(text.strip())):
                return value
        raise InvalidStatement(f"{glimpse(cell)} in {self.name} is not {kind.text}")


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time())


_CONVERSIONS: dict[type, dict[type, Callable[[Any], Any]]] = {
    int: {Decimal: Decimal, float: lambda number: float(Decimal(number))},
    Decimal: {float: float, int: lambda number: int(number) if number == int(number) else None},
    date: {datetime: _midnight},
    datetime: {date: lambda moment: moment.date() if moment.time() == time() else None},
}
