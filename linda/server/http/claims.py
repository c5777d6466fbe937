"""The actions that claim a tuple, and end that claim in a later request.

A claim is a leased transaction of a client that has not said goodbye. The caller gets a *receipt*, which names the two,
and each later request is played as that client's return. So nothing is kept here, and a claim lives through restarts
and moves as any other does. The receipt is of no use with another token, whose clients have other ids.
"""

import re
from typing import Any

from aiohttp import web

from linda.errors import InvalidRequest, LeaseLost
from linda.limits import Limits
from linda.server.context import GRANT
from linda.server.http.action import Action, Body, as_given, found_match, options_in, search_in
from linda.server.transports.local import SEQUELS, UNKEYED, ClaimingSession, Identity, ReturningSession
from linda.wire.names import check_space_name
from linda.wire.protocol import KEYED, SILENCE
from linda.wire.rights import Right

_RECEIPT = re.compile(rf"({UNKEYED}[0-9a-f]{{32}}|{KEYED}[0-9a-f]{{64}}):([1-9][0-9]{{0,17}})")
_TERMS = ("lease", "attempts", "backoff", "by", "at_once")


def _claim(body: Body, limits: Limits) -> dict[str, Any]:
    """No connection shows that the caller has gone, so there is always a lease."""
    if (lease := body.get("lease", SILENCE)) is None or lease == 0:
        raise InvalidRequest("lease must be more than 0 seconds")
    return search_in(body, limits) | {"lease": SILENCE} | options_in(body, *_TERMS)


async def _begin(request: web.Request, op: str, args: dict[str, Any], keyed: Identity | None) -> Any:
    session = ClaimingSession(request, keyed)
    found = await session.ask(op, args)
    return found and (f"{session.client}:{session.id}", found)


def _claimed(body: Body, begun: Any) -> Body | None:
    if not begun:
        return None
    receipt, found = begun
    notes = found[1][0][4] or {}
    return {"claim": receipt, **(found_match(body, found) or {}), "attempt": notes.get("attempts", 0) + 1}


async def _go_on(request: web.Request, op: str, args: dict[str, Any], keyed: Identity | None) -> Any:
    space, receipt = check_space_name(args.pop("space")), args.pop("claim")
    request[GRANT].require(Right.WRITE, space)
    if not (named := type(receipt) is str and _RECEIPT.fullmatch(receipt)):
        raise InvalidRequest('claim is the text that the action claim answered with, as "claim"')
    client, tx = named[1], int(named[2])
    is_last = op != "check" and not keyed and client.startswith(UNKEYED)  # else an outcome may be asked for again
    session = ReturningSession(request, Identity(client, tx + 1 + SEQUELS.index(op)), is_last)
    if not await session.ask(op, args | {"tx": tx, "at": space}):
        raise LeaseLost("the claim is over: it has been ended, or its lease ran out")
    return True


def _later(op: str, summary: str, answer: str, *members: str) -> Action:
    return Action(op, summary, ("claim", *members), as_given, lambda *_: {answer: True}, _go_on)


ACTIONS = {
    "claim": Action(
        "claim",
        "Hold a match until it is committed or aborted.",
        ("template", "where", "params", "order_by", "timeout", *_TERMS),
        _claim,
        _claimed,
        _begin,
    ),
    "commit": _later("commit", "End a claim, and remove its tuple.", "committed"),
    "abort": _later("abort", "End a claim, and give its tuple back.", "aborted", "error", "fatal", "delay"),
    "renew": _later("check", "Start a claim's lease anew.", "renewed"),
}
