"""The routes for curl and for languages without a client: `POST /v1/spaces/{space}/{action}`.

Each action is a translation to one request of the framed protocol, and back.

The routes for causal groups are here too. `linda analyze --apply` and `linda groups` use them.
"""

import hashlib
from typing import Any

from aiohttp import web

from linda.errors import InvalidRequest
from linda.limits import Limits
from linda.match.template.notation import parse_template
from linda.server.context import CBOR, GRANT, HUB, JSON, read_body
from linda.server.http import claims, evals, mending
from linda.server.http.action import Action, Body, fields_in, found_match, options_in, query_in, read_member, search_in
from linda.server.transports.keepalive import watch_host
from linda.server.transports.local import FIRST_FREE_ID, Identity, LocalSession
from linda.wire import cbor, json
from linda.wire.names import check_space_name
from linda.wire.operations import OPERATIONS
from linda.wire.protocol import KEYED
from linda.wire.rights import Right


def _out(body: Body, limits: Limits) -> dict[str, Any]:
    once = {"keys": body["once"]} if type(body.get("once")) is bool else options_in(body, "once")
    conditions = {name: query_in(body, name) for name in ("replace", "unless")}
    options = options_in(body, "ttl", "delay", "once_for", "timeout")
    return {"tuples": [fields_in(body, limits)], **once, **conditions, **options}


def _publish(body: Body, limits: Limits) -> dict[str, Any]:
    to = {"to": [body["to"]]} if type(body.get("to")) is str else options_in(body, "to")
    return {"tuples": [fields_in(body, limits)], **to}


def _probing(body: Body, limits: Limits) -> dict[str, Any]:
    return search_in(body, limits) | {"timeout": 0}


def _count(body: Body, limits: Limits) -> dict[str, Any]:
    return {"query": query_in(body), **options_in(body, "state")}


_WRITE = ("tuple", "ttl", "delay", "once", "once_for", "replace", "unless", "where", "params", "timeout")
_NOTIFY = ("tuple", "to", "params")
_PROBE = ("template", "where", "params", "order_by", "timeout")

ACTIONS = {
    "out": Action("out", "Add a tuple.", _WRITE, _out, lambda _, result: {"added": bool(result and result[0])}),
    "publish": Action("publish", "Notify subscribers.", _NOTIFY, _publish, lambda _, done: {"published": done}),
    "in": Action("take", "Take a match, waiting for one.", _PROBE, search_in, found_match),
    "rd": Action("read", "Read a match, waiting for one.", _PROBE, search_in, found_match),
    "inp": Action("take", "Take a match, if there is one.", _PROBE, _probing, found_match),
    "rdp": Action("read", "Read a match, if there is one.", _PROBE, _probing, found_match),
    "count": Action("count", "Count the matches.", (*_PROBE[:3], "state"), _count, lambda _, n: {"count": n}),
    **claims.ACTIONS,
    **evals.ACTIONS,
    **mending.ACTIONS,
}


async def serve_action(request: web.Request) -> web.Response:
    hub, name = request.app[HUB], request.match_info["action"]
    if name not in ACTIONS:
        raise web.HTTPNotFound(reason=f"no such action; there are {', '.join(ACTIONS)}")
    action, data = ACTIONS[name], await read_body(request)
    body = _read_members(name, action, _decode(request, data, hub.limits) if data or action.members else {})
    args = action.arguments(body, hub.limits) | {"space": request.match_info["space"]}
    if OPERATIONS[action.op].waits:
        watch_host(request)
    answer = action.answer(body, await action.ask(request, action.op, args, _identity(request, body)))
    return web.Response(status=204) if answer is None else _encode(request, answer)


def _decode(request: web.Request, data: bytes, limits: Limits) -> Body:
    """Anything but CBOR is read as JSON, since that is not what `curl -d` calls it."""
    codec: Any = cbor if request.content_type == CBOR else json
    plain = codec.loads(data, limits)
    if type(plain) is not dict:
        raise InvalidRequest('the body is a map, such as {"tuple": ["job", 1]}')
    return {name: read_member(codec, name, value, limits) for name, value in plain.items()}


def _read_members(name: str, action: Action, body: Body) -> Body:
    if unknown := [member for member in body if member not in action.members]:
        known = ", ".join(action.members) or "none"
        raise InvalidRequest(f"{name} has no member {unknown[0]!r:.50}; it takes {known}")
    if action.members and body.get(action.members[0]) is None:
        raise InvalidRequest(f'{name} needs "{action.members[0]}"')
    return body


def _identity(request: web.Request, body: Body) -> Identity | None:
    """A retry may have less time left, so the timeout is no part of what is asked."""
    key = request.headers.get("Idempotency-Key")
    if not key:
        return None
    asked = cbor.dumps([request.path, sorted((name, cbor.pack(v)) for name, v in body.items() if name != "timeout")])
    client = hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()
    return Identity(KEYED + client, FIRST_FREE_ID + int.from_bytes(hashlib.sha256(asked).digest()[:7]))


def _encode(request: web.Request, answer: Body) -> web.Response:
    codec: Any = cbor if request.content_type == CBOR else json
    members = {name: codec.pack(value) for name, value in answer.items()}
    if codec is cbor:
        return web.Response(body=cbor.dumps(members), content_type=CBOR)
    return web.Response(text=json.dumps(members) + "\n", content_type=JSON)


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
