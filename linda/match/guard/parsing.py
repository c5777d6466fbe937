"""Text to tree. Python's own parser reads the text, and only what the guard language has is let through."""

import ast
import math
import re
import warnings
from itertools import pairwise

from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard import tree
from linda.match.guard.functions import FUNCTIONS, MATH, METHODS
from linda.match.template.hints import excerpt

WORDS = {"true": True, "false": False, "null": None, "nan": math.nan, "inf": math.inf}
NOW = "now()"
"""The name that a call of `now` becomes. No formal or parameter can be spelled so."""

_MATH_CONSTANTS = ("pi", "e", "tau", "inf", "nan")
_SYMBOLS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**",
    ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<", ast.RShift: ">>",
    ast.UAdd: "+", ast.USub: "-", ast.Invert: "~",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.Is: "==", ast.IsNot: "!=",
}  # fmt: skip
_DISPLAYS: dict[type[ast.AST], type] = {ast.List: list, ast.Tuple: tuple, ast.Set: set}
_LINE_END = re.compile(r"\r\n|\r|\n")
_SHOWN = 60  # characters on each side of a caret


def parse(text: str, limits: Limits = DEFAULT_LIMITS, events: bool = False) -> tree.Node:
    """`events` says that the text is for a subscription, and so may call `now()`."""
    check_length(text, limits)
    try:
        return _Reader(text, limits, events).read()
    except (RecursionError, MemoryError):  # how `ast.parse` reports deep nesting
        raise refusal(text, 0, "the expression is nested too deeply") from None


def check_length(text: str, limits: Limits) -> None:
    size = len(text) if text.isascii() else len(text.encode(errors="replace"))
    if size > limits.text_bytes:
        raise limits.exceeded("text_bytes", f"an expression has {size:,} bytes")


def check_characters(text: str) -> None:
    if stray := re.search("[\0\ud800-\udfff]", text):
        raise refusal(text, stray.start(), f"the character {stray[0]!r} cannot be written here")


def deepest(limits: Limits) -> int:
    """The most levels that a tree may have. A printed record takes two."""
    return 2 * limits.nesting + 16


def refusal(text: str, at: int, message: str) -> InvalidGuard:
    """An error that shows `text` with a caret under the character at offset `at`."""
    return InvalidGuard(f"{message}\n{excerpt(text[max(0, at - _SHOWN) : at], text[at : at + _SHOWN])}")


