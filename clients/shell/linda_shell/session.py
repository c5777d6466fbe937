"""One run of the shell: its connection, space, transaction and variables, and how it has gone so far."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NoReturn

from linda_client import Client, LindaError, Space, Timeout, Transaction, connect
from linda_shell.grammar import Assignment, Command, Declaration, InvalidStatement, Step
from linda_shell.output import Output
from linda_shell.parsing import Misread, parse
from linda_shell.source import Passage
from linda_shell.variables import Variables


class Status(IntEnum):
    OK = 0
    NO_MATCH = 1
    ERROR = 2


class Finished(Exception):
    """`exit` was run."""


class Session:
    def __init__(self, url: str | None, space_name: str, output: Output, token: str | None = None) -> None:
        self.space_name = space_name
        self.output = output
        self.variables = Variables()
        self.status = Status.OK
        self._url, self._token = url, token
        self._client: Client | None = None
        self._transaction: Transaction | None = None
        self._line = 0

    @property
    def client(self) -> Client:
        """Connects on first use, so that `help` needs no server."""
        if self._client is None:
            self._client = connect(self._url, token=self._token)
        return self._client

    @property
    def space(self) -> Space:
        return (self._transaction or self.client).space(self.space_name)

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    def execute(self, passage: Passage, script: str | None = None) -> bool:
        """Parse a passage and run it. If a timeout or an error stops it, say so and return False."""
        try:
            self.run(parse(passage))
        except LindaError as error:
            line = error.line if isinstance(error, Misread) else self._line
            self.fail(error, f"{script}:{line}" if script else None)
            return False
        return True

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self._line = step.line
            match step:
                case Command():
                    step.statement.run(self, step)
                case Assignment():
                    self.variables.assign(step.name, step.value)
                case Declaration():
                    self.variables.declare(step.name, step.type)

    def fail(self, error: LindaError, place: str | None) -> None:
        heading, self.status = ("timeout", Status.NO_MATCH) if isinstance(error, Timeout) else ("error", Status.ERROR)
        self.output.complain(f"{place}: {heading}" if place else heading, str(error))

    def found_nothing(self) -> None:
        self.status = Status.NO_MATCH
        self.output.note("no match")

    def use(self, name: str) -> None:
        self.client.space(name)  # refuses a bad name
        self.space_name = name

    def begin(self) -> None:
        if self.in_transaction:
            raise InvalidStatement("a transaction is already open; commit or abort it first")
        self._transaction = self.client.transaction()

    def end_transaction(self) -> Transaction:
        """Hand over the open transaction. The session is out of it whether or not its end succeeds."""
        if self._transaction is None:
            raise InvalidStatement("no transaction is open; begin starts one")
        transaction, self._transaction = self._transaction, None
        return transaction

    def finish(self) -> NoReturn:
        raise Finished

    def close(self) -> None:
        """Disconnect, which aborts an open transaction."""
        if self._client is not None:
            self._client.close()
