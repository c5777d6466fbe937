"""`lost-on-error`: a way out between an `in_` and the `out` that puts its tuple back."""

from collections.abc import Iterator

from linda.analysis.findings import Finding
from linda.analysis.hangs.keeping import LEAVES, Kept
from linda.analysis.hangs.model import Point

_WAYS = {"raises": "an exception", "returns": "the return", "skips": "the jump"}


def losses(kept: list[Kept]) -> Iterator[Finding]:
    told = set()
    for each in kept:
        if each.take.transaction or each.take.op != "in_":
            continue
        place = each.take.place_beside(each.restores[0])
        way = next((point for point in each.meanwhile if point.action in LEAVES and _loses(each, point)), None)
        if way and place not in told:
            told.add(place)
            remedy = "a transaction" if None in each.key.fields else "`hold`"
            yield from place.finding(
                "lost-on-error",
                f"{each.key} is written back at {each.restores[0].place_beside(each.take)}, but {_WAYS[way.action]} at "
                f"{way.place} loses it: take it with {remedy}, which puts it back however the block ends",
            )


def _loses(kept: Kept, way: Point) -> bool:
    """Whether nothing writes the tuple back after this way out, and that does not look meant."""

    def is_taken_again(point: Point) -> bool:
        return point.action == "takes" and not point.keys[0].excludes(kept.key)

    after = way.onward(is_taken_again)
    if after is None or any(_may_restore(kept, point) for point in after):
        return False
    if any(way.place in point.setting.calls for point in kept.restores):
        return False
    if way.action == "raises" or None not in kept.key.fields:
        return True
    return way.action == "returns" and not _is_the_only_way_out(kept) and not _hands_on(kept, way)


def _may_restore(kept: Kept, point: Point) -> bool:
    written = point.keys if point.action == "writes" else ()
    return point in kept.restores or not all(key.excludes(kept.key) for key in written)


def _is_the_only_way_out(kept: Kept) -> bool:
    """A loop that passes a token on, and can end only after taking it, ends by keeping it."""
    after = kept.restores[0].onward(lambda point: point is kept.take or point.action == "raises") or []
    return not any(point.action == "ends" for point in after)


def _hands_on(kept: Kept, way: Point) -> bool:
    """Whether this way out writes another tuple instead, as the last to reach a barrier does."""
    writes = (point for point in kept.meanwhile if point.action == "writes")
    onwards = (point.onward(lambda each: each is way or each is kept.take) or [] for point in writes)
    return any(way in after and kept.restores[0] not in after for after in onwards)
