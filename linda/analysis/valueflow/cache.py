"""A running program's source, read once for all the sinks that are written in the same files."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.program import Program
from linda.analysis.valueflow.values import Values

_KEPT = 4  # programs, and flows of each: a syntax tree takes many times its text's memory


class Reading:
    """It holds while its files are unedited, and its imports lead where they did."""

    def __init__(self, files: tuple[Path, ...], imported: Callable[[str], Path | None]) -> None:
        self._imported = imported
        self._imports: dict[str, Path | None] = {}
        self._flows: dict[frozenset[tuple[Any, Values]], Flow] = {}
        self.program = Program(files, lambda name: self._imports.setdefault(name, imported(name)))
        self._files = [*files, *filter(None, self._imports.values()), *self.program.modules]
        self._stamps = _stamps(self._files)

    def holds(self) -> bool:
        unmoved = all(self._imported(name) == file for name, file in self._imports.items())
        return unmoved and _stamps(self._files) == self._stamps

    def flow(self, assumed: Mapping[Any, Values]) -> Flow:
        """Settled, with these variables taken to hold these values."""
        key = frozenset(assumed.items())
        if (flow := self._flows.pop(key, None)) is None:
            flow = Flow(self.program)
            flow.assumed.update(assumed)
            flow.settle()
        _keep(self._flows, key, flow)
        return flow


class Readings:
    """Not for several threads at once."""

    def __init__(self, imported: Callable[[str], Path | None]) -> None:
        self._imported = imported
        self._kept: dict[tuple[Path, ...], Reading] = {}

    def of(self, files: Iterable[Path]) -> Reading:
        key = tuple(sorted(files))
        reading = self._kept.pop(key, None)
        if reading is None or not reading.holds():
            reading = Reading(key, self._imported)
        _keep(self._kept, key, reading)
        return reading


def _keep(kept: dict[Any, Any], key: object, value: object) -> None:
    kept[key] = value
    if len(kept) > _KEPT:
        del kept[next(iter(kept))]


def _stamps(files: Iterable[Path]) -> list[tuple[int, int]] | None:
    try:
        return [(found.st_mtime_ns, found.st_size) for found in map(Path.stat, files)]
    except OSError:
        return None
