"""One plain HTTP request, played to the engine as a client that connects, asks one thing and leaves.

With an idempotency key the client has a fixed id and never says goodbye, so the engine's usual memory of outcomes
makes a repeat safe.
"""

import asyncio
import secrets
from typing import Any, NamedTuple

from linda.errors import InvalidRequest, Unavailable, error_from
from linda.server.hub import Hub
from linda.wire import protocol

_KEY_LIFE = 3600.0
_HELLO, _LAST = 1, 2  # request ids
FIRST_FREE_ID = 3
_TRIES = 40
_PAUSE = 0.05


class Identity(NamedTuple):
    """Makes a request repeatable: a client's id from the key, and a request's id from what is asked."""

    client: str
    request: int


class _Cut(Exception):
    pass


class Visit:
    def __init__(self, hub: Hub, name: str, identity: Identity | None = None) -> None:
        self._hub, self._name = hub, name
        self._repeatable = identity is not None
        self._client, self._id = identity or (secrets.token_hex(16), FIRST_FREE_ID)
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._frames = 0

    def deliver(self, replies: list[Any]) -> None:
        for reply in replies:
            self._inbox.put_nowait(reply)

    def hang_up(self) -> None:
        self._inbox.put_nowait(None)

    async def ask(self, op: str, args: dict[str, Any], size: int = 0) -> Any:
        """The link is cut when the hub reloads its engine, and then the request is made again."""
        deadline = self._hub.now() + args["timeout"] if _is_time(args.get("timeout")) else None
        for _ in range(_TRIES):
            engine = self._hub.engine
            self._link, self._frames, self._inbox = self._hub.connect(self), 0, asyncio.Queue()
            try:
                return await self._converse(op, args, size, deadline)
            except _Cut:
                if self._hub.serving and self._hub.engine is engine:
                    raise Unavailable("a later request with the same Idempotency-Key has taken over") from None
                await asyncio.sleep(_PAUSE)
            except asyncio.CancelledError:
                if not self._repeatable:
                    self._send(_LAST, "cancel", {"call": self._id})
                raise
            finally:
                if not self._repeatable:
                    self._send(_LAST, "bye", {})
                self._hub.disconnect(self._link)
        raise Unavailable("the server is stopping, or cannot use its store")

    async def _converse(self, op: str, args: dict[str, Any], size: int, deadline: float | None) -> Any:
        hello = {"client": self._client, "protocol": protocol.VERSION, "name": self._name, "keep": _KEY_LIFE}
        self._send(_HELLO, "hello", hello)
        _, welcome = await self._reply()
        if set(welcome["outcomes"]) - {self._id}:
            raise InvalidRequest("this Idempotency-Key was used for a different request")
        while True:
            self._send(self._id, op, args, size)
            status, body = await self._reply()
            if status == protocol.DONE:
                return body
            if deadline is not None:
                args = args | {"timeout": max(deadline - self._hub.now(), 0)}

    def _send(self, id: int, op: str, args: dict[str, Any], size: int = 0) -> None:
        self._frames += 1
        self._hub.submit(self._link, [self._frames, [], [id, op, args]], size)

    async def _reply(self) -> tuple[int, Any]:
        while (reply := await self._inbox.get()) is not None:
            _, status, body = reply
            if status == protocol.FAILED:
                raise error_from(*body)
            if status != protocol.NOTE:
                return status, body
        raise _Cut


def _is_time(timeout: Any) -> bool:
    return type(timeout) in (int, float) and 0 <= timeout < 1e12
