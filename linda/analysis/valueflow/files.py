"""Finding scripts and the modules that they import, and parsing them. Nothing is imported or run."""

import ast
import io
import os
import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

_IGNORE = re.compile(r"#\s*linda:\s*ignore\b(?:\s*\[([^\]]*)\])?")
_NOT_OURS = frozenset({"__pycache__", "node_modules", "site-packages"})


class Unreadable(NamedTuple):
    file: str
    line: int
    message: str


@dataclass(eq=False)
class Script:
    path: Path  # absolute
    name: str  # as the user wrote it
    text: str
    tree: ast.Module
    given: bool  # False for one that is read only because another imports it
    uses_linda: bool = False

    def ignores(self, code: str, lines: Iterable[int]) -> bool:
        return any(not self._ignored.get(line, {""}).isdisjoint((code, "*")) for line in lines)

    @cached_property
    def _ignored(self) -> dict[int, set[str]]:
        """A comment on a line of its own speaks for the next."""
        ignored = {}
        for token in tokenize.generate_tokens(io.StringIO(self.text).readline):
            if token.type == tokenize.COMMENT and (found := _IGNORE.search(token.string)):
                line = token.start[0] + token.line.lstrip().startswith("#")
                ignored[line] = {code.strip() for code in (found[1] or "*").split(",")}
        return ignored


def parse(path: Path, name: str, given: bool) -> Script | Unreadable:
    try:
        text = decode_source(path.read_bytes())
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Script(path, name, text, ast.parse(text), given)
    except SyntaxError as error:
        return Unreadable(name, error.lineno or 1, f"does not parse: {error.msg}")
    except OSError as error:
        return Unreadable(name, 1, f"cannot be read: {error.strerror}")
    except (ValueError, LookupError) as error:
        return Unreadable(name, 1, f"is not Python text: {error}")
    except (RecursionError, MemoryError):
        return Unreadable(name, 1, "is nested too deeply")


def scripts_in(path: Path) -> Iterator[Path]:
    """A file, or the Python files under a folder, less hidden folders and virtual environments."""
    if not path.is_dir():
        yield path
    for folder, folders, files in os.walk(path):
        kept = (name for name in folders if name[0] != "." and name not in _NOT_OURS)
        folders[:] = sorted(name for name in kept if not os.path.exists(Path(folder, name, "pyvenv.cfg")))
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py") and name[0] != ".")


def locate(module: str, roots: Iterable[Path]) -> Path | None:
    """A module's file; or its folder, for a package that has no `__init__.py`."""
    places = [root.joinpath(*module.split(".")) for root in roots]
    files = (file for place in places for file in (f"{place}{os.sep}__init__.py", f"{place}.py"))
    found = next(filter(os.path.isfile, files), None) or next(filter(os.path.isdir, places), None)
    return Path(found) if found else None


def roots_of(script: Path) -> list[Path]:
    """Where Python would look for what a script imports: beside it, or beside its outermost package."""
    top = script.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    return [top, script.parent]
