"""What a read or a take gives back."""

from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, TypeVarTuple, Unpack

from linda.limits import UNLIMITED
from linda.match.template.form import Form
from linda.match.template.formals import BoundTemplate
from linda.match.template.notation import parse_template
from linda.match.values.canonical import SCALARS
from linda.match.values.rebuilding import rebuild_objects
from linda.wire import cbor
from linda.wire.documents import has_no_tags
from linda.wire.rows import rows_in
from linda_client._warnings import warn_once

if TYPE_CHECKING:  # with defaults, so that a bare `Match` or `Claim` has any fields
    import typing_extensions

    Fields = typing_extensions.TypeVarTuple("Fields", default=Unpack[tuple[Any, ...]])
    MatchT = typing_extensions.TypeVar("MatchT", bound="Match", covariant=True, default="Match")
else:
    Fields = TypeVarTuple("Fields")
    MatchT = TypeVar("MatchT", bound="Match", covariant=True)

_FIELDS = itemgetter(1)
_all_scalars = SCALARS.issuperset


class Meta(NamedTuple):
    """What the server knows about a tuple."""

    seq: int
    time: datetime
    source: str
    error: str | None = None
    kind: str | None = None


class Match(tuple[*Fields]):
    """A tuple, with its template's bindings by attribute and by key, and `.meta`."""

    _form: Form | None = None
    _row: Any = (0, (), 0.0, "", None)
    _is_event = False
    _aggregates: Mapping[str, Any] = {}

    @property
    def meta(self) -> Meta:
        seq, _, time, source, metadata = self._row
        metadata = metadata or {}
        kind = metadata.get("kind", "out" if self._is_event else None)
        return Meta(seq, datetime.fromtimestamp(time, UTC), source, metadata.get("error"), kind)

    def __getitem__(self: "Match", key: Any) -> Any:
        return self._bindings()[key] if type(key) is str else tuple.__getitem__(self, key)

    def __reduce__(self: "Match") -> tuple[Any, ...]:
        text, parameters = (self._form.text, self._form.parameters) if self._form else ("(...)", frozenset())
        return _rebuild, (text, parameters, tuple(self), (self._row[0], (), *self._row[2:]))

    def _bindings(self: "Match") -> dict[str, Any]:
        return self._form.bindings(tuple(self)) if self._form else {}

    def _missing(self, name: str) -> Any:
        bound = ", ".join((*(self._form.names if self._form else ()), *self._aggregates)) or "nothing"
        raise AttributeError(f"this match has no {name!r}: its template binds {bound}")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __eq__(self, other: object) -> bool: ...  # or after `match == (…)` mypy takes it for a plain tuple
        def __hash__(self) -> int: ...

    else:
        __getattr__ = _missing


@lru_cache(1024)
def _class_for(form: Form) -> type[Match]:
    """Bindings are properties of a subclass, so that they win over a tuple's methods and cost nothing until read."""

    def binding(name: str) -> property:
        path = form.paths[name]
        if len(path) == 1:
            return property(lambda match: tuple.__getitem__(match, path[0]))
        return property(lambda match: match._bindings()[name])

    bindings = {name: binding(name) for name in form.names if not (name.startswith("_") and hasattr(Match, name))}
    return type("Match", (Match,), bindings | {"_form": form})


def with_aggregates(match: Match, values: dict[str, Any]) -> Match:
    """A copy of a match that also binds the aggregates of its subscription."""
    copy = _aggregated_class(type(match), *values)(match)
    copy._row, copy._is_event, copy._aggregates = match._row, match._is_event, values
    return copy


@lru_cache(1024)
def _aggregated_class(base: type[Match], *names: str) -> type[Match]:
    def aggregate(name: str) -> property:
        return property(lambda match: match._aggregates[name])

    def reduce(match: Match) -> tuple[Any, ...]:
        rebuild, arguments = base.__reduce__(match)
        return with_aggregates, (rebuild(*arguments), match._aggregates)

    methods = {"__reduce__": reduce, "_bindings": lambda match: base._bindings(match) | match._aggregates}
    return type("Match", (base,), {name: aggregate(name) for name in names} | methods)


def _rebuild(text: str, parameters: frozenset[str], fields: tuple[Any, ...], row: Any) -> Match:
    match = _class_for(parse_template(text, parameters, UNLIMITED))(fields)
    match._row = row
    return match


def matches_of(rows: Any, template: BoundTemplate, shared: bool = True) -> list[Match]:
    """Make matches of rows from the wire. Rows that may be `shared` with other receivers are copied."""
    if len(rows) == 1 and _all_scalars(map(type, (row := rows[0])[1])):
        match = _class_for(template.form)(row[1])
        match._row = row
        return [match]
    listed = rows_in(rows)
    tuples: list[Any] = list(map(_FIELDS, listed))
    flat = listed is not rows or cbor.is_flat(tuples)  # as a table always is
    if not flat and (shared or not has_no_tags(tuples)):
        tuples = [native_fields(fields, template.classes) for fields in tuples]
    found = list(map(_class_for(template.form), tuples))
    deque(map(setattr, found, repeat("_row"), listed), maxlen=0)  # a loop, at the speed of C
    return found


def native_fields(plain: Any, classes: Mapping[str, type], hint: Any = None) -> tuple[Any, ...]:
    return tuple(rebuild_objects(value, classes, hint, warn_once) for value in cbor.unpack_fields(plain, UNLIMITED))
