"""One request of the client's, and how far it has got."""

from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING, Any

from linda.errors import LindaError
from linda.wire import cbor, protocol

if TYPE_CHECKING:
    from linda_client._protocol import Protocol

_WAITING = frozenset({"take", "read", "claim", "wait_empty", "eval_result", "answer", "listen"})


class Sealed(dict[str, Any]):
    """The arguments of a search that is made over and over, which each end then encodes or reads only once."""

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        super().__init__(args)
        sealed = cbor.dumps(args)
        self.encoded = cbor.dumps(op) + (cbor.dumps(sealed) if len(sealed) <= protocol.LONGEST_SEALED else sealed)


class Call:
    """One request. The class holds what is true of a new one, since a client makes thousands a second."""

    via: "Protocol"  # once it is submitted
    id = 0
    started = 0.0
    deadline = inf
    encoded = b""
    sent_on = 0  # the number of the last connection that carried it
    undoes = 0  # an abandoned call, whose outcome can be forgotten once this one is done
    done = False
    result: Any = None
    error: LindaError | None = None
    wake: Callable[["Call"], None] | None = None
    follows: "Call | None" = None  # the `begin` of its transaction

    def __init__(self, op: str, args: dict[str, Any]) -> None:
        self.op, self.args = op, args

    @property
    def cause(self) -> LindaError:
        """Why it failed. If its transaction could not begin, that says more than its own error."""
        assert self.error is not None
        return (self.follows and self.follows.error) or self.error

    @property
    def may_wait(self) -> bool:
        return self.op in _WAITING and self.args.get("timeout") != 0

    @property
    def place(self) -> str:
        """The space whose node it must go to, if any."""
        return self.args.get("at") or self.args.get("space") or ""

    def beside(self, args: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a request that must go wherever this one does."""
        return args | {"at": self.place} if self.place else args
