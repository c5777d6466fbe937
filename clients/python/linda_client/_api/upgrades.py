"""Telling a user that the server is too old for what was asked.

A server refuses an operation or an argument that it does not know, and changes nothing. So a request is simply made,
and a client need not have connected to know whether it may.
"""

from typing import Any

from linda.errors import InvalidRequest
from linda.wire import protocol
from linda_client._io.connection import Connection, Request, Steps
from linda_client._protocol.session import Call


def predates(connection: Connection, revision: int) -> bool:
    """Whether its server has answered, and is from before a revision of the protocol."""
    revisions = [session.revision for session in connection.router.sessions if session.was_welcomed]
    return max(revisions, default=revision) < revision


def explained(
    connection: Connection, what: str, refusal: InvalidRequest, since: int = protocol.JOB_OPTIONS
) -> InvalidRequest:
    """The error to raise for the refusal of `what`, which a server knows only `since` some revision."""
    if predates(connection, since):
        return InvalidRequest(f"the server at {connection.settings.url} is too old for {what}: upgrade it")
    return refusal


def ask_for(
    connection: Connection, what: str, request: Request | Call, since: int = protocol.JOB_OPTIONS
) -> Steps[Any]:
    """Make a request that an old server does not know."""
    try:
        return (yield request)
    except InvalidRequest as refusal:
        raise explained(connection, what, refusal, since) from None
