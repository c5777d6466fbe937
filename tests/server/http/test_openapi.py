"""/v1/openapi.json is valid, has the real routes, and fits what they take and give."""

import json
import re

import cbor2
import pytest
from aiohttp import web
from jsonschema import Draft202012Validator, ValidationError
from openapi_spec_validator import validate

from linda.server.http import sse
from linda.server.http.openapi import PARAMETERS
from linda.server.http.rest import ACTIONS
from linda.server.server import Options, serving
from tests.rig.http import CBOR, JSON, request

SPACE = "/v1/spaces/{space}/"
LATEST = "as in the latest answer that had this member"
EXCHANGES = [
    (SPACE + "out", {"tuple": ["job", 1, {"a": [None]}], "ttl": 60, "once": "key", "once_for": 5, "timeout": 1}, 200),
    (SPACE + "out", {"tuple": "job(n, 0)", "params": {"n": 2}, "unless": "job(?m, ?)", "where": "m > 5"}, 200),
    (SPACE + "out", {"tuple": ["later"], "replace": "later()", "delay": 0.5, "once": True}, 200),
    (SPACE + "publish", {"tuple": ["news"], "to": ["desk"]}, 200),
    (SPACE + "count", {"template": "job(?n, ?)", "where": {"selector": "n > 0"}, "state": "any"}, 200),
    *((SPACE + action, {"template": "job(?n, ?)", "order_by": "-n"}, 200) for action in ("rd", "rdp", "in", "inp")),
    *((SPACE + action, {"template": "job(?n, ?)", "timeout": 0}, 204) for action in ("rd", "rdp", "in", "inp")),
    (SPACE + "eval", {"tuple": ["square", {"expr": "n * n"}], "params": {"n": 7}, "attempts": 2}, 200),
    *((SPACE + action, {"id": LATEST}, 200) for action in ("eval_result", "eval_state", "eval_retry")),
    (SPACE + "submit", {"call": "m:f", "args": [1], "kwargs": {"a": 2}, "attempts": 2, "retry_on": "OSError"}, 200),
    (SPACE + "submit", {"call": "m:f", "time_limit": 1, "priority": -1, "limit_key": [1], "at_once": 2}, 200),
    (SPACE + "eval_result", {"id": LATEST, "timeout": 0}, 204),
    (SPACE + "eval_cancel", {"id": LATEST, "stop": True}, 200),
    (SPACE + "eval_result", {"id": LATEST}, 422),
    (SPACE + "claim", {"template": "square(?n)", "by": "n", "at_once": 2, "lease": 30}, 200),
    (SPACE + "claim", {"template": "square(?n)", "timeout": 0}, 204),
    (SPACE + "renew", {"claim": LATEST}, 200),
    (SPACE + "abort", {"claim": LATEST, "error": "no luck", "fatal": False}, 200),
    (SPACE + "claim", {"template": "square(?n)", "attempts": 2, "backoff": 1}, 200),
    *((SPACE + "commit", {"claim": LATEST}, status) for status in (200, 409)),
    (SPACE + "retry", {"template": "square(?n)", "where": "n > 0", "subscription": "billing"}, 200),
    (SPACE + "clear", {"template": "(...)", "state": "delayed"}, 200),
    *((SPACE + action, {}, 200) for action in ("waiters", "holders")),
    (SPACE + "release", {"holder": "0123456789abcdef"}, 200),
    ("/v1/deadlocks", None, 200),
    (SPACE + "rd", {"template": "(("}, 400),
    ("/v1/groups", {"merge": [["a", "b"]], "indexes": [{"space": "a", "template": "job(n, ?)"}]}, 200),
    ("/v1/groups", None, 200),
    ("/v1/groups/split", {"spaces": ["b"]}, 200),
    ("/v1/openapi.json", None, 200),
]


@pytest.fixture(scope="module")
def document(server):
    return request(server, "GET", "/v1/openapi.json").body


def operations(document):
    return {(method.upper(), path): each for path, item in document["paths"].items() for method, each in item.items()}


def check(document, described, media, value):
    Draft202012Validator(described["content"][media]["schema"] | {"components": document["components"]}).validate(value)


def test_it_is_valid_and_describes_everything(document):
    validate(document)
    assert [route for route, operation in operations(document).items() if not operation["summary"]] == []
    assert set(sse.PARAMETERS) <= set(PARAMETERS)


async def test_it_has_every_route_and_no_other(document, monkeypatch):
    apps, runner = [], web.AppRunner
    monkeypatch.setattr(web, "AppRunner", lambda app, **options: apps.append(app) or runner(app, **options))
    async with serving(Options(port=0)):
        routes = [(route.method, route.resource.canonical) for route in apps[0].router.routes()]
    real = {(method, path.replace("{action}", action)) for method, path in routes for action in ACTIONS}
    assert set(operations(document)) == {(m, path) for m, path in real if path.startswith("/v1/") and m != "HEAD"}


def test_it_says_which_routes_need_a_token(document, serve):
    server = serve("--token", "every-right")
    for (method, path), operation in operations(document).items():
        status = request(server, method, re.sub(r"{\w+}", "1" * 16, path)).status
        assert status == (200 if operation.get("security") == [] else 401), path


@pytest.mark.parametrize("media", [JSON, CBOR])
def test_real_requests_and_answers_fit_their_schemas(document, serve, media):
    server, answered = serve(), {}
    assert {path.removeprefix(SPACE) for path, _, _ in EXCHANGES} >= set(ACTIONS)
    for path, body, status in EXCHANGES if media == JSON else [each for each in EXCHANGES if SPACE in each[0]]:
        method = "GET" if body is None else "POST"
        operation, data = operations(document)[method, path], None
        if body is not None:
            body = {name: answered[name] if value is LATEST else value for name, value in body.items()}
            check(document, operation["requestBody"], media, body)
            data = json.dumps(body) if media == JSON else cbor2.dumps(body)
        response = request(server, method, path.format(space="demo"), data, {"Content-Type": media})
        assert response.status == status, response.data
        described = (
            operation["responses"][str(status)] if status < 400 else document["components"]["responses"]["Problem"]
        )
        if "content" in described or response.data:
            check(document, described, response.media, response.body)
            answered |= response.body


@pytest.mark.parametrize(
    "body", [{}, {"tuple": []}, {"tuple": 1}, {"tuple": ["x"], "colour": 1}, {"tuple": ["x"], "ttl": -1}], ids=str
)
def test_what_the_schema_refuses_the_route_refuses(document, routes, body):
    with pytest.raises(ValidationError):
        check(document, operations(document)["POST", SPACE + "out"]["requestBody"], JSON, body)
    assert routes.post("out", **body).status == 400
