"""The requests that open a connection, keep it alive and end a session."""

from typing import Any

from linda import __version__
from linda.engine.sessions import lifecycle
from linda.engine.state.model import Call, Connection
from linda.engine.state.state import State
from linda.errors import InvalidRequest
from linda.wire import protocol
from linda.wire.message import Message
from linda.wire.messages.connection import Bye, Hello, Ping


def greet(state: State, connection: Connection, hello: Message) -> dict[str, Any]:
    """Answer the first request on a connection."""
    if not isinstance(hello, Hello):
        raise InvalidRequest("the first request on a connection must be hello")
    if hello.protocol != protocol.VERSION:
        raise InvalidRequest(f"this server speaks protocol {protocol.VERSION}, not {hello.protocol}; upgrade the older")
    known = connection.grant.prefix + hello.client in state.sessions
    session = lifecycle.connect(state, connection, hello)
    if hello.unsettled is not None:
        state.outcomes.forget(session, sorted(session.outcomes.keys() - hello.unsettled))
    return {
        "version": __version__,
        "revision": protocol.REVISION,
        "limits": state.limits._asdict(),
        "known": known,
        "outcomes": list(session.outcomes),
        "stream": state.subscribers.welcome(session, hello.position),
        "cluster": state.placement.roster or None,
    }


def hello(state: State, call: Call, message: Hello) -> None:
    raise InvalidRequest("hello was said already")


def ping(state: State, call: Call, message: Ping) -> bool:
    return True


def bye(state: State, call: Call, message: Bye) -> bool:
    lifecycle.leave(state, call.session)
    return True
