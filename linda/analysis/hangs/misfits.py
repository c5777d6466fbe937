"""`never-matched`: one producer writes another type than the kind's other producers write, and its readers ask for."""

from collections.abc import Iterator, Sequence

from linda.analysis.findings import Finding, cited, disjoint
from linda.analysis.hangs.model import Key, Model, Point
from linda.analysis.hangs.terms import Known
from linda.analysis.uses import Field, Use, actual
from linda.analysis.valueflow.library import MOVES, TEMPLATE_OPTIONS
from linda.analysis.valueflow.values import ANYWHERE, constant, one


def never_matched(model: Model) -> Iterator[Finding]:
    writes = [(point, key) for point in model.points if point.action == "writes" and point.sure for key in point.keys]
    for point, key in writes:
        use, fields = key.use, _fields(key, point)
        if use.kind.label == ANYWHERE or use.open or use.op in MOVES:
            continue
        readers = [each for each in model.consumers.overlapping(use.kind) or () if _is_meant_for(fields, each)]
        typed = [each for each in readers if each.op not in TEMPLATE_OPTIONS and _asks_by_type(each)]
        if not typed or any(_misfit(fields, each) is None for each in typed):
            continue
        if any(_misfit(fields, each) is None and _takes_whatever_comes(each) for each in readers):
            continue
        producers = model.producers.overlapping(use.kind) or ()
        for reader in (each for each in typed if each.kind.label == use.kind.label and each.certainty == "sure"):
            at = _misfit(fields, reader)
            if at is None:
                continue
            others = producers if use.fields[at].types else [each for each in producers if each.place != use.place]
            if any(_fits(each, reader) for each in others):
                passed = use.fields[at].types != fields[at].types and point.setting.calls
                yield from point.place.finding(
                    "never-matched",
                    f"{key} fits no template that reads its kind by type: field {at} is written as {fields[at].hint}"
                    f"{f' by the call at {point.setting.calls[-1]}' if passed else ''}, and asked for as "
                    f"{reader.fields[at].hint} by {cited(reader)}",
                )
                break


def _fields(key: Key, point: Point) -> list[Field]:
    """The tuple's fields, with what this call makes known of them. A value that is tested first may never get here."""
    tested = {term for test in point.setting.tests for term in test.about}
    pairs = zip(key.use.fields, (None if term in tested else term for term in key.fields), strict=False)
    return [actual(one(constant(term.value)), each.text) if isinstance(term, Known) else each for each, term in pairs]


def _is_meant_for(fields: Sequence[Field], reader: Use) -> bool:
    """Whether only types can keep a tuple from a template. To this end 1 and 1.0 are one value."""
    lengths = len(fields) == len(reader.fields) or (reader.open and len(fields) > len(reader.fields))
    return lengths and not any(map(disjoint, map(_values, fields), map(_values, reader.fields)))


def _values(field: Field) -> frozenset[object] | None:
    return frozenset(value for _, value in field.values) if field.values else None


def _misfit(fields: Sequence[Field], reader: Use) -> int | None:
    pairs = enumerate(zip(fields, reader.fields, strict=False))
    return next((at for at, (given, wanted) in pairs if disjoint(given.types, wanted.types)), None)


def _fits(producer: Use, reader: Use) -> bool:
    same = producer.kind.label == reader.kind.label and _is_meant_for(producer.fields, reader)
    return same and _misfit(producer.fields, reader) is None


def _asks_by_type(reader: Use) -> bool:
    return any(each.types for each in reader.fields[1:])


def _takes_whatever_comes(reader: Use) -> bool:
    """Such a taker may be there for the odd tuple, as one that stops a worker."""
    return reader.op in ("in_", "in_any", "claim", "claims") and reader.kind.label != ANYWHERE
