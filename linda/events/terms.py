"""Which options of a subscription go together, and the interest that they describe."""

from collections.abc import Iterator

from linda.errors import InvalidRequest
from linda.events.absence import AbsenceInterest
from linda.events.aggregation import AggregateInterest
from linda.events.interest import ClassesOf, Interest, PatternInterest, TemplateInterest
from linda.limits import Limits
from linda.match.join.parts import parse_parts
from linda.wire.messages.subscribe import Subscribe


def interest_in(terms: Subscribe, limits: Limits, classes: ClassesOf) -> Interest:
    """The interest that a subscription's terms describe."""
    pattern = terms.pattern
    is_absence = pattern is not None and parse_parts(pattern.text, pattern.params, limits)[-1].negated
    require_one_source(terms)
    if complaint := next(_complaints(terms, is_absence), None):
        raise InvalidRequest(complaint)
    if pattern is not None:
        return (AbsenceInterest if is_absence else PatternInterest)(terms, limits, classes)
    return (TemplateInterest if terms.aggregate is None else AggregateInterest)(terms, limits, classes(terms.space))


def require_one_source(terms: Subscribe) -> None:
    """Raise `InvalidRequest` unless a subscription has exactly one of a query and a pattern."""
    if (terms.query is None) == (terms.pattern is None):
        raise InvalidRequest("subscribe takes either a query or a pattern")


def _complaints(terms: Subscribe, is_absence: bool) -> Iterator[str]:
    words = {"durable": [terms.durable], "group": [terms.group], "queue": [terms.queue], "name": terms.names}
    yield from (f"{option} must not be empty" for option, given in words.items() if "" in given)
    yield from _of_delivery(terms)
    if terms.aggregate is not None:
        yield from _of_aggregates(terms)
    elif terms.query is not None and terms.within is not None:
        yield "within is an option of a pattern or of aggregates, and this is a single template without aggregate="
    if terms.query is not None and (terms.strict or terms.keep is not None):
        yield "strict and keep are options of a pattern, and this is a single template"
    if is_absence and terms.within is None:
        yield "a pattern with `not` needs within=, a finite time to wait for the event that does not come"
    if is_absence and terms.queue is not None:
        yield "the members of a queue would each fire for the same absence: use group= in place of queue="


def _of_delivery(terms: Subscribe) -> Iterator[str]:
    if terms.group is not None:
        if terms.durable is not None:
            yield "a group is durable already: give group= alone"
        if terms.queue is not None:
            yield "the members of a group share its events already: give group= without queue="
        if terms.priority is not None:
            yield "a group's events come oldest first: drop priority=, or use durable= with one subscriber"
    elif terms.pull:
        yield "pull is an option of a group"
    if terms.stored_as is None and (terms.attempts is not None or terms.backoff is not None):
        yield "only a stored event can be tried again: give attempts= and backoff= with durable= or group="


def _of_aggregates(terms: Subscribe) -> Iterator[str]:
    if terms.query is None:
        yield "aggregate= goes with a single template: in a pattern, use a window such as quote[4](?price)"
    elif isinstance(terms.query.where, dict):
        yield "a selector or a Siena filter cannot read aggregates: write the guard as text or as a lambda"
    if not terms.aggregate:
        yield 'aggregate= is empty: name at least one, as in {"avg": "mean(ms)"}'
    if terms.within is None:
        yield "aggregate= needs within=, a finite time over which the aggregates are taken"
