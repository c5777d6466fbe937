"""The answers about all spaces. In a cluster each node gives its part, and the node that was asked joins them."""

import asyncio
from collections import Counter
from heapq import nlargest
from operator import itemgetter
from typing import Any

import aiohttp
from aiohttp import web

from linda.engine.ops.overview import LARGEST_GROUPS, PAGE
from linda.server.cluster import NODE
from linda.server.context import HUB
from linda.server.http.dashboard.asking import Answers, Args

_PATIENCE = aiohttp.ClientTimeout(total=3)  # less than the page's, which would take this node for the silent one


async def spaces(answers: Answers, request: web.Request, args: Args) -> Args:
    """A page of spaces, the totals, the largest causal groups, and the nodes."""
    is_part = args.pop("part", False)
    own: Args = await answers.look(request, "overview", args)
    if is_part:
        return own
    parts, sort = await _with_other_nodes(request, args, own), args.get("sort", "name")
    heard = [part for part in parts.values() if part]
    found = {each["name"]: each | {"node": url} for url, part in parts.items() if part for each in part["spaces"]}
    listed = sorted(found.values(), key=lambda each: (0 if sort == "name" else -each[sort], each["name"]))
    totals: Counter[str] = Counter()
    for part in heard:
        totals.update(part["totals"])
    return {
        "spaces": listed[:PAGE],
        "more": len(listed) > PAGE or any(part["more"] for part in heard),
        "exact": any(part["exact"] for part in heard),
        "totals": totals,
        "groups": nlargest(LARGEST_GROUPS, (each for part in heard for each in part["groups"]), itemgetter("size")),
        "joined": sum(part["joined"] for part in heard),
        "nodes": _nodes(request, parts),
    }


async def attention(answers: Answers, request: web.Request, args: Args) -> Args:
    """For each kind of finding, the worst and how many there are. A node that gives no answer is a finding too."""
    is_part, only = args.pop("part", False), args.get("only")
    own: Args = await answers.look(request, "attention", args)
    cycles = [
        {"space": only or cycle[0]["space"], "weight": len(cycle), "cycle": cycle}
        for cycle in await answers.look(request, "deadlocks", {})
        if only is None or any(each["space"] == only for each in cycle)
    ]
    own = own | {"deadlocks": _worst(len(cycles), cycles)}
    if is_part:
        return own
    parts = await _with_other_nodes(request, args, own)
    heard, silent = [*filter(None, parts.values())], [{"node": url, "weight": 0} for url in parts if not parts[url]]
    findings = {
        kind: _worst(
            sum(part[kind]["total"] for part in heard), [each for part in heard for each in part[kind]["worst"]]
        )
        for kind in own
    }
    now = request.app[HUB].engine.state.clock.wall
    return {"now": now, "findings": findings | {"nodes": _worst(len(silent), silent)}}


def _worst(total: int, findings: list[Args]) -> Args:
    return {"total": total, "worst": nlargest(PAGE, findings, itemgetter("weight"))}


def _nodes(request: web.Request, parts: dict[str, Args | None]) -> list[Args]:
    return [
        {
            "url": member.url,
            "here": member.url == node.url,
            "state": "leaving" if member.leaving else "up" if member.is_well else "silent",
            "load": member.load,
            "spaces": part["totals"]["spaces"] if (part := parts.get(member.url)) else None,
        }
        for node in request.app[NODE]
        for member in node.members
        if member.url
    ]


async def _with_other_nodes(request: web.Request, args: Args, own: Args) -> dict[str, Args | None]:
    """Each node's part of the answer, by its address; or None, if it gave none. A lone server's address is empty."""
    for node in request.app[NODE]:
        others = [member.url for member in node.members if member.url and member.url != node.url]
        async with aiohttp.ClientSession(timeout=_PATIENCE) as session:
            parts = await asyncio.gather(*(_part_of(session, url, request, args) for url in others))
        return {node.url: own, **dict(zip(others, parts, strict=True))}
    return {"": own}


async def _part_of(session: aiohttp.ClientSession, url: str, request: web.Request, args: Args) -> Any:
    """The other node checks the caller's token again. A token that came by TLS does not go on without."""
    if request.secure and not url.startswith("https:"):
        return None
    headers = {"Authorization": token} if (token := request.headers.get("Authorization")) else {}
    try:
        asking = session.post(url + request.path, json=args | {"part": True}, headers=headers, allow_redirects=False)
        async with asking as answer:
            return await answer.json() if answer.status == web.HTTPOk.status_code else None
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return None
