"""A pattern with its parameters' values: parts, the names that join them, and a guard over them all."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from linda.errors import InvalidGuard, InvalidTemplate
from linda.limits import DEFAULT_LIMITS, Limits
from linda.match.guard import tree
from linda.match.guard.ranges import MISSING
from linda.match.join.absence import Veto
from linda.match.join.expansion import Formulas, Names, Reading, Slots, expand, slots_of
from linda.match.join.parts import PartSyntax, parse_parts
from linda.match.join.plan import Plan
from linda.match.query import Query, make_query
from linda.match.row import Event
from linda.match.template.classes import NO_CLASSES, Classes
from linda.match.template.notation import parse_template
from linda.match.values.printing import show


class Part(NamedTuple):
    name: str
    window: int | None
    space: str | None
    query: Query  # its template alone

    def __str__(self) -> str:
        window = f"[{self.window}]" if self.window else ""
        return f"{self.query}{window} as {self.name}" + (f" @ {show(self.space)}" if self.space else "")


def make_pattern(
    text: str,
    where: str | None,
    params: dict[str, Any],
    limits: Limits = DEFAULT_LIMITS,
    classes: Callable[[str | None], Classes] = lambda space: NO_CLASSES,
    events: bool = False,
    forms: Sequence[str] | None = None,
) -> "Pattern":
    """`classes` gives a space's event classes. `forms` are the parts' templates, if they were expanded elsewhere."""
    if not isinstance(where, str | None):
        raise InvalidGuard("a selector or a Siena filter reads one tuple: write a pattern's guard as text or a lambda")
    written = parse_parts(text, params, limits)
    if written[-1].negated and not events:
        raise InvalidTemplate("`not` waits for an event that does not come, so it goes only with subscribe and within=")
    if forms is None:
        forms = [part.text for part in written]
    elif len(forms) != len(written):
        raise InvalidTemplate(f"the pattern has {len(written)} parts, but {len(forms)} templates were given for them")
    parts = tuple(
        Part(part.name, part.window, part.space, make_query(form, None, params, limits, classes(part.space)))
        for part, form in zip(written, forms, strict=True)
    )
    return Pattern(written, parts, where, params, limits, events)


class Pattern:
    """A match is a flat list of events: the parts from left to right, and a window's events in order.

    A part with `not` has no event in it, and is not among the `parts`. What the guard says of it makes the `veto`.
    """

    def __init__(
        self,
        written: Sequence[PartSyntax],
        parts: tuple[Part, ...],
        where: str | None,
        params: dict[str, Any],
        limits: Limits,
        events: bool,
    ) -> None:
        self.written, self.where, self.params, self.limits = parts, where, params, limits
        self.negated = parts[-1] if written[-1].negated else None
        self.parts = parts[:-1] if self.negated else parts
        ends = list(accumulate(part.window or 1 for part in parts))
        self.size = ends[len(self.parts) - 1]
        self._slots = [range(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        bound = self._bound(written)
        self._joins = [(first, other) for first, *others in bound.values() for other in others]
        self._names = self._visible(written, bound, events)
        self._guard = tree.And() if where is None else expand(where, self._names, limits)
        self.veto = self.negated and self._split_off_veto()
        self._plans: dict[bool, Plan] = {}
        self.off = self.plan().off
        self.rivals = self._rivals()

    def plan(self, strict: bool = False) -> Plan:
        if strict not in self._plans:
            self._plans[strict] = Plan(self._slots, self._guard, self._joins, self.params, self.limits, strict)
        return self._plans[strict]

    @property
    def overruns(self) -> int:
        """How often a piece of the guard went over its budget, and so was unknown."""
        return sum(plan.formulas.overruns for plan in (*self._plans.values(), self.veto and self.veto.plan) if plan)

    def holds(self, events: Sequence[Event], now: float) -> bool:
        """Whether the guard and the joins are true of a match."""
        plan = self.plan()
        plan.formulas.now = now
        return plan.holds(events)

    def measure(self, text: str, limits: Limits = DEFAULT_LIMITS) -> Callable[[list[Event], float], Any]:
        """An expression over the guard's names, as a function of a match and the time. It gives None for unknown."""
        root = expand(text, self._names, limits)
        if self.negated and self.size in slots_of(root):
            raise InvalidGuard(f"{text!r:.80} cannot read {self.negated.name}, the event that does not come")
        formulas = Formulas([root], self.params, limits)
        formula = formulas.compile(root)
        formulas.finish()

        def measure(events: list[Event], now: float) -> Any:
            formulas.now = now
            value = formulas.run(formula, events)
            return None if value is MISSING else value

        return measure

    def __str__(self) -> str:
        guard = "".join(char if char.isprintable() else " " for char in (self.where or "").strip())
        return ", ".join([*map(str, self.parts), *([f"not {self.negated}"] if self.negated else ())]) + (
            f" where {guard}" if guard else ""
        )

    def _bound(self, written: Sequence[PartSyntax]) -> dict[str, list[Reading]]:
        """Where each name is written outside windows. Those that come from an event class are not written."""
        bound: dict[str, list[Reading]] = defaultdict(list)
        for syntax, part, slots in zip(written, self.written, self._slots, strict=True):
            own = () if part.window else parse_template(syntax.text, self.params, self.limits).names
            for name, path in part.query.form.paths.items():
                if name in own:
                    bound[name].append(Reading(slots[0], name, path))
        return bound

    def _visible(self, written: Sequence[PartSyntax], bound: dict[str, list[Reading]], events: bool) -> Names:
        scope: dict[str, Slots | Reading] = {name: places[0] for name, places in bound.items()}
        for part, slots in zip(self.written, self._slots, strict=True):
            scope[part.name] = Slots(part.name, slots, part.query.form.paths, part.window is not None)
        return Names(scope, frozenset(part.name for part in written if part.ambiguous), self.params, events)

    def _split_off_veto(self) -> Veto:
        """Take the last slot, and all that reads it, out of what a match must satisfy."""
        slots, joins, conjuncts = self._slots, self._joins, [*tree.conjuncts(self._guard)]
        self._slots, self._joins = slots[:-1], [join for join in joins if join[1].slot < self.size]
        self._guard = tree.And(*(each for each in conjuncts if self.size not in slots_of(each)))
        guard = tree.And(*(each for each in conjuncts if self.size in slots_of(each)))
        joins = [join for join in joins if join[1].slot == self.size]
        return Veto(Plan(slots, guard, joins, self.params, self.limits, False))

    def _rivals(self) -> list[list[int]]:
        """Groups of slots, each from several parts, that may compete for the same events."""
        groups: dict[Hashable, list[range]] = defaultdict(list)
        for part, slots in zip(self.parts, self._slots, strict=True):
            groups[part.space, part.query.template.keys[:1]].append(slots)
        return [[slot for slots in group for slot in slots] for group in groups.values() if len(group) > 1]
