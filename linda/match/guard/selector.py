"""A message selector of Jakarta Messaging (JMS), read into a guard's tree.

Its names and numbers are spelled as Java's are. What the text alone shows to be wrong, such as `'a' + 1`, is refused.
Arithmetic on literals is done while parsing, so that `price < 2 * 50` gives a range. What depends on a name's type is
left to evaluation, where a selector's values behave otherwise than a guard's:

- None is NULL, and makes a comparison or arithmetic unknown.
- A comparison of unlike types is false, `<>` included. So is an order between strings or booleans, and any comparison
  with the result of arithmetic on what is no number.
- An int that meets a float becomes one. Division is Java's: ints truncate, and floats divide by zero.
"""

import math
import re
import struct
import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from linda.errors import InvalidGuard
from linda.limits import Limits
from linda.match.guard import tree
from linda.match.guard.budget import Budget, OverBudget, Unknown
from linda.match.guard.filters import Relation, Rule
from linda.match.guard.operators import NUMBERS, binary, compare, contains, unary
from linda.match.guard.parsing import check_characters, check_length, deepest, refusal

LONG = 2**63

_KEYWORDS = frozenset(("NULL", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE"))
_BOOLEANS = {"TRUE": True, "FALSE": False}
_NAME_STARTS = frozenset(("Lu", "Ll", "Lt", "Lm", "Lo", "Nl", "Sc", "Pc"))  # letters, and the kin of $ and _
_NAME_PARTS = _NAME_STARTS | {"Nd", "Mn", "Mc", "Cf"}

_SPACE = re.compile(r"[ \t\f\r\n]*")
_TOKEN = re.compile(
    r"(?P<string>'(?:[^']|'')*+')"
    r"|(?P<number>0[xX](?:[pP][-+]|[\w.])*+|\.?[0-9](?:[eE][-+]|[\w.])*+)"
    r"|(?P<foreign>==|!=|--|/\*)"
    r"|(?P<mark><>|<=|>=|[-+*/=<>(),])"
)
_DIGITS, _HEX = r"[0-9](?:[0-9_]*[0-9])?", r"[0-9a-f](?:[0-9a-f_]*[0-9a-f])?"
_EXACT = {16: rf"0x({_HEX})l?", 2: r"0b([01](?:[01_]*[01])?)l?", 8: r"(0[0-7_]*[0-7])l?", 10: rf"(0|(?!0){_DIGITS})l?"}
_APPROXIMATE = re.compile(
    rf"((?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[-+]?{_DIGITS})?"
    rf"|0x(?:{_HEX}(?:\.(?:{_HEX})?)?|\.{_HEX})p[-+]?{_DIGITS})([fd]?)"
)
_LONGEST_NUMBER = 1100  # enough to write any double exactly
_ADVICE = {
    "==": "expected `=`: a selector has no `==`",
    "!=": "expected `<>`: a selector has no `!=`",
    "'": "expected a ' to close this string",
    '"': "expected single quotes around a string",
    "--": "a selector has no comments",
    "/*": "a selector has no comments",
}


class Token(NamedTuple):
    sort: str  # "name", "literal" or "end", else the keyword in capitals or the mark itself
    at: int
    value: Any = None


def tokens(text: str) -> Iterator[Token]:
    at = _past_space(text, 0)
    while at < len(text):
        token, end = _word(text, at) if unicodedata.category(text[at]) in _NAME_STARTS else _symbol(text, at)
        yield token
        at = _past_space(text, end)
    yield Token("end", len(text.rstrip()))


def _past_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _word(text: str, at: int) -> tuple[Token, int]:
    end = next((i for i in range(at, len(text)) if unicodedata.category(text[i]) not in _NAME_PARTS), len(text))
    word = text[at:end]
    capitals = word.upper() if word.isascii() else word
    if capitals in _BOOLEANS:
        return Token("literal", at, _BOOLEANS[capitals]), end
    return Token(capitals, at) if capitals in _KEYWORDS else Token("name", at, word), end


def _symbol(text: str, at: int) -> tuple[Token, int]:
    found = _TOKEN.match(text, at)
    if not found or found[0] in _ADVICE:
        written = found[0] if found else text[at]
        raise refusal(text, at, _ADVICE.get(written, f"{written!r} is not part of a selector"))
    if found.lastgroup == "mark":
        return Token(found[0], at), found.end()
    if found.lastgroup == "string":
        return Token("literal", at, found[0][1:-1].replace("''", "'")), found.end()
    try:
        return Token("literal", at, _number(found[0].lower())), found.end()
    except OverflowError:
        raise refusal(text, at, "the number is out of range") from None
    except ValueError:
        raise refusal(text, at, "expected a number, written as in Java") from None


def _number(written: str) -> int | float:
    """An exact number may be LONG itself, which is in range only after a minus sign."""
    if len(written) > _LONGEST_NUMBER:
        raise OverflowError
    for base, pattern in _EXACT.items():
        if found := re.fullmatch(pattern, written):
            value = int(found[1].replace("_", ""), base)
            if value > (LONG if base == 10 else 2 * LONG - 1):
                raise OverflowError
            return value - 2 * LONG if base != 10 and value >= LONG else value
    return _approximate(written)


def _approximate(written: str) -> float:
    found = _APPROXIMATE.fullmatch(written)
    if not found or written.replace("_", "").isdigit():  # 09 is a bad octal number
        raise ValueError(written)
    digits = found[1].replace("_", "")
    value = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    if found[2] == "f":
        (value,) = struct.unpack("<f", struct.pack("<f", value))
    if math.isinf(value):
        raise OverflowError
    return value


EXACT_FLOATS = 2**53
"""Against a number smaller than this, it makes no difference whether an int becomes a float."""

_NO_NUMBER = object()


def related(symbol: str, budget: Budget, a: Any, b: Any) -> bool:
    _need_values(a, b)
    kind, other = type(a), type(b)
    if kind in NUMBERS and other in NUMBERS:
        if {kind, other} == {int, float}:
            a, b = float(a), float(b)
    elif kind is not other or a is _NO_NUMBER or (kind in (str, bool) and symbol not in ("==", "!=")):
        return False
    return compare(budget, symbol, a, b)


def computed(symbol: str, budget: Budget, *operands: Any) -> Any:
    _need_values(*operands)
    if not NUMBERS.issuperset(map(type, operands)):
        return _NO_NUMBER
    if len(operands) == 1:
        return unary(budget, symbol, *operands)
    return _quotient(budget, *operands) if symbol == "/" else binary(budget, symbol, *operands)


def is_string(budget: Budget, value: Any) -> bool:
    _need_values(value)
    return type(value) is str


def is_among(budget: Budget, value: Any, strings: frozenset[str]) -> bool:
    return is_string(budget, value) and contains(budget, strings, value)


def _quotient(budget: Budget, a: Any, b: Any) -> Any:
    kinds = {type(a), type(b)}
    if kinds == {int}:
        size = binary(budget, "//", abs(a), abs(b))
        return size if (a < 0) == (b < 0) else -size
    if b == 0 and kinds <= {int, float}:
        return a * math.copysign(math.inf, b)
    return binary(budget, "/", a, b)


def _need_values(*values: Any) -> None:
    for value in values:
        if value is None:
            raise Unknown("a value is NULL")


_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGN = range(7)
_COMPARISONS = {"=": "==", "<>": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
_PRECEDENCE = {
    "OR": _OR,
    "AND": _AND,
    **dict.fromkeys((*_COMPARISONS, "NOT", "BETWEEN", "IN", "LIKE", "IS"), _TEST),
    **dict.fromkeys("+-", _SUM),
    **dict.fromkeys("*/", _PRODUCT),
}
_KINDS = {bool: "condition", int: "number", float: "number", str: "string"}
_WILDCARDS = {"%": "*", "_": "?"}
_TOO_DEEP = "the selector is nested too deeply"


def parse_selector(text: str, limits: Limits) -> tree.Node:
    check_length(text, limits)
    check_characters(text)
    try:
        return _Parser(text, limits).selector()
    except RecursionError:
        raise refusal(text, 0, _TOO_DEEP) from None


class _Term(NamedTuple):
    node: tree.Node
    kind: str  # "condition", "number" or "string"; or "name", which may turn out to be any of them
    at: int
    depth: int = 1


class _Parser:
    def __init__(self, text: str, limits: Limits) -> None:
        self._text, self._limits = text, limits
        self._tokens = tokens(text)
        self._next = next(self._tokens)

    def selector(self) -> tree.Node:
        if self._next.sort == "end":
            return tree.Literal(True)
        term = self._expression(_OR)
        self._expect("end", "an operator, or the end of the selector")
        return self._as("condition", term)

    def _expression(self, weakest: int) -> _Term:
        """As much as is joined by operators that bind at least as tightly as `weakest`."""
        term = self._operand(weakest)
        while (level := _PRECEDENCE.get(self._next.sort, -1)) >= weakest:
            if level == _TEST:
                term = self._test(term)
            elif level < _TEST:
                term = self._junction(term, level)
            else:
                term = self._arithmetic(self._take().sort, term.at, term, self._expression(level + 1))
        return term

    def _operand(self, weakest: int) -> _Term:
        token = self._take()
        match token.sort:
            case "name":
                return _Term(tree.Name(token.value, token.at), "name", token.at)
            case "literal" if type(token.value) is int and token.value == LONG:
                raise self._refuse(token, "the number is out of range")
            case "literal":
                return _Term(tree.Literal(token.value), _KINDS[type(token.value)], token.at)
            case "-" if type(self._next.value) is int:
                return _Term(tree.Literal(-self._take().value), "number", token.at)
            case "+" | "-":
                return self._arithmetic(token.sort, token.at, self._expression(_SIGN))
            case "NOT" if weakest <= _NOT:
                term = self._expression(_NOT)
                return self._over(tree.Not(self._as("condition", term)), "condition", token.at, term)
            case "(":
                term = self._expression(_OR)
                self._expect(")", "an operator or `)`")
                return term._replace(at=token.at)
            case "NULL":
                raise self._refuse(token, "expected a name or a value: test for NULL with IS NULL or IS NOT NULL")
        raise self._refuse(token, "expected a name or a value")

    def _junction(self, first: _Term, level: int) -> _Term:
        keyword, terms = self._next.sort, [first]
        while self._accept(keyword):
            terms.append(self._expression(level + 1))
        parts = [self._as("condition", term) for term in terms]
        return self._over(tree.And(*parts) if level == _AND else tree.Or(*parts), "condition", first.at, *terms)

    def _arithmetic(self, symbol: str, at: int, *terms: _Term) -> _Term:
        operands = [self._as("number", term) for term in terms]
        values = [operand.value for operand in operands if isinstance(operand, tree.Literal)]
        if len(values) < len(operands):
            return self._over(Rule(partial(computed, symbol), *operands), "number", at, *terms)
        try:
            value = computed(symbol, Budget(self._limits), *values)
        except (ArithmeticError, Unknown, OverBudget):
            value = None
        return _Term(tree.Literal(value), "number", at)

    def _test(self, subject: _Term) -> _Term:
        if self._next.sort in _COMPARISONS:
            symbol, other = _COMPARISONS[self._take().sort], self._expression(_SUM)
            return self._over(self._comparison(symbol, subject, other), "condition", subject.at, subject, other)
        if self._accept("IS"):
            symbol = "!=" if self._accept("NOT") else "=="
            self._expect("NULL", "NULL or NOT NULL")
            return _Term(
                tree.Comparison(symbol, self._name(subject, "IS"), tree.Literal(None)), "condition", subject.at
            )
        negated = self._accept("NOT")
        if self._accept("BETWEEN"):
            return self._between(subject, negated)
        if self._next.sort not in ("IN", "LIKE"):
            raise self._refuse(self._next, "expected BETWEEN, IN or LIKE")
        keyword = self._take().sort
        name = self._name(subject, keyword)
        test = self._membership(name) if keyword == "IN" else self._likeness(name)
        return _Term(tree.Not(test) if negated else test, "condition", subject.at)

    def _comparison(self, symbol: str, left: _Term, right: _Term) -> tree.Node:
        if symbol not in ("==", "!="):
            for term in (left, right):
                self._as("number", term, ": strings and booleans compare only with = and <>")
        run, sides = partial(related, symbol), (left.node, right.node)
        return Rule(run, *sides) if any(map(_is_huge, sides)) else Relation(run, symbol, *sides)

    def _between(self, subject: _Term, negated: bool) -> _Term:
        low = self._expression(_SUM)
        self._expect("AND", "AND and the upper end")
        high = self._expression(_SUM)
        if negated:
            node: tree.Node = tree.Or(self._comparison("<", subject, low), self._comparison(">", subject, high))
        else:
            node = tree.And(self._comparison(">=", subject, low), self._comparison("<=", subject, high))
        return self._over(node, "condition", subject.at, subject, low, high)

    def _membership(self, name: tree.Node) -> tree.Node:
        self._expect("(", "`(` and a list of strings")
        members = {self._string().value}
        while self._accept(","):
            members.add(self._string().value)
        self._expect(")", "a comma or `)`")
        return Rule(is_among, name, tree.Literal(frozenset(members)))

    def _likeness(self, name: tree.Node) -> tree.Node:
        pattern = self._string()
        escape = self._string() if self._accept("ESCAPE") else None
        if escape and len(escape.value) != 1:
            raise self._refuse(escape, "expected one character after ESCAPE")
        pieces = re.findall(f"(?s){re.escape(escape.value)}?." if escape else "(?s).", pattern.value)
        if escape and pieces[-1:] == [escape.value]:
            raise self._refuse(pattern, "the pattern ends with its escape character")
        glob = "".join(_WILDCARDS.get(piece) or "\\" + piece[-1] for piece in pieces)
        return tree.And(Rule(is_string, name), tree.Call("like", name, tree.Literal(glob)))

    def _over(self, node: tree.Node, kind: str, at: int, *terms: _Term) -> _Term:
        """The term for a node that is made of `terms`."""
        term = _Term(node, kind, at, 1 + max(term.depth for term in terms))
        if term.depth > deepest(self._limits):
            raise self._refuse(term, _TOO_DEEP)
        return term

    def _as(self, kind: str, term: _Term, reason: str = "") -> tree.Node:
        if term.kind not in (kind, "name"):
            raise self._refuse(term, f"expected a {kind}, not a {term.kind}{reason}")
        return term.node

    def _name(self, term: _Term, keyword: str) -> tree.Node:
        if term.kind != "name":
            raise self._refuse(term, f"expected a name before {keyword}")
        return term.node

    def _string(self) -> Token:
        if self._next.sort != "literal" or type(self._next.value) is not str:
            raise self._refuse(self._next, "expected a string in single quotes")
        return self._take()

    def _take(self) -> Token:
        token, self._next = self._next, next(self._tokens, self._next)
        return token

    def _accept(self, sort: str) -> bool:
        found = self._next.sort == sort
        if found:
            self._take()
        return found

    def _expect(self, sort: str, wanted: str) -> None:
        if not self._accept(sort):
            raise self._refuse(self._next, f"expected {wanted}")

    def _refuse(self, culprit: Token | _Term, message: str) -> InvalidGuard:
        return refusal(self._text, culprit.at, message)


def _is_huge(node: tree.Node) -> bool:
    return isinstance(node, tree.Literal) and type(node.value) in (int, float) and abs(node.value) >= EXACT_FLOATS
