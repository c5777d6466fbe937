"""Server-sent events: `GET /v1/spaces/{space}/events`, played to the engine as a client with one subscription.

An event counts as consumed once the socket has taken it. So a reader that stalls uses up its own `buffer`, as any slow
subscriber does, and then misses events; nobody else waits for it.

The subscription ends with the response. A browser that reconnects says so in `Last-Event-ID`, and is told of a gap.

`GET /v1/spaces/{space}/evals/{id}/events` follows one eval. It sends only the latest state, so nothing piles up.
"""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from typing import Any

from aiohttp import web

from linda.errors import EvalError, InvalidRequest, InvalidTemplate, LindaError
from linda.limits import KIB, UNLIMITED, Limits
from linda.match.join.parts import PartSyntax, parse_parts
from linda.match.template.form import Form
from linda.match.template.notation import parse_template
from linda.server.context import HUB
from linda.server.http.action import Body, match_of, params_in, query_in, read_member, value_of
from linda.server.http.evals import result_of, state_of
from linda.server.transports.local import FIRST_FREE_ID, Disconnected, LocalTransport, connected, subscribed
from linda.wire import json, protocol

_GUARDS = ("where", "selector", "siena")
_DELIVERY = ("on", "existing", "name", "queue", "buffer")
PARAMETERS = ("template", "pattern", *_GUARDS, "params", *_DELIVERY, "by", "within", "aggregate", "strict", "keep")

_QUIET = 15.0  # seconds between comments on an idle stream; proxies commonly give up after 30 or 60
_PIECE = 32 * KIB  # encoded between two turns of the loop: a few milliseconds' work
_SUBSCRIPTION = 1
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
_STILL_HERE = b": still here\n\n"
_END = "end"  # the id of an eval's last message
_OPENING = ": subscribed\nid: 0\n\n"  # without an id, a browser would send no Last-Event-ID

_Describe = Callable[[list[Any]], Body]


async def serve_events(request: web.Request) -> web.StreamResponse:
    hub, given = request.app[HUB], _parameters(request)
    asked = _question(given, hub.limits)
    wanted = {"query": query_in(asked), "pattern": query_in(asked, "pattern")}
    args = {"space": request.match_info["space"], "id": _SUBSCRIPTION, **wanted, **_options(given, hub.limits)}
    response = web.StreamResponse(headers=_HEADERS)
    async with subscribed(request, args) as (transport, forms):
        describe = _describer(asked, forms)
        with suppress(Disconnected, ConnectionError):
            await response.prepare(request)
            await response.write((_OPENING + (_gap(None) if "Last-Event-ID" in request.headers else "")).encode())
            await _Relay(transport, response, describe).run()
    return response


async def serve_eval_events(request: web.Request) -> web.StreamResponse:
    if request.headers.get("Last-Event-ID") == _END:
        return web.Response(status=204)  # which stops a browser from connecting again
    watch, ids = dict(request.match_info), count(FIRST_FREE_ID)
    response = web.StreamResponse(headers=_HEADERS)
    async with connected(request) as transport:
        latest = await transport.call(next(ids), "eval_watch", watch)
        with suppress(Disconnected, ConnectionError, LindaError, web.HTTPTemporaryRedirect):  # the next request is told
            await response.prepare(request)
            while latest["ended"] is None:
                await response.write(_data(state_of(latest)).encode())
                newer = watch | {"seen": latest["version"], "timeout": _QUIET}
                while not (latest := await transport.call(next(ids), "eval_watch", newer)):
                    await response.write(_STILL_HERE)
            last = state_of(latest)
            if last["state"] == "done":
                (end,) = await transport.call(next(ids), "eval_ends", {"space": watch["space"], "ids": [watch["id"]]})
                try:
                    last |= result_of(end)
                except EvalError as error:
                    last["error"] = str(error)
            await response.write(f"id: {_END}\n{_data(last)}".encode())
    return response


def _data(members: Body, **plain: Any) -> str:
    return f"data: {json.dumps({name: json.pack(value) for name, value in members.items()} | plain)}\n\n"


def _parameters(request: web.Request) -> dict[str, str]:
    given: dict[str, str] = {}
    for name, value in request.query.items():
        if name not in PARAMETERS:
            raise InvalidRequest(f"events has no parameter {name!r:.50}; it takes {', '.join(PARAMETERS)}")
        if name in given:
            raise InvalidRequest(f"{name} is given twice")
        if re.search("[\ud800-\udfff]", value):
            raise InvalidRequest(f"{name} is not UTF-8")
        given[name] = value
    return given


def _question(given: dict[str, str], limits: Limits) -> Body:
    """The template or pattern, guard and parameters, as an action's body would have them."""
    if "template" in given and "pattern" in given:
        raise InvalidRequest("give either template or pattern")
    guards = [given[name] if name == "where" else {name: given[name]} for name in _GUARDS if name in given]
    if len(guards) > 1:
        raise InvalidRequest("give only one of where, selector and siena")
    if "pattern" in given and guards and "where" not in given:
        raise InvalidRequest("a selector or a Siena filter reads one tuple: give a pattern's guard as text, in where")
    params = read_member(json, "params", json.loads(given.get("params", "{}"), limits), limits)
    if "template" in given and _is_pattern(given["template"], params, limits):
        raise InvalidTemplate("this template has several parts: give it as pattern")
    wanted = {"pattern": given["pattern"]} if "pattern" in given else {"template": given.get("template", "(...)")}
    return wanted | {"where": guards[0] if guards else None, "params": params}


