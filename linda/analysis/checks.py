"""Templates and guards that would be refused when the program runs. The server's own parsers judge them."""

import ast
from collections.abc import Iterable, Iterator

from linda.analysis.fields import REST, Field, argument, source_of
from linda.analysis.findings import Finding, finding
from linda.analysis.uses import Use, Uses
from linda.analysis.valueflow import library
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import Function, Step, parameters
from linda.analysis.valueflow.values import Defined, Foreign, Value, Written, constant, texts
from linda.errors import InvalidGuard, InvalidTemplate, LindaError
from linda.limits import DEFAULT_LIMITS
from linda.match.guard.functions import FUNCTIONS
from linda.match.guard.parsing import parse
from linda.match.guard.variables import BY_DOTTED_NAME
from linda.match.join.parts import parse_parts
from linda.match.query import check_filter
from linda.match.template.formals import formal
from linda.match.template.notation import parse_template

_CONTEXT = frozenset({"meta", "prev", "last"})
_UNTRANSLATABLE = (ast.Lambda, ast.NamedExpr, ast.SetComp, ast.DictComp, ast.JoinedStr, ast.Await)


def refusal(node: ast.expr, step: Step, code: str, error: Exception) -> Iterator[Finding]:
    lines = range(node.lineno, (node.end_lineno or node.lineno) + 1)
    return finding(step.scope.script, lines, code, str(error).partition("\n")[0])


class Checks:
    def __init__(self, flow: Flow, reader: Uses) -> None:
        self._flow, self._reader = flow, reader

    def findings(self, uses: Iterable[Use]) -> Iterator[Finding]:
        for written in list(self._flow.written.values()):
            try:
                self._written(written)
            except LindaError as error:
                code = "bad-guard" if written.what in ("selector", "siena") else "bad-template"
                yield from refusal(written.node, written.step, code, error)
        for use in uses:
            for code, check in (("bad-template", self._template), ("bad-guard", self._guard)):
                try:
                    if use.certainty == "sure" and not use.produces:
                        check(use)
                except LindaError as error:
                    yield from refusal(use.node, use.step, code, error)

    def _written(self, written: Written) -> None:
        position, name = (2, "pattern") if written.what == "on" else (0, "name" if written.what == "formal" else "")
        for text in texts(self._reader.option(written.node, written.step, name, position)) or ():
            if written.what == "formal":
                formal(text)
            elif written.what in ("selector", "siena"):
                check_filter(written.what, text)
            elif written.what == "on":
                parse_parts(text)
            elif written.what in ("template", "pattern") and (params := self._reader.params(written)) is not None:
                parts = [part.text for part in parse_parts(text, params)] if written.what == "pattern" else [text]
                needed = {name for part in parts for name in parse_template(part, params).parameters}
                for lacking in sorted(needed - params.keys()):
                    raise InvalidTemplate(f"the parameter {lacking} has no value: give it one, or write ?{lacking}")

    def _template(self, use: Use) -> None:
        if REST in use.fields:
            raise InvalidTemplate("... is only a template's last field")

    def _guard(self, use: Use) -> None:
        given = self._params(use)
        formals = {field.name for field in use.fields if field.name}
        # Patterns, advertised classes and fields that are not understood may bind any name.
        vague = use.open or use.shape.part or use.op.endswith("_any") or any(map(_may_bind, use.fields))
        known = None if vague or given is None else formals | given | _CONTEXT
        for value in self._reader.option(use.node, use.step, "where"):
            if text := texts(frozenset({value})):
                tree = parse(text[0], DEFAULT_LIMITS, events=use.op in library.LISTENS)
                _need(sorted(name for name in tree.names if name.isidentifier()), known)
                for both in sorted(formals & (given or set())):
                    raise InvalidGuard(f"{both} is both a formal and a parameter")
            elif isinstance(value, Defined) and not isinstance(value.scope.node, ast.ClassDef):
                _need(_required(value.scope.node)[value.bound :], known)
                if isinstance(value.scope.node, ast.Lambda):
                    self._translatable(value.scope.node.body, Step(None, value.scope, use.step.block, -1))

    def _translatable(self, body: ast.expr, step: Step) -> None:
        for node in ast.walk(body):
            if isinstance(node, _UNTRANSLATABLE):
                raise InvalidGuard(f"cannot translate `{source_of(node)}`: the guard language has nothing like it")
            callees = self._flow.values(node.func, step) if isinstance(node, ast.Call) else ()
            if callees and all(map(_is_beyond_guards, callees)):
                raise InvalidGuard(f"cannot translate `{source_of(node)}`: the guard language has no such function")

    def _params(self, use: Use) -> set[str] | None:
        """The names of the guard's parameters; None if there may be others. Only a display in place is trusted."""
        own = self._reader.params(use.shape.written) if use.shape.written else {}
        node = argument(use.node, -1, "params")
        if own is None or any(each.arg is None for each in use.node.keywords):
            return None
        if node is None or self._flow.values(node, use.step) == {constant(None)}:
            return set(own)
        if not isinstance(node, ast.Dict):
            return None
        keys = [texts(self._flow.values(key, use.step)) if key else None for key in node.keys]
        return None if None in keys else {*own, *(name for key in keys for name in key or ())}


def _may_bind(field: Field) -> bool:
    return field.nested or (field.role == "parametric" and field.types is None) or field.name == ""


def _need(names: Iterable[str], known: set[str] | None) -> None:
    for name in names:
        if known is not None and name not in known:
            offered = ", ".join(sorted(known - _CONTEXT)) or "none"
            raise InvalidGuard(
                f"the guard uses {name}, which is neither a formal nor a parameter (those are: {offered})"
            )


def _required(node: Function) -> list[str]:
    ordered = parameters(node)[: len(node.args.posonlyargs) + len(node.args.args) - len(node.args.defaults)]
    return [each.arg for each in ordered]


def _is_beyond_guards(callee: Value) -> bool:
    """Only the standard library's functions are known not to be inlined."""
    if not isinstance(callee, Foreign) or callee.name in BY_DOTTED_NAME:
        return False
    module, _, name = callee.name.rpartition(".")
    return module in ("builtins", "time", "random", "re", "os") and name not in (*FUNCTIONS, "all", "any", "range")
