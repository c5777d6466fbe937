"""What a read or a take gives back."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache, reduce
from itertools import repeat
from operator import getitem, itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, TypeVarTuple, Unpack

from linda.limits import UNLIMITED
from linda.match.template.form import Form, Path, place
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

Reader: TypeAlias = Callable[[Any], Any]
"""Gives what one name binds in a match. Raises `Lacking` if the event does not have it."""

_FIELDS = itemgetter(1)
_all_scalars = SCALARS.issuperset


class Lacking(AttributeError):
    """A member of a group can get an event that was stored under another template, and is too short for its own."""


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
    _space: str | None = None  # of a pattern's event, if its part names one
    _aggregates: Mapping[str, Any] = {}
    _readers: Mapping[str, Reader] = {}

    @property
    def meta(self) -> Meta:
        seq, _, time, source, metadata = self._row
        metadata = metadata or {}
        kind = metadata.get("kind", "out" if self._is_event else None)
        return Meta(seq, datetime.fromtimestamp(time, UTC), source, metadata.get("error"), kind)

    def __getitem__(self: "Match", key: Any) -> Any:
        if type(key) is not str:
            return tuple.__getitem__(self, key)
        try:
            return self._readers[key](self)
        except Lacking as error:
            raise KeyError(str(error)) from None

    def __reduce__(self: "Match") -> tuple[Any, ...]:
        text, parameters = (self._form.text, self._form.parameters) if self._form else ("(...)", frozenset())
        return _rebuild, (text, parameters, tuple(self), (self._row[0], (), *self._row[2:]))

    def _bindings(self: "Match") -> dict[str, Any]:
        bindings = {}
        for name, read in self._readers.items():
            with suppress(Lacking):
                bindings[name] = read(self)
        return bindings

    def _events(self: "Match") -> Sequence["Match"]:
        """The matches of single tuples that it consists of."""
        return (self,)

    def _missing(self, name: str) -> Any:
        if name in self._readers:
            return self._readers[name](self)  # which says why its property failed
        bound = ", ".join(self._readers) or "nothing"
        raise AttributeError(
            f"this match has no {name!r}: its {'template binds' if self._form else 'pattern has'} {bound}"
        )

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __eq__(self, other: object) -> bool: ...  # or after `match == (…)` mypy takes it for a plain tuple
        def __hash__(self) -> int: ...

    else:
        __getattr__ = _missing


def match_class(base: type[Match], readers: Mapping[str, Reader], **members: Any) -> type[Match]:
    """Bindings are properties of a subclass, so that they win over a tuple's methods and cost nothing until read."""
    bindings = {name: property(read) for name, read in readers.items() if not (name[0] == "_" and hasattr(base, name))}
    return type("Match", (base,), bindings | members | {"_readers": {**base._readers, **readers}})


@lru_cache(1024)
def _class_for(form: Form) -> type[Match]:
    return match_class(Match, {name: _reader(name, path) for name, path in form.paths.items()}, _form=form)


def _reader(name: str, path: Path) -> Reader:
    first, steps = path[0], path[1:]

    def read(match: Match) -> Any:
        try:
            field = tuple.__getitem__(match, first)
            return reduce(getitem, steps, field) if steps else field
        except (LookupError, TypeError):
            raise Lacking(
                f"this match has no {name!r}: its tuple lacks {place(path)}, as one that a group stored under "
                "another template may"
            ) from None

    return read


def with_aggregates(match: Match, values: dict[str, Any]) -> Match:
    """A copy of a match that also binds the aggregates of its subscription."""
    copy = _aggregated_class(type(match), *values)(match)
    vars(copy).update(vars(match), _aggregates=values)
    return copy


@lru_cache(1024)
def _aggregated_class(base: type[Match], *names: str) -> type[Match]:
    def aggregate(name: str) -> Reader:
        return lambda match: match._aggregates[name]

    def reduced(match: Match) -> tuple[Any, ...]:
        rebuild, arguments = base.__reduce__(match)
        return with_aggregates, (rebuild(*arguments), match._aggregates)

    return match_class(base, {name: aggregate(name) for name in names}, __reduce__=reduced)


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
