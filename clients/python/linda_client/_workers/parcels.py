"""Data of any size, as an executor and its evaluators pass it to each other.

A *parcel* is the bytes themselves, or else `[name, count, digest]` of pieces in the server. Each piece is the result of
an ephemeral eval, so no template matches it, nobody can take or change it, and it goes with the executor's client.
"""

import os
from hashlib import sha256
from typing import Any, TypeAlias

from linda.errors import EvalError, InvalidValue
from linda.limits import MIB, UNLIMITED, Limits
from linda.wire import cbor
from linda_client._io.connection import Connection, Steps, one_request
from linda_client._protocol.arguments import FOR_EVER

Parcel: TypeAlias = bytes | list[Any]

EPHEMERAL = {"bare": True, "ephemeral": True, "keep_for": FOR_EVER}
"""The arguments of an eval that is kept until its client lets go of it."""


def store(connection: Connection, space: str, data: bytes, *, inline: bool = True, beside: str | None = None) -> Parcel:
    """Make a parcel. Its pieces belong to this client, or to that of the eval `beside`."""
    limits = connection.session.limits
    size = min(MIB, limits.tuple_bytes // 2, limits.request_bytes // 2)
    if inline and len(data) <= size:
        return data
    name, starts = os.urandom(12).hex(), range(0, len(data), size)

    def write() -> Steps[None]:
        for number, start in enumerate(starts):
            active = [(0, None, ["piece", {"piece": data[start : start + size]}])]
            piece = {"space": space, "id": f"{name}-{number}", "tuple": ["a piece"], "active": active}
            try:
                yield "eval", piece | EPHEMERAL | {"beside": beside, "function": "a piece of an executor's data"}
            except BaseException:
                discard(connection, space, [name, number + 1])
                raise

    connection.run(write())
    return [name, len(starts), sha256(data).digest()]


def fetch(connection: Connection, space: str, parcel: Parcel) -> bytes:
    """The data of a parcel. Raises `EvalError` if a piece is gone, and `InvalidValue` if one is not what was stored."""
    if isinstance(parcel, bytes):
        return parcel
    name, count, digest = parcel
    pieces = []
    for number in range(count):
        ends = ask(connection, "eval_ends", space=space, ids=[f"{name}-{number}"], timeout=0)
        if not ends or "row" not in ends[0]:
            raise EvalError("an executor's data is gone from the server: the executor has closed, or drop() was called")
        pieces.append(cbor.unpack(ends[0]["row"][1][0], UNLIMITED))
    if any(type(piece) is not bytes for piece in pieces) or sha256(data := b"".join(pieces)).digest() != digest:
        raise InvalidValue("an executor's data is not what was stored, so it was not read")
    return data


def is_kept(connection: Connection, space: str, name: str) -> bool:
    """Whether the server still has the pieces with this name."""
    try:
        return bool(ask(connection, "eval_state", space=space, id=f"{name}-0"))
    except EvalError:
        return False


def discard(connection: Connection, space: str, parcel: Parcel) -> None:
    """Have the server drop a parcel's pieces, if they are this client's. A finalizer may call this."""
    if not (isinstance(parcel, bytes) or connection.closed):
        for number in range(parcel[1]):
            connection.post("eval_cancel", {"space": space, "id": f"{parcel[0]}-{number}"})


def seal(owner: str, id: str, parcel: Parcel) -> bytes:
    """Proof that an evaluator which knows `owner` gave this parcel as the result of the eval `id`."""
    import hmac

    return hmac.digest(owner.encode(), cbor.dumps([id, parcel]), "sha256")


def of_any_size(limits: Limits) -> Limits:
    """The limits on a value that travels in a parcel."""
    return limits._replace(tuple_bytes=UNLIMITED.tuple_bytes, request_bytes=UNLIMITED.request_bytes)


def ask(connection: Connection, op: str, **args: Any) -> Any:
    """Make one request, on a connection that blocks."""
    return connection.run(one_request(op, args))
