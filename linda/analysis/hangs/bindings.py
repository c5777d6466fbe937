"""`unknown-binding`: an attribute of a match, an `order_by=` or a `by=` that names no formal of its template."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from linda.analysis.findings import Finding, may_bind
from linda.analysis.hangs.model import Lookup, Model, Place
from linda.analysis.uses import Use, Uses
from linda.analysis.valueflow.library import TEMPLATE_OPTIONS
from linda.analysis.valueflow.values import texts

_OF_EVERY_MATCH = frozenset({"meta", *dir(tuple)})


def unknown_bindings(model: Model, reader: Uses) -> Iterator[Finding]:
    """A helper that is given several matches is blamed only if none of them has the name."""
    lookups: dict[tuple[Place, str], list[Lookup]] = defaultdict(list)
    for each in model.lookups:
        if each.by_key or not (each.name in _OF_EVERY_MATCH or each.name.startswith("_")):
            lookups[each.place, each.name].append(each)
    for (place, name), together in lookups.items():
        yield from _checked(place, "the match", name, [use for each in together for use in each.uses], reader)
    calls: dict[Place, list[Use]] = defaultdict(list)
    for use in model.uses:
        if not use.produces and use.op not in TEMPLATE_OPTIONS:
            calls[Place.of(use.step.scope.script, use.node)].append(use)
    for place, uses in calls.items():
        for option in ("order_by", "by"):
            for text in texts(reader.option(uses[0].node, uses[0].step, option)) or ():
                name = text.removeprefix("-").partition(".")[0].partition("[")[0]
                yield from _checked(place, f"`{option}=`", name, uses, reader)


def _checked(place: Place, what: str, name: str, uses: list[Use], reader: Uses) -> Iterator[Finding]:
    if (bound := _bound(uses, reader)) is not None and name not in bound:
        near = get_close_matches(name, sorted(bound), 1)
        advice = f"did you mean {near[0]}?" if near else f"it binds {', '.join(sorted(bound)) or 'nothing'}"
        subject = f"{what} has no {name}" if what == "the match" else f"{what} names {name}"
        yield from place.finding("unknown-binding", f"{subject}, which is no formal of {uses[0].text}: {advice}")


def _bound(uses: Iterable[Use], reader: Uses) -> set[str] | None:
    """The names that these templates bind; None if there may be others."""
    names: set[str] = set()
    for use in uses:
        aggregates = reader.keys(use.node, use.step, "aggregate")
        unspelled = any(each.nested or each.name == "" for each in use.fields) if use.shape.written else None
        vague = any(map(may_bind, use.fields)) if unspelled is None else unspelled
        if use.certainty != "sure" or use.open or vague or aggregates is None:
            return None
        names |= aggregates | {name for name in (use.shape.part, *(each.name for each in use.fields)) if name}
    return names
