"""The bounds on what a client can send, or make the server keep. Each is an option of `linda serve`."""

from typing import NamedTuple

from linda.errors import LimitExceeded

KIB = 1024
MIB = 1024 * KIB


class Limits(NamedTuple):
    tuple_bytes: int = 16 * MIB
    request_bytes: int = 64 * MIB
    fields: int = 1024
    nesting: int = 64  # codecs and matching recurse; this keeps them far from the interpreter's limit
    digits: int = 4000  # arithmetic is quadratic in this, and Python prints no int past 4,300
    text_bytes: int = 16 * KIB
    spaces: int = 100_000
    clients: int = 100_000
    guests: int = 1000
    idle_seconds: int = 10
    calls: int = 100_000
    transactions: int = 10_000
    transaction_tuples: int = 1_000_000
    once_keys: int = 50_000_000
    subscriptions: int = 100_000
    buffer: int = 1_000_000
    buffer_bytes: int = 128 * MIB
    remembered: int = 1_000_000
    classes: int = 10_000
    indexes: int = 64  # every write pays for each index on its label

    def exceeded(self, name: str, what: str) -> LimitExceeded:
        """The error for `what`, a phrase such as "a tuple has 2,000 fields", being past the limit `name`."""
        return LimitExceeded(f"{what}, but the limit {option(name)} is {getattr(self, name):,}")


MEANINGS = {
    "tuple_bytes": "Size of one tuple, in CBOR.",
    "request_bytes": "Size of one request.",
    "fields": "Fields of a tuple or template.",
    "nesting": "Depth of containers within a field.",
    "digits": "Digits of a number, and size of its exponent.",
    "text_bytes": "Size of a template's or guard's text.",
    "spaces": "Spaces on the server.",
    "clients": "Clients that are connected at once.",
    "guests": "Connections that have not yet made an authorised request; the oldest are dropped.",
    "idle_seconds": "Time for such a request or a hello to arrive, and for each 64 KiB of a body.",
    "calls": "Requests of one client that wait, or whose outcome it has not acknowledged.",
    "transactions": "Open transactions of one client.",
    "transaction_tuples": "Tuples that one transaction holds and writes.",
    "once_keys": "Remembered `once` keys of one space.",
    "subscriptions": "Subscriptions of one client, and durable ones on the server.",
    "buffer": "The `buffer` of a subscription.",
    "buffer_bytes": "Events that one client has not yet received; further ones are missed.",
    "remembered": "Events that one subscription remembers, for a pattern, aggregates, `prev` and `last`.",
    "classes": "Event classes advertised in one space.",
    "indexes": "Indexes of one space; the least recently used makes way.",
}
DEFAULT_LIMITS = Limits()
CEILINGS = Limits(*[2**62] * len(Limits._fields))._replace(nesting=128, digits=4300)
"""The most that each limit can be set to."""
UNLIMITED = CEILINGS._replace(nesting=CEILINGS.nesting + 8)
"""For reading what a server has accepted before, under whatever limits."""


def option(name: str) -> str:
    """The command-line option that sets a limit."""
    return "--max-" + name.replace("_", "-")
