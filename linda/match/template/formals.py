"""Templates as Python spells them, turned into notation and parameters.

Every actual becomes a parameter, so that templates of one shape share one text, and both ends parse it once.
"""

import re
import sys
from collections.abc import Hashable, Mapping
from functools import lru_cache
from types import GenericAlias, UnionType
from typing import (
    TYPE_CHECKING,
    Annotated,
    Any,
    Generic,
    NamedTuple,
    NewType,
    TypeVar,
    Union,
    cast,
    get_args,
    get_origin,
    overload,
)

from linda.errors import InvalidTemplate, InvalidValue
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.template.form import Form, Path, place
from linda.match.template.kinds import named_kind, record_kind
from linda.match.template.notation import parse_template
from linda.match.template.tokens import NAME
from linda.match.values.adapters import BUILT_IN, adapter_of
from linda.match.values.native import canonical
from linda.match.values.printing import show
from linda.real_time import real_class

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_CACHED = 1024
_SMALL_INT = 1 << 63
_SURELY_CANONICAL = frozenset({float, bool, type(None)})


class _Any:
    """The formal that accepts every value."""

    def __repr__(self) -> str:
        return "ANY"

    def __reduce__(self) -> str:
        return "ANY"


ANY = cast("Untyped", _Any())


class Formal(Generic[T_co]):
    """A formal that binds a name. `formal` makes them."""

    __slots__ = ("_hash", "name", "type")

    def __init__(self, name: str, type: Any) -> None:
        self.name, self.type = name, type
        self._hash = hash((name, type))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formal) and (self.name, self.type) == (other.name, other.type)

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return formal, (self.name, self.type)

    def __repr__(self) -> str:
        if self.type is ANY:
            return f"formal({self.name!r})"
        return f"formal({self.name!r}, {self.type.__name__ if isinstance(self.type, type) else self.type})"


if TYPE_CHECKING:

    class Untyped(Formal[Any]):
        """A formal of any value. A plain `Formal[Any]` would make mypy give up on the other fields of its template."""


@overload
def formal(name: str, type: type[T]) -> Formal[T]: ...
@overload
def formal(name: str, type: "TypeForm[T]") -> Formal[T]: ...
@overload
def formal(name: str, type: "Untyped" = ...) -> "Untyped": ...
def formal(name: str, type: Any = ANY) -> Formal[Any]:
    """A field that accepts any value of `type`, and binds it to `name`."""
    try:
        return _formal(name, type)
    except TypeError:  # the cache could not hash them
        raise InvalidTemplate(f"formal() takes a name and a type, not {name!r} and {type!r}") from None


@lru_cache(_CACHED)
def _formal(name: object, hint: Any) -> Formal[Any]:
    if not isinstance(name, str) or not re.fullmatch(NAME, name):
        raise InvalidTemplate(f'the name of a formal is an identifier, as in formal("n", int), not {name!r}')
    if re.fullmatch(r"_\d+", name):
        raise InvalidTemplate(f"a formal cannot be called {name}: such names are kept for a template's actuals")
    _type_text(hint, {})
    return Formal(name, hint)


class BoundTemplate(NamedTuple):
    form: Form
    params: dict[str, Any]
    classes: Mapping[str, type]  # the record classes that the formals name


class TextTemplate:
    """A template given in the notation. `template` makes them."""

    __slots__ = ("_bound",)

    def __init__(self, text: str, params: Mapping[str, Any]) -> None:
        if not isinstance(text, str):
            raise InvalidTemplate(f"template() takes notation in a str, not a {type(text).__name__}")
        form = parse_template(text, params)
        values = {name: _parameter(name, value) for name, value in params.items()}
        form.resolve(values)
        self._bound = BoundTemplate(form, values, {})

    def __reduce__(self) -> tuple[Any, ...]:
        return TextTemplate, (self._bound.form.text, self._bound.params)

    def __repr__(self) -> str:
        params = "".join(f", {name}={value!r}" for name, value in self._bound.params.items())
        return f"template({self._bound.form.text!r}{params})"


def template(text: str, /, **params: Any) -> TextTemplate:
    """A template written in the notation, such as `template('("job", n, ?payload)', n=3)`. It is checked at once."""
    return TextTemplate(text, params)


def _parameter(name: str, value: Any) -> Any:
    try:
        return canonical(value)
    except InvalidValue as error:
        raise InvalidTemplate(f"the parameter {name}: {error}") from None


def spell(fields: tuple[Any, ...], limits: Limits = DEFAULT_LIMITS) -> BoundTemplate:
    """The form and parameters of a template whose fields are Python objects."""
    values: list[Any] = []
    sketch: list[Hashable] = []
    for field in fields:
        kind = type(field)
        if kind is type or kind is Formal or field is ANY:
            sketch.append(field)
        elif (
            (kind is str and field.isascii()) or (kind is int and abs(field) < _SMALL_INT) or kind in _SURELY_CANONICAL
        ):
            values.append(field)
            sketch.append(None)
        elif kind is TextTemplate and len(fields) == 1:
            bound: BoundTemplate = field._bound
            return bound
        else:
            sketch.append(_sketch(field, (len(sketch),), values, limits))
    form, names, classes = _written(tuple(sketch), limits)
    return BoundTemplate(form, dict(zip(names, values)), classes)  # noqa: B905 - `strict` doubles the cost


