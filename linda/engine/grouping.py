"""The requests by which the analysis, and operators, shape causal groups and indexes."""

from collections.abc import Iterator
from itertools import chain

from linda.engine.calls import Call, Found
from linda.engine.state import State, handler
from linda.errors import InvalidRequest
from linda.match.template.notation import parse_template
from linda.wire.messages import ListGroups, Merge, Prepare, Split
from linda.wire.names import principal
from linda.wire.rights import Right


@handler
def list_groups(state: State, call: Call, message: ListGroups) -> list[list[str]]:
    _, spaces, names = (0, (), state.groups.names()) if state.placement is None else state.placement.consult(call)
    groups: dict[str, list[str]] = {}
    for space in call.client.grant.readable(
        sorted({*map(principal, chain(state.names_in_use(), spaces)), *names} - {""})
    ):
        groups.setdefault(names.get(space, space), []).append(space)
    return sorted(groups.values())


@handler
def merge(state: State, call: Call, message: Merge) -> bool:
    if (total := len(state.groups) + sum(map(len, message.groups))) > 2 * state.limits.spaces:
        raise state.limits.exceeded("spaces", f"groups would name {total:,} spaces")
    for space in chain.from_iterable(message.groups):
        call.client.grant.require(Right.READ, space)  # as a pattern would, which merges groups too
    state.require_here(chain.from_iterable(message.groups))
    for spaces in message.groups:
        state.groups.merge(spaces)
    return True


@handler
def split(state: State, call: Call, message: Split) -> bool:
    for space in message.spaces:
        call.client.grant.require(Right.ADMIN, space)
    state.require_here(message.spaces)
    if state.placement is not None:
        _refuse_if_tied(state, set(map(principal, message.spaces)))
    state.groups.split(message.spaces)
    return True


@handler
def prepare(state: State, call: Call, message: Prepare) -> bool:
    space = state.space(message.space)
    form = parse_template(message.template, (), state.limits)
    if form.text not in space.prepared and len(space.prepared) >= state.limits.indexes:
        raise state.limits.exceeded("indexes", f"{space.name!r} has {len(space.prepared):,} prepared indexes")
    space.prepare(form)
    return True


def _refuse_if_tied(state: State, leaving: set[str]) -> None:
    """In a cluster the parts of a group may go to different nodes, so nothing may be using both."""
    for what, spaces in _ties(state):
        if len({name in leaving for name in map(principal, spaces) if name}) > 1:
            raise InvalidRequest(f"{what} uses spaces on both sides of this split; try again when it has ended")


def _ties(state: State) -> Iterator[tuple[str, list[str]]]:
    for client in state.clients.values():
        for tenure in client.tenures.values():
            yield f"a transaction of {client.name!r}", [tenure.scope, *(space.name for space in tenure.tx.shares)]
        for result in client.outcomes.values():
            if type(result) is Found:
                yield f"a take by {client.name!r}", [result.space, *result.spaces]
    for space in state.commons.watched:
        for subscription in state.subscribers.router.on(space):
            yield "a subscription", [subscription.terms.space, *(name for name, _ in subscription.interest.sieves)]
