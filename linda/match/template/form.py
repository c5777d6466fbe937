"""Templates, parsed. A Form is a template without its parameters' values; a Template has them.

Both ends cache Forms by text, so all that can be worked out without the values is worked out here, once.

A Form holds no tree. It is flat lists of paths: a path to each actual, a path to each value whose kind is checked,
and pairs of paths whose values must be equal. A container's check comes before any that looks inside it, so once the
checks have passed, every path leads somewhere.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from linda.errors import InvalidGuard, InvalidTemplate, InvalidValue
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard.expression import Expression
from linda.match.row import Fields
from linda.match.template.kinds import ANYTHING, Kind, Tag
from linda.match.values.canonical import Record, key, same, type_name
from linda.match.values.native import canonical
from linda.match.values.packed import PackedFields, outline
from linda.match.values.printing import glimpse, show

Path: TypeAlias = tuple[Any, ...]
"""A field's position, then list indexes and dict keys."""


class Actual(NamedTuple):
    """Where an actual stands, and what gives its value: a literal, a parameter's name, or an expression's text."""

    path: Path
    origin: Literal["literal", "parameter", "expression"]
    source: Any


class Draft:
    """What the parser gathers for a Form, each list in the order of the text."""

    def __init__(self) -> None:
        self.arity = 0
        self.open = False
        self.actuals: list[Actual] = []
        self.checks: list[tuple[Path, Kind]] = []
        self.bound: list[tuple[str, Path]] = []
        self.pieces = [""]  # the template in its normal spelling, cut wherever an actual goes
        self.computed: Expression | None = None  # a tuple of all the expressions, so that they share one budget

    def write(self, text: str) -> None:
        self.pieces[-1] += text

    def add_actual(self, actual: Actual) -> None:
        self.actuals.append(actual)
        self.pieces.append("")

    def add_formal(self, path: Path, name: str | None, kind: Kind) -> None:
        if name:
            self.bound.append((name, path))
        if kind is not ANYTHING:
            self.checks.append((path, kind))


class Miss(NamedTuple):
    """Why a tuple does not match. The cause is "length" or "type" only if no field has a wrong value as well."""

    field: int | None  # a position, from 0
    cause: Literal["length", "type", "value"]
    message: str
    distance: int = 1  # how many fields are at fault
    equal: bool = False  # the value is the one wanted but for its type, as 1 is for 1.0