class _Outline(NamedTuple):
    """The sketch of a container that has formals in it."""

    opener: str
    items: tuple[tuple[str, Hashable], ...]  # the text before each item, and its sketch
    closer: str
    size: int  # items at every depth; containers that share their items can multiply it beyond any memory


def _sketch(field: Any, path: Path, values: list[Any], limits: Limits) -> Hashable:
    """All that decides a field's text: None for an actual, whose value joins `values`, else its formals."""
    if field is ... or field is ANY or isinstance(field, Formal | type | GenericAlias | UnionType | NewType):
        return _hashable(field)
    if type(field).__module__ == "typing":
        return _hashable(field)
    if isinstance(field, TextTemplate):
        raise InvalidTemplate("template(...) is a whole template, and cannot be one of its fields")
    try:
        values.append(canonical(field, limits))
    except InvalidValue as error:
        if not isinstance(field, list | tuple | dict) or hasattr(field, "_fields"):
            raise InvalidTemplate(f"{place(path)} of the template is neither a formal nor a value: {error}") from None
    else:
        return None
    return _outline(field, path, values, limits)


def _outline(container: Any, path: Path, values: list[Any], limits: Limits) -> _Outline:
    if len(path) > limits.nesting:
        raise limits.exceeded("nesting", f"{place(path[:1])} of the template is nested at least {len(path)} deep")
    if isinstance(container, dict):
        opener, closer = "{}"
        keys = [_key(name, path, limits) for name in container]
        steps = [(f"{show(name)}: ", name, item) for name, item in zip(keys, container.values(), strict=True)]
    else:
        opener, closer = ("[", "]") if isinstance(container, list) else ("(", ",)")
        steps = [("", index, item) for index, item in enumerate(container)]
    items = tuple((before, _sketch(item, (*path, step), values, limits)) for before, step, item in steps)
    size = sum(item.size if isinstance(item, _Outline) else 1 for _, item in items)
    if size > limits.text_bytes:
        raise limits.exceeded("text_bytes", f"a template's text would have more than {size:,} bytes")
    return _Outline(opener, items, closer, size)


def _key(name: Any, path: Path, limits: Limits) -> Any:
    try:
        return canonical(name, limits)
    except InvalidValue as error:
        raise InvalidTemplate(f"a key in {place(path)} of the template is not a value: {error}") from None


def _hashable(hint: Any) -> Hashable:
    try:
        hash(hint)
    except TypeError:
        raise _not_a_type(hint) from None
    sketch: Hashable = hint
    return sketch


@lru_cache(_CACHED)
def _written(sketch: tuple[Hashable, ...], limits: Limits) -> tuple[Form, list[str], Mapping[str, type]]:
    """The form that a sketch stands for, its parameters' names in order, and its record classes."""
    names: list[str] = []
    classes: dict[str, type] = {}

    def write(part: Hashable) -> str:
        if part is None:
            names.append(f"_{len(names)}")
            return names[-1]
        if isinstance(part, _Outline):
            return part.opener + ", ".join(before + write(item) for before, item in part.items) + part.closer
        if isinstance(part, Formal):
            return f"?{part.name}:{_type_text(part.type, classes)}"
        return "..." if part is ... else f"?:{_type_text(part, classes)}"

    if not sketch:
        raise InvalidTemplate("a template has at least one field; ... alone matches every tuple")
    if len(sketch) - (sketch[-1] is ...) > limits.fields:
        raise limits.exceeded("fields", f"a template has {len(sketch):,} fields")
    return parse_template(f"({', '.join(map(write, sketch))})", (), limits), names, classes


def _type_text(hint: Any, classes: dict[str, type]) -> str:
    """The notation for a Python type. The record classes in it join `classes`."""
    if hint is ANY or hint is Any or hint is object:
        return "any"
    if hint is None or hint is type(None):
        return "None"
    if isinstance(hint, NewType):
        return _type_text(hint.__supertype__, classes)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is None:
        return _class_text(hint, classes)
    if origin is Annotated:
        return _type_text(arguments[0], classes)
    if origin not in (Union, UnionType, list, tuple, dict, set, frozenset):
        raise _not_a_type(hint)
    texts = ["..." if each is ... else _type_text(each, classes) for each in arguments]
    if origin in (Union, UnionType):
        return "|".join(texts)
    return f"{origin.__name__}[{','.join(texts) or '()'}]" if hasattr(hint, "__args__") else str(origin.__name__)


def _class_text(hint: Any, classes: dict[str, type]) -> str:
    if not isinstance(hint, type):
        raise _not_a_type(hint)
    hint = real_class(hint)
    name: str = hint.__name__
    if adapter := adapter_of(hint):
        name = adapter.name
        if name not in BUILT_IN and classes.setdefault(name, hint) is not hint:
            raise InvalidTemplate(f"two different classes in the template are both called {name}")
        return record_kind(name).text
    if _is_field_type(hint):
        return name
    for base in filter(_is_field_type, hint.__mro__):
        raise InvalidTemplate(f"no field is a {name}: one arrives as {base.__name__}, so use that as the formal")
    raise _not_a_type(hint)


def _is_field_type(hint: type) -> bool:
    kind = named_kind(hint.__name__)
    return kind is not None and (hint in kind.tags or hint is getattr(sys.modules.get("numpy"), "ndarray", None))


def _not_a_type(hint: Any) -> InvalidTemplate:
    return InvalidTemplate(
        f"{hint!r} cannot be a formal: use a field's type, such as int, int | None, list[str] or a dataclass, or ANY"
    )
