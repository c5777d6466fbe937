"""`GET /v1/openapi.json`, made by walking the server's own routes.

A GET that answers with a JSON object needs only its line in the route table: its handler's docstring describes it.
Any other route has an entry in `_DETAILS`.
"""

import re
from collections.abc import Iterator
from inspect import getdoc
from typing import Any, NamedTuple

from aiohttp import web

from linda import __version__
from linda.server.context import CBOR, JSON
from linda.server.http import groups, sse
from linda.server.http.auth import is_public
from linda.server.http.rest import ACTIONS, Action, serve_action
from linda.server.http.schemas import ANSWERS, MEMBERS, NAMED, PARAMETERS, TEXT, Schema, array, record, ref
from linda.server.transports.tunnel import serve_tunnel
from linda.server.transports.websocket import serve_websocket


class Operation(NamedTuple):
    summary: str
    answers: dict[int, Any]
    body: dict[str, Schema] | None = None  # by media type
    query: tuple[str, ...] = ()
    headers: tuple[str, ...] = ()


def _content(schemas: dict[str, Schema]) -> dict[str, Any]:
    return {"content": {media: {"schema": schema} for media, schema in schemas.items()}}


def _answer(description: str, schemas: dict[str, Schema] | None = None) -> dict[str, Any]:
    return {"description": description} | (_content(schemas) if schemas else {})


_SPACES = array(ref("Space"))
_GROUPS = {200: _answer("The groups as they now are.", {JSON: ref("Groups")})}
_MERGE = record("merge", "indexes", merge=array(_SPACES), indexes=array(record(space=ref("Space"), template=TEXT)))
_PROBLEM = _answer(
    "An RFC 9457 problem. 401 is for a missing or wrong token, and 403 for too few rights.",
    dict.fromkeys(["application/problem+json", "application/problem+cbor"], ref("Problem")),
)
_MOVED = _answer("In a cluster: the space lives on another node. Repeat the request there, with its token.") | {
    "headers": {"Location": {"schema": TEXT}}
}

_DETAILS: dict[Any, Operation] = {
    serve_websocket: Operation("Open a WebSocket for the framed protocol.", {101: _answer("It is open.")}),
    serve_tunnel: Operation(
        "Exchange frames where a WebSocket cannot pass.", {200: _answer("Replies.", {CBOR: {}})}, {CBOR: {}}
    ),
    sse.serve_events: Operation(
        "Subscribe for as long as the response is open.",
        {200: _answer("Server-sent events.", {"text/event-stream": TEXT})},
        query=sse.PARAMETERS,
    ),
    groups.list_groups: Operation("List the causal groups.", _GROUPS),
    groups.merge_groups: Operation("Merge causal groups, and prepare indexes.", _GROUPS, {JSON: _MERGE}),
    groups.split_group: Operation("Set spaces apart from their groups.", _GROUPS, {JSON: record(spaces=_SPACES)}),
}


async def serve_openapi(request: web.Request) -> web.Response:
    """Describe the routes, in OpenAPI."""
    return web.json_response(_document(request.app))


def _document(app: web.Application) -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for method, path, name, operation in _operations(app):
        paths.setdefault(path, {})[method] = _spelled(path, name, operation)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Linda", "version": __version__, "description": "Shared spaces of typed tuples."},
        "paths": paths,
        "security": [{"token": []}, {}],  # a server without tokens needs none
        "components": {
            "schemas": NAMED,
            "responses": {"Problem": _PROBLEM, "Moved": _MOVED},
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operations(app: web.Application) -> Iterator[tuple[str, str, str, Operation]]:
    """Each with its method, path and name."""
    for route in app.router.routes():
        method, path, handler = route.method.lower(), route.resource.canonical if route.resource else "", route.handler
        if handler is serve_action:
            for name, action in ACTIONS.items():
                yield method, path.replace("{action}", name), name, _of_action(action)
        elif path.startswith("/v1/") and method != "head":
            summary = (getdoc(handler) or "").partition("\n")[0]
            plain = Operation(summary, {200: _answer("The answer.", {JSON: {"type": "object"}})})
            yield method, path, handler.__name__.removeprefix("serve_"), _DETAILS.get(handler, plain)


def _of_action(action: Action) -> Operation:
    body = record(*action.members[1:], **{name: MEMBERS[name] for name in action.members})
    answer = ANSWERS[action.op]
    answers = {200: _answer("Done.", {JSON: answer, CBOR: answer})}
    if answer == ref("Match"):
        answers[204] = _answer("Nothing matched.")
    return Operation(action.summary, answers, {JSON: body, CBOR: body}, headers=("Idempotency-Key",))


def _spelled(path: str, name: str, operation: Operation) -> dict[str, Any]:
    places = {"path": re.findall(r"{(\w+)}", path), "query": operation.query, "header": operation.headers}
    answers = {str(status): answer for status, answer in operation.answers.items()}
    spelled: dict[str, Any] = {
        "operationId": name,
        "summary": operation.summary,
        "parameters": [
            {"name": each, "in": place, "required": place == "path", "schema": PARAMETERS.get(each, TEXT)}
            for place, names in places.items()
            for each in names
        ],
        "responses": answers | {"default": {"$ref": "#/components/responses/Problem"}},
    }
    if "{space}" in path or (operation.body and JSON in operation.body):  # each of these names spaces
        spelled["responses"]["307"] = {"$ref": "#/components/responses/Moved"}
    if operation.body:
        spelled["requestBody"] = {"required": True} | _content(operation.body)
    if is_public(path):
        spelled["security"] = []
    return spelled
