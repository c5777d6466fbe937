"""The requests that a relay serves in its own way, and its refusal of those that only the root can serve.

A subscription is made at once, so that the requests behind it find it. It hears nothing, and its request is not
answered, until the root has it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

from linda.engine.ops import subscribe as ordinary
from linda.engine.ops.table import HANDLERS
from linda.engine.state.model import Call, Wait
from linda.engine.state.state import State
from linda.engine.state.subscribers import Member
from linda.errors import InvalidRequest, Unavailable
from linda.events.terms import require_one_source
from linda.match.join.parts import parse_parts
from linda.relay.links import Errand, Link, Relay, is_given
from linda.wire.messages.subscribe import Listen, Subscribe, Unsubscribe, Update
from linda.wire.rights import Right

_UNCHANGED = ("hello", "ping", "bye", "cancel", "consumed")  # these keep the ordinary handlers
_NOT_RELAYED = {"durable": "durable", "group": "group", "queue": "queue", "existing": "existing", "names": "name"}
"""By argument of `subscribe`: the option's name in the clients."""
_PATIENCE = 30.0  # seconds for which a new subscription waits for an upstream that is away
_CATCHING_UP = 2.0  # the most seconds for which a `listen` with a timeout of 0 waits for the root's answer


def handlers_for(relay: Relay) -> dict[str, Callable[[State, Call, Any], Any]]:
    """The relay's table of handlers."""
    refused = {op: partial(_refuse_request, relay) for op in HANDLERS if op not in _UNCHANGED}
    own = {handler.__name__: partial(handler, relay) for handler in (subscribe, update, listen, unsubscribe)}
    return HANDLERS | refused | own


def refusal(what: str, upstream: str) -> InvalidRequest:
    """The error for something that a relay does not do."""
    return InvalidRequest(f"this is a relay, which only hands on events; for {what}, use its upstream, {upstream}")


def subscribe(relay: Relay, state: State, call: Call, message: Subscribe) -> list[str] | Wait:
    member = state.subscribers.member(call.session, message.id) or _admit(relay, state, call, message)
    link = _link_of(member)
    if link.opening.refusal is not None:
        state.subscribers.leave(member)
        raise link.opening.refusal
    return link.forms if link.opening.is_done else Wait(topics=[link.opening, member.feed])


def update(relay: Relay, state: State, call: Call, message: Update) -> bool | Wait:
    if (member := state.subscribers.member(call.session, message.id)) is None:
        return False
    if call not in (link := _link_of(member)).errands:
        ordinary.require_parameters(message, link.parameters)
        link.ask(call, Errand(call.args["params"], message.version))
    return _await(member, call) or True


def listen(relay: Relay, state: State, call: Call, message: Listen) -> bool | Wait | None:
    """Listen. A timeout of 0 asks whether anything has happened yet, so that first catches up with the root."""
    member = state.subscribers.member(call.session, message.id)
    if member is None or message.timeout != 0:
        return ordinary.listen(state, call, message)
    if call not in (link := _link_of(member)).errands:
        if not relay.upstream.connection.ready:
            return ordinary.listen(state, call, message)
        link.ask(call, errand := Errand())
        state.clock.after(_CATCHING_UP, partial(_stop_waiting, state, errand))
    if wait := _await(member, call):
        return wait
    return None if isinstance(ordinary.listen(state, call, message), Wait) else True


def unsubscribe(relay: Relay, state: State, call: Call, message: Unsubscribe) -> bool:
    if message.durable is not None:
        raise refusal("a durable subscription or a group", relay.upstream.url)
    return ordinary.unsubscribe(state, call, message)


def _refuse_request(relay: Relay, state: State, call: Call, message: object) -> NoReturn:
    raise refusal(call.op, relay.upstream.url)


def _admit(relay: Relay, state: State, call: Call, terms: Subscribe) -> Member:
    """Check a new subscription, make it here, and begin to ask upstream for its events."""
    if call.wait is not None:
        raise Unavailable("the subscription was ended before the relay's upstream had it")
    for argument, option in _NOT_RELAYED.items():
        if is_given(terms, argument):
            raise refusal(f"a subscription with {option}=", relay.upstream.url)
    if not terms.resume:
        relay.upstream.require_admitted()
    ordinary.require_room(state, call.session, terms)
    require_one_source(terms)
    parts = parse_parts(terms.pattern.text, terms.pattern.params, state.limits) if terms.pattern else ()
    spaces = [part.space or terms.space for part in parts] or [terms.space]
    for space in spaces:
        state.reach(call, Right.READ, space)
    if not terms.resume:
        state.memory.require(state.router.cost_of(terms, {}))
    link = Link(relay, terms, call.args, spaces)
    link.begin(state.subscribers.join(call.session, terms, call.args, link, is_new=True))
    if not terms.resume:  # a renewal waits for as long as it takes, as it does for a root
        silence = Unavailable(f"the relay's upstream, {relay.upstream.url}, has not answered for {_PATIENCE:g} s")
        state.clock.after(_PATIENCE, partial(_stop_waiting, state, link.opening, silence))
    return link.member


def _stop_waiting(state: State, errand: Errand, refusal: Unavailable | None = None) -> None:
    if not errand.is_done:
        errand.is_done, errand.refusal = True, refusal
        state.waiters.announce(errand)


def _await(member: Member, call: Call) -> Wait | None:
    """Wait for a request's errand, or else see how it went."""
    if not (errand := _link_of(member).errands[call]).is_done:
        return Wait(topics=[errand, member.feed], is_timed=False)
    if errand.refusal is not None:
        raise errand.refusal
    return None


def _link_of(member: Member) -> Link:
    return cast(Link, member.subscription.interest)
