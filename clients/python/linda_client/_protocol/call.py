"""One request of the client's, and how far it has got."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any

from linda.errors import LimitExceeded, LindaError, StoreError
from linda.wire.operations import OPERATIONS

if TYPE_CHECKING:
    from linda_client._protocol.session import ClientSession


class Call:
    via: "ClientSession"  # these three, once it is submitted
    started: float
    encoded: bytes
    undoes = 0  # an abandoned call, whose outcome can be forgotten once this one is done
    follows: "Call | None" = None  # the `begin` of its transaction

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        self.op, self.args, self.facts = op, args, OPERATIONS[op]
        self.id = 0
        self.deadline = inf
        self.sent_on = 0  # the number of the last connection that carried it
        self.done = False
        self.result: Any = None
        self.error: LindaError | None = None
        self.wake: Callable[[Call], None] | None = None

    @property
    def cause(self) -> LindaError:
        """Why it failed. If its transaction could not begin, that says more than its own error."""
        assert self.error is not None
        return (self.follows and self.follows.error) or self.error

    @property
    def may_wait(self) -> bool:
        return self.facts.waits and self.args.get("timeout") != 0

    @property
    def place(self) -> str:
        """The space whose node it must go to, if any."""
        return self.args.get("at") or self.args.get("space") or ""

    def beside(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a request that must go wherever this one does."""
        return args | {"at": self.place} if self.place else args

    def end(self, result: Any, error: LindaError | None = None) -> None:
        if not self.done:
            self.result, self.error, self.done = result, error, True
            if self.wake is not None:
                self.wake(self)

    @property
    def is_revocable(self) -> bool:
        return self.facts.revocable and bool(self.result)

    @property
    def needs_undoing(self) -> bool:
        """Whether, being done, it has taken something, or has failed to end its transaction."""
        if self.op == "finish" and isinstance(self.error, LimitExceeded | StoreError):
            return False  # the evaluator finishes again, to report that or to retry
        return self.is_revocable or (self.error is not None and self.op in ("abort", "commit", "finish"))

    def undoing(self) -> "Call | None":
        """What to send when its caller has left, if anything."""
        if self.op in ("abort", "commit"):  # whatever became of it, the transaction must not stay open
            return Call("abort", self.args)
        if self.op == "finish":
            return Call("abort", self.beside({"tx": self.args["tx"]}))
        if self.op == "update":  # this end already judges events by it, so the server must come to agree
            return Call("update", self.args)
        return Call("cancel", self.beside({"call": self.id})) if self.sent_on else None
