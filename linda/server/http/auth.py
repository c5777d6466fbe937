"""Who may come in, and with what rights; and how long a connection may stay without showing any."""

import asyncio
import ipaddress
from base64 import urlsafe_b64decode
from collections.abc import Collection
from contextlib import suppress
from time import monotonic
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.engine.state.access import EVERY_SPACE, OPEN, Grant
from linda.errors import InvalidRequest, StoreError, Unauthorized
from linda.limits import Limits
from linda.server.context import GRANT, problem
from linda.server.hub import Hub
from linda.store.tokens import digest_of
from linda.wire import protocol
from linda.wire.rights import Right

_POLL = 0.5  # seconds between looks at the store's tokens
_RECHECK = 0.02  # and between those that an unknown token may cause
_PUBLIC = ("/", "/healthz", "/v1/openapi.json")
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Authorization, Content-Type, Idempotency-Key, Last-Event-ID",
    "Access-Control-Max-Age": "600",
}


def is_public(path: str) -> bool:
    return path in _PUBLIC or path.startswith("/assets/")


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host.lower().removesuffix(".") == "localhost"


def origin_of(url: str) -> str:
    """As a browser would send it."""
    with suppress(ValueError):
        parts = urlsplit(url.strip().lower())
        if parts.scheme in ("http", "https") and parts.hostname and "*" not in url and parts.path in ("", "/"):
            usual = 443 if parts.scheme == "https" else 80
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{usual}')}"
    raise InvalidRequest(f"{url!r} is not an origin, which looks like https://app.example.com or http://localhost:5173")


class Auth:
    """Checks each request's origin and token, and gives it its rights."""

    def __init__(self, hub: Hub, host: str, token: str | None, insecure: bool, origins: Collection[str]) -> None:
        self._hub = hub
        self._may_be_open = insecure or is_loopback(host)
        self._any_name = insecure
        self._origins = frozenset(map(origin_of, origins))
        self._names = {urlsplit(origin).hostname for origin in self._origins}
        self._given = {digest_of(token): Grant("--token", "", [(EVERY_SPACE, Right.ADMIN)])} if token else {}
        self._grants: dict[str, Grant] = {}
        self._looking = asyncio.Lock()
        self._looked = 0.0
        self.has_tokens = self.is_open = False
        hub.grant_of = self._grant_with

    async def refresh(self) -> None:
        """Read the store's tokens, and end the connections that they no longer admit."""
        async with self._looking:
            self._looked = monotonic()
            stored = await self._hub.store.tokens()
        former = {*self._grants.values(), *([OPEN] if self.is_open else [])}
        for token in stored:  # a client's LINDA_TOKEN, left in the server's environment, must gain no rights by it
            self._given.pop(token.digest, None)
        self._grants = self._given | {
            token.digest: self._grants.get(token.digest)
            or Grant(token.name, f"{token.digest[:16]}:", [(glob, Right[name.upper()]) for glob, name in token.rights])
            for token in stored
            if token.revoked is None
        }
        self.has_tokens = bool(self._given or stored)
        self.is_open = self._may_be_open and not self.has_tokens
        for grant in former - {*self._grants.values(), *([OPEN] if self.is_open else [])}:
            why = "this server now needs a token" if grant is OPEN else f"the token {grant.name!r} was revoked"
            self._hub.expel(grant, Unauthorized(why))

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_POLL)
            with suppress(StoreError):  # the hub reports that, and serves nobody meanwhile
                await self.refresh()

    @web.middleware
    async def admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if self.is_open and (refusal := self._refuse_stranger(request)):
            return refusal
        if request.method == "OPTIONS" and request.headers.get("Origin") in self._origins:
            return web.Response(status=204, headers=_PREFLIGHT)
        if not is_public(request.path):
            secret = _secret_in(request)
            if (grant := await self._grant_for(secret)) is None:
                what = "the token is wrong, or was revoked" if secret else "this server needs a token"
                remedy = "set LINDA_TOKEN to a valid one, or over plain HTTP send it in Authorization: Bearer"
                response = problem(request, 401, Unauthorized.code, f"{what}; {remedy}")
                response.headers["WWW-Authenticate"] = "Bearer"
                return response
            request[GRANT] = grant
        return await handler(request)

    async def share(self, request: web.Request, response: web.StreamResponse) -> None:
        """Let the allowed origins read the response."""
        if self._origins:
            response.headers.add("Vary", "Origin")
            if (origin := request.headers.get("Origin")) in self._origins:
                response.headers["Access-Control-Allow-Origin"] = origin

    def _grant_with(self, prefix: str) -> Grant | None:
        return next((each for each in self._grants.values() if each.prefix == prefix), OPEN if self.is_open else None)

    async def _grant_for(self, secret: str) -> Grant | None:
        """Only hashes are compared, so the time taken says nothing about a token."""
        digest = digest_of(secret) if secret else None
        if digest is not None and digest not in self._grants and not self.is_open:
            await asyncio.sleep(self._looked + _RECHECK - monotonic())
            if self._looked + _RECHECK <= monotonic() + 0.002:
                with suppress(StoreError):
                    await self.refresh()
            async with self._looking:
                pass
        return OPEN if self.is_open else self._grants.get(digest or "")

    def _refuse_stranger(self, request: web.Request) -> web.Response | None:
        host, origin = request.headers.get("Host", "localhost").lower(), request.headers.get("Origin")
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if not (self._any_name or is_loopback(name) or name in self._names):
            detail = f"this server has no token, so it does not answer to the name {name!r:.100}"
            return problem(request, 421, Unauthorized.code, f"{detail}; use 127.0.0.1, a token, or --allow-origin")
        if origin is None:
            foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site") and request.path != "/"
        else:
            foreign = origin not in self._origins and origin != f"{request.scheme}://{host}"
        if foreign:
            detail = f"pages from {origin or 'other sites'!r:.100} may not use this server; see --allow-origin"
            return problem(request, 403, Unauthorized.code, detail)
        return None


def _secret_in(request: web.Request) -> str:
    """A browser cannot set a header on a WebSocket, and a URL would reach logs. So there it is a subprotocol."""
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return secret.strip()
    for offer in request.headers.get("Sec-WebSocket-Protocol", "").split(","):
        if (offer := offer.strip()).startswith(protocol.TOKEN_SUBPROTOCOL):
            with suppress(ValueError):
                return urlsafe_b64decode(offer.removeprefix(protocol.TOKEN_SUBPROTOCOL) + "==").decode()
    return ""


_SWEEP = 0.5


class Guests:
    """Connections that have not yet made an authorised request. They get little time, and their number is limited."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._since: dict[web.RequestHandler, float] = {}
        self._known: set[web.RequestHandler] = set()

    @web.middleware
    async def note(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if GRANT in request:
            self._known.add(request.protocol)
        return await handler(request)

    async def watch(self, server: web.Server) -> None:
        """A newcomer is spared for one sweep, so that a crowd of clients can come back at once."""
        while True:
            await asyncio.sleep(_SWEEP)
            now, connections = monotonic(), server.connections
            self._known.intersection_update(connections)
            self._since = {each: self._since.get(each, now) for each in connections if each not in self._known}
            surplus = len(self._since) - self._limits.guests
            for place, (guest, since) in enumerate(self._since.items()):
                if guest.transport and (now - since >= self._limits.idle_seconds or (place < surplus and since < now)):
                    guest.transport.abort()
