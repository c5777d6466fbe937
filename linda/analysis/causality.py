"""Which kinds depend on which.

One graph says what may be produced from each moment of each function on. A moment leads to the next, to the functions
that it calls, and to the readers of the places that it writes. What follows a function's return is a node apart, so
that two callers of one function do not depend on each other. A second graph says which handlers lead to each write.
A set of nodes is held as the bits of an int.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import groupby, product
from typing import NamedTuple

from linda.analysis.uses import Kind, Use
from linda.analysis.valueflow.expressions import Act
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import Scope
from linda.analysis.valueflow.values import ANYWHERE, texts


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


class Causality(NamedTuple):
    sets: list[list[str]]
    groups: list[list[str]]


def hints_in(flow: Flow) -> set[tuple[str, str]]:
    pairs = (given for given in flow.hints.values() if len(given) == 2)
    return {pair for first, second in pairs for pair in product(texts(first) or (), texts(second) or ())}


def infer(
    flow: Flow, uses: Iterable[Use], hints: Iterable[tuple[str, str]], only: Collection[Scope] | None = None
) -> Causality:
    """`only` limits it to what these functions do."""
    listed = [use for use in uses if use.certainty != "unlikely"]
    kinds = sorted({use.kind for use in listed}, key=str)
    dependencies = _Dependencies(flow, kinds, listed)
    for scope, acts in flow.trace.items() if listed else ():
        if only is None or scope in only:
            dependencies.follow(scope, acts)
    sets = [[kinds[each] for each in members] for members in _close(kinds, dependencies.edges(), hints).sets()]
    return Causality(sorted([str(kind) for kind in members] for members in sets), _groups(sets))


class _Dependencies:
    def __init__(self, flow: Flow, kinds: list[Kind], uses: list[Use]) -> None:
        self._flow = flow
        self._bit = {kind: 1 << number for number, kind in enumerate(kinds)}
        self._uses: dict[ast.AST, list[Use]] = defaultdict(list)
        self._produced, self._handling = Graph(), Graph()
        self._consumed: list[tuple[int, Hashable]] = []  # kinds, and the node from which on code knows of them
        self._together: dict[Hashable, int] = defaultdict(int)
        self._written: set[Hashable] = set()
        for use in uses:
            self._add(use, self._bit[use.kind])
        for use in uses:
            if use.node in self._together:  # a subscription is part of what is done in the claims of its events
                self._together[use.node] |= self._bit[use.kind]

    def _add(self, use: Use, bit: int) -> None:
        self._uses[use.node].append(use)
        for transaction in use.transactions:
            self._together[transaction] |= bit
        if use.shape.part:
            self._together[use.node, use.shape.written] |= bit
        for handler in use.handlers:
            for scope in self._flow.copies.of_method(handler.scope) if use.op == "on" else [handler.scope]:
                self._consumed.append((bit, (scope, 0)))
                self._handling.own[scope] |= bit
                for guard in self._flow.guards_of(handler.scope) if use.op == "on" else ():
                    self._produced.own[guard, "returned"] |= bit  # what a guard reads decides which events arrive
                    self._produced.link((guard, "returned"), (scope, 0))

    def follow(self, scope: Scope, acts: Collection[Act]) -> None:
        heard = {act.target for act in acts if act.verb == "hears"}
        ordered = sorted(acts, key=lambda act: act.moment)
        for number, (_, together) in enumerate(groupby(ordered, key=lambda act: act.moment)):
            now, next_, onward = (scope, number), (scope, number + 1), (scope, number, "onward")
            self._produced.link(now, next_)
            self._produced.link(onward, now, (scope, "returned"))
            for act in together:
                if act.verb in ("does", "hears"):
                    self._operate(act, now, onward, heard)
                elif act.verb == "reads":
                    self._produced.link(("place", act.target), onward)
                elif act.verb == "writes":
                    self._produced.link(now, ("place", act.target))
                    self._handling.link(("place", act.target), scope)
                    self._written.add(("place", act.target))
                else:
                    self._produced.link(now, (act.target, 0))
                    self._handling.link(act.target, scope)
                    if act.verb == "calls":
                        self._produced.link(
                            (act.target, "returned"), now if act.looping else next_, (scope, "returned")
                        )

    def _operate(self, act: Act, now: Hashable, onward: Hashable, heard: set[ast.AST]) -> None:
        """A subscription consumes where it is read, if that is in sight, and else where it is made."""
        for use in self._uses.get(act.target, ()):
            if use.produces:
                self._produced.own[now] |= self._bit[use.kind]
            elif not use.handlers and (act.verb == "hears" or act.target not in heard):
                self._consumed.append((self._bit[use.kind], onward))

    def edges(self) -> dict[int, int]:
        edges: dict[int, int] = defaultdict(int)
        for bit, node in self._consumed:
            edges[bit.bit_length() - 1] |= self._produced.reach(node)
        for mask in {*self._together.values(), *map(self._handling.reach, self._written)}:
            for each in bits(mask):
                edges[each] |= mask
        return edges


def _close(kinds: list[Kind], edges: dict[int, int], hints: Iterable[tuple[str, str]]) -> Partition:
    """A kind with `*` in it that depends on another, or on itself, brings in all that it overlaps."""
    numbers = {str(kind): number for number, kind in enumerate(kinds)}
    for first, second in hints:
        if first in numbers and second in numbers:
            edges[numbers[first]] &= ~(1 << numbers[second])
            edges[numbers[second]] &= ~(1 << numbers[first])
    spaces: dict[str, int] = defaultdict(int)
    labels: dict[str, int] = defaultdict(int)
    for number, kind in enumerate(kinds):
        spaces[kind.space] |= 1 << number
        labels[kind.label] |= 1 << number
    partition, involved = Partition(len(kinds)), 0
    for number, mask in edges.items():
        partition.join(number, mask)
        involved |= mask | bool(mask) << number
    for number in bits(involved):
        space, label = kinds[number]
        by_space = -1 if space == ANYWHERE else spaces[space] | spaces[ANYWHERE]
        by_label = -1 if label == ANYWHERE else labels[label] | labels[ANYWHERE]
        if ANYWHERE in (space, label):
            partition.join(number, by_space & by_label & ((1 << len(kinds)) - 1))
    return partition


def _groups(sets: list[list[Kind]]) -> list[list[str]]:
    tied = [{re.sub(r"(\.dead)+$", "", kind.space) for kind in members} - {ANYWHERE} for members in sets]
    spaces = sorted(set().union(*tied))
    numbers = {space: number for number, space in enumerate(spaces)}
    partition = Partition(len(spaces))
    for members in filter(None, tied):
        partition.join(numbers[min(members)], sum(1 << numbers[space] for space in members))
    return sorted([spaces[each] for each in members] for members in partition.sets())
