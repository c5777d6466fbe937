"""Turning the templates, guards and tuples that a caller gives into those of a request."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import compress
from types import EllipsisType, NoneType
from typing import Any, NamedTuple, TypeAlias

from linda.errors import InvalidGuard, InvalidTemplate, InvalidValue
from linda.limits import UNLIMITED, Limits
from linda.match.template.form import Form
from linda.match.template.formals import ANY, BoundTemplate, Formal, TextTemplate, spell
from linda.match.template.kinds import Kind
from linda.match.template.notation import parse_template
from linda.match.values.canonical import Record
from linda.match.values.native import canonical, canonical_fields, needs_nothing
from linda.wire import cbor
from linda.wire.documents import copy_documents
from linda.wire.rows import rows_in
from linda_client._api.match import Match, matches_of
from linda_client._api.patterns import Filter, Pattern
from linda_client._warnings import warn_once

Where: TypeAlias = str | Callable[..., Any] | Filter | None
Params: TypeAlias = Mapping[str, Any] | None
Template: TypeAlias = tuple[Any, ...] | TextTemplate

_BLANKS = dict.fromkeys([str, int, float, bool, NoneType])
are_simple = frozenset({*_BLANKS, type, Formal, type(ANY), EllipsisType}).issuperset
"""Whether fields of these types are all scalars or plain formals, which cannot change and can key a cache."""


def unwrapped(fields: tuple[Any, ...]) -> tuple[Any, ...]:
    """A lone argument that is exactly a tuple, or a match, is the tuple or template itself."""
    if len(fields) == 1 and (type(fields[0]) is tuple or isinstance(fields[0], Match)):
        return tuple(fields[0])
    return fields


class Query(NamedTuple):
    """A template or a pattern: as the client needs it to make matches, and as the server needs it."""

    template: BoundTemplate | Pattern
    wire: list[Any]  # its text, its parameters and its guard

    def __str__(self) -> str:
        if isinstance(self.template, Pattern):
            return self.template.text
        return f"{self.template.form.resolve(self.template.params)!s:.300}"

    def args(self) -> dict[str, Any]:
        return {"queries": [self.wire]} if type(self.template) is BoundTemplate else {"pattern": self.wire}

    def matches(self, found: list[Any]) -> list[Match]:
        _, rows, _, forms = found
        template = self.template
        if isinstance(template, Pattern):
            return [template.match(rows_in(rows), forms)]
        if forms:
            template = template._replace(form=parse_template(forms[0], template.params, UNLIMITED))
        return matches_of(rows, template, False)


def query_of(
    fields: tuple[Any, ...],
    where: Where,
    params: Params,
    limits: Limits,
    patterns: bool = False,
    aggregates: Sequence[str] = (),
) -> Query:
    if where is None and not params and are_simple(map(type, fields)):
        (form, names, classes), actuals = _shape(limits, *map(_BLANKS.get, map(type, fields), fields))
        values = dict(zip(names, compress(fields, actuals)))  # noqa: B905 - `strict` doubles the cost
        if needs_nothing(values.values(), limits):
            return Query(BoundTemplate(form, values, classes), [form.text, values, None])
    if len(fields) == 1 and isinstance(fields[0], Pattern):
        if not patterns:
            raise InvalidTemplate("a pattern goes with in_, rd, inp, rdp, claim, hold and subscribe; give a template")
        return _query(fields[0], fields[0].text, where, params, limits, aggregates)
    bound = spell(unwrapped(fields), limits)
    return _query(bound, bound.form.text, where, params, limits, aggregates)


@lru_cache(1024)
def _shape(limits: Limits, *blanked: Any) -> tuple[BoundTemplate, list[bool]]:
    """The template that has None for each actual, and which fields those are. It serves for all their values."""
    return spell(blanked, limits), [field is None for field in blanked]


def _query(
    template: BoundTemplate | Pattern,
    text: str,
    where: Where,
    params: Params,
    limits: Limits,
    aggregates: Sequence[str],
) -> Query:
    values, guard = template.params, None
    if where is not None or params:
        guard, given = _guard(where, template, aggregates)
        values = _merged(values, {**given, **(params or {})}, limits)
        if type(guard) is str and type(template) is BoundTemplate and template.form.checks and not aggregates:
            kinds: list[Any] = [(name, type(value)) for name, value in values.items()]
            _warn_if_never_true(guard, template.form, *kinds)
    if not cbor.is_flat((values.values(),)):
        values = {name: cbor.pack(value) for name, value in values.items()}
    return Query(template, [text, values, guard])


@lru_cache(1024)
def _warn_if_never_true(guard: str, form: Form, *params: tuple[str, type]) -> None:
    """A parameter that is None is taken for one that has yet to be given."""
    from linda.match.guard.typecheck import why_never_true

    kinds = [(name, kind) for name, at in form.paths.items() for path, kind in form.checks if path == at]
    names = [
        (name, frozenset(Record if isinstance(tag, str) else tag for tag in kind.tags))
        for name, kind in kinds
        if _is_closed(kind)
    ]
    names += [(name, frozenset({kind})) for name, kind in params if kind is not NoneType]
    if cause := why_never_true(guard, dict(names), form.names):
        warn_once(f"the guard {guard!r:.200} is never true, given the types of its formals: {cause}")


def _is_closed(kind: Kind) -> bool:
    """Whether its tags are all that it accepts, as they are not in `int|any`."""
    return not kind.accepts(...)


def whole_query(option: str, template: Template, where: Where, params: Params, limits: Limits) -> Query:
    """The query of an argument that is a whole template, and not one of its fields."""
    if not isinstance(template, tuple | TextTemplate | Pattern):
        example = '("job", int) or template("(\'job\', ?int)")'
        raise InvalidTemplate(f"{option} takes a template, such as {example}, not {template!r:.80}")
    return query_of((tuple(template) if isinstance(template, tuple) else template,), where, params, limits)


def plain_tuple(fields: tuple[Any, ...], limits: Limits) -> list[Any] | cbor.Encoded:
    if 0 < len(fields) <= limits.fields and needs_nothing(fields, limits):
        return list(fields)
    fields = unwrapped(fields)
    if copies := nested_documents([fields], limits):
        with suppress(InvalidValue):  # converting will say which field is at fault
            return cbor.Encoded(cbor.dumps(copies[0]))
    return list(cbor.pack_fields(canonical_fields(fields, limits)))


def nested_documents(tuples: Sequence[Sequence[Any]], limits: Limits) -> list[list[Any]] | None:
    """Copies of tuples that are not flat, yet need no converting. Their text is checked only by encoding it."""
    fitting = all(tuples) and max(map(len, tuples)) <= limits.fields
    return copy_documents(tuples, limits) if fitting and not cbor.is_flat(tuples) else None


def _guard(where: Where, template: BoundTemplate | Pattern, aggregates: Sequence[str]) -> tuple[Any, dict[str, Any]]:
    if where is None or isinstance(where, str):
        return where, {}
    if isinstance(where, Filter):
        return {where.language: where.text}, {}
    if not callable(where):
        raise InvalidGuard(f'where= takes text, such as "n > 0", or a lambda, not {where!r:.80}')
    from linda.match.guard.lambdas import translate

    return translate(where, (*(template.names if isinstance(template, Pattern) else template.form.names), *aggregates))


def _merged(own: dict[str, Any], more: dict[str, Any], limits: Limits) -> dict[str, Any]:
    merged = dict(own)
    for name, value in more.items():
        if type(name) is not str:
            raise InvalidGuard(f"the name of a parameter is a str, not {name!r}")
        try:
            merged[name] = canonical(value, limits)
        except InvalidValue as error:
            raise InvalidGuard(f"the parameter {name.lstrip('_')}: {error}") from None
        if name in own and cbor.pack(own[name]) != cbor.pack(merged[name]):
            raise InvalidGuard(f"the parameter {name} has one value in the template and another in params=")
    return merged
