"""Which tuples a process keeps for a while, and what it may do meanwhile.

A tuple is *kept* from its take to the end of its transaction. Outside a transaction it is kept only if it is then
written back on every path that does not leave early; otherwise the take is taken to be for good.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from linda.analysis.hangs.model import Key, Model, Point

LEAVES = ("raises", "returns", "skips")


class Kept(NamedTuple):
    take: Point
    key: Key
    meanwhile: list[Point]
    restores: list[Point]  # first those that are reached without leaving early
    passed_on: bool  # what is written back is another tuple of its kind, as with a token that goes round


def kept_in(model: Model) -> Iterator[Kept]:
    """Outside a transaction, only a take whose kind is written further on is worth a search."""
    last_written = {
        _family(point, key): at for at, point in enumerate(model.points) for key in point.keys if key.use.produces
    }
    for at, take in enumerate(model.points):
        if take.action == "takes" and take.sure and take.op not in ("inp", "in_any"):
            for key in take.keys:
                returns = key.fields and (take.transaction or last_written.get(_family(take, key), 0) > at)
                if returns and (kept := _kept(take, key, passed_on=False) or _kept(take, key, passed_on=True)):
                    yield kept


def _family(point: Point, key: Key) -> Hashable:
    return point.setting.process, key.space, key.fields[:1]


def _kept(take: Point, key: Key, passed_on: bool) -> Kept | None:
    def restores(point: Point) -> bool:
        if take.transaction:
            return point.action == "releases" and point.transaction == take.transaction
        fits = key.is_passed_on_by if passed_on else key.is_restored_by
        return point.action == "writes" and point.op.startswith("out") and any(map(fits, point.keys))

    def ends(point: Point) -> bool:
        return restores(point) or point is take or point.action in ("unknown", "ends")

    meanwhile = take.onward(ends) or []
    if not (found := list(filter(restores, meanwhile))):
        return None
    usual = set(take.onward(lambda point: ends(point) or point.action in LEAVES) or ())
    if not take.transaction and not (usual & {*found} and all(restores(point) for point in usual if ends(point))):
        return None
    found.sort(key=lambda point: point not in usual)
    return Kept(take, key, [point for point in meanwhile if not ends(point)], found, passed_on)