class _Reader:
    def __init__(self, text: str, limits: Limits, events: bool) -> None:
        self._text, self._limits, self._events = text, limits, events
        body = text.strip()
        # Within brackets Python lets an expression run over several lines.
        self._bracketed = _LINE_END.search(body) is not None
        self._source = f"[{body}\n]" if self._bracketed else body
        shift = len(text) - len(text.lstrip()) - self._bracketed
        self._lines = _LINE_END.split(self._source)
        self._starts = [shift, *(shift + end.end() for end in _LINE_END.finditer(self._source))]
        self._depth_left = deepest(limits)
        self._nodes_left = 2 * len(text)  # the middle of a chain is read twice, and chains can nest

    def read(self) -> tree.Node:
        root = self._python()
        if self._bracketed:
            if not isinstance(root, ast.List) or len(root.elts) != 1:
                raise refusal(self._text, 0, "expected one expression")
            root = root.elts[0]
        return self._node(root)

    def _python(self) -> ast.expr:
        check_characters(self._text)
        if not self._source:
            raise refusal(self._text, 0, "expected an expression")
        try:
            with warnings.catch_warnings(action="ignore"):  # such as the one for "\d" in a regular expression
                return ast.parse(self._source, mode="eval").body
        except SyntaxError as error:
            line = min(error.lineno or 1, len(self._starts))
            at = self._starts[line - 1] + error.offset - 1 if error.offset else len(self._text)
            raise refusal(self._text, max(0, min(at, len(self._text))), self._complaint(error, at)) from None
        except ValueError as error:
            raise refusal(self._text, 0, str(error)) from None

    def _complaint(self, error: SyntaxError, at: int) -> str:
        if "integer string conversion" in error.msg:
            raise self._limits.exceeded("digits", "a number is too long")
        if error.msg != "invalid syntax":
            return error.msg
        if at >= len(self._text.rstrip()):
            return "expected more: the expression is unfinished"
        return "expected `==` to compare" if self._text[at] == "=" else "expected a Python expression"

    def _at(self, node: ast.expr) -> int:
        line, column = self._lines[node.lineno - 1], node.col_offset
        if not line.isascii():  # `ast` counts bytes
            column = len(line.encode()[:column].decode(errors="ignore"))
        return max(0, self._starts[node.lineno - 1] + column)

    def _refuse(self, node: ast.expr, message: str) -> InvalidGuard:
        return refusal(self._text, self._at(node), message)

    def _descend(self, node: ast.expr, levels: int) -> None:
        self._depth_left -= levels
        self._nodes_left -= 1
        if self._depth_left < 0 or self._nodes_left < 0:
            raise self._refuse(node, "the expression is nested too deeply")

    def _node(self, node: ast.expr) -> tree.Node:
        self._descend(node, 1)
        result = self._convert(node)
        self._depth_left += 1
        return result

    def _convert(self, node: ast.expr) -> tree.Node:
        match node:
            case ast.Constant(value=None | bool() | int() | float() | str() | bytes()):
                return self._literal(node)
            case ast.Name(id=name):
                return tree.Literal(WORDS[name]) if name in WORDS else tree.Name(name, self._at(node))
            case ast.Attribute(value=ast.Name(id="math"), attr=name) if name in _MATH_CONSTANTS:
                return tree.Literal(getattr(math, name))
            case ast.Attribute(attr=key) if not (key.startswith("__") and key.endswith("__")):
                return tree.Lookup(self._node(node.value), tree.Literal(key))
            case ast.Subscript(slice=index) if not isinstance(index, ast.Slice):
                return tree.Lookup(self._node(node.value), self._node(index))
            case ast.List() | ast.Tuple() | ast.Set():
                return tree.Display(_DISPLAYS[type(node)], *map(self._node, node.elts))
            case ast.Dict(keys=keys, values=values) if None not in keys:
                items = [item for pair in zip(keys, values, strict=True) for item in pair if item]
                return tree.Display(dict, *map(self._node, items))
            case ast.UnaryOp(op=ast.Not()):
                return tree.Not(self._node(node.operand))
            case ast.UnaryOp():
                return tree.Arithmetic(_SYMBOLS[type(node.op)], self._node(node.operand))
            case ast.BinOp() if type(node.op) in _SYMBOLS:
                return tree.Arithmetic(_SYMBOLS[type(node.op)], self._node(node.left), self._node(node.right))
            case ast.BoolOp():
                return (tree.And if isinstance(node.op, ast.And) else tree.Or)(*map(self._node, node.values))
            case ast.IfExp():
                return tree.Conditional(*map(self._node, (node.test, node.body, node.orelse)))
            case ast.Compare():
                pairs = pairwise((node.left, *node.comparators))
                links = [self._link(op, *pair) for op, pair in zip(node.ops, pairs, strict=True)]
                return links[0] if len(links) == 1 else tree.And(*links)
            case ast.Call(func=ast.Name(id="all" | "any" as name)):
                return self._quantifier(node, name)
            case ast.Call():
                return self._call(node)
        raise self._refuse(node, f"{self._quote(node)} is not part of the guard language")

    def _quote(self, node: ast.expr) -> str:
        written = (ast.get_source_segment(self._source, node) or "")[:_SHOWN]
        return "`" + "".join(c if c.isprintable() else " " for c in written) + "`"

    def _literal(self, node: ast.Constant) -> tree.Node:
        value = node.value
        if isinstance(value, int) and value.bit_length() > 3 * self._limits.digits and value >= 10**self._limits.digits:
            raise self._limits.exceeded("digits", "a number is too long")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise self._refuse(node, "a string cannot hold a lone surrogate")
        return tree.Literal(value)

    def _link(self, op: ast.cmpop, left: ast.expr, right: ast.expr) -> tree.Node:
        if isinstance(op, ast.In | ast.NotIn):
            membership = tree.Comparison("in", self._node(left), self._domain(right))
            return membership if isinstance(op, ast.In) else tree.Not(membership)
        sides = self._node(left), self._node(right)
        if isinstance(op, ast.Is | ast.IsNot) and not any(map(_is_singleton, sides)):
            raise self._refuse(right, "expected None, True or False after `is`; other values compare with `==`")
        return tree.Comparison(_SYMBOLS[type(op)], *sides)

    def _domain(self, node: ast.expr) -> tree.Node:
        """What follows `in`: the one place for a range, which is not a value."""
        match node:
            case ast.Call(func=ast.Name(id="range")):
                return self._checked(node, "range", node.args)
        return self._node(node)

    def _call(self, node: ast.Call) -> tree.Node:
        match node.func:
            case ast.Name(id="range"):
                raise self._refuse(node, "a range can only follow `in`")
            case ast.Name(id="now"):
                return self._now(node)
            case ast.Name(id=name) if name in FUNCTIONS:
                return self._checked(node, name, node.args)
            case ast.Attribute(value=ast.Name(id="math"), attr=name) if name in MATH:
                return self._checked(node, name, node.args)
            case ast.Attribute(value=receiver, attr=name) if name in METHODS:
                return self._checked(node, name, [receiver, *node.args])
        raise self._refuse(node, f"{self._quote(node.func)} is not a function of the guard language")

    def _now(self, node: ast.Call) -> tree.Node:
        if not self._events:
            raise self._refuse(node, "only a subscription can call `now()`: give the time as a parameter")
        if node.args or node.keywords:
            raise self._refuse(node, "too many arguments for `now`")
        return tree.Name(NOW, self._at(node))

    def _checked(self, node: ast.Call, name: str, arguments: list[ast.expr]) -> tree.Node:
        function = FUNCTIONS[name]
        if not function.fewest <= len(arguments) <= (function.most or len(arguments)):
            amount = "few" if len(arguments) < function.fewest else "many"
            raise self._refuse(node, f"too {amount} arguments for `{name}`")
        keywords = tuple(keyword.arg or "**" for keyword in node.keywords)
        for place, keyword in enumerate(keywords):
            if keyword not in function.keywords or keyword in keywords[:place]:
                raise self._refuse(node.keywords[place].value, f"`{name}` cannot take `{keyword}` here")
        values = [*arguments, *(keyword.value for keyword in node.keywords)]
        return tree.Call(name, *map(self._node, values), keywords=keywords)

    def _quantifier(self, node: ast.Call, name: str) -> tree.Node:
        if len(node.args) != 1 or node.keywords:
            raise self._refuse(node, f"`{name}` takes one argument, as in `{name}(x > 0 for x in xs)`")
        argument, universal = node.args[0], name == "all"
        if not isinstance(argument, ast.GeneratorExp | ast.ListComp):
            return tree.Quantifier(universal, "x", self._node(argument), tree.Name("x", self._at(argument)))
        levels = 2 * len(argument.generators)
        self._descend(node, levels)
        body = self._node(argument.elt)
        for loop in reversed(argument.generators):
            body = self._loop(universal, loop, body)
        self._depth_left += levels
        return body

    def _loop(self, universal: bool, loop: ast.comprehension, body: tree.Node) -> tree.Node:
        if not isinstance(loop.target, ast.Name) or loop.target.id in WORDS or loop.is_async:
            raise self._refuse(loop.target, "expected one name after a plain `for`")
        if filters := [self._node(condition) for condition in loop.ifs]:
            body = tree.Or(*map(tree.Not, filters), body) if universal else tree.And(*filters, body)
        return tree.Quantifier(universal, loop.target.id, self._domain(loop.iter), body)


def _is_singleton(node: tree.Node) -> bool:
    return isinstance(node, tree.Literal) and (node.value is None or isinstance(node.value, bool))
