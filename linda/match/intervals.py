"""A map from closed intervals to values, which finds the intervals around a point without looking at the others.

It is an AVL tree ordered by (low, high), in which each node also knows the highest end beneath it. A search leaves
out the subtrees that end before the point, and those that start after it.
"""

from typing import Any, Generic, TypeAlias, TypeVar

V = TypeVar("V")
Interval: TypeAlias = tuple[Any, Any]


class _Node(Generic[V]):
    __slots__ = ("height", "highest", "interval", "left", "right", "value")

    def __init__(self, interval: Interval, value: V) -> None:
        self.interval, self.value = interval, value
        self.left: _Node[V] | None = None
        self.right: _Node[V] | None = None
        self.height = 1
        self.highest = interval[1]

    def refresh(self) -> "_Node[V]":
        children = [child for child in (self.left, self.right) if child]
        self.height = 1 + max([0, *(child.height for child in children)])
        self.highest = max([self.interval[1], *(child.highest for child in children)])
        return self


class Intervals(Generic[V]):
    def __init__(self) -> None:
        self._root: _Node[V] | None = None

    def __bool__(self) -> bool:
        return self._root is not None

    def get(self, interval: Interval) -> V | None:
        node = self._root
        while node and node.interval != interval:
            node = node.left if interval < node.interval else node.right
        return node.value if node else None

    def add(self, interval: Interval, value: V) -> None:
        """Add an interval that is not here yet."""
        self._root = _with(self._root, _Node(interval, value))

    def discard(self, interval: Interval) -> None:
        self._root = _without(self._root, interval)

    def around(self, point: Any) -> list[V]:
        """The values of the intervals that hold `point`."""
        found = []
        pending = [self._root]
        while pending:
            node = pending.pop()
            if node is None or node.highest < point:
                continue
            pending.append(node.left)
            low, high = node.interval
            if low <= point:
                pending.append(node.right)
                if point <= high:
                    found.append(node.value)
        return found


def _with(node: _Node[V] | None, new: _Node[V]) -> _Node[V]:
    if node is None:
        return new
    if new.interval < node.interval:
        node.left = _with(node.left, new)
    else:
        node.right = _with(node.right, new)
    return _balanced(node)


def _without(node: _Node[V] | None, interval: Interval) -> _Node[V] | None:
    if node is None:
        return None
    if interval < node.interval:
        node.left = _without(node.left, interval)
    elif interval > node.interval:
        node.right = _without(node.right, interval)
    elif node.left and node.right:
        heir = node.right
        while heir.left:
            heir = heir.left
        node.interval, node.value = heir.interval, heir.value
        node.right = _without(node.right, heir.interval)
    else:
        return node.left or node.right
    return _balanced(node)


def _lean(node: _Node[V]) -> int:
    """How much taller the right side is than the left."""
    return (node.right.height if node.right else 0) - (node.left.height if node.left else 0)


def _balanced(node: _Node[V]) -> _Node[V]:
    lean = _lean(node)
    if node.right and lean > 1:
        if _lean(node.right) < 0:
            node.right = _lift_left(node.right)
        return _lift_right(node)
    if node.left and lean < -1:
        if _lean(node.left) > 0:
            node.left = _lift_right(node.left)
        return _lift_left(node)
    return node.refresh()


def _lift_left(node: _Node[V]) -> _Node[V]:
    top = node.left
    assert top
    node.left = top.right
    top.right = node.refresh()
    return top.refresh()


def _lift_right(node: _Node[V]) -> _Node[V]:
    top = node.right
    assert top
    node.right = top.left
    top.left = node.refresh()
    return top.refresh()
