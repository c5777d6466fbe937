"""Reads the notation for templates, tuples, values, and the type after a formal's colon, such as `list[str]|None`."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from keyword import iskeyword
from typing import Any

from linda.errors import InvalidGuard, InvalidTemplate, InvalidValue
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard.expression import Expression, parse_expression
from linda.match.row import Fields
from linda.match.template.form import Actual, Draft, Form, Path
from linda.match.template.kinds import (
    ANYTHING,
    TYPE_NAMES,
    Each,
    Either,
    Entries,
    Items,
    Keys,
    Kind,
    Length,
    named_kind,
    reads_as_record,
    record_kind,
)
from linda.match.template.tokens import NAME, Item, Token, mistake, scan, split
from linda.match.values.canonical import Array, Record
from linda.match.values.printing import show

_COLLECTIONS: dict[str, type] = {"list": list, "set": set, "frozenset": frozenset}
_USAGE = {name: f"{name}[T]" for name in _COLLECTIONS} | {"dict": "dict[K,V]", "tuple": "tuple[A,B] or tuple[T,...]"}


def read_kind(text: str, item: Item, end: int) -> Kind:
    """The type that the tokens spell. They stop at `end` in `text`, which is where a missing type is reported."""
    choices: dict[str, Kind] = {}
    for run in split(item, "|"):
        if not run:
            raise mistake(text, end, "expected a type")
        kind = _choice(text, run)
        choices[kind.text] = kind
    if ANYTHING.text in choices:
        return ANYTHING
    return Either(list(choices.values())) if len(choices) > 1 else kind


def _choice(text: str, run: Item) -> Kind:
    word, *rest = run
    if word.text in _USAGE and rest and rest[0].text == "[":
        kind = _generic(text, word.text, rest.pop(0))
    else:
        kind = _plain(text, word)
    if rest:
        raise mistake(text, rest[0].start, "expected a comma or | after the type")
    return kind


def _plain(text: str, word: Token) -> Kind:
    if word.sort == "string" and word.text[0] in "\"'":
        return record_kind(parse_expression(word.text).evaluate({}))
    if reads_as_record(word.text):
        return record_kind(word.text)
    if kind := named_kind(word.text):
        return kind
    known = ", ".join(TYPE_NAMES)
    raise mistake(text, word.start, f"expected a type: {known}, or a record's name, capitalised or in quotes")


def _generic(text: str, container: str, group: Token) -> Kind:
    def read(item: Item) -> Kind:
        return read_kind(text, item, item[-1].end)

    match container, group.items:
        case "dict", [keys, values]:
            return Entries(read(keys), read(values))
        case "tuple", [item, [Token(text="...")]]:
            return Each(tuple, read(item))
        case "tuple", [[Token(text="(", items=())]]:
            return Items(())
        case "tuple", [_, *_]:
            return Items([read(item) for item in group.items])
        case _, [item] if container in _COLLECTIONS:
            return Each(_COLLECTIONS[container], read(item))
    raise mistake(text, group.start, f"expected {_USAGE[container]}")


_SHORT_TYPES = frozenset({"int", "float", "str", "bytes", "bool", "list", "tuple", "dict", "set"})
_CONSTANTS = frozenset({"True", "False", "None", "true", "false", "null", "nan", "inf"})
_CONSTRUCTORS = frozenset({"Decimal", "UUID", "date", "datetime", "timedelta", "set", "frozenset", "Record", "Array"})
_UNITS = frozenset({"weeks", "days", "hours", "minutes", "seconds", "milliseconds", "microseconds"})
_CACHED_FORMS = 1024
_NONE: frozenset[str] = frozenset()
_NO_PARAMS: Mapping[str, Any] = {}


def parse_template(text: str, params: Collection[str] = (), limits: Limits = DEFAULT_LIMITS) -> Form:
    """Parse a template. `params` are its parameters' names, which decide whether the R of `Seen(17, R)` binds."""
    if len(text) * 4 > limits.text_bytes and (size := len(text.encode(errors="replace"))) > limits.text_bytes:
        raise limits.exceeded("text_bytes", f"a template's text has {size:,} bytes")
    if not params or text[:1] == "(":
        return _form(text, _NONE, limits)
    return _form(text, frozenset(name for name in _capitalised(text) if name in params), limits)


def parse_tuple(text: str, params: Mapping[str, Any] = _NO_PARAMS, limits: Limits = DEFAULT_LIMITS) -> Fields:
    """The fields of a tuple, parenthesised or in the event form."""
    limits = _for_values(text, limits)
    return _Parser(text, limits).tuple().resolve(params, limits).actuals


def parse_value(text: str, params: Mapping[str, Any] = _NO_PARAMS, limits: Limits = DEFAULT_LIMITS) -> Any:
    limits = _for_values(text, limits)
    return _Parser(text, limits).value().resolve(params, limits).actuals[0]


@lru_cache(_CACHED_FORMS)
def _form(text: str, given: frozenset[str], limits: Limits) -> Form:
    return _Parser(text, limits).template(given)


