"""A server's life: open the store, listen, and stop in stages. It may run on a thread in someone else's process."""

import asyncio
import errno
import os
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from aiohttp import web

from linda.errors import InvalidRequest, Unauthorized, Unavailable
from linda.limits import DEFAULT_LIMITS, Limits
from linda.server.cluster import NODE, advertised, clustered, serve_cluster
from linda.server.context import HUB, problems
from linda.server.http import dashboard
from linda.server.http.auth import Auth, Guests
from linda.server.http.forwarding import forward_browsers
from linda.server.http.mending import list_deadlocks
from linda.server.http.metrics import serve_metrics
from linda.server.http.openapi import serve_openapi
from linda.server.http.rest import list_groups, merge_groups, serve_action, split_group
from linda.server.http.sse import serve_eval_events, serve_events
from linda.server.hub import Hub
from linda.server.transports.local import OUT_OF_SERVICE
from linda.server.transports.tunnel import TUNNELS, serve_tunnel
from linda.server.transports.websocket import serve_websocket
from linda.store import is_shared, open_store
from linda.wire import protocol

_KEEPALIVE = 300.0  # seconds; longer than proxies keep an idle connection, so that it is they who close it


@dataclass(frozen=True)
class Options:
    host: str = "127.0.0.1"
    port: int = protocol.DEFAULT_PORT
    store: str = "memory"
    limits: Limits = DEFAULT_LIMITS
    max_memory: int | None = None
    token: str | None = field(default=None, repr=False)
    insecure: bool = False
    origins: tuple[str, ...] = ()
    advertise: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None


class Running(NamedTuple):
    url: str
    hub: Hub


@asynccontextmanager
async def serving(options: Options, attach: Callable[[web.Application], None] | None = None) -> AsyncIterator[Running]:
    """Serve for the length of a block. `attach` may change the application and its hub before anyone connects."""
    tls = _tls(options)
    async with AsyncExitStack() as stages:
        store = await open_store(options.store)
        stages.push_async_callback(store.close)
        hub = Hub(store, options.limits, options.max_memory, clustered=is_shared(options.store))
        auth, guests = Auth(hub, options.host, options.token, options.insecure, options.origins), Guests(hub.limits)
        await auth.refresh()  # first, since a schedule's first tick needs its token's rights
        await hub.start()
        stages.push_async_callback(hub.stop)
        if not (auth.is_open or auth.has_tokens):
            raise Unauthorized(
                f"on {options.host!r} others can reach this server, and it has no token; "
                "give it one with --token or `linda token create`, or admit everyone with --insecure"
            )
        app = _application(hub, auth, guests)
        if attach is not None:
            attach(app)
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            access_log=None,
            shutdown_timeout=0.25,
            keepalive_timeout=_KEEPALIVE,
        )
        await runner.setup()
        stages.push_async_callback(runner.cleanup)
        stages.push_async_callback(hub.stop)  # before the runner, so that waiting requests get an answer
        assert runner.server is not None
        stages.callback(hub.supervise("linda-auth", auth.watch()).cancel)
        stages.callback(hub.supervise("linda-guests", guests.watch(runner.server)).cancel)
        url = await _listen(runner, options, tls)
        if is_shared(options.store):
            await stages.enter_async_context(clustered(runner.app, advertised(options.advertise, options.host, url)))
        yield Running(url, hub)


def _application(hub: Hub, auth: Auth, guests: Guests) -> web.Application:
    app = web.Application(middlewares=[problems, auth.admit, guests.note, forward_browsers])
    app.on_response_prepare.append(auth.share)
    app[HUB], app[TUNNELS], app[NODE] = hub, {}, []
    app.router.add_get("/v1/cluster", serve_cluster)
    app.router.add_get(protocol.PATH, serve_websocket)
    app.router.add_post(protocol.TUNNEL_PATH + r"/{tunnel:\w{16,64}}/{number:[0-9]{1,18}}", serve_tunnel)
    app.router.add_post("/v1/spaces/{space}/{action}", serve_action)
    app.router.add_get("/v1/deadlocks", list_deadlocks)
    app.router.add_get("/v1/groups", list_groups)
    app.router.add_post("/v1/groups", merge_groups)
    app.router.add_post("/v1/groups/split", split_group)
    app.router.add_get("/v1/spaces/{space}/events", serve_events, allow_head=False)
    app.router.add_get("/v1/spaces/{space}/evals/{id}/events", serve_eval_events, allow_head=False)
    app.router.add_get("/v1/openapi.json", serve_openapi)
    app.router.add_get("/metrics", serve_metrics)
    app.router.add_get("/healthz", _health)
    dashboard.add_routes(app.router)
    return app


async def _health(request: web.Request) -> web.Response:
    if not request.app[HUB].is_answering:
        raise Unavailable(OUT_OF_SERVICE)
    return web.json_response({"status": "ok"})


def _tls(options: Options) -> ssl.SSLContext | None:
    if options.tls_cert is None:
        if options.tls_key is not None:
            raise InvalidRequest("--tls-key goes with --tls-cert")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(options.tls_cert, options.tls_key, password="")
    except OSError as error:
        raise InvalidRequest(
            f"cannot serve TLS with {options.tls_cert}: it must be a certificate in PEM, "
            f"and --tls-key its private key, without a passphrase ({getattr(error, 'reason', None) or error.strerror})"
        ) from None
    return context


async def _listen(runner: web.AppRunner, options: Options, tls: ssl.SSLContext | None) -> str:
    host = f"[{options.host}]" if ":" in options.host else options.host
    try:
        await web.TCPSite(runner, options.host, options.port, backlog=4096, ssl_context=tls).start()
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        if number == errno.EADDRINUSE:
            cause = "the port is already in use; stop what is there, or choose another with --port"
        else:
            cause = os.strerror(number) if number > 0 else str(error)
        raise Unavailable(f"cannot listen on {host}:{options.port}: {cause}") from None
    return f"{'https' if tls else 'http'}://{host}:{runner.addresses[0][1]}"


class _Loop(asyncio.SelectorEventLoop):
    """An event loop that runs on while a test has frozen asyncio's clock."""

    def time(self) -> float:
        return monotonic()


class ServerThread:
    """A server on a thread of its own."""

    def __init__(self, store: str) -> None:
        self._ready: Future[str] = Future()
        self._thread = threading.Thread(target=self._run, args=[store], name="linda-server", daemon=True)
        self._thread.start()
        self.url = self._ready.result()

    def stop(self) -> None:
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stopped.cancel)
            self._thread.join()

    def advance(self, seconds: float) -> None:
        """Move the server's calendar on, and return when what fell due has happened."""
        if not self._thread.is_alive():
            raise Unavailable("the server has stopped")
        asyncio.run_coroutine_threadsafe(self._hub.advance(seconds), self._loop).result()

    def _run(self, store: str) -> None:
        try:
            with asyncio.Runner(loop_factory=_Loop) as runner:
                runner.run(self._serve(Options(port=0, store=store)))
        except Exception as error:
            if self._ready.done():
                raise
            self._ready.set_exception(error)

    async def _serve(self, options: Options) -> None:
        self._loop = asyncio.get_running_loop()
        self._stopped = self._loop.create_future()
        async with serving(options) as server:
            self._hub = server.hub
            self._ready.set_result(server.url)
            await asyncio.wait([self._stopped, server.hub.crashed], return_when=asyncio.FIRST_COMPLETED)
            if server.hub.crashed.done():
                server.hub.crashed.result()
