"""What the planting rules know about a program: its calls of Linda, read from the syntax tree.

This shares no code with the analysis, so that the two cannot share a fault. It relies on two habits of the corpus: a
label means one kind throughout its program, and is a literal or a constant of the module.
"""

import ast
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

WRITES = {"out", "out_many", "publish", "eval", "schedule"}
TAKES = {"in_", "inp", "in_many", "in_any", "claim", "claims", "hold"}
READS = {"rd", "rdp", "rd_many", "count", "subscribe"}
WAITS = {"in_", "rd", "hold", "claim", "in_any"}
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
WITHS = (ast.With, ast.AsyncWith)
LOOPS = (ast.For, ast.AsyncFor, ast.While)
TYPES = {"int", "float", "str"}


def name_of(node):
    """The last name in what a call calls, or None for any other node."""
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "attr", None) or getattr(node.func, "id", None)


def is_text(node):
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def option(call, *names):
    return next((keyword for keyword in call.keywords if keyword.arg in names), None)


def type_node(field):
    """The name of the type that a formal asks for, as a node, or None."""
    if name_of(field) == "formal" and len(field.args) == 2:
        field = field.args[1]
    return field if isinstance(field, ast.Name) and field.id in TYPES else None


@dataclass(eq=False)
class Site:
    """One call's use of one kind. It has either `fields`, with the label first, or the `text` of a template."""

    call: ast.Call
    label: str
    fields: list
    text: ast.Constant | None = None

    @property
    def op(self):
        return name_of(self.call)

    @property
    def types(self):
        """The types that the formals ask for, by position."""
        if self.text is None:
            return {at: type_node(field).id for at, field in enumerate(self.fields) if type_node(field)}
        inside = re.search(rf'{self.label}(?:\(|",)([^)]*)', self.text.value)[1]
        named = {at: field.partition(":")[2].strip() for at, field in enumerate(inside.split(","), 1)}
        return {at: name for at, name in named.items() if name}

    @property
    def formals(self):
        """The name of each formal, with its type."""
        if self.text is not None:
            return dict(re.findall(r"\?(\w+):(\w+)", self.text.value))
        named = [field for field in self.fields if name_of(field) == "formal"]
        return {field.args[0].value: getattr(type_node(field), "id", None) for field in named}


class Program:
    def __init__(self, path):
        self.path = path
        self.name = path.stem
        self.source = path.read_text(encoding="utf-8")
        self.tree = ast.parse(self.source)
        self._parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}
        self._constants = dict(_constants(self.tree))
        self.sites = [site for call in self.all(ast.Call) for site in self._sites(call)]
        self.labels = sorted({site.label for site in self.sites})

    def all(self, kinds, within=None):
        """The nodes of these classes, in the order of the text."""
        found = [node for node in ast.walk(within or self.tree) if isinstance(node, kinds)]
        return sorted(found, key=place)

    def of(self, label, ops):
        return [site for site in self.sites if site.label == label and site.op in ops]

    def site(self, node):
        """The site that an expression or a simple statement consists of, or None."""
        while isinstance(node, ast.Expr | ast.Assign | ast.Await):
            node = node.value
        return next((site for site in self.sites if site.call is node), None)

    def parent(self, node):
        return self._parents[node]

    def around(self, node, kinds):
        """The nearest enclosing node of these classes, without leaving the function; or None."""
        while node := self._parents.get(node):
            if isinstance(node, kinds):
                return node
            if isinstance(node, FUNCTIONS):
                break
        return None

    def scope(self, node):
        return self.around(node, FUNCTIONS) or self.tree

    def value(self, node):
        return self._constants.get(node.id, node) if isinstance(node, ast.Name) else node

    def _sites(self, call):
        op = name_of(call)
        if op not in WRITES | TAKES | READS or not isinstance(call.func, ast.Attribute) or not call.args:
            return
        first = self.value(call.args[0])
        if name_of(first) in {"template", "pattern"}:
            text = first.args[0]
            labels = re.findall(r'^\("([^"]+)"', text.value) or re.findall(r"(\w+)\(", text.value)
            yield from (Site(call, label, [], text) for label in dict.fromkeys(labels))
            return
        if op in {"out_many", "in_any"}:
            rows = [row.elts for argument in call.args for row in self.all(ast.Tuple, argument)]
        elif isinstance(first, ast.Starred):
            rows = [self.value(first.value).elts]
        else:
            rows = [call.args[1:] if op == "schedule" else call.args]
        yield from (Site(call, self.value(row[0]).value, row) for row in rows if is_text(self.value(row[0])))


def place(node):
    return node.lineno, node.col_offset


def _constants(tree):
    for statement in tree.body:
        if isinstance(statement, ast.Assign):
            target, value = statement.targets[0], statement.value
            both = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            for name, each in zip(target.elts, value.elts, strict=True) if both else [(target, value)]:
                if isinstance(name, ast.Name) and name.id.isupper():
                    yield name.id, each


@cache
def programs():
    return [Program(path) for path in sorted((Path(__file__).parents[1] / "programs").glob("*/*.py"))]
