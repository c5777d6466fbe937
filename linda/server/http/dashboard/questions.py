"""What a page may ask and do, and the answers about one space that need shaping for it."""

from collections.abc import Awaitable, Callable
from math import isfinite
from typing import Any

from aiohttp import web

from linda.engine.ops.inspect import LISTED
from linda.errors import InvalidRequest
from linda.limits import UNLIMITED
from linda.match.values.printing import glimpse
from linda.server.http.dashboard import overview
from linda.server.http.dashboard.asking import Answers, Args, arguments
from linda.server.transports.local import LocalSession
from linda.wire import cbor
from linda.wire.clipping import clip, clip_tuple

_JOBS = 50  # on a page
_LOOKS = ("kinds", "browse", "causes", "waiters", "holders", "evaluators")
_CHANGES = ("release", "retry", "clear", "eval_cancel", "eval_retry", "unschedule")


async def serve_question(answers: Answers, request: web.Request) -> web.Response:
    question = request.match_info["question"]
    if question in _SHAPED:
        return web.json_response(await _SHAPED[question](answers, request, await arguments(request)))
    if question not in (*_LOOKS, *_CHANGES):
        raise web.HTTPNotFound
    ask = answers.look if question in _LOOKS else answers.change
    return web.json_response(await ask(request, question, await arguments(request)))


async def _survey(answers: Answers, request: web.Request, args: Args) -> Any:
    """It is never kept, since the charts and the ages go by its time."""
    return await LocalSession(request).ask("survey", args)


async def _explain(answers: Answers, request: web.Request, args: Args) -> Args:
    found = await answers.look(request, "explain", args)
    misses = [
        {"tuple": clip_tuple(cbor.unpack_fields(miss["tuple"], UNLIMITED)), "message": clip(miss["message"])}
        for miss in found["misses"][:1]
    ]
    return {"matches": found["matches"], "miss": next(iter(misses), None)}


async def _subscriptions(answers: Answers, request: web.Request, args: Args) -> list[Args]:
    """The consumer groups, or else the other subscriptions, with the furthest behind first."""

    def shown(each: Args) -> Args:
        params = [clip(f"{name} = {glimpse(cbor.unpack(value, UNLIMITED))}") for name, value in each["params"].items()]
        aggregates = [clip(f"{name} = {text}") for name, text in (each["aggregate"] or {}).items()]
        texts = {"template": clip(each["template"]), "where": clip(each["where"] or "")}
        return each | texts | {"params": params[:LISTED], "aggregate": aggregates[:LISTED]}

    every = await answers.look(request, "subscriptions", {"space": args.get("space")})
    wanted = [each for each in every if bool(each["group"]) == bool(args.get("groups"))]
    return [*map(shown, sorted(wanted, key=lambda each: -each["lag"])[:LISTED])]


async def _jobs(answers: Answers, request: web.Request, args: Args) -> Args:
    """A page of evals, newest first, `after` so many."""

    def shown(each: Args) -> Args:
        progress = cbor.unpack(each["progress"], UNLIMITED)
        return each | {"progress": None if progress is None else glimpse(progress), "fraction": _fraction(progress)}

    if type(after := args.pop("after", 0)) is not int or after < 0:
        raise InvalidRequest("after is the number of jobs on the earlier pages")
    jobs = (await answers.look(request, "evals", args | {"limit": after + _JOBS + 1}))[after:]
    return {"jobs": [*map(shown, jobs[:_JOBS])], "after": after + _JOBS if len(jobs) > _JOBS else None}


def _fraction(progress: Any) -> float | None:
    """How much is done, if a job reports a float up to 1, or a count and a total."""
    match progress:
        case float() if 0 <= progress <= 1:
            return progress
        case [int(done), int(total)] if 0 <= done <= total and total:
            return done / total
    return None


async def _schedules(answers: Answers, request: web.Request, args: Args) -> list[Args]:
    """Those in trouble come first."""
    found = sorted(
        await answers.look(request, "schedules", args), key=lambda each: not (each["error"] or each["suspended"])
    )
    return [each | {"next": each["next"] if isfinite(each["next"]) else None} for each in found[:LISTED]]


_SHAPED: dict[str, Callable[[Answers, web.Request, Args], Awaitable[Any]]] = {
    "spaces": overview.spaces,
    "attention": overview.attention,
    "survey": _survey,
    "explain": _explain,
    "subscriptions": _subscriptions,
    "jobs": _jobs,
    "schedules": _schedules,
}
