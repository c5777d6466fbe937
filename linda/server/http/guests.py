"""Connections that have not yet made a request with a right to: they get little time, and there may be only so many."""

import asyncio
from time import monotonic

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.limits import Limits
from linda.server.context import GRANT

_SWEEP = 0.5


class Guests:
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
