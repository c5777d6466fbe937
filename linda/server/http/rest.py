"""The routes for curl and for languages without a client: `POST /v1/spaces/{space}/{action}`.

Each action is a translation to one request of the framed protocol, and back.

The routes for causal groups are here too. `linda analyze --apply` and `linda groups` use them.
"""

import hashlib
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

from aiohttp import web

from linda.errors import InvalidRequest
from linda.limits import UNLIMITED, Limits
from linda.match.template.form import Form
from linda.match.template.notation import parse_template, parse_tuple
from linda.server.context import CBOR, GRANT, HUB, JSON, read_body
from linda.server.transports.keepalive import watch_host
from linda.server.transports.local import FIRST_FREE_ID, Identity, LocalSession
from linda.wire import cbor, json
from linda.wire.names import check_space_name
from linda.wire.protocol import KEYED
from linda.wire.rights import Right

Body = dict[str, Any]
"""A request's or an answer's members, as canonical values."""


class Action(NamedTuple):
    op: str
    summary: str
    members: tuple[str, ...]  # the first is required
    arguments: Callable[[Body, Limits], dict[str, Any]]
    answer: Callable[[Body, Any], Body | None]


def query_in(body: Body, member: str = "template") -> Any:
    if body.get(member) is None:
        return None
    if type(body[member]) is not str:
        raise InvalidRequest(f'{member} is text in the notation, such as "(\\"job\\", ?n:int)"')
    return [body[member], {name: cbor.pack(value) for name, value in _params(body).items()}, _where(body)]


def _where(body: Body) -> Any:
    match where := body.get("where"):
        case None | str():
            return where
        case {"selector": str()} | {"siena": str()} if len(where) == 1:
            return where
    raise InvalidRequest('where is a guard as text, such as "n > 0", or {"selector": text}, or {"siena": text}')


def _params(body: Body) -> dict[str, Any]:
    params = body.get("params") or {}
    if type(params) is not dict or not all(type(name) is str for name in params):
        raise InvalidRequest("params is a map from names to values")
    return params


def _fields(body: Body, limits: Limits) -> list[Any]:
    fields = body["tuple"]
    if type(fields) is str:
        fields = list(parse_tuple(fields, _params(body), limits))
    if type(fields) is not list:
        raise InvalidRequest('tuple is an array of fields, such as ["job", 1]')
    return [cbor.pack(value) for value in fields]


def _options(body: Body, *names: str) -> dict[str, Any]:
    return {name: cbor.pack(body[name]) for name in names if name in body}


def _out(body: Body, limits: Limits) -> dict[str, Any]:
    once = {"keys": body["once"]} if type(body.get("once")) is bool else _options(body, "once")
    conditions = {name: query_in(body, name) for name in ("replace", "unless")}
    options = _options(body, "ttl", "delay", "once_for", "timeout")
    return {"tuples": [_fields(body, limits)], **once, **conditions, **options}


def _publish(body: Body, limits: Limits) -> dict[str, Any]:
    to = {"to": [body["to"]]} if type(body.get("to")) is str else _options(body, "to")
    return {"tuples": [_fields(body, limits)], **to}


def _waiting(body: Body, limits: Limits) -> dict[str, Any]:
    return {"queries": [query_in(body)], **_options(body, "order_by", "timeout")}


def _probing(body: Body, limits: Limits) -> dict[str, Any]:
    return _waiting(body, limits) | {"timeout": 0}


def _count(body: Body, limits: Limits) -> dict[str, Any]:
    return {"query": query_in(body), **_options(body, "state")}


