"""The answers about all spaces. In a cluster each node gives its part, and the node that was asked joins them."""

import asyncio
from collections import Counter
from heapq import nlargest
from operator import itemgetter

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
    parts, _ = await _with_other_nodes(request, args, own)
    heard, sort = parts.values(), args.get("sort", "name")
    found = {each["name"]: each | {"node": url} for url, part in parts.items() for each in part["spaces"]}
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
    parts, reasons = await _with_other_nodes(request, args, own)
    heard, silent = parts.values(), [{"node": url, "weight": 0, "reason": why} for url, why in reasons.items()]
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


def _nodes(request: web.Request, parts: dict[str, Args]) -> list[Args]:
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


async def _with_other_nodes(request: web.Request, args: Args, own: Args) -> tuple[dict[str, Args], dict[str, str]]:
    """The nodes' parts of the answer, and why the others gave none, by address. A lone server's address is empty."""
    for node in request.app[NODE]:
        others = [member.url for member in node.members if member.url and member.url != node.url]
        async with aiohttp.ClientSession(timeout=_PATIENCE) as session:
            replies = await asyncio.gather(*(_part_of(session, url, request, args) for url in others))
        each = [(node.url, own), *zip(others, replies, strict=True)]
        parts = {url: part for url, part in each if isinstance(part, dict)}
        return parts, {url: reason for url, reason in each if isinstance(reason, str)}
    return {"": own}, {}


async def _part_of(session: aiohttp.ClientSession, url: str, request: web.Request, args: Args) -> Args | str:
    """A node's part, or why there is none. It checks the token again. One that came by TLS does not go on without."""
    if request.secure and not url.startswith("https:"):
        return "It was not asked, since your token would travel without TLS. Check its --advertise."
    headers = {"Authorization": token} if (token := request.headers.get("Authorization")) else {}
    try:
        asking = session.post(url + request.path, json=args | {"part": True}, headers=headers, allow_redirects=False)
        async with asking as answer:
            if answer.status == web.HTTPUnauthorized.status_code:
                return "It refused your token. Give every node the same --token."
            if answer.status != web.HTTPOk.status_code:
                return f"It answered with the status {answer.status}."
            return dict(await answer.json())
    except aiohttp.ClientSSLError:
        return "TLS to it failed. This node must trust its certificate: see SSL_CERT_FILE."
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return "It gave no answer."
