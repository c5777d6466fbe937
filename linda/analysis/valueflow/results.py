"""What the standard library's calls give: the types of their results, and what their collections hold."""

import ast

from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import KEYS, Expressions, combined
from linda.analysis.valueflow.scopes import Step
from linda.analysis.valueflow.values import (
    ANYTHING,
    Constant,
    Container,
    Method,
    Row,
    Typed,
    Values,
    one,
    union,
    varying,
)

_INT, _STR = one(Typed("int")), one(Typed("str"))


class Results(Expressions):
    def of_function(self, name: str, given: list[Values], node: ast.Call, step: Step) -> Values | None:
        """None if no more is known than `library.RESULTS` says."""

        def items(at: int) -> Values:
            return self.elements(given[at], node, step)

        if any(isinstance(each, ast.Starred) for each in node.args):
            return None
        match name, len(given):
            case _, 1 if name in library.COLLECTORS:
                return self._holding(library.COLLECTORS[name], items(0), node, step)
            case "builtins.enumerate", 1 | 2:
                return self._rows([_INT, items(0)], node, step)
            case "builtins.zip", count if count:
                return self._rows([items(at) for at in range(count)], node, step)
            case "builtins.sum", 1 if not node.keywords:
                return combined(ast.Add(), _INT, items(0))
            case "builtins.round", 1 if not node.keywords:
                return _INT
            case "collections.Counter", 1 if not node.keywords:
                made = Container("Counter", node, step)
                counted = all(getattr(each, "type", None) in ("list", "tuple", "str", "generator") for each in given[0])
                self.cells.add((made, KEYS), items(0))
                self.cells.add(made, _INT if counted else ANYTHING)
                return one(made)
        return None

    def of_builtin_method(self, method: Method, node: ast.Call, step: Step) -> Values | None:
        """A method of a text, a date or a dict."""
        match method.receiver, method.name:
            case Constant(type="str") | Typed("str"), "split" | "rsplit" | "splitlines":
                return self._holding("list", _STR, node, step)
            case Constant(type=kind) | Typed(kind), name if (kind, name) in library.METHODS:
                return one(Typed(library.METHODS[kind, name]))
            case Container() as mapping, "keys" | "values" | "items" if mapping.is_mapping:
                keys, values = varying(self.cells.read((mapping, KEYS))), varying(self.cells.read(mapping))
                if method.name == "items":
                    return self._rows([keys, values], node, step)
                return self._holding("iterator", keys if method.name == "keys" else values, node, step)
        return None

    def _holding(self, kind: str, items: Values, node: ast.Call, step: Step) -> Values:
        self.cells.add(made := Container(kind, node, step), items)
        return one(made)

    def _rows(self, columns: list[Values], node: ast.Call, step: Step) -> Values:
        row = Row(node, len(columns))
        for position, values in enumerate(columns):
            self.cells.add((row, position), values)
        self.cells.add(row, union(columns))
        return self._holding("iterator", one(row), node, step)
