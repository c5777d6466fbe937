"""What every route shares: the hub, bodies within the limit, and errors as RFC 9457 problems."""

import asyncio
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.engine.state.access import Grant
from linda.errors import InvalidRequest, LindaError, http_status
from linda.server.hub import Hub
from linda.wire import cbor, json

HUB = web.AppKey("hub", Hub)
GRANT = web.RequestKey("grant", Grant)
BODY = web.RequestKey("body", bytes)
"""The body, once `read_body` has read it."""
CBOR = "application/cbor"
JSON = "application/json"

_STRIDE = 65536  # bytes of a body that must come within each `idle_seconds`


class Logged(Exception):
    """The cause of an error that came from the engine, whose refusals are in the log already."""


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except LindaError as error:
        return problem(request, http_status(error), error.code, str(error), logged=isinstance(error.__cause__, Logged))
    except web.HTTPClientError as error:
        detail = f"{request.method} {request.path:.200}: {error.text if error.status == 400 else error.reason}"
        response = problem(request, error.status, InvalidRequest.code, detail)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response


def problem(request: web.Request, status: int, code: str, detail: str, logged: bool = False) -> web.Response:
    if not logged:
        token = request[GRANT].name if GRANT in request else None
        request.app[HUB].complaints.file(code, detail, path=request.path[:200], token=token, address=request.remote)
    detail = detail.encode(errors="backslashreplace").decode()
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail, "code": code}
    if request.content_type == CBOR:
        return web.Response(status=status, body=cbor.dumps(body), content_type="application/problem+cbor")
    return web.Response(status=status, text=json.dumps(body) + "\n", content_type="application/problem+json")


async def read_body(request: web.Request) -> bytes:
    limits = request.app[HUB].limits
    if (request.content_length or 0) > limits.request_bytes:
        raise limits.exceeded("request_bytes", f"the request has {request.content_length:,} bytes")
    body, due = bytearray(), _STRIDE
    try:
        async with asyncio.timeout(limits.idle_seconds) as patience:
            while piece := await request.content.readany():
                body += piece
                if len(body) > limits.request_bytes:
                    raise limits.exceeded("request_bytes", "the request is larger")
                if len(body) >= due:
                    due = len(body) + _STRIDE
                    patience.reschedule(asyncio.get_running_loop().time() + limits.idle_seconds)
        request[BODY] = whole = bytes(body)
        return whole
    except TimeoutError:
        request.protocol.close()
        request.content.feed_eof()  # or aiohttp would wait for the rest before it closes
        raise limits.exceeded("idle_seconds", "the request's body has stopped coming") from None
    except web.RequestPayloadError as error:
        request.content.feed_eof()  # or aiohttp would read on after the answer, and log the same error as a crash
        raise InvalidRequest(f"the request's body is damaged: {error}") from None
