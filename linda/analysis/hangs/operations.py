"""Reading a call on a space: the point that it adds to the graph, and the term that it gives."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from linda.analysis.hangs.graph import Graph
from linda.analysis.hangs.model import Action, Key, Model
from linda.analysis.hangs.terms import Derived, Term, items_of, known
from linda.analysis.uses import Use
from linda.analysis.valueflow import library
from linda.analysis.valueflow.expressions import last_name
from linda.analysis.valueflow.values import ANYWHERE, NOTHING, Values

TAKES = frozenset({"in_", "inp", "in_any", "in_many"}) | library.HOLDS
_WAITS = frozenset({"in_", "rd", "in_any", "rd_any", "claim", "hold"})


class Arguments(NamedTuple):
    positional: list[Term]
    named: dict[str, Term]
    more: bool = False  # others may follow, which cannot be told


@dataclass(frozen=True, eq=False)
class Object(Term):
    """Something that was made in sight, and equals only itself."""

    attributes: dict[str, Term] = field(default_factory=dict)
    instances: Values = NOTHING  # what the value flow has for it, if its class is in sight

    __eq__ = object.__eq__
    __hash__ = object.__hash__


@dataclass(frozen=True, eq=False)
class Match(Object):
    keys: tuple[Key, ...] = ()
    items: tuple[Term, ...] | None = None
    made: int = 0

    @property
    def age(self) -> int:
        return self.made


@dataclass(frozen=True, eq=False)
class Transaction(Object):
    """A transaction, a claim or a hold."""


@dataclass(frozen=True, eq=False)
class Stream(Object):
    """What gives matches or claims to a loop."""

    op: str = ""
    keys: tuple[Key, ...] = ()
    patient: bool = True


class Operations(Graph):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.uses: dict[ast.AST, list[Use]] = defaultdict(list)
        for use in model.uses:
            self.uses[use.node].append(use)

    def operate(self, node: ast.Call, receiver: Term, given: Arguments, awaited: bool) -> Term:
        """An operation that is not `awaited`, or is handed to other code, happens at a time that cannot be told."""
        uses = [use for use in self.uses[node] if use.op not in library.TEMPLATE_OPTIONS]
        op, direct = uses[0].op, last_name(node) == uses[0].op
        space, transaction = receiver, None
        if isinstance(receiver, Derived) and receiver.how == "space":
            space, *within = receiver.parts
            transaction = within[0] if within else None
        elif any(use.transactions for use in uses) and op not in library.HOLDS:
            transaction = self.fresh()
        keys = self.keys(uses, space if direct else self.fresh(), given if direct else None)
        if written := tuple(key for key in keys if key.use.produces):
            self.add("writes", node, keys=written, transaction=transaction)
            return self.fresh()
        timed = given.more or given.named.get("timeout", known(None)) != known(None)
        if op in ("claims", "subscribe", "in_many", "rd_many"):
            if op == "rd_many":
                self.add("reads", node, keys=keys)
            return Stream(op=op, keys=keys, patient=not (timed or given.named.keys() & {"until", "until_empty"}))
        if not direct or not awaited:
            self.add("unknown", node)
            return self.fresh()
        if op in _WAITS and timed:
            self.may_raise(node)
        return self.receive(node, op, keys, op in _WAITS, not timed, transaction)

    def receive(
        self, node: ast.AST, op: str, keys: tuple[Key, ...], waits: bool, patient: bool, transaction: Term | None = None
    ) -> Term:
        match = self.match(keys)
        claim = Transaction({"match": match}) if op in library.HOLDS else None
        action: Action = "takes" if op in TAKES else "reads"
        patient = waits and patient and not self.setting.timed
        for loop in self.setting.loops if waits and op not in ("rd", "rd_any") else ():
            loop.fills = False
        self.add(action, node, keys=keys, waits=waits, patient=patient, transaction=claim or transaction)
        return claim or (self.fresh() if op in library.COUNTS else match)

    def next_of(self, stream: Stream) -> Term:
        if stream.op.endswith("_many"):
            return self.match(stream.keys)
        return self.receive(stream.keys[0].use.node, stream.op, stream.keys, True, stream.patient)

    def match(self, keys: tuple[Key, ...]) -> Match:
        key = keys[0]
        if len({(each.fields, each.open) for each in keys}) > 1 or key.open or key.use.shape.part:
            return Match(keys=keys, made=next(self.clock))
        items = tuple(each or self.fresh() for each in key.fields)
        named = {each.name: item for each, item in zip(key.use.fields, items, strict=False) if each.name}
        return Match(named, keys=keys, items=items, made=next(self.clock))

    def keys(self, uses: Sequence[Use], space: Term, given: Arguments | None) -> tuple[Key, ...]:
        """Each use with the terms of this call. Uses that the terms rule out belong to other calls."""
        keys = []
        for use in uses:
            named = use.kind.space != ANYWHERE and all(each.kind.space == use.kind.space for each in uses)
            own = use.shape.space or use.op in library.MOVES
            where = known(use.kind.space) if named else self.fresh() if own else space
            keys += [Key(use, where, *each) for each in self._fields(use, given)]
        return tuple(filter(_is_possible, keys)) or tuple(keys)

    def _fields(self, use: Use, given: Arguments | None) -> list[tuple[tuple[Term | None, ...], bool]]:
        spelled = self._spelled(use, given) if given and not given.more else []
        if use.produces and not use.fields and spelled:
            return [(tuple(terms), False) for terms in spelled]
        fitting = [terms for terms in spelled if len(terms) == len(use.shape.fields)]
        made = given.positional[0] if given and given.positional and use.shape.written else None
        params = made.attributes if isinstance(made, Object) else {}
        found = []
        for terms in fitting or [()]:
            fields: list[Term | None] = []
            for at, each in enumerate(use.fields):
                if each.role == "formal" and not use.produces:
                    fields.append(None)
                elif each.role == "constant" and each.values:
                    fields.append(known(next(iter(each.values))[1]))
                else:
                    fields.append(terms[at] if terms else params.get(each.text) or self.fresh())
            found.append((tuple(fields), use.open))
        return found

    def _spelled(self, use: Use, given: Arguments) -> list[Sequence[Term]]:
        """The terms of each tuple or template that the call spells out."""
        terms = given.positional
        if use.shape.written or use.op in library.MOVES | {"schedule", "in_any", "rd_any"} or not terms:
            return []
        if use.op in ("out_many", "publish_many"):
            batch = [sequence(each) for each in sequence(terms[0]) or ()]
            return [] if None in batch else [each for each in batch if each]
        if len(terms) > 1 or use.fields:
            return [(sequence(terms[0]) if len(terms) == 1 else None) or terms]
        return [whole] if (whole := sequence(terms[0])) else []


def sequence(term: Term) -> tuple[Term, ...] | None:
    return term.items if isinstance(term, Match) else items_of(term)


def _is_possible(key: Key) -> bool:
    space, label = (known(part) if part != ANYWHERE else None for part in key.use.kind)
    return not key.excludes(Key(key.use, space or key.space, (label,), True))