@lru_cache(_CACHED_FORMS)
def _capitalised(text: str) -> frozenset[str]:
    return frozenset(name for name in re.findall(NAME, text) if name[0].isupper())


def _for_values(text: str, limits: Limits) -> Limits:
    """Whatever can be stored must read back, so the text of values may be as long as a request."""
    if len(text) > limits.request_bytes:
        raise limits.exceeded("request_bytes", f"the text has {len(text):,} characters")
    return limits._replace(text_bytes=max(limits.text_bytes, limits.request_bytes))


class _Parser:
    """Reads one text, once, as a template, a tuple or a value."""

    def __init__(self, text: str, limits: Limits) -> None:
        self._text, self._limits = text, limits
        self._tokens = scan(text, limits)
        self._draft = Draft()
        self._formals = False  # whether any are allowed
        self._given: frozenset[str] | None = None  # in the event form: the capitalised names that do not bind
        self._loose: dict[int, bool] = {}  # by a group's start: whether there is a formal in it

    def template(self, given: frozenset[str]) -> Form:
        self._formals = True
        if self._tokens and self._tokens[0].sort == "name":
            self._given = given
        return self.tuple()

    def tuple(self) -> Form:
        items = self._fields()
        if self._formals and [token.text for token in items[-1]] == ["..."]:
            self._draft.open = True
            items.pop()
        if len(items) > self._limits.fields:
            raise self._limits.exceeded("fields", f"the text has {len(items):,} fields")
        self._draft.arity = len(items)
        self._draft.write("(")
        self._elements(items, ())
        if self._draft.open:
            self._draft.write(", ..." if items else "...")
        self._draft.write(")")
        return self._finished()

    def value(self) -> Form:
        if not self._tokens:
            raise mistake(self._text, 0, "expected a value")
        self._draft.arity = 1
        self._actual(self._tokens, (0,))
        return self._finished()

    def _finished(self) -> Form:
        sources = [actual.source for actual in self._draft.actuals if actual.origin == "expression"]
        if sources:
            joined = "(" + ",".join(sources) + ",)"
            roomier = self._limits._replace(text_bytes=self._limits.text_bytes + 3, nesting=self._limits.nesting + 1)
            try:
                self._draft.computed = parse_expression(joined, roomier)
            except InvalidGuard as error:
                raise InvalidTemplate(str(error)) from None
        return Form(self._text, self._draft)

    def _fields(self) -> list[Item]:
        """The fields' tokens. An event's name becomes a string among them."""
        rest = list(self._tokens)
        labels = [[rest.pop(0)._replace(sort="label")]] if rest and rest[0].sort == "name" else []
        if not rest or rest[0].text != "(":
            at = rest[0].start if rest else len(self._text.rstrip())
            raise mistake(self._text, at, 'expected "(", as in ("job", 1) or job(1)')
        if len(rest) > 1:
            raise mistake(self._text, rest[1].start, "expected nothing after the closing parenthesis")
        if not labels and not rest[0].items:
            raise mistake(self._text, rest[0].end - 1, "expected at least one field")
        return [*labels, *rest[0].items]

    def _elements(self, items: Sequence[Item], path: Path) -> None:
        for index, item in enumerate(items):
            self._draft.write(", " if index else "")
            self._element(item, (*path, index))

    def _element(self, item: Item, path: Path) -> None:
        first = item[0]
        if not self._has_formal(item):
            self._actual(item, path)
        elif first.sort != "group":
            self._formal(item, path)
        elif first.text == "(" and not first.comma:
            self._element(first.items[0], path)
        elif len(path) > self._limits.nesting:
            raise self._limits.exceeded("nesting", f"field {path[0]} is nested at least {len(path)} deep")
        elif first.text == "{":
            self._dict(first, path)
        else:
            self._sequence(first, path)

    def _has_formal(self, item: Item) -> bool:
        """Whether an item is a formal, or a container with one where it may stand."""
        if not self._formals or not item:
            return False
        first = item[0]
        if first.text == "?":
            return True
        if len(item) > 1:
            return False
        if first.sort != "group":
            return first.sort == "name" and (first.text == "_" or self._binds_by_case(first.text))
        if first.start not in self._loose:
            inner = (_entry(each)[1] for each in first.items) if first.text == "{" else first.items
            self._loose[first.start] = any(map(self._has_formal, inner))
        return self._loose[first.start]

    def _binds_by_case(self, name: str) -> bool:
        return self._given is not None and name[0].isupper() and name not in self._given and name not in _CONSTANTS

    def _formal(self, item: Item, path: Path) -> None:
        rest = item[1:] if item[0].text == "?" else item
        word = rest[0] if rest and rest[0].sort == "name" else None
        name = word.text if word and word.text != "_" else None
        rest = rest[1:] if word else rest
        kind = ANYTHING
        if rest and rest[0].text != ":":
            wanted = "a comma, or a colon and a type" if word else "a name, or a colon and a type"
            raise mistake(self._text, rest[0].start, f"expected {wanted}")
        if rest:
            kind = self._kind(rest[1:], rest[-1].end)
        elif word and name in _SHORT_TYPES:
            name, kind = None, self._kind([word], word.end)
        self._draft.add_formal(path, name, kind)
        typed = kind is not ANYTHING or name in _SHORT_TYPES
        self._draft.write(f"?{name or ''}:{kind.text}" if typed else f"?{name or ''}")

    def _kind(self, item: Item, end: int) -> Kind:
        try:
            return read_kind(self._text, item, end)
        except InvalidGuard as error:
            raise self._blame(item, error) from None

    def _sequence(self, group: Token, path: Path) -> None:
        container, closer = (list, "]") if group.text == "[" else (tuple, ",)" if len(group.items) == 1 else ")")
        self._draft.checks.append((path, Length(container, len(group.items))))
        self._draft.write(group.text)
        self._elements(group.items, path)
        self._draft.write(closer)

    def _dict(self, group: Token, path: Path) -> None:
        entries: dict[Any, Item] = {}
        for item in group.items:
            written, value = _entry(item)
            if not written or not value:
                raise mistake(self._text, item[0].start, "expected a key, a colon and a value")
            name = self._key(written)
            if name in entries:
                raise mistake(self._text, item[0].start, "expected a key that the dict does not have yet")
            entries[name] = value
        self._draft.checks.append((path, Keys(list(entries))))
        for index, (name, value) in enumerate(entries.items()):
            self._draft.write(f"{', ' if index else '{'}{show(name)}: ")
            self._element(value, (*path, name))
        self._draft.write("}")

    def _key(self, item: Item) -> Any:
        """A key beside a formal is part of a path, so it must be known before the parameters are."""
        if not _is_literal(item):
            raise mistake(self._text, item[0].start, "expected a literal: it is a key in a dict that holds formals")
        name = self._literal(item)
        if not _can_be_looked_up(name):
            raise mistake(self._text, item[0].start, "expected a key with no NaN, record or mutable value in it")
        return name

    def _actual(self, item: Item, path: Path) -> None:
        first = item[0]
        if first.sort == "label":
            actual = Actual(path, "literal", first.text)
        elif _is_literal(item):
            actual = Actual(path, "literal", self._literal(item))
        elif len(item) == 1 and first.sort == "name" and first.text != "_" and not iskeyword(first.text):
            actual = Actual(path, "parameter", first.text)
        else:
            self._refuse_formals(item)
            actual = Actual(path, "expression", self._source(item))
        self._draft.add_actual(actual)

    def _refuse_formals(self, item: Item) -> None:
        """Check an expression, in which a formal has no place."""
        misplaced = "a formal is a whole field, or a whole item of a list, a tuple or a dict's values"
        reason = f"expected a value: {misplaced if self._formals else 'only a template has formals'}"
        for token in _flattened(item):
            if token.text == "?":
                raise mistake(self._text, token.start, reason)
            if token.text == "...":
                raise mistake(self._text, token.start, "expected a value: ... is only a template's last field")
        if "_" in self._expression(item).names:
            raise mistake(self._text, next(token.start for token in _flattened(item) if token.text == "_"), reason)

    def _literal(self, item: Item) -> Any:
        expression = self._expression(item)
        try:
            return expression.evaluate({})
        except (InvalidGuard, InvalidValue) as error:
            raise self._blame(item, error) from None

    def _expression(self, item: Item) -> Expression:
        try:
            return parse_expression(self._source(item), self._limits)
        except InvalidGuard as error:
            raise self._blame(item, error) from None

    def _source(self, item: Item) -> str:
        return self._text[item[0].start : item[-1].end]

    def _blame(self, item: Item, error: Exception) -> InvalidTemplate:
        """Restate an error from the guard language, whose own caret is under the actual alone."""
        cause = str(error).partition("\n")[0]
        return mistake(self._text, item[0].start, f"expected a value: {cause}")


def _entry(item: Item) -> tuple[Item, Item]:
    """A dict entry's key and value. The value is empty if there is no colon."""
    colon = next((index for index, token in enumerate(item) if token.text == ":"), len(item))
    return item[:colon], item[colon + 1 :]


def _flattened(item: Item) -> Iterator[Token]:
    pending = item[::-1]
    while pending:
        token = pending.pop()
        yield token
        pending.extend(inner for each in reversed(token.items) for inner in reversed(each))


def _is_literal(item: Item) -> bool:
    """Whether an item needs no parameter, and costs no more to evaluate than to read."""
    for token, after in zip(item, [*(token.text for token in item[1:]), ""], strict=True):
        if token.sort == "name":
            allowed = {"(": _CONSTRUCTORS, "=": _UNITS}.get(after, _CONSTANTS)
            if token.text not in allowed:
                return False
        elif (token.sort == "mark" and token.text not in "-:=") or not all(map(_is_literal, token.items)):
            return False
    return True


def _can_be_looked_up(name: Any) -> bool:
    if type(name) in (tuple, frozenset):
        return all(map(_can_be_looked_up, name))
    if type(name) in (list, dict, set, Record, Array):
        return False
    return not name.is_nan() if isinstance(name, Decimal) else bool(name == name)
