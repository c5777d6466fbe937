"""What receivers do with what they get, and what becomes of sinks' guards: the other two analyses, given a script."""

import ast
from collections.abc import Sequence
from functools import partial

from linda.analysis import sharing
from linda.analysis.guards.static import GuardReport, describe
from linda.analysis.sharing import Callee, Resolver, Shape, Verdict
from linda.analysis.sharing.library import LOGGING, WRITING
from linda.analysis.sharing.terms import Field as EventField
from linda.analysis.sharing.terms import event_shape, pattern_fields
from linda.analysis.uses import Field, Use, Uses, argument, of_form
from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import decorations
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import FUNCTIONS, Block, Scope, Step
from linda.analysis.valueflow.values import Defined, Foreign, Space, Typed, Values, texts
from linda.errors import LindaError
from linda.match.join.parts import parse_parts
from linda.match.template.notation import parse_template

_HARMLESS = frozenset({"on", "staticmethod", "classmethod", "override"})
_MANY = frozenset({"in_many", "rd_many", "claims", "subscribe"})
_WORST_FIRST = ("copied", "shared", "immutable")


class Receivers:
    def __init__(self, flow: Flow, reader: Uses) -> None:
        self._flow, self._reader = flow, reader

    def sharing(self, use: Use) -> Verdict | None:
        if use.produces:
            return None
        if use.op in library.COUNTS | library.MOVES or use.shape.negated:
            return Verdict("immutable", "no field reaches the caller")
        fields = _fields(use.shape.fields)
        if use.op.endswith("_any"):
            return _by_type(fields, "it gets more than one template's tuples")
        if use.shape.part is None:
            return self._verdict(use, fields)
        matches = [parts for parts in self._matches(use) if use.shape.part in parts]
        if not matches:
            return _by_type(fields, "its pattern is not at hand")
        if not any(parts[use.shape.part].mutable for parts in matches):
            return Verdict("immutable", "no field can be mutable")
        return _worst([self._verdict(use, pattern_fields(parts)) for parts in matches])

    def _matches(self, use: Use) -> list[dict[str, Shape]]:
        """The shape of each part of a match, for each text that a part's pattern may have."""
        if (written := use.shape.written) is None:
            return []
        is_text = written.node is use.node  # as in `@on(pattern="...")`
        given = argument(written.node, 2, "pattern") if is_text else argument(written.node, 0, "")
        params = {} if is_text else self._reader.params(written) or {}
        try:
            return [_match(text, params) for text in (given and texts(self._flow.values(given, written.step))) or ()]
        except LindaError:
            return []

    def _verdict(self, use: Use, fields: list[EventField]) -> Verdict:
        if self._reader.option(use.node, use.step, "aggregate"):
            return _by_type(fields, "each of its events comes with its own aggregates")
        if argument(use.node, -1, "callback") is None and use.op != "on":
            owner = use.step.scope.owner
            return sharing.of_result(owner.node, use.node, fields, self._resolver(use.step.scope), many=use.op in _MANY)
        callees = [self._callee(handler) for handler in use.handlers]
        given = argument(use.node, -1, "callback")
        if None in callees or (given and len(self._flow.values(given, use.step)) != len(callees)) or not callees:
            return _by_type(fields, "the handler is decorated, or its source is not at hand")
        verdicts = [sharing.of_function(callee, fields, by_name=use.op == "on") for callee in callees if callee]
        return _worst(verdicts)

    def guard(self, node: ast.Call, handler: Scope) -> GuardReport | None:
        """Raises `InvalidGuard` if attaching would."""
        given, cls = argument(node, 1, "when"), handler.parent
        value, *others = (given and self._flow.values(given, self._flow.written[node].step)) or [None]
        if others or not isinstance(value, Defined) or not isinstance(value.scope.node, ast.Lambda):
            return None
        if cls is None or not isinstance(cls.node, ast.ClassDef):
            return None
        bases = [(base.node, self._resolver(base)) for base in self._flow.ancestry(cls)[1:]]
        aggregates = self._reader.keys(node, self._flow.written[node].step, "aggregate")
        return describe(value.scope.node, cls.node, self._resolver(value.scope), bases, aggregates)

    def _resolver(self, scope: Scope) -> Resolver:
        return partial(self._resolve, Step(None, scope, Block(None, None), -1))

    def _resolve(self, step: Step, node: ast.expr) -> Callee | str | None:
        """Only a name with attributes is followed, and only if it has one meaning."""
        if isinstance(node, ast.Attribute) and (outlet := self._outlet(step, node)):
            return outlet
        root = node
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            return None
        value, *others = self._flow.values(node, step) or [None]
        if isinstance(value, Foreign) and not others:
            return value.name
        return self._callee(value) if isinstance(value, Defined) and not others else None

    def _outlet(self, step: Step, node: ast.Attribute) -> str | None:
        if node.attr in LOGGING and self._flow.values(node.value, step) == {Typed("Logger")}:
            return LOGGING[node.attr]
        if node.attr in WRITING and set(map(type, self._flow.values(node.value, step))) == {Space}:
            return WRITING[node.attr]
        return None

    def _callee(self, value: Defined) -> Callee | None:
        if not isinstance(value.scope.node, FUNCTIONS) or not decorations(value.scope) <= _HARMLESS:
            return None
        return Callee(value.scope.node, self._resolver(value.scope), value.bound)


def _fields(fields: Sequence[Field]) -> list[EventField]:
    return [EventField(each.name or None, sharing.shape_of(each.hint)) for each in fields]


def _match(text: str, params: dict[str, Values]) -> dict[str, Shape]:
    parts = {}
    for part in parse_parts(text, params):
        if not part.negated:
            form = parse_template(part.text, params)
            inner = [EventField(name, nested=True) for name, path in form.paths.items() if len(path) > 1]
            event = event_shape(_fields(of_form(form, params)) + inner)
            parts[part.name] = event if part.window is None else Shape("list", (event,))
    return parts


def _worst(verdicts: list[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.sharing))


def _by_type(fields: list[EventField], reason: str) -> Verdict:
    mutable = any(field.shape.mutable for field in fields)
    return Verdict("copied", reason) if mutable else Verdict("immutable", "no field can be mutable")
