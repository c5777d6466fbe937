"""A server as a node of a cluster."""

import asyncio
import gc
import ipaddress
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING, TypeVar, cast
from urllib.parse import urlsplit

from aiohttp import web

from linda.errors import InvalidRequest
from linda.server.context import GRANT, HUB
from linda.server.logs import log

if TYPE_CHECKING:
    from linda.cluster.node import Node
    from linda.store.postgres.store import PostgresStore

_T = TypeVar("_T")

_RETRY = 0.5  # seconds between tries to start

NODE: "web.AppKey[list[Node]]" = web.AppKey("node", list)
"""Empty, or this server's node once it has joined."""


def advertised(given: str | None, host: str, listening: str) -> str:
    """How clients reach this node. It is also the node's name, so no two may have the same."""
    if given is None:
        with suppress(ValueError):
            if not host or ipaddress.ip_address(host).is_unspecified:
                return f"{urlsplit(listening).scheme}://{socket.getfqdn()}:{listening.rpartition(':')[2]}"
        return listening
    with suppress(ValueError):
        parts = urlsplit(given)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username:
            return given.rstrip("/")
    raise InvalidRequest("--advertise takes the address at which clients reach this node, such as http://node-a:7411")


async def once_reachable(start: Callable[[], Awaitable[_T]]) -> _T:
    """Try to start a node until its database answers. A refusal, such as of a password, is raised."""
    from linda.store.postgres.errors import Away

    logged = None
    while True:
        try:
            return await start()
        except Away as away:
            if str(away) != logged:
                log.warning("waiting for the database: %s", logged := str(away))
        gc.collect()  # the collector is off while a server starts
        await asyncio.sleep(_RETRY)


@asynccontextmanager
async def clustered(app: web.Application, url: str) -> AsyncIterator[None]:
    from linda.cluster.node import Node

    hub = app[HUB]
    store = cast("PostgresStore", hub.store)
    node = Node(hub, store, url)
    try:
        await node.join()
    except BaseException:
        store.persistent = False
        raise
    app[NODE].append(node)
    work = {"linda-node": node.run(), "linda-lease": node.keep_lease(), "linda-listener": node.listen()}
    tasks = [hub.supervise(name, each) for name, each in work.items()]
    try:
        yield
    finally:
        await node.leave()
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)


async def serve_cluster(request: web.Request) -> web.Response:
    """List a cluster's nodes, with their load and groups. A single server has none."""
    nodes = [each for node in request.app[NODE] for each in await node.describe()]
    for node in nodes:
        node["groups"] = list(filter(None, map(request[GRANT].readable, node["groups"])))
    return web.json_response({"nodes": nodes})
