"""What every route shares: the hub, bodies within the limit, and errors as RFC 9457 problems."""

import socket
from contextlib import suppress
from http import HTTPStatus

from aiohttp import web
from aiohttp.typedefs import Handler

from linda.errors import InvalidRequest, LindaError, http_status
from linda.server.hub import Hub
from linda.wire import cbor, json, protocol

HUB = web.AppKey("hub", Hub)
CBOR = "application/cbor"
JSON = "application/json"


@web.middleware
async def problems(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except LindaError as error:
        return problem(request, http_status(error), error.code, str(error))
    except web.HTTPClientError as error:
        detail = f"{request.method} {request.path:.200}: {error.text if error.status == 400 else error.reason}"
        response = problem(request, error.status, InvalidRequest.code, detail)
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response


def problem(request: web.Request, status: int, code: str, detail: str) -> web.Response:
    detail = detail.encode(errors="backslashreplace").decode()
    body = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail, "code": code}
    if request.content_type == CBOR:
        return web.Response(status=status, body=cbor.dumps(body), content_type="application/problem+cbor")
    return web.Response(status=status, text=json.dumps(body) + "\n", content_type="application/problem+json")


async def read_body(request: web.Request) -> bytes:
    limits = request.app[HUB].limits
    if (request.content_length or 0) > limits.request_bytes:
        raise limits.exceeded("request_bytes", f"the request has {request.content_length:,} bytes")
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise limits.exceeded("request_bytes", "the request is larger") from None
    except web.RequestPayloadError as error:
        request.content.feed_eof()  # or aiohttp would read on after the answer, and log the same error as a crash
        raise InvalidRequest(f"the request's body is damaged: {error}") from None


def watch_host(request: web.Request) -> None:
    """Have the kernel notice a host that falls silent. A process that is merely busy still answers these probes."""
    sock = request.get_extra_info("socket")
    if sock is None:
        return
    silence = int(protocol.SILENCE)
    options = {
        "TCP_KEEPIDLE" if hasattr(socket, "TCP_KEEPIDLE") else "TCP_KEEPALIVE": silence // 2,
        "TCP_KEEPINTVL": silence // 6,
        "TCP_KEEPCNT": 3,
        "TCP_USER_TIMEOUT": silence * 1000,
    }
    with suppress(OSError):
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in options.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
