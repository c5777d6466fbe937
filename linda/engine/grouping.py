"""The requests by which the analysis, and operators, shape causal groups and indexes."""

from itertools import chain

from linda.engine.calls import Call
from linda.engine.state import State, handler
from linda.match.notation import parse_template
from linda.wire.messages import ListGroups, Merge, Prepare, Split
from linda.wire.rights import Right


@handler
def list_groups(state: State, call: Call, message: ListGroups) -> list[list[str]]:
    return sorted(filter(None, map(call.client.grant.readable, state.groups.among(state.spaces))))


@handler
def merge(state: State, call: Call, message: Merge) -> bool:
    if (total := len(state.groups) + sum(map(len, message.groups))) > 2 * state.limits.spaces:
        raise state.limits.exceeded("spaces", f"groups would name {total:,} spaces")
    for space in chain.from_iterable(message.groups):
        call.client.grant.require(Right.READ, space)  # as a pattern would, which merges groups too
    for spaces in message.groups:
        state.groups.merge(spaces)
    return True


@handler
def split(state: State, call: Call, message: Split) -> bool:
    for space in message.spaces:
        state.reach(call, Right.ADMIN, space)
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
