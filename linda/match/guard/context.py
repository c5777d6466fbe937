"""What a guard reads beside its formals: `meta`, and in a subscription `meta.kind`, `now()`, `prev` and `last`.

A frame's subject is the row. Its circumstances are among the frame's variables, below those of any loop.
"""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from linda.match.guard import tree
from linda.match.guard.budget import Unknown
from linda.match.guard.evaluation import Frame, Step
from linda.match.guard.parsing import NOW, refusal
from linda.match.guard.ranges import MISSING, reach
from linda.match.row import NO_METADATA, Circumstances, Row
from linda.match.template.form import Path

AROUND = -1

_EARLIER = ("prev", "last")
_META: dict[str, Step] = {
    "meta.seq": lambda frame: frame.subject[0],
    "meta.time": lambda frame: datetime.fromtimestamp(frame.subject[2], UTC),
    "meta.source": lambda frame: frame.subject[3],
    "meta.error": lambda frame: (frame.subject[4] or NO_METADATA).error,
}
_EARLIER_META = ("seq", "time", "source")


class Scope:
    """The names that vary from row to row, each with the step that reads it."""

    def __init__(self, paths: Mapping[str, Path], events: bool) -> None:
        self._paths, self._events = paths, events
        self.readers = {**_META, **{name: _formal(path) for name, path in paths.items()}}
        if events:
            self.readers["meta.kind"] = lambda frame: _around(frame).kind
            self.readers[NOW] = lambda frame: datetime.fromtimestamp(_around(frame).now, UTC)
            for which in _EARLIER:
                self.readers[which] = _earlier_event(which, paths)
                self.readers |= {f"{which}.{name}": _earlier_formal(which, path) for name, path in paths.items()}

    def context(self, text: str, node: tree.Node, hidden: frozenset[str] = frozenset()) -> Iterator[str]:
        """Each use of "prev", "last", "now" or "kind". Refuses one that has no value. A loop variable may hide any."""
        name, keys = _dotted(node)
        if name == NOW:
            yield "now"
        elif name in tree.CONTEXT and name not in hidden:
            if complaint := self._meta_fault(keys) if name == "meta" else self._earlier_fault(name, keys):
                raise refusal(text, tree.first_use(node, name).at, complaint)
            if name != "meta" or keys[0] == "kind":
                yield "kind" if name == "meta" else name
        elif isinstance(node, tree.Quantifier):
            yield from self.context(text, node.domain, hidden)
            yield from self.context(text, node.body, hidden | {node.variable})
        elif name is None:
            for part in node.parts:
                yield from self.context(text, part, hidden)

    def _meta_fault(self, keys: tuple[str, ...]) -> str | None:
        if keys and f"meta.{keys[0]}" in self.readers:
            return None
        members = ", ".join(name for name in self.readers if name.startswith("meta."))
        subject = "`meta.kind` is for subscriptions, and" if keys[:1] == ("kind",) else "this"
        return f"{subject} has no value here: expected one of {members}"

    def _earlier_fault(self, name: str, keys: tuple[str, ...]) -> str | None:
        if not self._events:
            return f"the name `{name}` is reserved for an earlier event of a subscription, and has no value here"
        match keys:
            case ("meta", member, *_) if member not in _EARLIER_META:
                return f"`{name}.meta` has only {', '.join(_EARLIER_META)}"
            case (key, *_) if key != "meta" and key not in self._paths:
                formals = ", ".join(sorted(self._paths)[:20]) or "there are none"
                return f"`{name}` has no {key[:40]!r}: expected meta or a formal ({formals})"
        return None


def _dotted(node: tree.Node) -> tuple[str | None, tuple[str, ...]]:
    """For `a.b.c`, "a" and ("b", "c"). The name is None if the node is no such chain."""
    keys: list[str] = []
    while isinstance(node, tree.Lookup) and isinstance(node.key, tree.Literal) and type(node.key.value) is str:
        keys.append(node.key.value)
        node = node.container
    return node.name if isinstance(node, tree.Name) else None, tuple(reversed(keys))


def _formal(path: Path) -> Step:
    position = path[0]
    if len(path) > 1:
        return lambda frame: _bound(frame.subject, path)
    return lambda frame: frame.subject[1][position]


def _bound(row: Row, path: Path) -> Any:
    value = reach(row[1], path)
    if value is MISSING:
        raise Unknown("a formal is out of reach")
    return value


def _around(frame: Frame) -> Circumstances:
    around: Circumstances | None = frame.variables.get(AROUND)
    if around is None:
        raise Unknown("the tuple is not an event")
    return around


def _earlier_formal(which: str, path: Path) -> Step:
    def step(frame: Frame) -> Any:
        row = getattr(_around(frame), which)
        if row is None:
            raise Unknown(f"there is no {which} event yet")
        return _bound(row, path)

    return step


def _earlier_event(which: str, paths: Mapping[str, Path]) -> Step:
    def step(frame: Frame) -> dict[str, Any] | None:
        row = getattr(_around(frame), which)
        if row is None:
            return None
        frame.charge(2 + len(paths))
        meta = {"seq": row[0], "time": datetime.fromtimestamp(row[2], UTC), "source": row[3]}
        return {"meta": meta, **{name: _bound(row, path) for name, path in paths.items()}}

    return step
