"""`GET /v1/openapi.json`, made by walking the server's own routes.

The JSON Schemas here only describe what the routes take and give. The routes do their own checking.
"""

import re
from collections.abc import Iterator
from inspect import getdoc
from typing import Any, NamedTuple

from aiohttp import web

from linda import __version__
from linda.server.context import CBOR, JSON
from linda.server.http import sse
from linda.server.http.action import Action
from linda.server.http.auth import is_public
from linda.server.http.mending import list_deadlocks
from linda.server.http.rest import ACTIONS, list_groups, merge_groups, serve_action, split_group
from linda.server.transports.tunnel import serve_tunnel
from linda.server.transports.websocket import serve_websocket
from linda.wire.operations import OPERATIONS

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
NATURAL: Schema = {"type": "integer", "minimum": 0}
SECONDS: Schema = {"type": "number", "minimum": 0}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def record(*optional: str, **members: Schema) -> Schema:
    required = [name for name in members if name not in optional]
    return {"type": "object", "properties": members, "required": required, "additionalProperties": False}


def _about(description: str, *choices: Schema) -> Schema:
    return {"description": description} | (choices[0] if len(choices) == 1 else {"anyOf": list(choices)})


def _or_null(schema: Schema) -> Schema:
    return schema | {"type": [schema["type"], "null"]}


_VALUES = {"type": "object", "additionalProperties": ref("Value")}
_TEXT_OR_NULL = _or_null(TEXT)

NAMED: dict[str, Schema] = {
    "Value": {"description": 'Any JSON. What JSON lacks is an object with one $ key, such as {"$decimal": "1.10"}.'},
    "Tuple": array(ref("Value")) | {"minItems": 1},
    "Space": TEXT | {"pattern": r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,199}(\.dead)?$"},
    "Match": record(tuple=ref("Tuple"), bindings=_VALUES),
    "Groups": record(groups=array(array(ref("Space")))),
    "Waiter": record(
        client=TEXT,
        op=TEXT,
        template=_TEXT_OR_NULL,
        where=_TEXT_OR_NULL,
        since=SECONDS,
        timeout=_or_null(SECONDS),
        miss=_or_null(record(tuple=TEXT, field=_or_null({"type": "integer"}), cause=TEXT, message=TEXT)),
    ),
    "Holder": record(
        id=TEXT,
        client=TEXT,
        connected=FLAG,
        held=NATURAL,
        tuples=array(TEXT),
        since=SECONDS,
        attempt=_or_null(NATURAL),
        lease=_or_null(SECONDS),
    ),
    "Deadlock": array(record(client=TEXT, space=ref("Space"), template=TEXT, holds=array(TEXT))),
    "Problem": record(title=TEXT, status={"type": "integer"}, detail=TEXT, code=TEXT),
}

MEMBERS: dict[str, Schema] = {
    "tuple": _about("The fields, or the tuple as text in the notation.", ref("Tuple"), TEXT),
    "template": _about('A template in the notation, such as ("job", ?n:int).', TEXT),
    "replace": _about("Remove the matches of this template, in the same step.", TEXT),
    "unless": _about("Add nothing if this template has a match.", TEXT),
    "where": _about("A guard on the template.", TEXT, record(selector=TEXT), record(siena=TEXT)),
    "params": _about("Values for the bare names in the notation and the guard.", _VALUES),
    "to": _about("Notify only the subscriptions with these names.", TEXT, array(TEXT)),
    "timeout": _about("Seconds to wait. By default for ever.", SECONDS),
    "order_by": _about("A formal's name, with - before it for the highest value.", TEXT),
    "state": _about(
        "Which tuples. By default the visible for count, and any that nobody holds for clear.",
        {"enum": ["visible", "held", "delayed", "any"]},
    ),
    "ttl": _about("Seconds until the tuple expires.", SECONDS),
    "delay": _about("Seconds until the tuple is visible, or the eval may start.", SECONDS),
    "once": _about("A key that admits one tuple or eval. For out, true makes the tuple its own key.", ref("Value")),
    "once_for": _about("Seconds for which that key is remembered.", SECONDS),
    "attempts": _about("How often a failing call or claim is tried. 0 sets no end.", NATURAL),
    "backoff": _about("Seconds before the next attempt, doubled each time.", SECONDS),
    "at_once": _about("How many with one key may be in progress. By default 1.", NATURAL | {"minimum": 1}),
    "by": _about("The formal, or the path into one, whose value is a tuple's key.", TEXT),
    "lease": _about("Seconds without a renewal after which the claim fails. By default 60.", SECONDS),
    "claim": _about("The receipt that the action claim answered with.", TEXT),
    "error": _about("Why the attempt failed. Without it, the abort costs no attempt.", TEXT),
    "fatal": _about("With an error: send the tuple to the dead space now.", FLAG),
    "call": _about("A function, as module:name.", TEXT),
    "args": _about("Its arguments.", array(ref("Value"))),
    "kwargs": _about("Its arguments by name.", _VALUES),
    "retry_on": _about("The exception classes that are tried again. By default all.", TEXT, array(TEXT)),
    "time_limit": _about("Seconds after which an attempt is stopped.", SECONDS),
    "priority": _about("The highest runs first. By default 0.", {"type": "number"}),
    "limit_key": _about("Only at_once evals with this key are in progress together.", ref("Value")),
    "keep_for": _about("Seconds for which the eval is kept after its end. By default a day.", SECONDS),
    "id": _about("The id that eval or submit answered with.", TEXT),
    "stop": _about("Also stop the function, if it is running.", FLAG),
    "subscription": _about("Only the events that died in this durable subscription or group.", TEXT),
    "holder": _about("An id that the action holders answered with.", TEXT),
}
"""Of the actions' bodies."""