class Form:
    def __init__(self, text: str, draft: Draft) -> None:
        self.text, self.arity, self.open = text, draft.arity, draft.open
        self.paths: dict[str, Path] = {}
        for name, path in draft.bound:
            self.paths.setdefault(name, path)
        self.names = tuple(self.paths)
        self._repeats = [(path, self.paths[name]) for name, path in draft.bound if path is not self.paths[name]]

        self.actuals: Sequence[Actual] = draft.actuals  # at any depth, in the order of the text
        self._sources = [(origin == "parameter", source) for _, origin, source in draft.actuals]
        self._computed = draft.computed
        self.positions: tuple[int, ...] = tuple(path[0] for path, _, _ in draft.actuals if len(path) == 1)
        bare = frozenset(source for named, source in self._sources if named)
        self.parameters: frozenset[str] = bare | draft.computed.names if draft.computed else bare

        self.checks: Sequence[tuple[Path, Kind]] = draft.checks  # the kind that each path must lead to
        self._tags = [(path[0], kind.tags) for path, kind in draft.checks if len(path) == 1]
        self._deep = [(path, kind) for path, kind in draft.checks if len(path) > 1 or not kind.shallow]
        self.simple = not self._deep and not self._repeats
        types = [(position, sorted(map(_tag_text, tags))) for position, tags in self._tags]
        self.signature: Hashable = repr((self.arity, self.open, self.positions, types))

        self._fitted: tuple[type, ...] | None = None  # the types that last fitted; the next tuple's are mostly the same
        self._pieces = draft.pieces
        self._outline = "\0".join(draft.pieces)

    def path_to(self, dotted: str | None) -> Path | None:
        """Where a formal lies, or a member of one such as "job.customer". None if there is no such formal."""
        formal, *steps = dotted.split(".") if type(dotted) is str else [""]
        return (*self.paths[formal], *steps) if formal in self.paths else None

    def fits(self, fields: Fields) -> bool:
        """Whether the number of fields and their top-level types are right."""
        if isinstance(fields, PackedFields):
            fields = fields.outline
        types = (*map(type, fields),)
        if types == self._fitted:
            return True
        if len(fields) != self.arity and not (self.open and len(fields) > self.arity):
            return False
        for position, tags in self._tags:
            field = fields[position]
            if type(field) not in tags and not (type(field) is Record and field._name in tags):
                return False
        if Record not in types:
            self._fitted = types
        return True

    def resolve(self, params: Mapping[str, Any], limits: Limits = DEFAULT_LIMITS) -> "Template":
        """The template that this form is, given canonical values for its parameters."""
        try:
            values = [params[source] if named else source for named, source in self._sources]
        except KeyError:
            raise self._lacking(params) from None
        if self._computed:
            self._compute(self._computed, values, params, limits)
        if len(values) == len(self.positions):
            return Template(self, tuple(values), ())
        placed = [(actual.path, value) for actual, value in zip(self.actuals, values, strict=True)]
        top = tuple(value for path, value in placed if len(path) == 1)
        return Template(self, top, tuple(pair for pair in placed if len(pair[0]) > 1))

    def bindings(self, fields: Fields) -> dict[str, Any]:
        """What each name binds, in fields that are known to match."""
        return {name: _follow(fields, path) for name, path in self.paths.items()}

    def __repr__(self) -> str:
        return f"<Form {self.text!r}>"

    def _compute(self, computed: Expression, values: list[Any], params: Mapping[str, Any], limits: Limits) -> None:
        """Put each expression's value in place of its text."""
        if not all(name in params for name in computed.names):
            raise self._lacking(params)
        slots = [slot for slot, actual in enumerate(self.actuals) if actual.origin == "expression"]
        try:
            results = [canonical(result, limits) for result in computed.evaluate(params)]
        except (InvalidGuard, InvalidValue) as error:
            culprit = repr(values[slots[0]]) if len(slots) == 1 else f"an actual of {self.text!r}"
            raise InvalidTemplate(f"{culprit} has no value: {error}") from None
        for slot, result in zip(slots, results, strict=True):
            values[slot] = result

    def _lacking(self, params: Mapping[str, Any]) -> InvalidTemplate:
        name = min(name for name in self.parameters if name not in params)
        return InvalidTemplate(
            f'the parameter {name} has no value: give it one, or write "{name}" for a string, or ?{name} for a formal'
        )


