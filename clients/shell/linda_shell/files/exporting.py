"""`export`. The file is written under another name, and takes its own only when it is whole."""

import csv
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO
from uuid import uuid4

from linda.match.template.form import Form
from linda.wire import json
from linda_client import Space
from linda_shell.files.cells import written
from linda_shell.files.formats import SEPARATORS, about, is_sheet
from linda_shell.files.layout import header_for
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output, fields_of

_PAGE = 500  # tuples in memory at a time

_Tuples = Iterable[tuple[Any, ...]]


def export_file(
    path: Path, space: Space, template: Any, form: Form | None, options: Mapping[str, Any], output: Output
) -> int:
    """Write the matches, oldest first, and return how many."""
    with about(path):
        sheet, total = is_sheet(path), space.count(template, **options)
        # Excel reads CSV as UTF-8 only after a byte order mark.
        with _replacing(path, "utf-8-sig" if sheet else "utf-8") as file, output.progress("writing", total) as advance:
            tuples = _matches(space, template, options, total, advance)
            if sheet:
                return _write_sheet(file, tuples, SEPARATORS[path.suffix.lower()], form)
            return _write_json_lines(file, tuples)


def _matches(
    space: Space, template: Any, options: Mapping[str, Any], total: int, advance: Callable[[int], None]
) -> Iterator[tuple[Any, ...]]:
    """At most `total`, so that a busy producer cannot keep the export going for ever."""
    after = None
    while total and (page := space.rd_many(template, limit=min(total, _PAGE), after=after, **options)):
        yield from map(fields_of, page)
        total, after = total - len(page), page[-1].meta.seq
        advance(len(page))


def _write_json_lines(file: TextIO, tuples: _Tuples) -> int:
    count = 0
    for fields in tuples:
        file.write(json.dumps([json.pack(field) for field in fields]) + "\n")
        count += 1
    return count


def _write_sheet(file: TextIO, tuples: _Tuples, separator: str, form: Form | None) -> int:
    names = {path[0]: name for name, path in form.paths.items() if len(path) == 1} if form else {}
    writer, count = csv.writer(file, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC), 0
    for count, fields in enumerate(tuples, 1):
        if count == 1:
            writer.writerow(header_for(names, len(fields)))
        writer.writerow(map(written, fields))
    return count


@contextmanager
def _replacing(path: Path, encoding: str) -> Iterator[TextIO]:
    target = Path(os.path.realpath(path))  # a symbolic link stays one
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise InvalidStatement("this is not a file that can be written")
    draft = target.with_name(f".{uuid4().hex}.part")
    try:
        with draft.open("x", encoding=encoding, newline="") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
