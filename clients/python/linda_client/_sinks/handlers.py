"""What a class of sinks asks of the server. It is worked out once for all its instances."""

import ast
import inspect
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from types import FunctionType
from typing import Any, ForwardRef, NamedTuple

from linda.analysis.declaration import Declaration, handlers_of
from linda.analysis.guards.live import evaluate, split_live
from linda.analysis.guards.split import Split, check_placement
from linda.analysis.live import groups_of_sink, spaces_of_sink
from linda.errors import InvalidGuard, InvalidRequest, InvalidTemplate, LindaError
from linda.match.guard import introspection
from linda.match.template.formals import ANY, formal
from linda.match.template.notation import parse_template
from linda_client._api.match import Match
from linda_client._api.patterns import Pattern
from linda_client._api.publish import address_of
from linda_client._api.subscribe import subscription_options
from linda_client._sinks.sink import Local, Sink
from linda_client._warnings import log

_ONLY_IN_GUARDS: dict[str, Callable[..., Any]] = {
    "like": lambda text, glob: evaluate("like(a, b)", {"a": text, "b": glob}),
    "matches": lambda text, regex: evaluate("matches(a, b)", {"a": text, "b": regex}),
    "now": lambda: datetime.now(UTC),
}


class Handler(NamedTuple):
    name: str
    declaration: Declaration
    template: tuple[Any, ...]
    options: dict[str, Any]
    by_keyword: tuple[str, ...]
    aggregated: tuple[tuple[str, int | None], ...]
    """The arguments that take aggregates, each with its position, or None if it is passed by name."""
    guard: Split
    rest: Callable[[Sink, Match], Any] | None

    def call(self, sink: Sink, event: Match) -> Any:
        method = getattr(sink, self.name)
        if self.declaration.pattern is not None:
            return method(**{name: event[name] for name in self.by_keyword})
        label, *fields = event
        if label != self.name:  # a group's backlog has whatever its members have asked for
            raise InvalidRequest(
                f"{type(sink).__name__}.{self.name} was given a {label!r:.80} event, which another member of its group "
                "asked for: give each kind of event its own group"
            )
        if not (self.by_keyword or self.aggregated):
            return method(*fields)
        first = len(fields) - len(self.by_keyword)
        positional, named = fields[:first], dict(zip(self.by_keyword, fields[first:], strict=True))
        for name, position in self.aggregated:
            if position is None:
                named[name] = event._aggregates.get(name)
            else:
                positional.insert(position, event._aggregates.get(name))
        return method(*positional, **named)


class Blueprint(NamedTuple):
    handlers: list[Handler]
    groups: list[list[str]]


@lru_cache(256)
def blueprint(cls: type) -> Blueprint:
    handlers = []
    for name, (function, declaration) in handlers_of(cls).items():
        try:
            handlers.append(_handler(cls, name, function, declaration))
        except (InvalidGuard, InvalidTemplate) as error:
            raise type(error)(f"{cls.__name__}.{name}: {error}") from None
    if not handlers:
        raise InvalidRequest(f"{cls.__name__} has no handlers: mark its methods with @on")
    _require_own_groups(cls, handlers)
    return Blueprint(handlers, [group for group in _groups(cls) if len(group) > 1])


def _require_own_groups(cls: type, handlers: list[Handler]) -> None:
    """A consumer group has one template, so a second handler in it would replace the first one's."""
    owners: dict[tuple[str, str], str] = {}
    for name, declaration, *_ in handlers:
        group = declaration.options.get("group")
        if isinstance(group, str) and (other := owners.setdefault((declaration.space, group), name)) != name:
            raise InvalidRequest(
                f"{cls.__name__}.{other} and {cls.__name__}.{name} are both in the group {group!r}, and a group has "
                f"one template: give each its own, such as group={f'{group}-{name}'!r}"
            )


def _groups(cls: type) -> list[list[str]]:
    try:
        return groups_of_sink(cls)
    except Exception:
        log.warning("the analysis of %s failed, so all its spaces form one causal group", cls.__name__, exc_info=True)
        return [spaces_of_sink(cls)]


def _split(cls: type, name: str, when: Any, formals: list[str]) -> Split:
    local = {field for owner in cls.__mro__ for field, value in vars(owner).items() if isinstance(value, Local)}
    try:
        return split_live(cls, when, formals, local)
    except LindaError:
        raise
    except Exception:
        log.warning("the analysis of %s.%s failed, so its guard runs in the client", cls.__name__, name, exc_info=True)
        return split_live(cls, when, formals, local, translate=False)


