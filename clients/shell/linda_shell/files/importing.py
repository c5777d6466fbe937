"""`import`. The whole file is checked, and set aside on disk in batches, before the first tuple is stored."""

import pickle
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from linda.limits import MIB, UNLIMITED, Limits
from linda.match.template.classes import parse_class
from linda.match.template.notation import parse_template
from linda.match.values.native import canonical_fields
from linda.match.values.printing import glimpse
from linda.wire import cbor, json
from linda_client import LindaError, Space
from linda_shell.files.formats import BadLine, about, is_sheet
from linda_shell.files.row_template import RowTemplate
from linda_shell.files.sheets import Sheet
from linda_shell.files.text import TextFile
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output

_BATCH = MIB // 4  # characters of the file; small enough that the server's other clients hardly wait
_GROWTH = 16  # the most bytes of CBOR that a character of the file becomes

_Record = tuple[int, int, list[Any]]  # the line, its size, and its values
_Batch = list[tuple[Any, ...]]


def import_file(path: Path, space: Space, options: Mapping[str, Any], output: Output) -> int:
    """Store a file's tuples, and return how many."""
    template = RowTemplate(options.get("as") or parse_template("(...)").resolve({}))
    with about(path), TemporaryFile() as spool:
        sheet, total = is_sheet(path), 0
        if not sheet and (idle := sorted(options.keys() - {"as", "encoding"})):
            raise InvalidStatement(f"{idle[0]} is only for CSV")
        with output.progress("checking", path.stat().st_size * (2 if sheet else 1)) as advance:
            file = TextFile(path, options.get("encoding"), output, advance)
            records = Sheet(file, template, options, output).records() if sheet else _json_lines(file, space._limits)
            for batch in _batches(records, template, space):
                pickle.dump(batch, spool)
                total += len(batch)
        spool.seek(0)
        _store(spool, total, space, output)
    return total


def _json_lines(file: TextFile, limits: Limits) -> Iterator[_Record]:
    for number, line in enumerate(file.lines(), 1):
        if text := line.strip().lstrip("\ufeff"):
            try:
                if type(parsed := json.loads(text, limits)) is not list:
                    raise InvalidStatement(f'expected an array of fields, such as ["a", 1], not {glimpse(text)}')
                values = [json.unpack(field, limits) for field in parsed]
            except LindaError as error:
                raise BadLine(number, str(error).replace("line 1 column", "column")) from None
            yield number, len(line), values


def _batches(records: Iterable[_Record], template: RowTemplate, space: Space) -> Iterator[_Batch]:
    """Tuples that are within the server's limits, and fit the space's event classes."""
    classes = {each.label: each for each in (parse_class(text, UNLIMITED) for text in space.advertised())}
    limits, room = space._limits, _BATCH
    batch: _Batch = []
    for line, size, values in records:
        try:
            fields = canonical_fields(template.fill(values), limits)
            if size * _GROWTH > limits.tuple_bytes:
                _check_size(fields, limits)
            if type(fields[0]) is str and fields[0] in classes:
                classes[fields[0]].check(fields)
        except LindaError as error:
            raise BadLine(line, error) from None
        batch.append(fields)
        if (room := room - size) <= 0:
            yield batch
            batch, room = [], _BATCH
    if batch:
        yield batch


def _check_size(fields: tuple[Any, ...], limits: Limits) -> None:
    if (size := len(cbor.dumps(cbor.pack_fields(fields)))) > limits.tuple_bytes:
        raise limits.exceeded("tuple_bytes", f"the tuple has {size:,} bytes")


def _store(spool: IO[bytes], total: int, space: Space, output: Output) -> None:
    stored = 0
    try:
        with output.progress("storing", total) as advance:
            while stored < total:
                added = space.out_many(pickle.load(spool))
                stored += added
                advance(added)
    except (LindaError, KeyboardInterrupt):
        output.complain("warning", f"the import stopped after at least {stored:,} of {total:,} tuples")
        raise
