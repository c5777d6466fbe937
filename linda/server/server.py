"""A server's life: open the store, listen, and stop in stages."""

import errno
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import NamedTuple

from aiohttp import web

from linda.errors import Unavailable
from linda.limits import DEFAULT_LIMITS, Limits
from linda.server import groups
from linda.server.events import serve_events
from linda.server.http import HUB, problems
from linda.server.hub import Hub
from linda.server.rest import serve_action
from linda.server.tunnel import TUNNELS, serve_tunnel
from linda.server.visit import OUT_OF_SERVICE
from linda.server.websocket import serve_websocket
from linda.store import open_store
from linda.wire import protocol


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = protocol.DEFAULT_PORT
    store: str = "memory"
    limits: Limits = DEFAULT_LIMITS
    max_memory: int | None = None


class Running(NamedTuple):
    url: str
    hub: Hub


@asynccontextmanager
async def serving(options: Options) -> AsyncIterator[Running]:
    async with AsyncExitStack() as stages:
        store = await open_store(options.store)
        stages.push_async_callback(store.close)
        hub = Hub(store, options.limits, options.max_memory)
        await hub.start()
        runner = web.AppRunner(_application(hub), handler_cancellation=True, access_log=None, shutdown_timeout=0.25)
        await runner.setup()
        stages.push_async_callback(runner.cleanup)
        stages.push_async_callback(hub.stop)
        yield Running(await _listen(runner, options), hub)


def _application(hub: Hub) -> web.Application:
    app = web.Application(middlewares=[problems], client_max_size=hub.limits.request_bytes)
    app[HUB], app[TUNNELS] = hub, {}
    app.router.add_get(protocol.PATH, serve_websocket)
    app.router.add_post(protocol.TUNNEL_PATH + r"/{tunnel:\w{16,64}}/{number:[0-9]{1,18}}", serve_tunnel)
    app.router.add_post("/v1/spaces/{space}/{action}", serve_action)
    app.router.add_get("/v1/groups", groups.list_groups)
    app.router.add_post("/v1/groups", groups.merge_groups)
    app.router.add_post("/v1/groups/split", groups.split_group)
    app.router.add_get("/v1/spaces/{space}/events", serve_events, allow_head=False)
    app.router.add_get("/healthz", _health)
    return app


async def _health(request: web.Request) -> web.Response:
    if not request.app[HUB].serving:
        raise Unavailable(OUT_OF_SERVICE)
    return web.json_response({"status": "ok"})


async def _listen(runner: web.AppRunner, options: Options) -> str:
    host = f"[{options.host}]" if ":" in options.host else options.host
    try:
        await web.TCPSite(runner, options.host, options.port, backlog=4096).start()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            cause = "the port is already in use; stop what is there, or choose another with --port"
        else:
            cause = os.strerror(number) if number > 0 else str(error)
        raise Unavailable(f"cannot listen on {host}:{options.port}: {cause}") from None
    return f"http://{host}:{runner.addresses[0][1]}"
