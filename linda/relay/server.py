"""A relay's life: reach its upstream, serve, and watch that the upstream is there and is not the relay itself."""

import asyncio
import socket
import uuid
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from hashlib import sha256
from math import inf
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.errors import InvalidRequest, LindaError, Unauthorized, Unavailable
from linda.relay.links import Relay
from linda.relay.ops import handlers_for, refusal
from linda.relay.upstream import AwaitingConnection, Settings, Upstream, connect, settings_for, token_refused
from linda.server.context import HUB
from linda.server.http.auth import is_loopback
from linda.server.logs import log
from linda.server.server import Options, Running, serving
from linda.wire import protocol

_STORE = "relay"  # a constant id, so that clients do not take a relay's restart for a loss of tuples
_ROUTES = (protocol.PATH, protocol.TUNNEL_PATH + "/{tunnel}/{number}", "/v1/spaces/{space}/events", "/healthz")
_LOOK = 0.25  # seconds between looks at the upstream
_CUT_OFF = 3.0  # seconds of its absence after which subscribers are told, without waiting for its return


@asynccontextmanager
async def relaying(options: Options, url: str, token: str | None) -> AsyncIterator[Running]:
    """Serve as a relay of the server at `url`."""
    most_bytes = min(options.limits.buffer_bytes, options.max_memory or options.limits.buffer_bytes)
    upstream, tasks = Upstream(await _reach(settings_for(url, token), options), most_bytes), set[asyncio.Task[None]]()
    welcome: dict[str, Any] = {"store": _STORE}

    def spawn(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        tasks.add(task := upstream.hub.supervise("linda-relay", work))
        task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: work.close())  # it may have been cancelled before it began
        return task

    @web.middleware
    async def only_events(request: web.Request, handler: Handler) -> web.StreamResponse:
        if (resource := request.match_info.route.resource) is None or resource.canonical not in _ROUTES:
            raise refusal(f"{request.path:.100}", upstream.url)
        return await handler(request)

    def attach(app: web.Application) -> None:
        upstream.hub, engine = app[HUB], app[HUB].engine
        engine.dispatcher.handlers = handlers_for(Relay(engine.state, upstream, spawn))
        engine.dispatcher.welcome = welcome
        app.middlewares.append(only_events)

    try:
        welcome["relays"] = _chain(_name(options.host, options.port), upstream)
        async with serving(options, attach) as running:
            name = _name(options.host, int(running.url.rpartition(":")[2]))
            welcome["relays"] = _chain(name, upstream)
            spawn(_watch(name, upstream, welcome))
            spawn(_log_absences(upstream))
            yield running
    finally:
        for task in tasks:
            task.cancel()
        await upstream.connection.close()


async def _reach(settings: Settings, options: Options) -> AwaitingConnection:
    try:
        return await connect(settings)
    except Unauthorized:
        raise token_refused(settings.url) from None
    except Unavailable as error:
        there = settings._replace(url=settings.addresses[0]).endpoint
        if there.port == options.port and (is_loopback(there.host) or there.host == options.host):
            raise _loop_through(settings.url) from None
        raise Unavailable(f"the relay cannot reach its upstream: {str(error).partition('. Start one')[0]}") from None


async def _watch(name: str, upstream: Upstream, welcome: dict[str, Any]) -> None:
    """Keep the chain of relays up to date, and report a gap once upstream has been away for a while.

    Each node of a cluster is timed apart, since the relay may be cut off from only one.
    """
    loop = asyncio.get_running_loop()
    due: dict[object, float] = {}
    while True:
        welcome["relays"], away = _chain(name, upstream), upstream.away
        due = {node: due.get(node, loop.time() + _CUT_OFF) for node in away}
        for node, spaces in away.items():
            if due[node] < loop.time():
                due[node] = inf
                for space in spaces:
                    upstream.report_gap(space)
        await asyncio.sleep(_LOOK)


async def _log_absences(upstream: Upstream) -> None:
    """Log when upstream goes and returns. It is pinged while away, since only a request reveals a refused token."""
    said = None
    while True:
        await asyncio.sleep(_LOOK)
        news = None
        if not upstream.connection.ready:
            try:
                await asyncio.wait_for(upstream.ask("ping", {}), _CUT_OFF)
            except TimeoutError:
                news = said or f"the upstream {upstream.url} is away"
            except LindaError as error:
                news = str(error)
        if news is None and said is not None:
            log.info("the upstream %s is back", upstream.url)
        elif news != said:
            log.warning("%s", news)
        said = news


def _chain(name: str, upstream: Upstream) -> list[str]:
    """The relays from this one up to the root."""
    if name in upstream.relays:
        raise _loop_through(upstream.url)
    return [name, *upstream.relays]


def _loop_through(url: str) -> InvalidRequest:
    return InvalidRequest(f"a relay cannot be its own upstream, and {url} leads back to it; give a server's address")


def _name(host: str, port: int) -> str:
    """The relay's name in chains. It survives a restart, so that a loop made by restarting a relay is found."""
    place = socket.gethostname(), uuid.getnode(), host, port
    return sha256(repr(place).encode()).hexdigest()[:16]
