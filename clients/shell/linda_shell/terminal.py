"""Output for a person: colour, tables and notes. Rich is only ever given `Text`, so a value is never read as markup."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from linda.match.values.printing import glimpse, show, show_tuple
from linda_client import Match
from linda_shell.colours import coloured
from linda_shell.output import Output, Parts, fields_of, inert, show_parts
from linda_shell.reports import UNBROKEN, Columns, Entry

_CELL = 200  # characters of a field in a table; `rd` shows the whole tuple
_STEPS = 500  # of a progress bar; moving it costs more than reading a line
_COLUMN = 8  # the least room worth giving a field, padding included


class TerminalOutput(Output):
    page = 50
    is_for_person = True

    def __init__(self) -> None:
        self._out = Console()
        self._err = Console(stderr=True)
        self._working = False  # whether a progress bar is showing

    def match(self, match: Match, bindings: Mapping[str, Any], aggregates: Sequence[str] = ()) -> None:
        self._matched(show_tuple(fields_of(match)), bindings)

    def parts(self, parts: Parts, bindings: Mapping[str, Any]) -> None:
        self._matched(show_parts(parts), bindings)

    def _matched(self, text: str, bindings: Mapping[str, Any]) -> None:
        self._out.print(_painted(text), soft_wrap=True)
        if bindings:
            self.note("  " + "; ".join(f"{name} = {glimpse(value)}" for name, value in bindings.items()))

    def listing(self, matches: Sequence[Match]) -> None:
        if not matches:
            self.note("no tuples")
            return
        rows = [fields_of(match) for match in matches]
        columns = min(max(map(len, rows)), max(1, self._out.width // _COLUMN - 1))
        table = Table(box=box.SIMPLE_HEAD, show_edge=False)
        table.add_column("seq", justify="right", style="dim", no_wrap=True)
        for position in range(columns):
            table.add_column(str(position))
        for match, fields in zip(matches, rows, strict=True):
            table.add_row(str(match.meta.seq), *_cells(fields, columns))
        self._out.print(table)

    def report(self, noun: str, entries: Iterable[Entry], columns: Columns) -> None:
        if not (entries := [*entries]):
            self.note(f"no {noun}")
            return
        table, texts = Table(box=box.SIMPLE_HEAD, show_edge=False), []
        for heading, text_of in columns.items():
            cells = ["" if (cell := text_of(entry)) is None else inert(str(cell)) for entry in entries]
            if any(cells):
                is_whole = heading in UNBROKEN
                least = max(map(len, [heading, *cells])) if is_whole else None
                table.add_column(heading, overflow="fold", no_wrap=is_whole, min_width=least)
                texts.append(map(Text, cells))
        for row in zip(*texts, strict=True):
            table.add_row(*row)
        self._out.print(table)

    def value(self, value: Any) -> None:
        self._out.print(_painted(show(value)), soft_wrap=True)

    def outcome(self, value: int | bool, sentence: str) -> None:
        self.text(sentence)

    def heading(self, text: str) -> None:
        self._out.print(Text(f"\n{text}", "bold"))

    def note(self, text: str) -> None:
        self._out.print(Text(inert(text), "dim"), soft_wrap=True)

    @contextmanager
    def progress(self, activity: str, total: int) -> Iterator[Callable[[int], None]]:
        from rich.progress import Progress

        done = shown = 0

        def advance(amount: int) -> None:
            nonlocal done, shown
            done += amount
            if (done - shown) * _STEPS >= total:
                bar.update(task, completed=(shown := done))

        with Progress(console=self._out, transient=True, redirect_stderr=False) as bar:
            task = bar.add_task(activity, total=total)
            self._working = True
            try:
                yield advance
            finally:
                self._working = False

    def complain(self, heading: str, message: str) -> None:
        # Only the console that draws a bar can write above it.
        console = self._out if self._working and self._err.is_terminal else self._err
        console.print(Text.assemble((inert(heading), "bold red"), ": ", inert(message)), soft_wrap=True)


def _cells(fields: tuple[Any, ...], columns: int) -> list[Text]:
    """A cell for each field that the terminal has room for."""
    shown = [glimpse(field, _CELL) for field in fields[:columns]]
    if len(fields) > columns:
        shown[-1] = f"and {len(fields) - columns + 1} more"
    return [_painted(cell, no_wrap=True) for cell in shown]


def _painted(text: str, no_wrap: bool = False) -> Text:
    return Text.assemble(*((piece, colour or "") for colour, piece in coloured(text)), no_wrap=no_wrap)