def _is_pattern(text: str, params: Any, limits: Limits) -> bool:
    with suppress(InvalidTemplate):
        return len(parse_parts(text, params_in({"params": params}), limits)) > 1
    return False


def _options(given: dict[str, str], limits: Limits) -> dict[str, Any]:
    """Text that is no flag or number stays text, for the engine to refuse in its own words."""
    readers: dict[str, Callable[[str], Any]] = {
        "on": lambda text: text.split(","),
        "aggregate": partial(_aggregates, limits=limits),
        **dict.fromkeys(("existing", "strict"), _flag),
        **dict.fromkeys(("buffer", "keep", "within"), _number),
        **dict.fromkeys(("queue", "by"), str),
    }
    options = {name: read(given[name]) for name, read in readers.items() if name in given}
    return options | {"names": [given["name"]] if "name" in given else None}


def _flag(text: str) -> bool | str:
    return {"true": True, "1": True, "false": False, "0": False}.get(text.lower(), text)


def _number(text: str) -> float | str:
    if re.fullmatch("[0-9]{1,18}", text):
        return int(text)
    return float(text) if re.fullmatch(r"[0-9]{0,18}\.?[0-9]{1,30}([eE][-+]?[0-9]{1,2})?", text) else text


def _aggregates(text: str, limits: Limits) -> dict[str, str]:
    wanted = 'aggregate is a JSON map from names to texts, such as {"avg": "mean(ms)"}'
    try:
        aggregates = json.loads(text, limits)
    except InvalidRequest as error:
        raise InvalidRequest(f"{wanted}; this is {error}") from None
    if type(aggregates) is not dict or not all(type(each) is str for each in aggregates.values()):
        raise InvalidRequest(wanted)
    return aggregates


def _describer(asked: Body, texts: list[str]) -> _Describe:
    """How to show an event's rows. `texts` are the templates, as advertised classes may have filled them in."""
    params = asked["params"] or {}
    forms = [parse_template(text, params, UNLIMITED) for text in texts]
    if "pattern" not in asked:
        return lambda rows: match_of(rows[0][1], forms[0])
    parts = zip(parse_parts(asked["pattern"], params, UNLIMITED), forms, strict=True)
    return partial(_joined, [(part, form) for part, form in parts if not part.negated])


def _joined(parts: list[tuple[PartSyntax, Form]], rows: list[Any]) -> Body:
    """A pattern's match: each part's own, or a list of them for a window, and what is bound outside windows."""
    rest = iter(rows)
    shown: Body = {}
    bindings: Body = {}
    for part, form in parts:
        matches = [match_of(next(rest)[1], form) for _ in range(part.window or 1)]
        shown[part.name] = matches if part.window else matches[0]
        bindings |= {} if part.window else matches[0]["bindings"]
    return {"parts": shown, "bindings": bindings}


class _Relay:
    """Copies the client's stream to the response, and reports to the engine how far it has got."""

    def __init__(self, transport: LocalTransport, response: web.StreamResponse, describe: _Describe) -> None:
        self._transport, self._response, self._describe = transport, response, describe
        self._consumed = 0

    async def run(self) -> None:
        while True:
            try:
                async with asyncio.timeout(_QUIET):
                    _, (epoch, first, entries) = await self._transport.reply()
            except TimeoutError:
                await self._response.write(_STILL_HERE)
            else:
                await self._pass_on(epoch, first, entries)

    async def _pass_on(self, epoch: int, first: int, entries: list[Any]) -> None:
        piece, last = bytearray(), first + len(entries) - 1
        for number, entry in enumerate(entries, first):
            piece += self._message(entry).encode()
            if len(piece) >= _PIECE or number == last:
                await self._response.write(bytes(piece))
                piece.clear()
                self._transport.tell("consumed", epoch=epoch, received=number, counts=[[_SUBSCRIPTION, self._consumed]])
                await asyncio.sleep(0)  # a write that need not wait lets nobody else run

    def _message(self, entry: list[Any]) -> str:
        if entry[0] == protocol.GAP:
            return _gap(entry[2])
        if entry[0] == protocol.LEFT:
            raise Disconnected  # a browser connects again, and is redirected
        if entry[0] != protocol.EVENT:
            return ""  # such as a change of causal group, which a single stream has no use for
        self._consumed += 1
        _, rows, (receiver,) = entry
        match, extra = self._describe(rows), {} if receiver == _SUBSCRIPTION else receiver[1]
        match["bindings"] |= {name: value_of(value) for name, value in extra.get("aggregates", {}).items()}
        seq, _, time, source, notes = max(rows, key=lambda row: row[0])
        when = datetime.fromtimestamp(time, UTC).isoformat()
        meta = {"seq": seq, "time": when, "source": source, "kind": (notes or {}).get("kind", "out")}
        return _data(match, meta=meta)


def _gap(missed: int | None) -> str:
    return f"event: gap\ndata: {json.dumps({'missed': missed})}\n\n"
