"""The index of queries: given a tuple, which of those that wait or subscribe could accept it?

A tuple passes three sieves, and none of them walks over what it leaves out:

1. Its types select the *shapes* that it fits. A shape is all the queries with one signature.
2. In a shape, its values at the actuals' positions select one *branch*, by hash.
3. A branch holds groups of equal queries, and further branches under the ranges that their guards ask for.

The index may offer too much, never too little: the caller has the last word, with `Query.accepts`.
"""

from collections import OrderedDict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeAlias, TypeVar

from linda import effort
from linda.match.intervals import Intervals
from linda.match.query import Query, Range, reach
from linda.match.row import Circumstances, Fields, Row
from linda.match.template.form import Form, Path
from linda.match.template.kinds import Tag, tag_of
from linda.match.values.canonical import Record, key
from linda.match.values.order import ordinal
from linda.match.values.packed import outline

T = TypeVar("T", bound=Hashable)
_Group: TypeAlias = tuple[Query, OrderedDict[T, int]]
"""The first of some equal queries, and their items, each with the number of times that it was added."""

_DEEPEST = 8  # ranges indexed for one query; further ones would sieve little, and the branches recurse
_IDLE_SHAPES = 32  # empty shapes stay for a while, since a blocking call empties its shape every time it returns
_REMEMBERED_TYPES = 256


class _Branch(Generic[T]):
    __slots__ = ("groups", "ranged")

    def __init__(self) -> None:
        self.groups: dict[Hashable, _Group[T]] = {}
        self.ranged: dict[Path, Intervals[_Branch[T]]] = {}

    def add(self, ranges: Sequence[Range], identity: Hashable, group: _Group[T]) -> None:
        branch = self
        for path, low, high in ranges:
            intervals = branch.ranged.setdefault(path, Intervals())
            below = intervals.get((low, high))
            if below is None:
                intervals.add((low, high), below := _Branch())
            branch = below
        branch.groups[identity] = group

    def remove(self, ranges: Sequence[Range], identity: Hashable) -> bool:
        """Remove a group and the branches that only it needed. Says whether this one is left empty."""
        if ranges:
            path, low, high = ranges[0]
            intervals = self.ranged[path]
            below = intervals.get((low, high))
            if below and below.remove(ranges[1:], identity):
                intervals.discard((low, high))
            if not intervals:
                del self.ranged[path]
        else:
            del self.groups[identity]
        return not self.groups and not self.ranged

    def gather(self, fields: Fields, found: list[tuple[Query, Collection[T]]]) -> None:
        found.extend(self.groups.values())
        for path, intervals in self.ranged.items():
            for below in intervals.around(ordinal(reach(fields, path))):
                below.gather(fields, found)


class _Shape(Generic[T]):
    __slots__ = ("branches", "form")

    def __init__(self, form: Form) -> None:
        self.form = form
        self.branches: dict[tuple[Hashable, ...], _Branch[T]] = {}


class QueryIndex(Generic[T]):
    """Items, each filed under a query."""

    def __init__(self) -> None:
        self._groups: dict[Hashable, _Group[T]] = {}
        self._shapes: dict[Hashable, _Shape[T]] = {}
        self._fitting: dict[tuple[Tag, ...], list[_Shape[T]]] = {}  # by a tuple's tags; void once the shapes change
        self._sweep_at = _IDLE_SHAPES
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def __bool__(self) -> bool:
        return self._size > 0

    @property
    def is_light(self) -> bool:
        """Whether it has too few shapes, empty ones included, to slow a search."""
        return len(self._shapes) <= _IDLE_SHAPES

    def add(self, query: Query, item: T) -> None:
        identity = query.identity
        group = self._groups.get(identity)
        if group is None:
            group = self._groups[identity] = query, OrderedDict()
            branches = (self._shapes.get(query.form.signature) or self._new_shape(query.form)).branches
            branch = branches.get(query.template.keys)
            if branch is None:
                branch = branches[query.template.keys] = _Branch()
            branch.add(_indexed_ranges(query), identity, group)
        items = group[1]
        items[item] = items.get(item, 0) + 1
        self._size += 1

    def remove(self, query: Query, item: T) -> None:
        """Undo one `add`. Raises KeyError if there was none."""
        identity = query.identity
        first, items = self._groups[identity]
        if items[item] > 1:
            items[item] -= 1
        else:
            del items[item]
        self._size -= 1
        if not items:
            del self._groups[identity]
            branches, keys = self._shapes[first.form.signature].branches, first.template.keys
            if branches[keys].remove(_indexed_ranges(first), identity):
                del branches[keys]

    def candidates(self, fields: Fields) -> list[tuple[Query, Collection[T]]]:
        """The queries that may accept a tuple, each with its items, oldest first.

        The collections are the index's own: copy one before adding or removing in a loop over it.
        """
        found: list[tuple[Query, Collection[T]]] = []
        if self._size:
            for shape in self._shapes_for(outline(fields)):
                if shape.branches:
                    branch = shape.branches.get(tuple([key(fields[at]) for at in shape.form.positions]))
                    if branch:
                        branch.gather(fields, found)
        return found

    def _shapes_for(self, fields: Fields) -> list[_Shape[T]]:
        tags: tuple[Tag, ...] = tuple(map(type, fields))
        if Record in tags:
            tags = tuple(map(tag_of, fields))
        shapes = self._fitting.get(tags)
        if shapes is None:
            if len(self._fitting) >= _REMEMBERED_TYPES:
                self._fitting.clear()
            shapes = self._fitting[tags] = [shape for shape in self._shapes.values() if shape.form.fits(fields)]
        return shapes

    def _new_shape(self, form: Form) -> _Shape[T]:
        if len(self._shapes) >= self._sweep_at:
            self._shapes = {signature: shape for signature, shape in self._shapes.items() if shape.branches}
            self._sweep_at = 2 * len(self._shapes) + _IDLE_SHAPES
        self._fitting.clear()
        shape = self._shapes[form.signature] = _Shape(form)
        return shape


def _indexed_ranges(query: Query) -> Sequence[Range]:
    return () if query.exact else query.ranges[:_DEEPEST]


def accepting(
    candidates: Iterable[tuple[Query, Collection[T]]], row: Row, around: Circumstances | None = None
) -> list[Collection[T]]:
    """The items of those candidates that accept a row. Guards are counted as effort, so this may pause."""
    found = []
    for query, items in candidates:
        before = query.work
        if query.accepts(row, around):
            found.append(items)
        if query.where is not None:
            effort.spend(query.work - before + 3)
    return found
