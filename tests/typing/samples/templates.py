"""What a template gives, on both clients. A line with an `ignore` must be an error to both checkers."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any, assert_type

from linda_client import ANY, Claim, Hold, Match, Meta, Space, Subscription, aio, formal, pattern, template


@dataclass
class Resize:
    width: int


N = formal("n", int)


def lengths(ts: Space) -> None:
    assert_type(ts.in_("a"), Match[str])
    assert_type(ts.in_("a", int), Match[str, int])
    assert_type(ts.in_("a", N, str), Match[str, int, str])
    assert_type(ts.in_("a", N, str, formal("job", Resize)), Match[str, int, str, Resize])
    assert_type(ts.in_("a", N, str, Resize, bytes), Match[str, int, str, Resize, bytes])
    assert_type(ts.in_("a", N, str, Resize, bytes, bool), Match[str, int, str, Resize, bytes, bool])


def kinds_of_formal(ts: Space) -> None:
    assert_type(ts.rd("a", list[int], formal("d", dict[str, int])), Match[str, list[int], dict[str, int]])
    assert_type(ts.rd("a", formal("x"), N), Match[str, Any, int])
    assert_type(ts.rd("a", ANY, N), Match[str, Any, int])
    assert_type(ts.rd("a", formal("x", int | None)), Match[str, int | None])
    assert_type(ts.rd("a", N, dict)[1], int)
    assert_type(ts.rd("a", N, formal("d", dict))[1], int)


def other_templates(ts: Space, fields: list[object], unknown: Any) -> None:
    assert_type(ts.in_("a", N, 7), Match)
    assert_type(ts.in_("a", 7, N), Match)
    assert_type(ts.in_("a", N, ...), Match)
    assert_type(ts.in_(7, N), Match)
    assert_type(ts.in_(("a", N)), Match)
    assert_type(ts.in_("a", int, int, int, int, int, int), Match)
    assert_type(ts.in_(template('("a", ?n)')), Match)
    assert_type(ts.in_(pattern("fork(1) as left, fork(2) as right")), Match)
    assert_type(ts.in_(*fields), Match)
    assert_type(ts.in_("a", *fields), Match)
    _, _, anything = ts.in_("a", unknown, N)
    _, _, anything = ts.in_("a", 7, N)
    assert_type(anything, Any)


def fields_of_a_match(ts: Space) -> None:
    match = ts.in_("a", N, Resize, where=lambda n: n > 1, order_by="n")
    label, n, job = match
    assert_type(label, str)
    assert_type(n, int)
    assert_type(job, Resize)
    assert_type(match[2], Resize)
    assert_type(match.n, Any)
    assert match == ("a", match["n"], match.job)
    assert_type(match.meta, Meta)


def plain_annotations(ts: Space) -> tuple[Match, list[Match], Claim, Hold, Subscription]:
    def hear(event: Match[str, int]) -> None: ...

    return ts.in_("a", N), ts.in_many("a", N), ts.claim("a", N), ts.hold("a", N), ts.subscribe("a", N, callback=hear)


def blocking(ts: Space) -> None:
    assert_type(ts.rd("a", N, timeout=1), Match[str, int])
    assert_type(ts.inp("a", N), Match[str, int] | None)
    assert_type(ts.rdp("a", N), Match[str, int] | None)
    assert_type(ts.in_many("a", N, limit=3), list[Match[str, int]])
    assert_type(ts.rd_many("a", N), list[Match[str, int]])
    assert_type(ts.claims("a", N, until_empty=True), Iterator[Claim[Match[str, int]]])
    with ts.claim("a", N) as claim, ts.hold("a", N) as hold, ts.subscribe("a", N) as events:
        assert_type(claim.match, Match[str, int])
        assert_type(claim.space().in_("a", N), Match[str, int])
        assert_type(hold.match, Match[str, int])
        assert_type(events.next(), Match[str, int])
        for event in events:
            assert_type(event, Match[str, int])
            events.reply(event, 1)


async def awaiting(ts: aio.Space) -> None:
    assert_type(await ts.in_("a", N), Match[str, int])
    assert_type(await ts.in_("a", 7), Match)
    assert_type(await ts.rd("a", N, timeout=1), Match[str, int])
    assert_type(await ts.inp("a", N), Match[str, int] | None)
    assert_type(await ts.rdp("a", N), Match[str, int] | None)
    assert_type(await ts.in_many("a", N, limit=3), list[Match[str, int]])
    assert_type(await ts.rd_many("a", N), list[Match[str, int]])
    assert_type(await ts.claim("a", N), aio.Claim[Match[str, int]])
    assert_type(ts.claims("a", N), AsyncIterator[aio.Claim[Match[str, int]]])
    async with ts.claim("a", N) as claim, ts.hold("a", N) as hold, ts.subscribe("a", N) as events:
        assert_type(claim.match, Match[str, int])
        assert_type(hold.match, Match[str, int])
        assert_type(await events.next(), Match[str, int])
        async for event in events:
            assert_type(event, Match[str, int])


async def mistakes(ts: Space, later: aio.Space) -> None:
    _a, _b, _c = ts.in_("a", N)  # type: ignore[misc]
    _d, _e = await later.in_("a", N, str)  # type: ignore[misc]
    _f, _g = ts.inp("a", N)  # type: ignore[misc]
    ts.in_("a", N)[1].upper()  # type: ignore[attr-defined]
    ts.in_("a", N, limit=1)  # type: ignore[call-overload]
    ts.in_("a", N, timeout="soon")  # type: ignore[call-overload]
