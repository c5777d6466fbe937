"""A query is a template, perhaps narrowed by a guard: what every read, take and count asks of a space."""

from collections.abc import Hashable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.classes import NO_CLASSES, Classes, expanded
from linda.match.form import Form, Template
from linda.match.guard.budget import UNITS, OverBudget, Unknown
from linda.match.guard.ranges import MISSING, Range, narrowed, point_at, reach
from linda.match.notation import parse_template
from linda.match.printing import glimpse
from linda.match.row import Row
from linda.match.values import key

if TYPE_CHECKING:
    from linda.match.guard.program import Program

__all__ = ["MISSING", "Query", "Range", "make_query", "reach"]


def make_query(
    text: str,
    where: str | None,
    params: dict[str, Any],
    limits: Limits = DEFAULT_LIMITS,
    classes: Classes = NO_CLASSES,
    events: bool = False,
) -> "Query":
    """`params` are canonical, and serve the template and the guard alike."""
    form = parse_template(text, params, limits)
    if form.open and classes:
        form = expanded(form, classes)
    template = form.resolve(params, limits)
    if where is None:
        return Query(template, params)
    return _GuardedQuery(template, params, where, _program(where, form, limits))


class Query:
    __slots__ = ("exact", "form", "overruns", "params", "template", "where", "work")

    def __init__(self, template: Template, params: dict[str, Any]) -> None:
        self.template = template
        self.form = template.form
        self.params = params
        self.where: str | None = None
        self.exact = template.form.simple  # whether `form.fits` and equal keys are the whole of `accepts`
        self.work = 0  # roughly the microseconds that the guard has taken, so that a scan knows when to yield
        self.overruns = 0  # evaluations that went over their budget

    def accepts(self, row: Row) -> bool:
        return self.template.matches(row[1])

    @property
    def ranges(self) -> tuple[Range, ...]:
        """Every tuple that is accepted is within all of these. The narrowest-looking comes first."""
        nested = self.template.nested
        return narrowed(point_at(*actual) for actual in nested) if nested else ()

    @property
    def identity(self) -> Hashable:
        """Queries with equal identities accept the same rows."""
        return self.template.identity

    def __str__(self) -> str:
        return str(self.template)


class _GuardedQuery(Query):
    __slots__ = ("_frame", "_identity", "_program", "_ranges")

    def __init__(self, template: Template, params: dict[str, Any], where: str, program: "Program") -> None:
        super().__init__(template, params)
        self.where, self.exact = where, False
        self._program = program
        self._frame = program.frame(params)
        self.work = UNITS - self._frame.left
        self._ranges: tuple[Range, ...] | None = None
        self._identity: Hashable = None

    def accepts(self, row: Row) -> bool:
        if not self.template.matches(row[1]):
            return False
        program, frame = self._program, self._frame
        frame.subject, frame.left = row, UNITS - program.units
        try:
            return program.test(frame) is True
        except Unknown:
            return False
        except OverBudget:
            self.overruns += 1
            return False
        finally:
            self.work += UNITS - frame.left
            frame.subject = None  # a query may wait for hours, and must not keep a tuple that has been taken
            frame.variables.clear()

    @property
    def ranges(self) -> tuple[Range, ...]:
        if self._ranges is None:
            self._ranges = narrowed((*super().ranges, *self._program.ranges(self._frame)))
        return self._ranges

    @property
    def identity(self) -> Hashable:
        if self._identity is None:
            values = tuple(_fingerprint(self.params[name]) for name in self._program.parameters)
            self._identity = self.template.identity, self.where, values
        return self._identity

    def __str__(self) -> str:
        assert self.where is not None
        guard = "".join(c if c.isprintable() else " " for c in self.where.strip())
        values = ", ".join(f"{name} = {glimpse(self.params[name])}" for name in self._program.parameters)
        return f"{self.template} where {guard}" + (f" with {values}" if values else "")


def _fingerprint(value: Any) -> Hashable:
    """Finer than a key, since a guard can tell apart values that match: `copysign` sees the sign of a zero."""
    return key(value) if type(value) is str or type(value) is int else (repr(value),)


@lru_cache(maxsize=256)
def _program(where: str, form: Form, limits: Limits) -> "Program":
    from linda.match.guard.program import Program  # it loads `ast`, which most clients never need

    return Program(where, form.paths, limits)
