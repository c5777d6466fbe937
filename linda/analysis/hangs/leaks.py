"""`never-taken`: a loop writes tuples that are read, and that nothing ever removes."""

from collections.abc import Iterator

from linda.analysis.findings import Finding, cited
from linda.analysis.hangs.model import Key, Loop, Model, Point
from linda.analysis.hangs.operations import TAKES
from linda.analysis.uses import Use
from linda.analysis.valueflow import library
from linda.analysis.valueflow.values import ANYWHERE

_BOUNDS = frozenset({"ttl", "replace", "unless", "once", "ephemeral", None})  # None is `**options`
_REMOVES = TAKES | {"collect", "replace", "clear"}


def never_taken(model: Model) -> Iterator[Finding]:
    for point in model.points:
        if point.action == "writes" and point.sure and point.op in library.STORES:
            loops = (Loop(0, True),) if point.op == "schedule" else point.setting.loops
            for key in point.keys if loops and _BOUNDS.isdisjoint(_options(point.keys[0].use)) else ():
                yield from _judged(model, point, key, loops)


def _judged(model: Model, point: Point, key: Key, loops: tuple[Loop, ...]) -> Iterator[Finding]:
    """A loop that ends may be filling a table. It is blamed only if no reader can get past its first tuple."""
    consumers = model.consumers.overlapping(key.use.kind) or []
    if key.use.kind.label == ANYWHERE or any(use.op in _REMOVES for use in consumers):
        return
    readers = [use for use in consumers if use.op in library.READS | {"count"} and use.certainty == "sure"]
    if not any(use.kind == key.use.kind for use in readers):
        return
    if any(loop.endless or all(_sees_only_the_first(use, key, loop) for use in readers) for loop in loops):
        yield from point.place.finding(
            "never-taken",
            f"{key.use.text} is written again and again, and is read by {cited(readers[0])} but never taken, so "
            "the tuples pile up: give it `ttl=` or `replace=`",
        )


def _sees_only_the_first(reader: Use, written: Key, loop: Loop) -> bool:
    picks = reader.op not in ("rd", "rdp") or not _options(reader).isdisjoint(("where", "order_by", None))
    varies = [term is not None and term.age > loop.began for term in written.fields]
    asked = [each.role != "formal" or each.nested for each in reader.fields]
    keyed = written.space.age > loop.began or any(a and b for a, b in zip(varies, asked, strict=False))
    return not picks and not keyed and not reader.shape.part


def _options(use: Use) -> set[str | None]:
    return {each.arg for each in use.node.keywords}