ANSWERS: dict[str, Schema] = {
    "out": record(added=FLAG),
    "publish": record(published=FLAG),
    "take": ref("Match"),
    "read": ref("Match"),
    "count": record(count=NATURAL),
    "claim": record(claim=TEXT, tuple=ref("Tuple"), bindings=_VALUES, attempt=NATURAL),
    "commit": record(committed=FLAG),
    "abort": record(aborted=FLAG),
    "check": record(renewed=FLAG),
    "eval": record(id=TEXT),
    "eval_watch": record(
        id=TEXT,
        function=_TEXT_OR_NULL,
        state={"enum": ["pending", "running", "done", "failed", "cancelled"]},
        attempt=NATURAL,
        error=_TEXT_OR_NULL,
        progress=ref("Value"),
    ),
    "eval_ends": record(result=ref("Value")),
    "eval_cancel": record(cancelled=FLAG),
    "eval_retry": record(retried=FLAG),
    "retry": record(retried=NATURAL, left=NATURAL, reason=_TEXT_OR_NULL),
    "clear": record(cleared=NATURAL),
    "waiters": record(waiters=array(ref("Waiter"))),
    "holders": record(holders=array(ref("Holder"))),
    "release": record(released=FLAG),
}
"""By the actions' operations."""

PARAMETERS: dict[str, Schema] = {
    "space": ref("Space"),
    "id": MEMBERS["id"],
    "tunnel": _about("Chosen at random by the client.", TEXT | {"pattern": r"^\w{16,64}$"}),
    "number": _about("The request's place in its tunnel.", NATURAL),
    "template": MEMBERS["template"],
    "pattern": _about("In place of a template: several events, such as order(?id), not payment(?id).", TEXT),
    "where": _about("A guard on the template or the pattern.", TEXT),
    "selector": _about("A guard, as a message selector.", TEXT),
    "siena": _about("A guard, as a Siena filter.", TEXT),
    "params": _about("A JSON map of values for the template and the guard.", TEXT),
    "on": _about("Some of out, in and expire, with commas between. By default out.", TEXT),
    "existing": _about("Begin with the tuples already there.", FLAG),
    "name": _about("The name by which a publisher can address this subscription.", TEXT),
    "queue": _about("Subscriptions with the same queue share the events.", TEXT),
    "buffer": _about("How many events the reader may be behind.", NATURAL | {"minimum": 1}),
    "by": _about("Keep history, aggregates or a pattern's events for each value of this formal.", TEXT),
    "within": _about("Seconds that aggregates or a pattern's match span, or for which a not part waits.", SECONDS),
    "aggregate": _about('A JSON map of further bindings, such as {"avg": "mean(ms)"}. It needs within.', TEXT),
    "strict": _about("A pattern's window must be consecutive among the events that fit its part.", FLAG),
    "keep": _about("How many events a part of a pattern remembers. By default 1,000.", NATURAL | {"minimum": 1}),
    "Idempotency-Key": _about("A repeat with the same key gets the first answer, and has no second effect.", TEXT),
}
"""In paths, queries and headers."""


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
    sse.serve_eval_events: Operation(
        "Follow an eval until it ends.",
        {
            200: _answer("Server-sent events.", {"text/event-stream": TEXT}),
            204: _answer("Last-Event-ID shows that the caller has had the end."),
        },
    ),
    list_deadlocks: Operation(
        "List the deadlocks on this server.",
        {200: _answer("Each waits for what the next one holds.", {JSON: record(deadlocks=array(ref("Deadlock")))})},
    ),
    list_groups: Operation("List the causal groups.", _GROUPS),
    merge_groups: Operation("Merge causal groups, and prepare indexes.", _GROUPS, {JSON: _MERGE}),
    split_group: Operation("Set spaces apart from their groups.", _GROUPS, {JSON: record(spaces=_SPACES)}),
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
    if "timeout" in action.members and OPERATIONS[action.op].waits:
        answers[204] = _answer("Nothing came in time.")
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
