"""The dashboard's files, and the routes that feed it.

The routes are private to the page that is served beside them. Each plays requests to the engine under the caller's
token, so it shows and does only what that token could anyway. Every answer is bounded.

In a cluster, a question about another node's space is answered 421 with that node's address. The page may ask only its
own origin, so it offers a link.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.engine.ops.inspect import LISTED
from linda.errors import InvalidRequest, LindaError
from linda.limits import UNLIMITED
from linda.match.values.printing import glimpse
from linda.server.cluster import NODE
from linda.server.context import GRANT, HUB, read_body
from linda.server.transports.local import (
    Disconnected,
    LocalSession,
    LocalTransport,
    subscribed,
)
from linda.wire import cbor, json, protocol
from linda.wire.clipping import clip, clip_tuple

Args = dict[str, Any]

_MEDIA = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_FILE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}
_TAIL_HEADERS = {"Content-Type": "application/x-ndjson", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_SPACES = 50  # on a page
_GROUPS, _MEMBERS = 20, 24
_GROUPS_OF_A_NODE = 8
_TAIL_BUFFER, _TAIL_PAUSE = 50, 0.25  # so a tail costs 200 events a second at most, and counts the rest
_QUIET = 15.0  # seconds between signs of life, for proxies
_SUBSCRIPTION = 1


def add_routes(router: web.UrlDispatcher) -> None:
    router.add_get("/", _serve_file)
    router.add_get("/assets/{name}", _serve_file)
    router.add_post("/dashboard/tail", partial(_on_this_node, _serve_tail))
    router.add_post("/dashboard/{question}", partial(_on_this_node, _serve_question))


async def _on_this_node(serve: Handler, request: web.Request) -> web.StreamResponse:
    try:
        return await serve(request)
    except web.HTTPTemporaryRedirect as moved:
        node = moved.headers["Location"].removesuffix(request.raw_path)
        return web.json_response({"detail": f"this space lives on {node}", "node": node}, status=421)


@cache
def _assets() -> dict[str, bytes]:
    folder = files("linda.server.http") / "assets"
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _MEDIA}


async def _serve_file(request: web.Request) -> web.Response:
    name = request.match_info.get("name", "index.html")
    if (body := _assets().get(name)) is None:
        raise web.HTTPNotFound
    headers = _FILE_HEADERS | {"ETag": f'"{sha256(body).hexdigest()[:16]}"'}
    if request.headers.get("If-None-Match") == headers["ETag"]:
        return web.Response(status=304, headers=headers)
    return web.Response(body=body, content_type=_MEDIA[name.rpartition(".")[2]], charset="utf-8", headers=headers)


async def _serve_question(request: web.Request) -> web.Response:
    if (answer := _QUESTIONS.get(request.match_info["question"])) is None:
        raise web.HTTPNotFound
    return web.json_response(await answer(request, await _arguments(request)))


async def _arguments(request: web.Request) -> Args:
    args = json.loads(await read_body(request), request.app[HUB].limits)
    if type(args) is not dict:
        raise InvalidRequest("the body is a JSON object")
    return args


async def _ask(op: str, request: web.Request, args: Args) -> Any:
    return await LocalSession(request).ask(op, args)


async def _spaces(request: web.Request, args: Args) -> Args:
    """A dead space is shown as part of the space that it goes with."""
    containing, page = args.get("containing", ""), args.get("page", 0)
    if type(containing) is not str or type(page) is not int:
        raise InvalidRequest("containing is text, and page a number")
    every, containing = dict.fromkeys(await _ask("spaces", request, {})), containing.lower()
    names = [
        name for name in every if containing in name.lower() and not (name.endswith(".dead") and name[:-5] in every)
    ]
    pages = max(-(-len(names) // _SPACES), 1)
    page = min(max(page, 0), pages - 1)
    shown = names[page * _SPACES : (page + 1) * _SPACES]
    elsewhere = await _elsewhere(request, shown)
    surveys = [await _survey(request, name, elsewhere) | {"name": name} for name in shown]
    return {"spaces": surveys, "total": len(names), "page": page, "pages": pages}


async def _elsewhere(request: web.Request, spaces: list[str]) -> dict[str, str | None]:
    """Those that other nodes own, each with its node's address, or None while it is between two."""
    for node in request.app[NODE]:
        owners, urls = await node.registry.owners(spaces), {member.fence: member.url for member in node.members}
        found = {space: None if fence is None else urls.get(fence) for space, fence in owners.items()}
        return {space: url for space, url in found.items() if url != node.url}
    return {}


