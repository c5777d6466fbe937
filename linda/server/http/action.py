"""What an action of plain HTTP is, and the members and answers that several have in common."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from aiohttp import web

from linda.errors import InvalidRequest
from linda.limits import UNLIMITED, Limits
from linda.match.template.form import Form
from linda.match.template.notation import parse_template, parse_tuple
from linda.server.transports.local import Identity, LocalSession
from linda.wire import cbor

Body = dict[str, Any]
"""A request's or an answer's members, as canonical values."""


Ask = Callable[[web.Request, str, dict[str, Any], Identity | None], Awaitable[Any]]


async def ask_once(request: web.Request, op: str, args: dict[str, Any], identity: Identity | None) -> Any:
    """Make a request as a client that then leaves."""
    return await LocalSession(request, identity).ask(op, args)


class Action(NamedTuple):
    """How a body becomes one request of the framed protocol, and its result an answer."""

    op: str
    summary: str
    members: tuple[str, ...]  # the first is required
    arguments: Callable[[Body, Limits], dict[str, Any]]
    answer: Callable[[Body, Any], Body | None]
    ask: Ask = ask_once


def query_in(body: Body, member: str = "template") -> Any:
    """The template that a member has, with the body's guard and parameters."""
    if body.get(member) is None:
        return None
    if type(body[member]) is not str:
        raise InvalidRequest(f'{member} is text in the notation, such as "(\\"job\\", ?n:int)"')
    return [body[member], {name: cbor.pack(value) for name, value in params_in(body).items()}, _where(body)]


def _where(body: Body) -> Any:
    match where := body.get("where"):
        case None | str():
            return where
        case {"selector": str()} | {"siena": str()} if len(where) == 1:
            return where
    raise InvalidRequest('where is a guard as text, such as "n > 0", or {"selector": text}, or {"siena": text}')


def params_in(body: Body) -> dict[str, Any]:
    """The values for the bare names in the notation and the guard."""
    params = body.get("params") or {}
    if type(params) is not dict or not all(type(name) is str for name in params):
        raise InvalidRequest("params is a map from names to values")
    return params


def fields_in(body: Body, limits: Limits) -> list[Any]:
    """The body's tuple, packed for the engine."""
    fields = body["tuple"]
    if type(fields) is str:
        fields = list(parse_tuple(fields, params_in(body), limits))
    if type(fields) is not list:
        raise InvalidRequest('tuple is an array of fields, such as ["job", 1]')
    return [cbor.pack(value) for value in fields]


def options_in(body: Body, *names: str) -> dict[str, Any]:
    """Those of these members that the body has, packed for the engine."""
    return {name: cbor.pack(body[name]) for name in names if name in body}


def search_in(body: Body, limits: Limits) -> dict[str, Any]:
    """The arguments of a request that waits for a match."""
    return {"queries": [query_in(body)], **options_in(body, "order_by", "timeout")}


def as_given(body: Body, limits: Limits) -> dict[str, Any]:
    """The arguments of a request that takes the body's members as they are."""
    return options_in(body, *body)


def found_match(body: Body, found: Any) -> Body | None:
    """The answer to such a request."""
    if found is None:
        return None
    _, rows, _, forms = found
    return match_of(rows[0][1], parse_template(forms[0] if forms else body["template"], params_in(body), UNLIMITED))


def match_of(packed: list[Any], form: Form) -> Body:
    """A tuple and its bindings, from fields that the engine has packed for the wire."""
    fields = cbor.unpack_fields(cbor.loads(cbor.dumps(packed), UNLIMITED), UNLIMITED)
    return {"tuple": list(fields), "bindings": form.bindings(fields)}


def value_of(packed: Any) -> Any:
    """A value that the engine has packed for the wire."""
    return cbor.unpack(cbor.loads(cbor.dumps(packed), UNLIMITED), UNLIMITED)


def read_member(codec: Any, name: Any, plain: Any, limits: Limits) -> Any:
    """A member's canonical value, from what the codec has decoded."""
    if name == "params" and type(plain) is dict:
        return {key: codec.unpack(value, limits) for key, value in plain.items()}
    return codec.unpack(plain, limits, -1 if name == "tuple" else 0)  # the array of fields is no level of nesting
