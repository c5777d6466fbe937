"""The tree that every way of writing a guard becomes.

It knows nothing of what a name stands for: whoever compiles it decides which names are read from a tuple and which are
parameters. Nodes never change, and each knows its free names and its size, so no question about a part needs a walk.
"""

from collections.abc import Iterator
from typing import Any

CONTEXT = ("meta", "prev", "last")
"""The names that stand for the circumstances of a tuple, and so for no formal or parameter."""


class Node:
    def __init__(self, *parts: "Node") -> None:
        self.parts = parts
        self.names: frozenset[str] = frozenset().union(*(part.names for part in parts))
        self.size: int = 1 + sum(part.size for part in parts)


class Literal(Node):
    def __init__(self, value: Any) -> None:
        super().__init__()
        self.value = value


class Name(Node):
    def __init__(self, name: str, at: int) -> None:
        super().__init__()
        self.name = name
        self.at = at  # its offset in the text, for a caret
        self.names = frozenset((name,))


class Lookup(Node):
    """`container[key]`. The dotted form is the same thing with a literal key."""

    def __init__(self, container: Node, key: Node) -> None:
        super().__init__(container, key)
        self.container, self.key = container, key


class Display(Node):
    """A list, tuple, set or dict written out. The parts of a dict are keys and values in turn."""

    def __init__(self, kind: type, *items: Node) -> None:
        super().__init__(*items)
        self.kind = kind


class Arithmetic(Node):
    """An operator on one operand or two."""

    def __init__(self, symbol: str, *operands: Node) -> None:
        super().__init__(*operands)
        self.symbol = symbol


class Comparison(Node):
    """One of `== != < <= > >= in`. A chain is an `And` of these."""

    def __init__(self, symbol: str, left: Node, right: Node) -> None:
        super().__init__(left, right)
        self.symbol, self.left, self.right = symbol, left, right


class Call(Node):
    """A function of the closed list. `keywords` names the last of its arguments."""

    def __init__(self, function: str, *arguments: Node, keywords: tuple[str, ...] = ()) -> None:
        super().__init__(*arguments)
        self.function, self.keywords = function, keywords


class Not(Node):
    """Its one part, negated."""


class And(Node):
    """False if any part is, else unknown if any part is."""


class Or(Node):
    """True if any part is, else unknown if any part is."""


class Conditional(Node):
    """Its parts are the condition, the value if it is true, and the value if it is false."""


class Quantifier(Node):
    """`all` if it is universal, else `any`."""

    def __init__(self, universal: bool, variable: str, domain: Node, body: Node) -> None:
        super().__init__(domain, body)
        self.universal, self.variable, self.domain, self.body = universal, variable, domain, body
        self.names = domain.names | (body.names - {variable})


def conjuncts(node: Node) -> Iterator[Node]:
    """The parts that must each be true for `node` to be."""
    if isinstance(node, And):
        for part in node.parts:
            yield from conjuncts(part)
    else:
        yield node


def first_use(node: Node, name: str) -> Name:
    """Where one of `node.names` first appears."""
    while not isinstance(node, Name):
        node = next(part for part in node.parts if name in part.names)
    return node
