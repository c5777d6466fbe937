"""Event classes: the names and types that the fields after a label must have, as in `Seen(badge:int, sensor:int)`."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from types import MappingProxyType
from typing import TypeAlias

from linda.errors import InvalidGuard, SchemaError
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.row import Fields
from linda.match.template.form import Form, Template
from linda.match.template.kinds import ANYTHING, Kind
from linda.match.template.notation import parse_template, read_kind
from linda.match.template.tokens import NAME, Item, mistake, scan
from linda.match.values.canonical import type_name
from linda.match.values.packed import outline
from linda.match.values.printing import glimpse, show

_WHOLE = re.compile(rf"\s*({NAME})\s*\(\s*\.\.\.\s*(?:,\s*)?\)\s*")
_EXAMPLE = "as in Seen(badge:int, sensor:int)"


class EventClass:
    def __init__(self, label: str, kinds: Mapping[str, Kind], limits: Limits) -> None:
        self.label, self._kinds = label, kinds
        declared = (name if kind is ANYTHING else f"{name}:{kind.text}" for name, kind in kinds.items())
        self.text = f"{label}({', '.join(declared)})"
        formals = "".join(f", ?{name}:{kind.text}" for name, kind in kinds.items())
        self.form = parse_template(f"({show(label)}{formals})", (), limits)

    def check(self, fields: Fields, unknown: Collection[int] = ()) -> None:
        """Refuse a tuple with this label that is not of this class. The fields at `unknown` have no value yet."""
        given, wanted = len(fields) - 1, len(self._kinds)
        if given < wanted:
            raise self._refusal(f"the field {list(self._kinds)[given]} is missing")
        if given > wanted:
            raise self._refusal(f"it has {given} field{'s' * (given > 1)} after its label, not {wanted}")
        for position, (name, kind) in enumerate(self._kinds.items(), 1):
            if position not in unknown and not kind.accepts((outline(fields) if kind.shallow else fields)[position]):
                found = fields[position]
                raise self._refusal(f"the field {name} must be {kind.text}, not {glimpse(found)} ({type_name(found)})")

    def _refusal(self, cause: str) -> SchemaError:
        return SchemaError(f"the tuple is not a {self.text}: {cause}")

    def __repr__(self) -> str:
        return f"<EventClass {self.text}>"


Classes: TypeAlias = Mapping[str, EventClass]
"""By label."""

NO_CLASSES: Classes = MappingProxyType({})


@lru_cache(maxsize=256)
def parse_class(text: str, limits: Limits = DEFAULT_LIMITS) -> EventClass:
    if (size := len(text.encode(errors="replace"))) > limits.text_bytes:
        raise limits.exceeded("text_bytes", f"an event class's text has {size:,} bytes")
    tokens = scan(text, limits)
    starts = [*(token.start for token in tokens), len(text.rstrip())]
    if not tokens or tokens[0].sort != "name":
        raise mistake(text, starts[0], f"expected a label, {_EXAMPLE}")
    if len(tokens) == 1 or tokens[1].text != "(":
        raise mistake(text, starts[1], f'expected "(", {_EXAMPLE}')
    if len(tokens) > 2:
        raise mistake(text, starts[2], "expected nothing after the closing parenthesis")
    kinds: dict[str, Kind] = {}
    for item in tokens[1].items:
        if item[0].text in kinds:
            raise mistake(text, item[0].start, "expected a name that no other field has")
        kinds[item[0].text] = _declared_kind(text, item)
    return EventClass(tokens[0].text, kinds, limits)


def expanded(form: Form, classes: Classes) -> Form:
    """The form of the class if `form` is `Seen(...)` and Seen is advertised, else `form` itself."""
    whole = _WHOLE.fullmatch(form.text)
    return classes[whole[1]].form if whole and whole[1] in classes else form


def class_of(template: Template, classes: Classes) -> EventClass | None:
    """The class advertised for the template's label, if it has both."""
    labelled = template.form.positions[:1] == (0,) and type(template.actuals[0]) is str
    return classes.get(template.actuals[0]) if labelled else None


def _declared_kind(text: str, item: Item) -> Kind:
    name, *rest = item
    if name.sort != "name" or name.text == "_":
        raise mistake(text, name.start, f"expected a field's name, {_EXAMPLE}")
    if not rest:
        return ANYTHING
    if rest[0].text != ":":
        raise mistake(text, rest[0].start, "expected a comma, or a colon and a type")
    try:
        return read_kind(text, rest[1:], rest[-1].end)
    except InvalidGuard:
        raise mistake(text, rest[1].start, "expected a record's name in these quotes") from None
