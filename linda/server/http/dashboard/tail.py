"""The live tail: a space's events, as a stream of server-sent events that each hold an array of them."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp import web

from linda.errors import LindaError
from linda.limits import UNLIMITED
from linda.match.values.canonical import weigh
from linda.match.values.printing import show_tuple
from linda.server.http.dashboard.asking import Args, arguments
from linda.server.transports.local import Disconnected, LocalTransport, subscribed
from linda.wire import cbor, json, protocol
from linda.wire.clipping import clip_tuple

_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_BUFFER, _PAUSE = 50, 0.25  # so a tail costs 200 events a second at most, and counts the rest
_QUIET = 2.0  # seconds between signs of life, by which the page tells a quiet space from a silent server
_LARGEST_WHOLE = 16_000  # bytes of memory, for a clipped tuple that is sent whole too
_SUBSCRIPTION = 1


async def serve_tail(request: web.Request) -> web.StreamResponse:
    args = await arguments(request)
    terms = {"id": _SUBSCRIPTION, "on": ["out", "in", "expire"], "buffer": _BUFFER}
    response = web.StreamResponse(headers=_HEADERS)
    async with subscribed(request, terms | {name: args.get(name) for name in ("space", "query")}) as (transport, _):
        with suppress(Disconnected, ConnectionError, LindaError):
            await response.prepare(request)
            await _relay(transport, response)
    return response


async def _relay(transport: LocalTransport, response: web.StreamResponse) -> None:
    """It returns if the subscription is lost, as when its space moves. The page then asks again, and marks a gap."""
    consumed, loop = 0, asyncio.get_running_loop()
    await _send(response, [])
    while True:
        try:
            async with asyncio.timeout(_QUIET):
                _, (epoch, first, entries) = await transport.reply()
        except TimeoutError:
            await _send(response, [])
            continue
        events = [_event(entry) for entry in entries if entry[0] in (protocol.EVENT, protocol.GAP)]
        await _send(response, events)
        if any(entry[0] not in (protocol.EVENT, protocol.GAP, protocol.GROUP) for entry in entries):
            return
        consumed += sum("kind" in event for event in events)
        report = {"epoch": epoch, "received": first + len(entries) - 1, "counts": [[_SUBSCRIPTION, consumed]]}
        loop.call_later(_PAUSE, partial(transport.tell, "consumed", **report))


async def _send(response: web.StreamResponse, events: list[Args]) -> None:
    await response.write(f"data: {json.dumps(events)}\n\n".encode())


def _event(entry: list[Any]) -> Args:
    if entry[0] == protocol.GAP:
        return {"missed": entry[2]}
    ((_, packed, time, source, notes),) = entry[1]
    fields = cbor.unpack_fields(packed, UNLIMITED)
    event = {"kind": (notes or {}).get("kind", "out"), "tuple": clip_tuple(fields), "time": time, "source": source}
    if event["tuple"].endswith("…") and weigh(fields) <= _LARGEST_WHOLE:
        event["whole"] = show_tuple(tuple(fields))
    return event
