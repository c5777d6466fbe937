"""One plain HTTP request, played to the engine as a client that connects, asks one thing and leaves.

With an idempotency key the client has a fixed id and never says goodbye, so the engine's usual memory of outcomes
makes a repeat safe. A client that has claimed a tuple stays too, and returns to end its claim.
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
SEQUELS = ("commit", "abort", "check")
"""The requests that may follow a claim, whose ids come after its own in this order."""
UNKEYED = "http:"  # with 32 hex digits, the client that stands for a request without an Idempotency-Key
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

    async def call(self, id: int, op: str, args: dict[str, Any], deadline: float | None = None) -> Any:
        """Make a request, as often as the engine asks for it, and return its result."""
        while True:
            self.send(id, op, args)
            status, body = await self.reply()
            if status == protocol.DONE:
                return body
            if deadline is not None:
                args = args | {"timeout": max(deadline - self._hub.now(), 0)}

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
async def connected(request: web.Request) -> AsyncIterator[LocalTransport]:
    """A client that stays for the length of a block, and leaves nothing behind."""
    transport = LocalTransport(request)
    try:
        await transport.greet(secrets.token_hex(16), grace=0, keep=0)
        watch_host(request)
        yield transport
    except Disconnected:
        raise Unavailable(OUT_OF_SERVICE) from None
    finally:
        transport.tell("bye")
        transport.close()


@asynccontextmanager
async def subscribed(request: web.Request, args: dict[str, Any]) -> AsyncIterator[tuple[LocalTransport, Any]]:
    """Like `connected`, with one subscription. Yields its transport and the engine's answer."""
    async with connected(request) as transport:
        transport.send(FIRST_FREE_ID, "subscribe", args)
        yield transport, (await transport.reply())[1]


class LocalSession:
    """The client that stands for one HTTP request."""

    def __init__(self, request: web.Request, identity: Identity | None = None) -> None:
        self._hub, self._request = request.app[HUB], request
        self._repeatable = identity is not None
        self.client, self.id = identity or (UNKEYED + secrets.token_hex(16), FIRST_FREE_ID)

    async def ask(self, op: str, args: dict[str, Any]) -> Any:
        """Make a request and return its result. It is made again if the hub reloads its engine meanwhile."""
        deadline = self._hub.now() + args["timeout"] if _is_time(args.get("timeout")) else None
        for _ in range(_TRIES):
            engine, transport, result = self._hub.engine, LocalTransport(self._request), None
            try:
                self._check((await transport.greet(self.client, keep=_KEY_LIFE))["outcomes"])
                result = await transport.call(self.id, op, args, deadline)
                return result
            except Disconnected:
                if self._hub.stopping:
                    break
                if self._hub.serving and self._hub.engine is engine:
                    self._superseded()
                await asyncio.sleep(_PAUSE)
            except asyncio.CancelledError:
                if not self._repeatable:
                    transport.tell("cancel", call=self.id)
                raise
            finally:
                if self._leaves(result):
                    transport.tell("bye")
                transport.close()
        raise Unavailable(OUT_OF_SERVICE)

    def _check(self, outcomes: list[int]) -> None:
        if not all(0 <= id - self.id <= len(SEQUELS) for id in outcomes):
            raise InvalidRequest("this Idempotency-Key was used for a different request")

    def _superseded(self) -> None:
        raise Unavailable("a later request with the same Idempotency-Key has taken over") from None

    def _leaves(self, result: Any) -> bool:
        return not self._repeatable


class ClaimingSession(LocalSession):
    """The client of a request for a claim. It stays if it has got one."""

    def _leaves(self, result: Any) -> bool:
        return not (result or self._repeatable)


class ReturningSession(LocalSession):
    """The client of a claim, back for one of the `SEQUELS`. With `is_last`, it leaves once that is done."""

    def __init__(self, request: web.Request, identity: Identity, is_last: bool) -> None:
        super().__init__(request, identity)
        self._is_last = is_last

    def _check(self, outcomes: list[int]) -> None:
        """Its claim's outcome is there, and perhaps that of another sequel."""

    def _superseded(self) -> None:
        """A renewal has crossed this request, which is safe to make again."""

    def _leaves(self, result: Any) -> bool:
        return self._is_last and bool(result)


def _is_time(timeout: Any) -> bool:
    return type(timeout) in (int, float) and 0 <= timeout < 1e12
