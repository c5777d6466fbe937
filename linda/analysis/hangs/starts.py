"""`never-started`: kinds that are each written only after one of them has been received.

Every process is run on paper, down all its paths. It passes a wait once any write that may match has been reached. What
still waits at the end, for a write that lies behind the wait itself, can never start.
"""

from collections import defaultdict
from collections.abc import Iterator

from linda.analysis.causality import Graph
from linda.analysis.findings import Finding
from linda.analysis.hangs.model import ByKind, Model, Point


def never_started(model: Model) -> Iterator[Finding]:
    sources = _sources(model)
    feeds: dict[Point, list[Point]] = defaultdict(list)
    for wait, writes in sources.items():
        for write in writes:
            feeds[write].append(wait)
    stuck = _stuck(model, sources, feeds)
    behind = Graph()
    for point in model.points if stuck else ():
        behind.link(point, *point.next, *feeds.get(point, ()))
    bits = {wait: 1 << number for number, wait in enumerate(stuck)}
    for wait, bit in bits.items():
        for write in sources[wait]:
            behind.own[write] |= bit
    cycles: dict[int, list[Point]] = defaultdict(list)
    for wait, bit in bits.items():
        if behind.reach(wait) & bit:
            cycles[behind.reach(wait)].append(wait)
    for waits in cycles.values():
        yield from _told(waits, sources)


def _sources(model: Model) -> dict[Point, list[Point]]:
    """The writes that may end each wait.

    A wait is left out if a write that is not in the model may end it; or if nothing does, which is another finding.
    """
    writes = ByKind((key.use.kind, (point, key)) for point in model.points for key in point.keys if key.use.produces)
    modelled = {key.use.node for point in model.points for key in point.keys}
    sources = {}
    for wait in (point for point in model.points if point.waits and point.sure):
        found = []
        for wanted in wait.keys:
            kind = wanted.use.kind
            producers, candidates = model.producers.overlapping(kind), writes.overlapping(kind)
            if producers is None or candidates is None or kind.space.endswith(".dead"):
                break
            if any(use.node not in modelled for use in producers):
                break
            found += [point for point, key in candidates if not key.excludes(wanted)]
        else:
            if found:
                sources[wait] = found
    return sources


def _stuck(model: Model, sources: dict[Point, list[Point]], feeds: dict[Point, list[Point]]) -> list[Point]:
    reached, fed, passed = set(model.entries), set[Point](), set[Point]()
    pending = list(model.entries)
    while pending:
        point = pending.pop()
        if point in reached and point not in passed and (point in fed or point not in sources):
            passed.add(point)
            reached.update(point.next)
            fed.update(feeds.get(point, ()))
            pending += [*point.next, *feeds.get(point, ())]
    return [wait for wait in sources if wait in reached and wait not in passed]


def _told(waits: list[Point], sources: dict[Point, list[Point]]) -> Iterator[Finding]:
    first, *others = {wait.place: wait for wait in sorted(waits, key=_position)}.values()
    message = f"nothing writes the first {first.keys[0]}: {sources[first][0].place} writes one only after this wait"
    if others:
        message += ", or the one for " + ", or for ".join(f"{each.keys[0]} at {each.place}" for each in others[:8])
    return first.place.finding("never-started", f"{message}; write one at the start")


def _position(point: Point) -> tuple[bool, str, int]:
    return not point.place.script.given, point.place.script.name, point.place.line
