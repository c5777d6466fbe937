"""What statements act on: the connection, space, transaction and variables, and how the run has gone so far."""

from enum import IntEnum
from typing import NoReturn

from linda.limits import UNLIMITED
from linda.match.template.classes import expanded, parse_class
from linda.match.template.form import Form
from linda_client import Client, Space, Transaction, connect
from linda_shell.grammar import InvalidStatement
from linda_shell.output import Output
from linda_shell.variables import Variables

DEAD = ".dead"


class Status(IntEnum):
    OK = 0
    NO_MATCH = 1
    ERROR = 2


class Finished(Exception):
    """`exit` was run."""


class Context:
    def __init__(self, url: str | None, space_name: str, output: Output, token: str | None = None) -> None:
        self.space_name = space_name
        self.output = output
        self.variables = Variables()
        self.status = Status.OK
        self._url, self._token = url, token
        self._client: Client | None = None
        self._transaction: Transaction | None = None
        self.line = 0  # of the step that is running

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
    def dead_space(self) -> Space:
        """This space's dead space; or this space, if it is one."""
        return self.client.space(self.space_name.removesuffix(DEAD) + DEAD)

    def space_for(self, what: str, name: str | None = None) -> Space:
        """This space or another, for something that no transaction could cover."""
        if self.in_transaction:
            raise InvalidStatement(f"{what} cannot be part of a transaction; commit or abort it first")
        return self.client.space(self.space_name if name is None else name)

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    def formals(self, form: Form, space_name: str | None = None) -> tuple[str, ...]:
        """The names that a template binds, here or in another space. In `Seen(...)` its class supplies them."""
        if form.open:
            space = self.space if space_name is None else self.client.space(space_name)
            classes = [parse_class(text, UNLIMITED) for text in space.advertised()]
            form = expanded(form, {declared.label: declared for declared in classes})
        return form.names

    def found_nothing(self, note: str = "no match") -> None:
        self.status = Status.NO_MATCH
        self.output.note(note)

    def use(self, name: str) -> None:
        self.client.space(name)  # refuses a bad name
        self.space_name = name

    def begin(self) -> None:
        if self.in_transaction:
            raise InvalidStatement("a transaction is already open; commit or abort it first")
        self._transaction = self.client.transaction()

    def end_transaction(self) -> Transaction:
        """Hand over the open transaction. The shell is out of it whether or not its end succeeds."""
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