class Template:
    __slots__ = ("actuals", "form", "keys", "nested")

    def __init__(self, form: Form, actuals: tuple[Any, ...], nested: tuple[tuple[Path, Any], ...]) -> None:
        self.form = form
        self.actuals = actuals  # the values at `form.positions`
        self.keys = tuple(map(key, actuals))
        self.nested = nested  # the actuals inside containers that also hold formals

    @property
    def identity(self) -> Hashable:
        """Equal for templates that differ only in how they were written."""
        if self.nested:
            return self.form._outline, self.keys, tuple(key(value) for _, value in self.nested)
        return self.form._outline, self.keys

    def matches(self, fields: Fields) -> bool:
        form = self.form
        if not form.fits(fields):
            return False
        for position, actual in zip(form.positions, self.actuals):  # noqa: B905 - `strict` doubles the cost
            if not (actual == fields[position] if type(actual) is str else same(actual, fields[position])):
                return False
        return form.simple or (
            all(kind.accepts(_follow(fields, path)) for path, kind in form._deep)
            and all(same(actual, _follow(fields, path)) for path, actual in self.nested)
            and all(same(_follow(fields, path), _follow(fields, first)) for path, first in form._repeats)
        )

    def surely_matches_all(self, tuples: Sequence[Fields]) -> bool:
        """A check of many tuples a column at a time, at the speed of C. False only means that it could not tell."""
        form = self.form
        if not form.simple or set(map(len, tuples)) != {form.arity}:
            return False
        columns = list(zip(*(map(outline, tuples) if PackedFields in map(type, tuples) else tuples), strict=True))
        for position, actual in zip(form.positions, self.actuals, strict=True):
            alike = type(actual) in (str, int) and set(map(type, columns[position])) == {type(actual)}
            if not alike or columns[position].count(actual) != len(tuples):
                return False
        return all(set(map(type, columns[position])).issubset(tags) for position, tags in form._tags)

    def miss(self, fields: Fields) -> Miss | None:
        """Why the fields do not match, or None if they do."""
        arity = self.form.arity
        spare = max(arity - len(fields), 0 if self.form.open else len(fields) - arity)
        broken = set(range(len(fields), arity))
        faults = sorted(self._faults(fields, broken), key=lambda fault: fault.field or 0)
        distance = spare + len(faults)
        if spare:
            wanted = f"at least {arity}" if self.form.open else arity
            faults.insert(0, Miss(None, "length", f"its length is {len(fields)}, not {wanted}"))
        if not faults:
            return None
        return next((fault for fault in faults if fault.cause == "value"), faults[0])._replace(distance=distance)

    def __str__(self) -> str:
        shown = [show(value) for _, value in self._placed()]
        return "".join(piece + value for piece, value in zip(self.form._pieces, [*shown, ""], strict=True))

    def __repr__(self) -> str:
        return f"<Template {self}>"

    def _placed(self) -> list[tuple[Path, Any]]:
        """Every actual with its path, in the order of the text."""
        top, nested = iter(self.actuals), iter(self.nested)
        return [(path, next(top)) if len(path) == 1 else next(nested) for path, _, _ in self.form.actuals]

    def _faults(self, fields: Fields, broken: set[int]) -> Iterator[Miss]:
        """One fault for each field that has any. `broken` gathers their positions, and they are not looked at again."""
        for path, kind in self.form.checks:
            if path[0] not in broken and not kind.accepts(found := _follow(fields, path)):
                broken.add(path[0])
                yield Miss(path[0], "type", f"{place(path)} is {_typed(found)}, not {kind.text}")
        for path, actual in self._placed():
            if path[0] not in broken and not same(actual, found := _follow(fields, path)):
                broken.add(path[0])
                yield _unequal(path, found, actual)
        for path, first in self.form._repeats:
            if broken.isdisjoint((path[0], first[0])) and not same(_follow(fields, path), _follow(fields, first)):
                broken.add(path[0])
                yield Miss(path[0], "value", f"{place(path)} differs from {place(first)}, which binds the same name")


def _follow(fields: Sequence[Any], path: Path) -> Any:
    value: Any = fields
    for step in path:
        value = value[step]
    return value


def _tag_text(tag: Tag) -> str:
    return repr(tag) if isinstance(tag, str) else tag.__name__


def _unequal(path: Path, found: Any, actual: Any) -> Miss:
    if type(found) is not type(actual) or found == actual:
        return Miss(path[0], "type", f"{place(path)} is {_typed(found)}, not {_typed(actual)}", equal=found == actual)
    return Miss(path[0], "value", f"{place(path)} is {glimpse(found)}, not {glimpse(actual)}")


def place(path: Path) -> str:
    """A path in words. Messages count fields from 0, as Python does."""
    return f"field {path[0]}" + "".join(f"[{glimpse(step)}]" for step in path[1:])


def _typed(value: Any) -> str:
    return "None" if value is None else f"the {type_name(value)} {glimpse(value)}"
