"""One plain HTTP request, played to the engine as a client that connects, asks one thing and leaves.

With an idempotency key the client has a fixed id and never says goodbye, so the engine's usual memory of outcomes
makes a repeat safe.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import Any, NamedTuple

from aiohttp import web
from yarl import URL

from linda.errors import InvalidRequest, Unavailable, error_from
from linda.server.context import GRANT, HUB, Logged
from linda.server.transports.keepalive import watch_host
from linda.wire import cbor, protocol

_KEY_LIFE = 3600.0
_HELLO, _ASIDE = 1, 2  # request ids
FIRST_FREE_ID = 3
_TRIES = 40
_PAUSE = 0.05
OUT_OF_SERVICE = "the server is stopping, or cannot use its store"


class Identity(NamedTuple):
    """Makes a request repeatable: a client's id from the key, and a request's id from what is asked."""

    client: str
    request: int


class Disconnected(Exception):
    """The hub has hung up."""


class LocalTransport:
    """A connection to the hub from inside the server."""

    def __init__(self, request: web.Request) -> None:
        self._hub, self._address = request.app[HUB], request.remote or ""
        self._path = request.raw_path
        self._inbox: asyncio.Queue[Any] = asyncio.Queue()
        self._frames = count(1)
        self._connection = self._hub.connect(self, request[GRANT], self._address)

    def deliver(self, replies: list[Any]) -> None:
        for reply in replies:
            self._inbox.put_nowait(reply)

    def hang_up(self) -> None:
        self._inbox.put_nowait(None)

    async def greet(self, client: str, **terms: float) -> Any:
        name = f"http:{self._address}"
        self.send(_HELLO, "hello", {"client": client, "protocol": protocol.VERSION, "name": name, **terms})
        return (await self.reply())[1]

    def send(self, id: int, op: str, args: dict[str, Any]) -> None:
        self._hub.receive(self._connection, cbor.dumps([next(self._frames), [], [id, op, args]]))

    def tell(self, op: str, **args: Any) -> None:
        """Make a request whose outcome is not remembered, and whose result is of no interest."""
        self.send(_ASIDE, op, args)

    async def reply(self) -> tuple[int, Any]:
        while (reply := await self._inbox.get()) is not None:
            id, status, body = reply
            if status == protocol.FAILED:
                raise error_from(*body) from Logged()
            if status == protocol.MOVED and id != _ASIDE:
                raise web.HTTPTemporaryRedirect(URL(body + self._path, encoded=True))
            if status not in (protocol.NOTE, protocol.ROSTER) and id != _ASIDE:
                return status, body
        raise Disconnected

    def close(self) -> None:
        self._hub.disconnect(self._connection)


@asynccontextmanager
async def subscribed(request: web.Request, args: dict[str, Any]) -> AsyncIterator[tuple[LocalTransport, Any]]:
    """A client with one subscription, which leaves nothing behind. Yields its transport and the engine's answer."""
    transport = LocalTransport(request)
    try:
        await transport.greet(secrets.token_hex(16), grace=0, keep=0)
        transport.send(FIRST_FREE_ID, "subscribe", args)
        _, answer = await transport.reply()
        watch_host(request)
        yield transport, answer
    except Disconnected:
        raise Unavailable(OUT_OF_SERVICE) from None
    finally:
        transport.tell("bye")
        transport.close()


class LocalSession:
    """The client that stands for one HTTP request."""

    def __init__(self, request: web.Request, identity: Identity | None = None) -> None:
        self._hub, self._request = request.app[HUB], request
        self._repeatable = identity is not None
        self._client, self._id = identity or (secrets.token_hex(16), FIRST_FREE_ID)

    async def ask(self, op: str, args: dict[str, Any]) -> Any:
        """The connection is cut when the hub reloads its engine, and then the request is made again."""
        deadline = self._hub.now() + args["timeout"] if _is_time(args.get("timeout")) else None
        for _ in range(_TRIES):
            engine, transport = self._hub.engine, LocalTransport(self._request)
            try:
                return await self._converse(transport, op, args, deadline)
            except Disconnected:
                if self._hub.stopping:
                    break
                if self._hub.serving and self._hub.engine is engine:
                    raise Unavailable("a later request with the same Idempotency-Key has taken over") from None
                await asyncio.sleep(_PAUSE)
            except asyncio.CancelledError:
                if not self._repeatable:
                    transport.tell("cancel", call=self._id)
                raise
            finally:
                if not self._repeatable:
                    transport.tell("bye")
                transport.close()
        raise Unavailable(OUT_OF_SERVICE)

    async def _converse(self, transport: LocalTransport, op: str, args: dict[str, Any], deadline: float | None) -> Any:
        welcome = await transport.greet(self._client, keep=_KEY_LIFE)
        if set(welcome["outcomes"]) - {self._id}:
            raise InvalidRequest("this Idempotency-Key was used for a different request")
        while True:
            transport.send(self._id, op, args)
            status, body = await transport.reply()
            if status == protocol.DONE:
                return body
            if deadline is not None:
                args = args | {"timeout": max(deadline - self._hub.now(), 0)}


def _is_time(timeout: Any) -> bool:
    return type(timeout) in (int, float) and 0 <= timeout < 1e12