def _eval(body: Body, limits: Limits) -> dict[str, Any]:
    """An active field is {"expr": text}, or {"call": "module:name"} with perhaps "args" and "kwargs"."""
    fields, active = _fields(body, limits), []
    for position, field in enumerate(body["tuple"] if type(body["tuple"]) is list else ()):
        match field:
            case {"expr": str(text), **rest} if not rest:
                active.append([position, None, cbor.pack([text, _params(body)])])
            case {"call": str(target), **rest} if ":" in target and rest.keys() <= {"args", "kwargs"}:
                module, _, name = target.partition(":")
                active.append([position, module, cbor.pack([name, rest.get("args", []), rest.get("kwargs", {})])])
    return {"id": secrets.token_hex(12), "tuple": fields, "active": active, **_options(body, "attempts")}


def _match(body: Body, found: Any) -> Body | None:
    if found is None:
        return None
    _, rows, _, forms = found
    return match_of(rows[0][1], parse_template(forms[0] if forms else body["template"], _params(body), UNLIMITED))


def match_of(packed: list[Any], form: Form) -> Body:
    """A tuple and its bindings, from fields that the engine has packed for the wire."""
    fields = cbor.unpack_fields(cbor.loads(cbor.dumps(packed), UNLIMITED), UNLIMITED)
    return {"tuple": list(fields), "bindings": form.bindings(fields)}


_WRITE = ("tuple", "ttl", "delay", "once", "once_for", "replace", "unless", "where", "params", "timeout")
_NOTIFY = ("tuple", "to", "params")
_PROBE = ("template", "where", "params", "order_by", "timeout")

ACTIONS = {
    "out": Action("out", "Add a tuple.", _WRITE, _out, lambda _, result: {"added": bool(result and result[0])}),
    "publish": Action("publish", "Notify subscribers.", _NOTIFY, _publish, lambda _, done: {"published": done}),
    "in": Action("take", "Take a match, waiting for one.", _PROBE, _waiting, _match),
    "rd": Action("read", "Read a match, waiting for one.", _PROBE, _waiting, _match),
    "inp": Action("take", "Take a match, if there is one.", _PROBE, _probing, _match),
    "rdp": Action("read", "Read a match, if there is one.", _PROBE, _probing, _match),
    "count": Action("count", "Count the matches.", (*_PROBE[:3], "state"), _count, lambda _, n: {"count": n}),
    "eval": Action("eval", "Have a tuple computed.", ("tuple", "params", "attempts"), _eval, lambda _, id: {"id": id}),
}


async def serve_action(request: web.Request) -> web.Response:
    hub, name = request.app[HUB], request.match_info["action"]
    if name not in ACTIONS:
        raise web.HTTPNotFound(reason=f"no such action; there are {', '.join(ACTIONS)}")
    action, data = ACTIONS[name], await read_body(request)
    body = _read_members(name, action, _decode(request, data, hub.limits))
    args = action.arguments(body, hub.limits) | {"space": request.match_info["space"]}
    if "queries" in args:
        watch_host(request)
    session = LocalSession(request, _identity(request, body))
    answer = action.answer(body, await session.ask(action.op, args))
    return web.Response(status=204) if answer is None else _encode(request, answer)


def _decode(request: web.Request, data: bytes, limits: Limits) -> Body:
    """Anything but CBOR is read as JSON, since that is not what `curl -d` calls it."""
    codec: Any = cbor if request.content_type == CBOR else json
    plain = codec.loads(data, limits)
    if type(plain) is not dict:
        raise InvalidRequest('the body is a map, such as {"tuple": ["job", 1]}')
    return {name: read_member(codec, name, value, limits) for name, value in plain.items()}


def read_member(codec: Any, name: Any, plain: Any, limits: Limits) -> Any:
    if name == "params" and type(plain) is dict:
        return {key: codec.unpack(value, limits) for key, value in plain.items()}
    return codec.unpack(plain, limits, -1 if name == "tuple" else 0)  # the array of fields is no level of nesting


def _read_members(name: str, action: Action, body: Body) -> Body:
    if unknown := [member for member in body if member not in action.members]:
        raise InvalidRequest(f"{name} has no member {unknown[0]!r:.50}; it takes {', '.join(action.members)}")
    if body.get(action.members[0]) is None:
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