def _handler(cls: type, name: str, function: Callable[..., Any], declaration: Declaration) -> Handler:
    arguments = list(_signature(function).parameters.values())[1:]
    pattern, options = declaration.pattern, _options(cls, declaration)
    aggregates = [*options.get("aggregate", ())]
    aggregated = tuple(
        (each.name, None if each.kind is each.KEYWORD_ONLY else position)
        for position, each in enumerate(arguments)
        if each.name in aggregates and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    )
    arguments = [each for each in arguments if each.name not in dict(aggregated)]
    if pattern is None:
        template = (name, *(_formal(function, each, each is arguments[-1]) for each in arguments))
        formals = [each.name for each in arguments if each.kind is not each.VAR_POSITIONAL]
        by_keyword = tuple(each.name for each in arguments if each.kind is each.KEYWORD_ONLY)
    else:
        template, formals, by_keyword = (pattern,), pattern.names, tuple(each.name for each in arguments)
        _require_bound(by_keyword, pattern)
    guard = _split(cls, name, declaration.when, formals + aggregates)
    check_placement(guard, [*options, *(["pattern"] if pattern else ())])
    rest = _compiled_rest(guard, formals, aggregates) if guard.rest else None
    return Handler(name, declaration, template, options, by_keyword, aggregated, guard, rest)


def _require_bound(arguments: tuple[str, ...], pattern: Pattern) -> None:
    """A guard can name a part with `not`, but a match has no event for it."""
    parts = pattern._matched
    forms = [parse_template(part.text, pattern.params) for part in parts if part.window is None]
    bound = dict.fromkeys([*(part.name for part in parts), *(name for form in forms for name in form.names)])
    for name in arguments:
        if name not in bound:
            whose = ", which belongs to the event that does not come" if name in pattern.names else ""
            raise InvalidTemplate(f"it takes {name}{whose}, and its pattern has {', '.join(bound)}")


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    if sys.version_info >= (3, 14):  # an annotation may name, without quotes, what only a type checker imports
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def _formal(function: Callable[..., Any], argument: inspect.Parameter, last: bool) -> Any:
    if argument.kind is argument.VAR_POSITIONAL and last:
        return ...
    if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
        raise InvalidTemplate(f"`{argument}` stands for no field: name each one, and put any *rest last")
    hint = ANY if argument.annotation is argument.empty else argument.annotation
    if isinstance(hint, ForwardRef):
        hint = hint.__forward_arg__
    try:
        while isinstance(hint, str):
            hint = eval(hint, inspect.unwrap(function).__globals__)  # a postponed annotation, as `typing` reads them
    except (NameError, AttributeError, SyntaxError) as error:
        raise InvalidTemplate(f"the type of {argument.name} must be known at the top of its module: {error}") from None
    return formal(argument.name, hint)


def _options(cls: type, declaration: Declaration) -> dict[str, Any]:
    options = subscription_options(**{name: v for name, v in declaration.options.items() if name != "on_overflow"})
    classes = dict.fromkeys(map(address_of, cls.__mro__))
    if declaration.pull and "group" in options:
        options["pull"] = True  # so that it is sent no event while it is not asking
    return options | {"names": [*options.get("names", ()), *classes]}


def _compiled_rest(guard: Split, formals: list[str], aggregates: list[str]) -> Callable[[Sink, Match], Any]:
    """The conjuncts that are Python, as a function that sees the variables that the guard itself would."""
    when = guard.owners[0]
    code, module = introspection.plain(when).__code__, introspection.plain(when).__globals__
    declared = [name for names in introspection.arguments(when) for name in names]
    bound = [name for name in declared if name in formals]
    aggregated = [name for name in declared if name in aggregates]
    fixed = {name: each for name, each in _ONLY_IN_GUARDS.items() if name not in module} | introspection.defaults(when)
    cells = dict(zip(code.co_freevars, introspection.plain(when).__closure__ or (), strict=True))
    names = {*fixed, *cells, *bound, *aggregated, guard.sink or "_sink", *({"meta"} & {*declared})}
    conjuncts = " and ".join(f"({ast.unparse(part)})" for part in guard.rest)
    function = _function(f"lambda {', '.join(names)}: {conjuncts}", code.co_qualname, module)

    def rest(sink: Sink, event: Match) -> Any:
        given = fixed | {name: cell.cell_contents for name, cell in cells.items()} | {guard.sink or "_sink": sink}
        given |= {name: event[name] for name in bound} | ({"meta": event.meta} if "meta" in declared else {})
        return function(**given | {name: event._aggregates.get(name) for name in aggregated})

    return rest


def _function(source: str, place: str, module: dict[str, Any]) -> FunctionType:
    """It is compiled in a class named as the one at `place`, for the sake of `self.__private` names."""
    owner = next((name for name in reversed(place.split(".")[:-1]) if name.isidentifier()), "_")
    scope: dict[str, Any] = {}
    exec(compile(f"class {owner}: rest = {source}", f"<the guard {place}>", "exec"), module, scope)
    function: FunctionType = scope[owner].rest
    return function
