"""The actions that start evals and follow them."""

import secrets
from typing import Any

from linda.errors import EvalError, InvalidRequest
from linda.limits import Limits
from linda.server.context import Logged
from linda.server.http.action import Action, Body, as_given, fields_in, options_in, params_in, value_of
from linda.wire import cbor

_OPTIONS = (
    *("attempts", "backoff", "retry_on", "time_limit", "delay"),
    *("priority", "limit_key", "at_once", "once", "keep_for"),
)
_SHOWN = ("id", "function", "state", "attempt", "error")


def _eval(body: Body, limits: Limits) -> dict[str, Any]:
    """An active field is {"expr": text}, or {"call": "module:name"} with perhaps "args" and "kwargs"."""
    fields, active = fields_in(body, limits), []
    for position, field in enumerate(body["tuple"] if type(body["tuple"]) is list else ()):
        match field:
            case {"expr": str(text), **rest} if not rest:
                active.append([position, None, cbor.pack([text, params_in(body)])])
            case {"call": str(target), **rest} if ":" in target and rest.keys() <= {"args", "kwargs"}:
                active.append([position, *_job(field)])
    return {"tuple": fields, "active": active, **_terms(body)}


def _submit(body: Body, limits: Limits) -> dict[str, Any]:
    target = body["call"]
    if type(target) is not str or not all(part.isidentifier() for part in target.replace(":", ".", 1).split(".")):
        raise InvalidRequest(f'call names a function as "module:name", not {target!r:.80}')
    if ":" not in target:
        raise InvalidRequest(f'call names a function as "module:name", with a colon, not {target!r:.80}')
    if type(body.get("args", [])) is not list:
        raise InvalidRequest("args is an array of values")
    if type(kwargs := body.get("kwargs", {})) is not dict or not all(type(name) is str for name in kwargs):
        raise InvalidRequest("kwargs is a map from names to values")
    return {"tuple": [f"call({target:.200})"], "active": [[0, *_job(body)]], "bare": True, **_terms(body)}


def _job(call: Body) -> tuple[str, Any]:
    module, _, name = call["call"].partition(":")
    return module, cbor.pack([name, call.get("args", []), call.get("kwargs", {})])


def _terms(body: Body) -> dict[str, Any]:
    if body.get("once") is True:
        raise InvalidRequest('an eval cannot be its own key: give once one, such as ["resize", 17]')
    if body.get("once") is False:
        body = body | {"once": None}
    retry_on = {"retry_on": [body["retry_on"]]} if type(body.get("retry_on")) is str else {}
    return {"id": secrets.token_hex(12), **options_in(body, *_OPTIONS, "ttl"), **retry_on}


def _awaiting(body: Body, limits: Limits) -> dict[str, Any]:
    if type(body["id"]) is not str:
        raise InvalidRequest("id is the text that eval or submit answered with")
    return {"ids": [body["id"]], **options_in(body, "timeout")}


def _started(body: Body, id: str) -> Body:
    return {"id": id}


def state_of(described: dict[str, Any]) -> Body:
    """How an eval stands, from the result of `eval_watch`."""
    return {name: described[name] for name in _SHOWN} | {"progress": value_of(described["progress"])}


def result_of(end: dict[str, Any]) -> Body:
    """The value that a submitted call returned, or an eval's tuple. Raises `EvalError` if there is none."""
    if "row" not in end:
        raise EvalError(end["error"]) from Logged()
    fields = list(map(value_of, end["row"][1]))
    return {"result": fields[0] if end["bare"] else fields}


ACTIONS = {
    "eval": Action("eval", "Have a tuple computed.", ("tuple", "params", *_OPTIONS, "ttl"), _eval, _started),
    "submit": Action("eval", "Have a function called.", ("call", "args", "kwargs", *_OPTIONS), _submit, _started),
    "eval_state": Action("eval_watch", "Say how an eval stands.", ("id",), as_given, lambda _, it: state_of(it)),
    "eval_result": Action(
        "eval_ends",
        "Wait for an eval's result.",
        ("id", "timeout"),
        _awaiting,
        lambda _, ends: result_of(ends[0]) if ends else None,
    ),
    "eval_cancel": Action(
        "eval_cancel", "Cancel an eval.", ("id", "stop"), as_given, lambda _, done: {"cancelled": bool(done)}
    ),
    "eval_retry": Action(
        "eval_retry", "Run a failed eval afresh.", ("id",), as_given, lambda _, done: {"retried": bool(done)}
    ),
}
