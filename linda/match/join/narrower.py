"""Writes what a join knows about a part into its query, where the indexes of a space can use it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from linda.errors import InvalidGuard, LimitExceeded
from linda.limits import Limits
from linda.match.join.plan import Field
from linda.match.query import Query, make_query
from linda.match.template.form import Form
from linda.match.template.tokens import scan
from linda.match.values.order import UNORDERED, ordinal


class Restriction(NamedTuple):
    field: Field
    symbol: str  # a comparison, or "is" for the sameness of a repeated name
    value: Any


def serves(value: Any) -> bool:
    """Whether an index can find what a guard compares with this value."""
    return type(value) not in (list, tuple) and ordinal(value) != UNORDERED


def narrower(query: Query, restrictions: Sequence[Restriction], limits: Limits) -> Query:
    """A query for at least those matches of a guardless one that meet the restrictions."""
    if not restrictions:
        return query
    form = query.form
    shape = tuple((field, symbol, serves(value)) for field, symbol, value in restrictions)
    text, where, names = _written(form, shape, limits)
    params = {name: query.params[name] for name in form.parameters}
    params.update(zip(names, (value for _, _, value in restrictions), strict=True))
    try:
        return make_query(text, where, params, limits)
    except (InvalidGuard, LimitExceeded):  # a formal's name may be one that a guard refuses, or the text too long
        return query


@lru_cache(256)
def _written(
    form: Form, shape: tuple[tuple[Field, str, bool], ...], limits: Limits
) -> tuple[str, str | None, list[str]]:
    """The template, the guard, and the name of each restriction's parameter."""
    prefix = "key_"
    while prefix in form.text:
        prefix += "_"
    names = [f"{prefix}{index}" for index in range(len(shape))]
    actuals: dict[int, str] = {}
    for (field, symbol, _), name in zip(shape, names, strict=True):
        if symbol == "is" and len(path := form.paths[field.formal]) == 1:
            actuals[path[0]] = name
    conjuncts = [
        f"{field.formal}{''.join(f'[{step!r}]' for step in field.steps)} {symbol.replace('is', '==')} {name}"
        for (field, symbol, served), name in zip(shape, names, strict=True)
        if served and form.paths[field.formal][0] not in actuals
    ]
    return _with_actuals(form.text, actuals, limits), " and ".join(conjuncts) or None, names


def _with_actuals(text: str, actuals: dict[int, str], limits: Limits) -> str:
    *label, fields = scan(text, limits)
    for position in sorted(actuals, reverse=True):
        item = fields.items[position - len(label)]
        text = text[: item[0].start] + actuals[position] + text[item[-1].end :]
    return text
