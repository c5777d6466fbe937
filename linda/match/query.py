"""A query is a template, perhaps narrowed by a guard: what every read, take and count asks of a space."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from linda.errors import InvalidGuard
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard import tree
from linda.match.guard.budget import UNITS, OverBudget
from linda.match.guard.ranges import MISSING, Range, narrowed, point_at, reach
from linda.match.row import Circumstances, Row
from linda.match.template.classes import NO_CLASSES, Classes, class_of, expanded
from linda.match.template.form import Form, Path, Template
from linda.match.template.notation import parse_template
from linda.match.values.canonical import key
from linda.match.values.packed import recent
from linda.match.values.printing import glimpse

if TYPE_CHECKING:
    from linda.match.guard.program import Program

__all__ = ["MISSING", "Measure", "Query", "Range", "Where", "check_filter", "make_query", "reach"]

Where: TypeAlias = str | Mapping[str, str]
"""A guard's text, or a filter: `{"selector": text}` or `{"siena": text}`."""


def make_query(
    text: str,
    where: Where | None,
    params: dict[str, Any],
    limits: Limits = DEFAULT_LIMITS,
    classes: Classes = NO_CLASSES,
    events: bool = False,
) -> "Query":
    """`params` are canonical, and serve the template and the guard alike. `events` is for a subscription."""
    form = parse_template(text, params, limits)
    if form.open and classes:
        form = expanded(form, classes)
    template = form.resolve(params, limits)
    if where is None:
        return (Query if form.simple else _NestedQuery)(template, params)
    if isinstance(where, str):
        return _GuardedQuery(template, params, where, _program(where, form, limits, events), None)
    if len(where) != 1:
        raise InvalidGuard('a filter is {"selector": text} or {"siena": text}')
    ((language, source),) = where.items()
    _need_text(language, source)
    event_class = class_of(template, classes)
    program = _filter_program(language, source, form, event_class and event_class.form, limits)
    return _GuardedQuery(template, params, source, program, (language, event_class and event_class.text))


def check_filter(kind: str, text: str, limits: Limits = DEFAULT_LIMITS) -> None:
    """Refuse text that is not a filter of this kind, "selector" or "siena"."""
    _need_text(kind, text)
    _filter_tree(kind, text, limits)


class Query:
    __slots__ = ("exact", "form", "on_overrun", "overruns", "params", "template", "where", "work")

    context: frozenset[str] = frozenset()  # which of "prev", "last", "now" and "kind" the guard reads
    off = False  # a conjunct that reads only parameters is not true, so nothing is accepted

    def __init__(self, template: Template, params: dict[str, Any]) -> None:
        self.template = template
        self.form = template.form
        self.params = params
        self.where: str | None = None
        self.exact = template.form.simple  # whether `form.fits` and equal keys are the whole of `accepts`
        self.work = 0  # roughly the microseconds that the guard has taken, so that a scan knows when to yield
        self.overruns = 0  # evaluations that went over their budget
        self.on_overrun: Callable[[], object] | None = None

    def accepts(self, row: Row, around: Circumstances | None = None) -> bool:
        """Without `around`, whatever the guard reads of its context is unknown."""
        return self.template.matches(row[1])

    def measure(self, text: str, limits: Limits = DEFAULT_LIMITS, appended: tuple[str, ...] = ()) -> "Measure":
        """An expression over its names, and over those of values that are `appended` to each row's fields."""
        return Measure(_program(text, self.form, limits, True, appended), self.params)

    @property
    def ranges(self) -> tuple[Range, ...]:
        """Every tuple that is accepted is within all of these. The narrowest-looking comes first."""
        nested = self.template.nested
        return narrowed(point_at(*actual) for actual in nested) if nested else ()

    @property
    def bounds(self) -> tuple[list[tuple[Path, str, Any]], bool]:
        """What the guard asks of single values, as path, symbol and constant; and whether it asks nothing else."""
        return [], True

    @property
    def identity(self) -> Hashable:
        """Queries with equal identities accept the same rows, in the same circumstances."""
        return self.template.identity

    def __str__(self) -> str:
        return str(self.template)


class _NestedQuery(Query):
    """One whose template looks inside fields, which may have to be decoded for it."""

    __slots__ = ()

    def accepts(self, row: Row, around: Circumstances | None = None) -> bool:
        decoding = recent.work
        accepted = self.template.matches(row[1])
        self.work += recent.work - decoding
        return accepted


