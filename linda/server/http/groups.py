"""The routes for causal groups, which `linda analyze --apply` and `linda groups` use."""

from typing import Any

from aiohttp import web

from linda.errors import InvalidRequest
from linda.match.template.notation import parse_template
from linda.server.context import GRANT, HUB, read_body
from linda.server.transports.local import LocalSession
from linda.wire import json
from linda.wire.names import check_space_name
from linda.wire.rights import Right


async def list_groups(request: web.Request) -> web.Response:
    return web.json_response({"groups": await _ask(request, "list_groups", {})})


async def merge_groups(request: web.Request) -> web.Response:
    body = await _members(request, "merge", "indexes")
    indexes = body.get("indexes", [])
    if type(indexes) is not list or not all(map(_is_index, indexes)):
        raise InvalidRequest('indexes is a list of {"space": ..., "template": ...}')
    for index in indexes:  # first, since a refusal would not undo the merge
        request[GRANT].require(Right.ADMIN, check_space_name(index["space"]))
        parse_template(index["template"], (), request.app[HUB].limits)
    await _ask(request, "merge", {"groups": body.get("merge", [])})
    for index in indexes:
        await _ask(request, "merge", {"groups": [[index["space"]]]})  # in a cluster, this brings the space here
        await _ask(request, "prepare", index)
    return await list_groups(request)


async def split_group(request: web.Request) -> web.Response:
    await _ask(request, "split", await _members(request, "spaces"))
    return await list_groups(request)


def _is_index(index: Any) -> bool:
    return type(index) is dict and {name: type(text) for name, text in index.items()} == {"space": str, "template": str}


async def _members(request: web.Request, *names: str) -> dict[str, Any]:
    body = json.loads(await read_body(request), request.app[HUB].limits)
    if type(body) is not dict or not body.keys() <= set(names):
        raise InvalidRequest(f"the body is a JSON object with {' and '.join(names)}")
    return body


async def _ask(request: web.Request, op: str, args: dict[str, Any]) -> Any:
    return await LocalSession(request).ask(op, args)
