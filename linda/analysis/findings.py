"""What `linda analyze` finds wrong with a program.

- Templates that nothing can satisfy, and tuples that nothing wants. Whatever may match is taken to match.
- Templates and guards that would be refused when the program runs. The server's own parsers judge them.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

from linda.analysis.uses import REST, Field, Use, Uses, source_of
from linda.analysis.valueflow import library
from linda.analysis.valueflow.files import Script
from linda.analysis.valueflow.flow import Flow
from linda.analysis.valueflow.scopes import Function, Step, parameters
from linda.analysis.valueflow.values import ANYWHERE, Defined, Foreign, Value, Written, texts
from linda.errors import InvalidGuard, InvalidTemplate, LindaError
from linda.limits import DEFAULT_LIMITS
from linda.match.guard.functions import FUNCTIONS
from linda.match.guard.introspection import BY_DOTTED_NAME
from linda.match.guard.parsing import parse
from linda.match.join.parts import parse_parts
from linda.match.query import check_filter
from linda.match.template.formals import formal
from linda.match.template.notation import parse_template
from linda.match.values.printing import show

MOST_COMPARED = 200  # different templates of one kind. Past that, it is taken that one matches: time stays linear.
_EVERY = None


class Finding(NamedTuple):
    file: str
    line: int
    code: str
    message: str


def finding(script: Script, lines: range, code: str, message: str) -> Iterator[Finding]:
    """Nothing, if one of the lines says to ignore it."""
    if script.given and not script.ignores(code, lines):
        yield Finding(script.name, lines[0], code, message)


class _Miss(NamedTuple):
    distance: int
    code: str | None  # None if values differ, so that they are simply not meant for each other
    reason: str


class _Side:
    """The producers, or the consumers."""

    def __init__(self, uses: Iterable[Use]) -> None:
        self._filed: dict[tuple[str | None, str | None], list[Use]] = defaultdict(list)
        self._spelled: dict[tuple[str, str], Use] = {}
        distinct = {(use.kind, use.shape.fields, _channel(use), use.certainty): use for use in reversed(list(uses))}
        for use in sorted(distinct.values(), key=lambda use: (use.file, use.line)):
            space, label = use.kind
            for key in (use.kind, (space, _EVERY), (_EVERY, label), (_EVERY, _EVERY)):
                self._filed[key].append(use)
            for spelling in _spellings(label) if use.certainty != "unlikely" else ():
                self._spelled.setdefault((space, spelling), use)
                self._spelled.setdefault((ANYWHERE, spelling), use)

    def overlapping(self, use: Use) -> list[Use]:
        spaces, labels = ([_EVERY] if part == ANYWHERE else [part, ANYWHERE] for part in use.kind)
        found = chain.from_iterable(self._filed.get((space, label), ()) for space in spaces for label in labels)
        return list(islice(found, MOST_COMPARED))

    def nearest(self, use: Use) -> Use | None:
        """One whose label is a slip of the hand away, or that has this label in another space."""
        space, label = use.kind
        alike = (self._spelled.get((space, spelling)) for spelling in _spellings(label))
        elsewhere = (each for each in self._filed.get((_EVERY, label), ())[:MOST_COMPARED] if label != ANYWHERE)
        beside = (each for each in self._filed.get((space, _EVERY), ())[:MOST_COMPARED] if _fits_but_label(each, use))
        return next((each for each in chain(alike, elsewhere, beside) if each and each.certainty != "unlikely"), None)


def mismatches(uses: list[Use]) -> Iterator[Finding]:
    """A call is blamed only if it fails in every space, and with every label, that it may have."""
    sides = {produces: _Side(use for use in uses if use.produces is produces) for produces in (True, False)}
    explained: set[object] = set()  # kinds whose consumer has been told of its producer: one mistake, one finding
    unmet: set[str] = set()  # the spellings of labels that are waited for in vain
    for produces in (False, True):
        blamable = (use for use in uses if use.produces is produces and _is_blamable(use))
        for _, together in groupby(blamable, key=lambda use: (use.place, use.choice)):
            choices = list(together)
            verdicts = [_judge(use, sides[not produces]) for use in choices]
            if (verdict := verdicts[0]) is None or None in verdicts:
                continue
            use, (code, message, culprits) = choices[0], verdict
            if use.shape.negated and code == "never-produced":
                continue  # it waits for what does not come; only a producer that it cannot hear is a mistake
            if _is_eval(use) and unmet.isdisjoint(_spellings(use.kind.label)):
                continue  # it may be made for its effect alone, or be read through its handle
            unmet.update(() if produces else _spellings(use.kind.label))
            if not (produces and (use.kind, use.shape.fields) in explained):
                lines = range(use.line, (use.node.end_lineno or use.line) + 1)
                yield from finding(use.step.scope.script, lines, code, message)
            explained.update((each.kind, each.shape.fields) for each in culprits)


def _is_blamable(use: Use) -> bool:
    """The server itself writes to dead spaces, and a `collect` is judged by what it takes."""
    told = bool(use.fields) and not use.kind.space.endswith(".dead")
    return told and use.certainty == "sure" and not (use.produces and use.op in library.MOVES)


def _is_eval(use: Use) -> bool:
    return use.op == "eval" or (use.op == "schedule" and any(field.types is None for field in use.fields))


def _judge(use: Use, others: _Side) -> tuple[str, str, list[Use]] | None:
    candidates = others.overlapping(use)
    misses = []
    for other in candidates:
        miss = _miss(*((use, other) if use.produces else (other, use)))
        if miss is None or len(candidates) == MOST_COMPARED:
            return None
        if use.produces and miss.distance and not miss.code and other.kind.label == use.kind.label:
            return None  # consumers pick their slices of a kind, and need not cover it
        if other.certainty != "unlikely" and (other.kind.label == use.kind.label or miss.code):
            misses.append((miss, other))
    code, verb, role = (
        ("never-consumed", "consumes", "consumer") if use.produces else ("never-produced", "produces", "producer")
    )
    where = "" if use.kind.space == ANYWHERE else f" in {show(use.kind.space)}"
    message = f"nothing {verb} {use.text}{where}"
    if kin := [pair for pair in misses if pair[1].kind.label == use.kind.label] or misses:
        miss, nearest = min(kin, key=lambda pair: pair[0].distance)
        message += f": {miss.reason}; the nearest {role} is {cited(nearest)}"
        if use.produces or not miss.code or nearest.kind.label != use.kind.label:
            return code, message, []
        return miss.code, message, [other for _, other in kin]
    if other_kind := others.nearest(use):
        where = f" in {show(other_kind.kind.space)}" if other_kind.kind.space != use.kind.space else ""
        message += f"; the nearest {role} is {cited(other_kind, where)}"
    return code, message, []


def _miss(producer: Use, consumer: Use) -> _Miss | None:
    pairs = list(enumerate(zip(producer.fields, consumer.fields, strict=False)))
    mistyped = [(at, given, wanted) for at, (given, wanted) in pairs if disjoint(given.types, wanted.types)]
    unequal = [at for at, (given, wanted) in pairs if _unequal(given, wanted)]
    written, asked = len(producer.fields), len(consumer.fields)
    if (written < asked and not producer.open) or (written > asked and not consumer.open):
        reason = f"the tuple has {written} field{'s' * (written != 1)}, and the template {asked}"
        return _Miss(2 * abs(written - asked) + len(mistyped), "wrong-arity", reason)
    if mistyped:
        at, given, wanted = mistyped[0]
        return _Miss(
            len(mistyped), "wrong-type", f"field {at} is written as {given.hint}, and asked for as {wanted.hint}"
        )
    if unequal:
        return _Miss(len(unequal), None, f"field {unequal[0]} has another value")
    if _channel(producer) == "event" and _channel(consumer) == "stored":
        return _Miss(0, None, f"{producer.op} stores nothing, so {consumer.op} cannot see it")
    return None


def _channel(use: Use) -> str:
    return "event" if use.op in library.PUBLISHES | library.LISTENS else "stored"


def disjoint(first: frozenset[object] | None, second: frozenset[object] | None) -> bool:
    return first is not None and second is not None and first.isdisjoint(second)


def _unequal(given: Field, wanted: Field) -> bool:
    """Values that come through arguments are only those of the callers in sight, so they prove nothing."""
    fixed = given.role == wanted.role == "constant" and given.text != wanted.text
    return fixed and disjoint(given.values, wanted.values)


def _fits_but_label(first: Use, second: Use) -> bool:
    pairs = zip(first.fields[1:], second.fields[1:], strict=False)
    return len(first.fields) == len(second.fields) and not any(disjoint(a.types, b.types) for a, b in pairs)


def _spellings(label: str) -> list[str]:
    """Two labels share one of these if a letter was added, dropped, changed or swapped."""
    word = label.lower()[:40]
    return (
        [] if label == ANYWHERE else [word, *(word[:at] + word[at + 1 :] for at in range(len(word)) if len(word) > 2)]
    )


def cited(use: Use, where: str = "") -> str:
    return f"{use.op}{use.text}{where} at {use.file}:{use.line}"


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
        if use.shape.negated and use.op not in library.LISTENS:
            raise InvalidTemplate("`not` waits for an event that does not come, so it goes only with subscribe")

    def _guard(self, use: Use) -> None:
        given, aggregates = self._params(use), self._reader.keys(use.node, use.step, "aggregate")
        formals = {field.name for field in use.fields if field.name}
        # Patterns, advertised classes and fields that are not understood may bind any name.
        vague = use.open or use.shape.part or use.op.endswith("_any") or any(map(may_bind, use.fields))
        known = None if vague or given is None or aggregates is None else formals | given | aggregates | _CONTEXT
        is_handler = use.op == "on"  # a lambda there is judged by splitting it
        for value in self._reader.option(use.node, use.step, *(("when", 1) if is_handler else ("where", -1))):
            if text := texts(frozenset({value})):
                tree = parse(text[0], DEFAULT_LIMITS, events=use.op in library.LISTENS)
                _need(sorted(name for name in tree.names if name.isidentifier()), known)
                for both in sorted(formals & (given or set())):
                    raise InvalidGuard(f"{both} is both a formal and a parameter")
            elif not is_handler and isinstance(value, Defined) and not isinstance(value.scope.node, ast.ClassDef):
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
        """The names of the guard's parameters; None if there may be others."""
        own = self._reader.params(use.shape.written) if use.shape.written else {}
        given = self._reader.keys(use.node, use.step, "params")
        return None if own is None or given is None else {*own, *given}


def may_bind(field: Field) -> bool:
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
