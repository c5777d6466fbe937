"""What `watch` does: it subscribes to a template or a pattern, and prints each event."""

import itertools
from collections.abc import Mapping
from typing import Any

from linda.match.join.parts import PartSyntax
from linda.match.template.notation import parse_template
from linda_client import Match, Overflow, Subscription
from linda_shell.context import Context
from linda_shell.grammar import Command, InvalidStatement
from linda_shell.operands import AGGREGATE, LIMIT, TIMEOUT, WHERE, WITHIN


def watch(context: Context, command: Command, options: dict[str, Any]) -> None:
    """`options` are the values of the command's clauses."""
    limit, timeout = options.pop(LIMIT.name, None), options.pop(TIMEOUT.name, None)
    aggregates = tuple(options.get(AGGREGATE.name, ()))
    parts: tuple[PartSyntax, ...] = ()
    if command.operand.is_pattern:
        sought, parts = context.variables.pattern(command.operand)
        bound, hidden = _names_in(context, parts)
    else:
        sought, form = context.variables.template(command.operand)
        bound = hidden = (*(context.formals(form) if form else ()), *aggregates)
    _check_clauses(parts, options)
    phrases = [phrase for name, phrase in command.clauses.items() if name in (WHERE.name, AGGREGATE.name)]
    params = context.variables.parameters(phrases, hidden)
    with context.space.subscribe(sought, params=params, **options) as subscription:
        context.output.note("watching; Ctrl-C stops")
        for _ in itertools.count() if limit is None else range(limit):
            event = _next_event(context, subscription, timeout)
            bindings = context.variables.bind(bound, event)
            if parts:
                context.output.parts({part.name: event[part.name] for part in parts if not part.negated}, bindings)
            else:
                context.output.match(event, bindings, aggregates)
            if event.meta.kind != "out":
                context.output.note("  taken" if event.meta.kind == "in" else "  expired")


def _names_in(context: Context, parts: tuple[PartSyntax, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The formals that have one value in a match of a pattern; and all its names, which hide variables in a guard."""
    bound: list[str] = []
    hidden = [part.name for part in parts]
    for part in parts:
        formals = context.formals(parse_template(part.text, context.variables.values), part.space)
        bound += () if part.negated or part.window else formals
        hidden += formals
    return tuple(name for name in bound if name not in hidden[: len(parts)]), tuple(hidden)


def _check_clauses(parts: tuple[PartSyntax, ...], options: Mapping[str, Any]) -> None:
    """The server refuses these too, but its remedies are written for Python."""
    is_timed, is_aggregated = WITHIN.name in options, AGGREGATE.name in options
    if parts and is_aggregated:
        raise InvalidStatement("aggregate goes with one template; in a pattern, use a window such as quote[4](?price)")
    if is_aggregated and not is_timed:
        raise InvalidStatement("aggregate needs the seconds over which it is taken: add a clause such as within 60")
    if parts and parts[-1].negated and not is_timed:
        raise InvalidStatement("`not` needs the seconds to wait for its event: add a clause such as within 60")
    if is_timed and not (parts or is_aggregated):
        raise InvalidStatement("within goes with aggregate or with a pattern; to stop waiting, use timeout")


def _next_event(context: Context, subscription: Subscription, timeout: float | None) -> Match:
    while True:
        try:
            return subscription.next(timeout)
        except Overflow as gap:
            context.output.complain("warning", str(gap))
