"""The actions and the route by which an operator sees what is stuck or dead, and mends it."""

from typing import Any

from aiohttp import web

from linda.limits import Limits
from linda.server.http.action import Action, Body, as_given, options_in, query_in
from linda.server.transports.local import LocalSession

_MATCHING = ("template", "where", "params")


def _matching(body: Body, limits: Limits) -> dict[str, Any]:
    return {"query": query_in(body), **options_in(body, *(name for name in body if name not in _MATCHING))}


def _retried(body: Body, result: list[Any]) -> Body:
    return dict(zip(("retried", "left", "reason"), result, strict=True))


ACTIONS = {
    "retry": Action(
        "retry", "Send dead tuples back to where they died.", (*_MATCHING, "subscription"), _matching, _retried
    ),
    "clear": Action(
        "clear", "Remove the matches that nobody holds.", (*_MATCHING, "state"), _matching, lambda _, n: {"cleared": n}
    ),
    "waiters": Action("waiters", "List who waits for what.", (), as_given, lambda _, found: {"waiters": found}),
    "holders": Action("holders", "List who holds which tuples.", (), as_given, lambda _, found: {"holders": found}),
    "release": Action(
        "release", "Abort a holder's transaction.", ("holder",), as_given, lambda _, done: {"released": bool(done)}
    ),
}


async def list_deadlocks(request: web.Request) -> web.Response:
    return web.json_response({"deadlocks": await LocalSession(request).ask("deadlocks", {})})