class _GuardedQuery(Query):
    __slots__ = ("_dialect", "_frame", "_identity", "_program", "_ranges", "context", "off")

    def __init__(
        self, template: Template, params: dict[str, Any], where: str, program: "Program", dialect: Hashable
    ) -> None:
        """`dialect` is whatever else decides the meaning of `where`."""
        super().__init__(template, params)
        self.where, self.exact = where, False
        self._program, self._dialect = program, dialect
        self._frame = program.frame(params)
        self.context, self.off = program.context, program.is_off(self._frame)
        self.work = UNITS - self._frame.left
        self._ranges: tuple[Range, ...] | None = None
        self._identity: Hashable = None

    def accepts(self, row: Row, around: Circumstances | None = None) -> bool:
        decoding = recent.work
        if not self.template.matches(row[1]):
            self.work += recent.work - decoding
            return False
        frame = self._frame
        try:
            return self._program.run(frame, row, around) is True
        except OverBudget:
            self.overruns += 1
            if self.on_overrun is not None:
                self.on_overrun()
            return False
        finally:
            self.work += UNITS - frame.left + recent.work - decoding

    @property
    def ranges(self) -> tuple[Range, ...]:
        if self._ranges is None:
            self._ranges = narrowed((*super().ranges, *self._program.ranges(self._frame)))
        return self._ranges

    @property
    def bounds(self) -> tuple[list[tuple[Path, str, Any]], bool]:
        """A selector or a Siena filter has its own rules of comparison, so it gives no bounds."""
        return self._program.bounds(self._frame) if self._dialect is None else ([], False)

    @property
    def identity(self) -> Hashable:
        if self._identity is None:
            values = tuple(_fingerprint(self.params[name]) for name in self._program.parameters)
            self._identity = self.template.identity, self.where, self._dialect, values
        return self._identity

    def __str__(self) -> str:
        assert self.where is not None
        guard = "".join(c if c.isprintable() else " " for c in self.where.strip())
        values = ", ".join(f"{name} = {glimpse(self.params[name])}" for name in self._program.parameters)
        return f"{self.template} where {guard}" + (f" with {values}" if values else "")


class Measure:
    """An expression over a query's names, for rows that match its template. It gives None where it is unknown."""

    def __init__(self, program: "Program", params: dict[str, Any]) -> None:
        self.context, self.overruns = program.context, 0
        self._program, self._frame = program, program.frame(params)

    def __call__(self, row: Row, around: Circumstances | None = None) -> Any:
        try:
            return self._program.run(self._frame, row, around)
        except OverBudget:
            self.overruns += 1
            return None

    @property
    def work(self) -> int:
        """Roughly the microseconds that the last evaluation took."""
        return UNITS - self._frame.left


def _fingerprint(value: Any) -> Hashable:
    """Finer than a key, since a guard can tell apart values that match: `copysign` sees the sign of a zero."""
    return key(value) if type(value) is str or type(value) is int else (repr(value),)


def _need_text(language: str, source: object) -> None:
    if not isinstance(source, str):
        raise InvalidGuard(f"the filter {glimpse(language)} must be text, not {type(source).__name__}")


# The front ends are imported on first use. They load `ast`, which most clients never need.


@lru_cache(maxsize=256)
def _program(text: str, form: Form, limits: Limits, events: bool, appended: tuple[str, ...] = ()) -> "Program":
    from linda.match.guard.program import GuardProgram

    paths = {name: (at,) for at, name in enumerate(appended, -len(appended))}
    return GuardProgram(text, {**form.paths, **paths}, limits, events)


@lru_cache(maxsize=256)
def _filter_program(language: str, text: str, form: Form, advertised: Form | None, limits: Limits) -> "Program":
    from linda.match.guard.filters import filter_program

    return filter_program(_filter_tree(language, text, limits), form, advertised, limits)


@lru_cache(maxsize=256)
def _filter_tree(language: str, text: str, limits: Limits) -> tree.Node:
    from linda.match.guard.selector import parse_selector
    from linda.match.guard.siena import parse_siena

    parsers = {"selector": parse_selector, "siena": parse_siena}
    if language not in parsers:
        raise InvalidGuard(f"a filter is a selector or a siena filter, not {glimpse(language)}")
    return parsers[language](text, limits)
