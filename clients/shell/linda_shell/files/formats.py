"""Which format a file has, and how to speak of what is wrong with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from linda_shell.grammar import InvalidStatement

SEPARATORS = {".csv": ",", ".tsv": "\t"}
_JSON_LINES = (".jsonl", ".ndjson")


class BadLine(InvalidStatement):
    def __init__(self, number: int, message: object) -> None:
        super().__init__(f"line {number}: {message}")


def is_sheet(path: Path) -> bool:
    """Whether the file is CSV, and not JSON Lines."""
    if path.suffix.lower() not in (*SEPARATORS, *_JSON_LINES):
        raise InvalidStatement("the name must end in .jsonl, .ndjson, .csv or .tsv; put quotes round one with spaces")
    return path.suffix.lower() in SEPARATORS


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Name the file in its errors. The system's become the statement's, so that they do not end the prompt."""
    try:
        if "\0" in str(path):
            raise InvalidStatement("a file's name cannot hold a null character")
        yield
    except OSError as error:
        raise InvalidStatement(f"{path}: {error.strerror or error}") from None
    except InvalidStatement as error:
        raise InvalidStatement(f"{path}: {error}") from None
