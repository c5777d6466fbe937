"""Sets of small numbers, held as the bits of an int, and how they spread through a graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterator


def bits(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class Graph:
    """Each node has its own bits and those of all that it leads to. Ask only once the graph is complete."""

    def __init__(self) -> None:
        self.own: dict[Hashable, int] = defaultdict(int)
        self._edges: dict[Hashable, list[Hashable]] = defaultdict(list)
        self._done: dict[Hashable, int] = {}

    def link(self, source: Hashable, *targets: Hashable) -> None:
        self._edges[source] += targets

    def reach(self, start: Hashable) -> int:
        """Tarjan's algorithm, without recursion: the nodes of a cycle all get the same answer."""
        if start in self._done:
            return self._done[start]
        open_, low, masks = [start], {start: 0}, {start: self.own.get(start, 0)}
        path = [(start, 0, iter(self._edges.get(start, ())))]
        while path:
            node, index, targets = path[-1]
            for target in targets:
                if target in self._done:
                    masks[node] |= self._done[target]
                elif target in low:
                    low[node] = min(low[node], low[target])
                else:
                    low[target], masks[target] = len(open_), self.own.get(target, 0)
                    path.append((target, len(open_), iter(self._edges.get(target, ()))))
                    open_.append(target)
                    break
            else:
                path.pop()
                if low[node] == index:
                    self._done.update(dict.fromkeys(open_[index:], masks[node]))
                    del open_[index:]
                if path:
                    parent = path[-1][0]
                    low[parent], masks[parent] = min(low[parent], low[node]), masks[parent] | masks[node]
        return self._done[start]


class Partition:
    """The numbers below `size`, in sets that only merge."""

    def __init__(self, size: int) -> None:
        self._parent = list(range(size))
        self._members = {each: 1 << each for each in range(size)}

    def join(self, first: int, others: int) -> None:
        root = self._root(first)
        while others := others & ~self._members[root]:
            other = self._root(others.bit_length() - 1)
            self._parent[other] = root
            self._members[root] |= self._members.pop(other)

    def sets(self) -> list[list[int]]:
        return [list(bits(mask)) for mask in self._members.values()]

    def _root(self, each: int) -> int:
        while self._parent[each] != each:
            self._parent[each] = self._parent[self._parent[each]]
            each = self._parent[each]
        return each
