"""The requests that list, merge and split causal groups."""

from collections.abc import Iterator
from itertools import chain

from linda.engine.state.model import Call, Found
from linda.engine.state.state import State
from linda.errors import InvalidRequest
from linda.wire.messages.evals import Eval
from linda.wire.messages.groups import ListGroups, Merge, Split
from linda.wire.names import principal
from linda.wire.rights import Right


def list_groups(state: State, call: Call, message: ListGroups) -> list[list[str]]:
    state.departures.sweep()
    _, spaces, names = state.placement.directory(call, state.groups.names)
    groups: dict[str, list[str]] = {}
    for space in call.session.grant.readable(
        sorted({*map(principal, chain(state.spaces.in_use(), spaces)), *names} - {""})
    ):
        groups.setdefault(names.get(space, space), []).append(space)
    return sorted(groups.values())


def merge(state: State, call: Call, message: Merge) -> bool:
    if (total := len(state.groups) + sum(map(len, message.groups))) > 2 * state.limits.spaces:
        raise state.limits.exceeded("spaces", f"groups would name {total:,} spaces")
    for space in chain.from_iterable(message.groups):
        call.session.grant.require(Right.READ, space)  # as a pattern would, which merges groups too
    state.placement.require(chain.from_iterable(message.groups))
    for space in chain.from_iterable(message.groups):
        state.steps.claim(space)
    for spaces in message.groups:
        state.groups.merge(spaces)
    return True


def split(state: State, call: Call, message: Split) -> bool:
    for space in message.spaces:
        call.session.grant.require(Right.ADMIN, space)
    state.placement.require(message.spaces)
    for space in message.spaces:
        state.steps.claim(space)
    _refuse_if_tied(state, set(map(principal, message.spaces)))
    state.groups.split(message.spaces)
    return True


def _refuse_if_tied(state: State, leaving: set[str]) -> None:
    """In a cluster the parts of a group may go to different nodes, so nothing may be using both.

    On any server an eval's end goes on to those that await it, under the lock of its own group.
    """
    for what, spaces in chain(_awaiting(state), _ties(state) if state.placement.is_shared else ()):
        if len({name in leaving for name in map(principal, spaces) if name}) > 1:
            raise InvalidRequest(f"{what} uses spaces on both sides of this split; try again when it has ended")


def _awaiting(state: State) -> Iterator[tuple[str, list[str]]]:
    deferred = (
        each.message
        for session in state.sessions.values()
        for tx in session.transactions.values()
        for each in tx.deferred.values()
    )
    ties = {(eval.space, name) for eval in deferred if isinstance(eval, Eval) for name, _ in eval.after}
    ties.update((run.space, each.space) for run in state.evals.values() for each in run.awaits)
    return (("an eval", [*spaces]) for spaces in ties)


def _ties(state: State) -> Iterator[tuple[str, list[str]]]:
    for session in state.sessions.values():
        for tx in session.transactions.values():
            yield f"a transaction of {session.name!r}", [tx.place, *(space.name for space in tx.shares)]
        for result in session.outcomes.values():
            if type(result) is Found:
                yield f"a take by {session.name!r}", [result.space, *result.spaces]
    for space in state.context.observers.watched:
        for subscription in state.router.on(space):
            yield "a subscription", [subscription.terms.space, *(name for name, _ in subscription.interest.sieves)]