async def _survey(request: web.Request, space: str, elsewhere: dict[str, str | None]) -> Args:
    if space in elsewhere:
        return {"node": elsewhere[space]}
    try:
        return dict(await _ask("survey", request, {"space": space}))
    except web.HTTPTemporaryRedirect:  # it has just left
        return {"node": None}


async def _nodes(request: web.Request, args: Args) -> list[Args]:
    def shown(node: Args, here: str) -> Args:
        groups = sorted(filter(None, map(request[GRANT].readable, node["groups"])), key=len, reverse=True)
        largest = [{"name": group[0], "size": len(group)} for group in groups[:_GROUPS_OF_A_NODE]]
        return node | {"here": node["url"] == here, "groups": largest, "total": len(groups)}

    return [shown(each, node.url) for node in request.app[NODE] for each in await node.describe()]


async def _groups(request: web.Request, args: Args) -> Args:
    groups = await _ask("list_groups", request, args)
    joined = sorted((group for group in groups if len(group) > 1), key=len, reverse=True)
    largest = [{"spaces": group[:_MEMBERS], "size": len(group)} for group in joined[:_GROUPS]]
    return {"groups": largest, "joined": len(joined), "alone": len(groups) - len(joined)}


async def _subscriptions(request: web.Request, args: Args) -> list[Args]:
    def shown(each: Args) -> Args:
        params = [clip(f"{name} = {glimpse(cbor.unpack(value, UNLIMITED))}") for name, value in each["params"].items()]
        return each | {
            "template": clip(each["template"]),
            "where": clip(each["where"] or ""),
            "params": params[:LISTED],
        }

    furthest_behind = sorted(await _ask("subscriptions", request, args), key=lambda each: -each["lag"])
    return [*map(shown, furthest_behind[:LISTED])]


_PASSED_ON = ("survey", "kinds", "browse", "waiters", "holders", "evaluators", "release", "revive")
_QUESTIONS: dict[str, Callable[[web.Request, Args], Awaitable[Any]]] = {
    "spaces": _spaces,
    "nodes": _nodes,
    "groups": _groups,
    "subscriptions": _subscriptions,
    **{op: partial(_ask, op) for op in _PASSED_ON},
}


async def _serve_tail(request: web.Request) -> web.StreamResponse:
    """Each line of the response is an array of events."""
    args = await _arguments(request)
    space, query = args.get("space"), args.get("query")
    if not (await _ask("survey", request, {"space": space}))["exists"]:  # subscribing would list it
        raise InvalidRequest(f"there is no space {space!r} to follow yet")
    terms = {"space": space, "id": _SUBSCRIPTION, "query": query, "on": ["out", "in", "expire"], "buffer": _TAIL_BUFFER}
    response = web.StreamResponse(headers=_TAIL_HEADERS)
    async with subscribed(request, terms) as (transport, _):
        with suppress(Disconnected, ConnectionError, LindaError):
            await response.prepare(request)
            await _relay(transport, response)
    return response


async def _relay(transport: LocalTransport, response: web.StreamResponse) -> None:
    consumed, loop = 0, asyncio.get_running_loop()
    await response.write(b"[]\n")
    while True:
        try:
            async with asyncio.timeout(_QUIET):
                _, (epoch, first, entries) = await transport.reply()
        except TimeoutError:
            await response.write(b"[]\n")
            continue
        events = [_event(entry) for entry in entries if entry[0] in (protocol.EVENT, protocol.GAP)]
        await response.write(f"{json.dumps(events)}\n".encode())
        consumed += sum("kind" in event for event in events)
        report = {"epoch": epoch, "received": first + len(entries) - 1, "counts": [[_SUBSCRIPTION, consumed]]}
        loop.call_later(_TAIL_PAUSE, partial(transport.tell, "consumed", **report))


def _event(entry: list[Any]) -> Args:
    if entry[0] == protocol.GAP:
        return {"missed": entry[2]}
    ((_, fields, time, source, notes),) = entry[1]
    kind = (notes or {}).get("kind", "out")
    return {"kind": kind, "tuple": clip_tuple(cbor.unpack_fields(fields, UNLIMITED)), "time": time, "source": source}
