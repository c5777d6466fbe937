"""`never-taken`: a loop writes tuples that are read, and that nothing ever removes."""

from collections import defaultdict
from collections.abc import Iterator

from linda.analysis.findings import Finding, cited
from linda.analysis.hangs.model import Key, Loop, Model, Place, Point, Process
from linda.analysis.hangs.operations import TAKES
from linda.analysis.uses import Kind, Use
from linda.analysis.valueflow import library
from linda.analysis.valueflow.values import ANYWHERE

_BOUNDS = frozenset({"ttl", "replace", "unless", "once", "ephemeral", None})  # None is `**options`
_REMOVES = TAKES | {"collect", "replace"}


def never_taken(model: Model) -> Iterator[Finding]:
    writes = [(point, key) for point in model.points if point.action == "writes" for key in point.keys]
    writes = [(point, key) for point, key in writes if point.op in library.STORES]
    writers: dict[Kind, set[Process]] = defaultdict(set)
    places: dict[Kind, set[Place]] = defaultdict(set)
    for point, key in writes:
        writers[key.use.kind].add(point.setting.process)
        places[key.use.kind].add(point.place)
    for point, key in writes:
        repeats = point.setting.loops or point.op == "schedule"
        if not (repeats and point.sure and _BOUNDS.isdisjoint(_options(key.use))):
            continue
        if not (readers := _only_readers(model, key.use.kind)):
            continue
        within = point.setting.process.within
        bounded = point.op != "schedule" and all(loop.fills for loop in within)
        alone = len(writers[key.use.kind]) == 1 and not within
        updated = len(writers[key.use.kind]) > 1 and len(places[key.use.kind]) > 1  # one seeds it, and another goes on
        meant = bounded and not updated and (_fills_a_table(point, key, readers, alone) or _is_a_batch(point, key))
        if not meant and _comes_round_again(point):
            yield from point.place.finding(
                "never-taken",
                f"{key.use.text} is written again and again, and is read by {cited(readers[0])} but never taken, so "
                "the tuples pile up: take them, or give them `ttl=` or `replace=`",
            )


def _only_readers(model: Model, kind: Kind) -> list[Use]:
    """The reads of a kind; none, if anything may remove its tuples."""
    consumers = model.consumers.overlapping(kind) or []
    dropped = model.dropped and (kind.space == ANYWHERE or model.dropped & {kind.space, ANYWHERE})
    if dropped or kind.label == ANYWHERE or any(use.op in _REMOVES for use in consumers):
        return []
    return [use for use in consumers if use.op in library.READS and use.certainty == "sure" and use.kind == kind]


def _comes_round_again(point: Point) -> bool:
    """It does not in a loop that tries until it succeeds. The turns of a handler or a schedule are not drawn."""
    drawn = point.op != "schedule" and all(loop.began for loop in point.setting.loops)
    return not drawn or point in (point.onward(lambda each: each is point) or [point])


def _fills_a_table(point: Point, key: Key, readers: list[Use], alone: bool) -> bool:
    """Whether it goes once through a collection, and readers can get at each of the tuples."""
    if not alone:  # a reader that searches what several write may want just their latest reports
        readers = [use for use in readers if use.op == "rd_many" or not _options(use) & {"where", "order_by"}]
    return all(loop.fills and any(_can_pick(use, key, loop) for use in readers) for loop in point.setting.loops)


def _is_a_batch(point: Point, key: Key) -> bool:
    """Whether the loop ends, and its own process then reads all that it wrote."""
    after = point.onward(lambda _: False) or []
    reads = (each for each in after if each.action == "reads" and each.op == "rd_many" and not each.setting.loops)
    return any(each.keys[0].use.kind == key.use.kind for each in reads)


def _can_pick(reader: Use, written: Key, loop: Loop) -> bool:
    """Whether a reader can get past the oldest of a loop's tuples."""
    if reader.op not in ("rd", "rdp") or reader.shape.part or _options(reader) & {"where", "order_by", None}:
        return True
    asked = [each.role != "formal" or each.nested for each in reader.fields]
    keys = [written.space, *(term for term, by_value in zip(written.fields, asked, strict=False) if by_value)]
    return loop.began is None or any(term and term.age > loop.began for term in keys)


def _options(use: Use) -> set[str | None]:
    return {each.arg for each in use.node.keywords}
