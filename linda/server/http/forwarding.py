"""In a cluster, forwarding a browser's request to the node that owns its space.

Other callers are redirected. A browser that follows a redirect to another node drops the token and sends
`Origin: null`, which must be refused, since any sandboxed page can send that.

This node has checked the page's origin, and the owner checks the token again. A forwarded request carries no sign of a
browser, so it is never forwarded twice: if the space has moved on, this node follows the owner's redirect.
"""

import socket
from contextlib import suppress
from io import BytesIO
from typing import Any

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

from linda.errors import OutcomeUnknown, Unavailable
from linda.server.context import BODY, problem
from linda.server.transports.keepalive import keep_alive

_FROM_BROWSERS = ("Origin", "Sec-Fetch-Site")
_REQUEST_HEADERS = ("Authorization", "Content-Type", "Idempotency-Key", "Last-Event-ID")
_RESPONSE_HEADERS = ("Cache-Control", "Content-Type", "WWW-Authenticate", "X-Accel-Buffering")
_REDIRECTS = 10
_TIMEOUT = aiohttp.ClientTimeout(total=None, connect=10)  # a request may wait for ever


@web.middleware
async def forward_browsers(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPTemporaryRedirect as redirect:
        if not any(name in request.headers for name in _FROM_BROWSERS):
            raise
        url = URL(redirect.headers["Location"], encoded=True)
    # A connection of its own, which closes when the browser hangs up, and so ends the wait at the owner.
    connector = aiohttp.TCPConnector(socket_factory=_socket)
    async with aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT) as session:
        for _ in range(_REDIRECTS):
            try:
                async with await _ask(session, request, url) as answer:
                    if answer.status != web.HTTPTemporaryRedirect.status_code:
                        return await _pass_back(request, answer)
                    url = URL(answer.headers["Location"], encoded=True)
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                raise Unavailable(f"this node cannot reach {url.origin()}, which owns the space: {error}") from None
            except aiohttp.ClientError as error:
                detail = f"{url.origin()} owns the space and was sent the request, but gave no answer: {error}"
                return problem(request, 502, OutcomeUnknown.code, detail)
    raise Unavailable("the space keeps moving between nodes")


async def _ask(session: aiohttp.ClientSession, request: web.Request, url: URL) -> aiohttp.ClientResponse:
    if request.secure and url.scheme != "https":
        raise Unavailable(f"the space's owner is {url.origin()}, without TLS; check that node's --advertise")
    headers = {name: request.headers[name] for name in _REQUEST_HEADERS if name in request.headers}
    body = BytesIO(request[BODY]) if BODY in request else None
    return await session.request(request.method, url, headers=headers, data=body, allow_redirects=False)


async def _pass_back(request: web.Request, answer: aiohttp.ClientResponse) -> web.StreamResponse:
    headers = {name: answer.headers[name] for name in _RESPONSE_HEADERS if name in answer.headers}
    if answer.content_type != "text/event-stream":
        return web.Response(status=answer.status, headers=headers, body=await answer.read())
    response = web.StreamResponse(headers=headers)
    with suppress(aiohttp.ClientError, ConnectionError):  # the stream ends with either connection
        await response.prepare(request)
        async for piece in answer.content.iter_any():
            await response.write(piece)
    return response


def _socket(address: Any) -> socket.socket:
    """One that notices when the owner's host has vanished."""
    family, kind, protocol, *_ = address
    sock = socket.socket(family, kind, protocol)
    keep_alive(sock)
    return sock
