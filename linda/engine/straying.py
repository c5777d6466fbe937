"""In a cluster: whether a request can be read here yet. `placement.py` has the rules."""

from functools import partial
from typing import Any

from linda.engine.calls import Client
from linda.engine.placement import Stray
from linda.engine.state import State
from linda.space.journal import SERVER
from linda.wire import protocol
from linda.wire.names import check_space_name, principal
from linda.wire.rights import Right

_FETCH = 0.05  # seconds; about what it takes a small group to come from another node


def place_of(args: Any) -> str:
    if type(args) is not dict:
        return SERVER
    place = (args.get("at") if args.get("tx") or not args.get("space") else None) or args.get("space")
    return SERVER if place is None else check_space_name(place)


def is_set_aside(state: State, client: Client, place: str, id: int, op: Any, args: Any, weighty: bool) -> bool:
    assert client.link is not None and state.placement is not None
    client.grant.require(Right.READ, place)
    if state.placement.owns(place):
        return _is_put_off(state, client, place, id, args.get("space"))
    if client.link.strays >= state.limits.calls:
        raise state.limits.exceeded("calls", f"this client has {client.link.strays:,} requests open")
    state.placement.lay_aside(place, Stray(client.link, id, op, args, weighty))
    return True


def _is_put_off(state: State, client: Client, place: str, id: int, space: Any) -> bool:
    """A transaction's request cannot even be read until its space is here, with its event classes."""
    assert state.placement is not None
    if not space or space == place or state.placement.owns(check_space_name(space)):
        return False
    client.grant.require(Right.READ, space)
    state.placement.gather(place, {principal(space)})
    state.commons.timers.at(state.commons.now + _FETCH, partial(state.send, client, id, protocol.AGAIN, None))
    return True
