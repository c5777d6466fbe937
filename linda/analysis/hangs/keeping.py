"""Which tuples a process keeps for a while, and what it may do meanwhile.

A tuple is *kept* from its take to the end of its transaction. Outside a transaction it is kept only if it is then
written back on every path that does not leave early; otherwise the take is taken to be for good.
"""

from collections.abc import Iterator
from typing import NamedTuple

from linda.analysis.hangs.model import Key, Model, Point

LEAVES = ("raises", "returns", "skips")


class Kept(NamedTuple):
    take: Point
    key: Key
    meanwhile: list[Point]
    restore: Point

    def is_restored_at(self, point: Point) -> bool:
        return _restores(self.take, self.key, point)


def kept_in(model: Model) -> Iterator[Kept]:
    for take in model.points:
        if take.action == "takes" and take.sure and take.op not in ("inp", "in_any"):
            for key in take.keys:
                if key.fields and (kept := _kept(take, key)):
                    yield kept


def _kept(take: Point, key: Key) -> Kept | None:
    def ends(point: Point) -> bool:
        return _restores(take, key, point) or point is take or point.action in ("unknown", "ends")

    if (meanwhile := take.onward(ends)) is None:
        return None
    restores = [point for point in meanwhile if _restores(take, key, point)]
    usual = take.onward(lambda point: ends(point) or point.action in LEAVES) or []
    if not take.transaction and any(ends(point) and point not in restores for point in usual):
        return None
    restores.sort(key=lambda point: point not in usual)
    return Kept(take, key, [point for point in meanwhile if not ends(point)], restores[0]) if restores else None


def _restores(take: Point, key: Key, point: Point) -> bool:
    if take.transaction:
        return point.action == "releases" and point.transaction == take.transaction
    return point.action == "writes" and point.op.startswith("out") and any(map(key.is_restored_by, point.keys))
