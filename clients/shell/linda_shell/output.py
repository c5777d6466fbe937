"""Output for programs: results on stdout, one a line, and complaints on stderr.

Values are printed in the notation, which escapes control characters. Any other text that may hold a user's goes
through `inert`.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from linda.limits import UNLIMITED
from linda.match.values.native import canonical, canonical_fields
from linda.match.values.printing import show, show_tuple
from linda.wire import json
from linda_client import Match
from linda_shell.reports import Columns, Entry

Parts = Mapping[str, Match | list[Match]]
"""A match of a pattern: each part's event, or a window's events, by the part's name."""


def inert(text: str) -> str:
    """`text` with nothing that a terminal would obey. One character stands for one, so that a caret stays in place."""
    return "".join(char if char.isprintable() or char == "\n" else " " if char.isspace() else "\ufffd" for char in text)


def fields_of(received: Sequence[Any]) -> tuple[Any, ...]:
    """A tuple from the client, ready to print. The server has accepted it, under limits that may be wider than ours."""
    return canonical_fields(tuple(received), UNLIMITED)


def show_parts(parts: Parts) -> str:
    """The events of a pattern's match, between commas."""
    events = (event for part in parts.values() for event in (part if isinstance(part, list) else [part]))
    return ", ".join(show_tuple(fields_of(event)) for event in events)


class Output:
    """Prints in the notation."""

    page: int | None = None  # how many tuples `ls` shows unless it is told
    is_for_person = False

    def match(self, match: Match, bindings: Mapping[str, Any], aggregates: Sequence[str] = ()) -> None:
        """`aggregates` names some of the bindings. They go in a comment, so that the line still reads back."""
        figures = "; ".join(f"{name} = {show(bindings[name])}" for name in aggregates)
        self._lines([self._tuple(fields_of(match)) + (figures and f"  # {figures}")])

    def parts(self, parts: Parts, bindings: Mapping[str, Any]) -> None:
        """Print a match of a pattern."""
        self._lines([show_parts(parts)])

    def listing(self, matches: Sequence[Match]) -> None:
        self._lines(self._tuple(fields_of(match)) for match in matches)

    def value(self, value: Any) -> None:
        self._lines([show(value)])

    def names(self, names: Sequence[str]) -> None:
        self._lines(map(inert, names))

    def figures(self, figures: Mapping[str, Any]) -> None:
        self._lines(f"{name}: {show(canonical(value, UNLIMITED))}" for name, value in figures.items())

    def report(self, noun: str, entries: Iterable[Entry], columns: Columns) -> None:
        """A program gets each entry whole, as a dict; `columns` choose what a person sees."""
        for entry in entries:
            self.value(canonical(entry, UNLIMITED))

    def traceback(self, entry: Entry) -> None:
        """Print a dead tuple with the whole of its error."""
        self.text(f"{entry['tuple']}\n{(entry['error'] or '').rstrip()}")

    def outcome(self, value: int | bool, sentence: str) -> None:
        """Say what a change came to: to a program as a value, and to a person in words."""
        self.value(value)

    def heading(self, text: str) -> None:
        """Name the table that follows, for a person."""

    def explanation(self, explanation: Mapping[str, Any]) -> None:
        lines = [f"{name}: {explanation[name]}" for name in ("template", "index")]
        lines.append(f"matches: {'yes' if explanation['matches'] else 'no'}")
        for miss in explanation["misses"]:
            lines += [f"near miss: {show_tuple(fields_of(miss['tuple']))}", f"  {miss['message']}"]
        self.text("\n".join(lines))

    def text(self, text: str) -> None:
        self._lines([inert(text)])

    def note(self, text: str) -> None:
        """Say something that only a person needs to hear."""

    @contextmanager
    def progress(self, activity: str, total: int) -> Iterator[Callable[[int], None]]:
        """Gives a function to call with each amount of work that is done. Only a person sees the bar."""
        yield lambda amount: None

    def complain(self, heading: str, message: str) -> None:
        print(inert(f"{heading}: {message}"), file=sys.stderr, flush=True)

    def _tuple(self, fields: tuple[Any, ...]) -> str:
        return show_tuple(fields)

    def _lines(self, lines: Iterable[str]) -> None:
        sys.stdout.writelines(line + "\n" for line in lines)
        sys.stdout.flush()


class JsonOutput(Output):
    """Prints a JSON value a line, in the lossless spelling of the HTTP routes."""

    def match(self, match: Match, bindings: Mapping[str, Any], aggregates: Sequence[str] = ()) -> None:
        if aggregates:
            self.value({"tuple": list(fields_of(match)), "aggregates": {name: bindings[name] for name in aggregates}})
        else:
            self.listing([match])

    def parts(self, parts: Parts, bindings: Mapping[str, Any]) -> None:
        def listed(part: Match | list[Match]) -> list[Any]:
            return list(map(listed, part) if isinstance(part, list) else fields_of(part))

        self.value({name: listed(part) for name, part in parts.items()})

    def value(self, value: Any) -> None:
        self._lines([json.dumps(json.pack(value))])

    def traceback(self, entry: Entry) -> None:
        self.figures(entry)

    def names(self, names: Sequence[str]) -> None:
        self._lines(map(json.dumps, names))

    def figures(self, figures: Mapping[str, Any]) -> None:
        self.value(canonical(figures, UNLIMITED))

    def explanation(self, explanation: Mapping[str, Any]) -> None:
        misses = [{**miss, "tuple": list(miss["tuple"])} for miss in explanation["misses"]]
        self.figures({**explanation, "misses": misses})

    def _tuple(self, fields: tuple[Any, ...]) -> str:
        return json.dumps([json.pack(field) for field in fields])
