"""What a statement is made of, and what a parsed script is made of."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from linda_client import LindaError
from linda_shell.tokens import Phrase
from linda_shell.variables import Variables

TYPES = (
    *("int", "float", "str", "bytes", "bool", "list", "tuple", "dict", "set", "frozenset"),
    *("Decimal", "UUID", "date", "datetime", "timedelta", "ndarray"),
)


class InvalidStatement(LindaError):
    """The shell cannot read a statement, or cannot do it as things stand."""

    code = "invalid_statement"


class Operand(NamedTuple):
    """What follows a statement's or a clause's word."""

    placeholder: str
    noun: str
    read: Callable[[Variables, Phrase], Any]
    choices: tuple[str, ...] = ()
    links: tuple[str, ...] = ()  # words that go on with it, as an operator would


class Clause(NamedTuple):
    """An option after the operand. It has the name of the Python client's argument."""

    name: str
    operand: Operand
    summary: str
    yields_to_label: bool = False  # where a template may stand, `name (…)` is one, even with the space

    @property
    def usage(self) -> str:
        return f"{self.name} {self.operand.placeholder}"


class Statement(NamedTuple):
    name: str
    operand: Operand | None
    optional: bool
    clauses: Mapping[str, Clause]
    has_file: bool  # a file's name comes before the operand
    has_block: bool
    summary: str
    example: str

    @property
    def usage(self) -> str:
        """How the statement is written, without its clauses."""
        words = [self.name, "FILE"] if self.has_file else [self.name]
        if self.operand:
            words.append(f"[{self.operand.placeholder}]" if self.optional else self.operand.placeholder)
        if self.has_block:
            words.append("{ ... }")
        return " ".join(words)


class Command(NamedTuple):
    """One use of a statement. A file or an operand that was left out is an empty phrase."""

    line: int
    statement: Statement
    file: Phrase
    operand: Phrase
    clauses: Mapping[str, Phrase]
    block: Sequence["Step"]


class Assignment(NamedTuple):
    line: int
    name: str
    value: Phrase


class Declaration(NamedTuple):
    line: int
    name: str
    type: Phrase


Step = Command | Assignment | Declaration
