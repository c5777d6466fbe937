"""What the sync and the asyncio connections have in common: all but their ways of waiting."""

import os
from collections.abc import Generator
from time import monotonic
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from linda.errors import LindaError, Unauthorized, Unavailable
from linda_client._callbacks.runners import Callbacks
from linda_client._io.forks import notice_fork
from linda_client._io.reconnect import Reconnection
from linda_client._io.settings import Settings
from linda_client._protocol.router import Actions, Open, Router
from linda_client._protocol.session import Call, ClientSession
from linda_client._warnings import LindaWarning, Warner, log

R = TypeVar("R")
Request: TypeAlias = tuple[str, dict[str, Any]]
Steps: TypeAlias = Generator[Request | Call, Any, R]
"""An operation. It yields a request, or a `Call` made ahead if it needs to know the id, and is sent the result."""

TICK = 0.05
QUICK_CALL = 0.25  # seconds after which a callback's call counts as a wait, though it is not of a kind that waits
GOODBYE_TIMEOUT = 1.0  # seconds to wait for the server to confirm a goodbye, or a cancellation after Ctrl-C


class Connection:
    """The I/O of one session, over one transport after another.

    A client holds its first connection, which runs all its operations, whichever node of a cluster they go to.
    """

    callbacks: Callbacks

    def __init__(self, settings: Settings, first: Self | None, session: ClientSession | None) -> None:
        notice_fork()  # later, this connection would be taken for the parent's
        self.settings = settings
        self.session = session or ClientSession(os.urandom(16).hex(), settings.client_name, *settings[3:5], monotonic())
        self.router: Router = first.router if first else Router(self.session)
        self.by_session: dict[ClientSession, Self] = first.by_session if first else {}
        self.by_session[self.session] = self
        self.reconnection = Reconnection(self.session, settings.addresses)
        self.warner: Warner = first.warner if first else Warner()
        self.closed: bool = first.closed if first else False
        self.unwanted = False  # set by a finalizer, which may take no lock, to have the connection close itself

    def run(self, steps: Steps[Any], name: str = "") -> Any:
        """Carry out an operation. Returns its result, or for asyncio a coroutine that does.

        The caller has called `notice_fork` before choosing this connection.
        """
        raise NotImplementedError

    def exchange(self, calls: list[Call], signal: Call, oldest: Call) -> Any:
        """Submit calls, each with a `wake` of its own, and wait until `signal` ends. Asyncio gets a coroutine.

        `signal` is never sent: a `wake` ends it. `oldest`, of these calls or earlier ones, is the likeliest to do so.
        """
        raise NotImplementedError

    def withdraw(self, *calls: Call) -> None:
        """Abandon calls that were submitted ahead of the wait for them."""
        raise NotImplementedError

    def flush(self) -> None:
        """Send what has been posted, or what the inbox has to say, without delay."""
        raise NotImplementedError

    def flush_in_background(self) -> None:
        """Like `flush`, from any thread, and without ever waiting for the network."""
        raise NotImplementedError

    def close_after_fork(self) -> None:
        """Close a forked child's copy of the sockets, without a word to the server."""
        raise NotImplementedError

    def open_sibling(self, session: ClientSession) -> None:
        """Start a connection of the same kind for the session with another node."""
        raise NotImplementedError

    def post(self, op: str, args: dict[str, Any]) -> Call:
        """Send a request soon, before any later one, and wait for nothing. Safe in a finalizer."""
        return self.send(Call(op, args))

    def send(self, call: Call) -> Call:
        """Like `post`, for a call made ahead."""
        return self.router.post(call, monotonic())

    @property
    def ready(self) -> bool:
        """Whether some server has answered its hello."""
        return any(session.ready for session in self.router.sessions)

    @property
    def all(self) -> list[Self]:
        """The client's connections, one for each node."""
        return [self.by_session[session] for session in self.router.sessions]

    @property
    def is_needed(self) -> bool:
        """Whether its node is still one of the client's."""
        return self.session in self.router.sessions or not self.session.retired

    def require_open(self) -> None:
        """Raise if the client is closed."""
        if self.closed:
            raise Unavailable("this client is closed")

    def perform(self, actions: Actions) -> None:
        """Do what the router asks for."""
        for action in actions:
            if isinstance(action, Open):
                self.by_session[self.router.sessions[0]].open_sibling(action.session)
            else:
                self.flush_in_background()

    def tick(self, now: float) -> bool:
        """Let the router and the session keep time. Returns False if the transport should be dropped."""
        self.perform(self.router.tick(self.session, now))
        alive = self.session.tick(now)
        self.perform(self.router.react(self.session, now))
        return alive

    def fail_all(self, error: LindaError) -> None:
        """End the session's waiting calls with this error."""
        self.session.fail_all(error, monotonic())
        self.perform(self.router.react(self.session, monotonic()))

    def next_target(self) -> Settings:
        """The settings for the next attempt to connect."""
        return self.settings._replace(url=self.reconnection.next_address())

    def explain(self, cause: Exception | None) -> LindaError:
        """The error that says why the first connection came to nothing."""
        if self.session.refusal is not None:
            return self.session.refusal
        return cause if isinstance(cause, LindaError) else self.settings.unreachable(cause or TimeoutError("timed out"))

    def pause_after(self, cause: Exception | None) -> float:
        """How long to wait before connecting again. A refused token fails the waiting calls at once."""
        if isinstance(cause, Unauthorized):
            self.fail_all(cause)
        return self.reconnection.back_off()

    def pass_on_notes(self) -> None:
        """Give the server's notes to the user, as warnings."""
        while self.session.notes:
            try:
                self.warner.warn(self.session.notes.popleft())
            except IndexError:
                return  # another thread was quicker
            except LindaWarning as note:  # warnings are errors here, and this may be nobody's thread
                log.warning("%s", note)


def one_request(op: str, args: dict[str, Any]) -> Steps[Any]:
    """The operation that makes one request, and returns its result."""
    return (yield op, args)


def caught_up(connection: Connection, if_ready: bool = False) -> Steps[None]:
    """Wait until each node has acted on all that was sent to it before."""
    for session in connection.router.sessions:
        if session.ready or not (if_ready or session.retired):
            ping = Call("ping", {})
            ping.via = session
            yield ping


class Transport(Protocol):
    """A way to carry frames to a server and back: a WebSocket, or plain HTTP requests."""

    def has_room(self) -> bool: ...
    def send(self, frame: bytes) -> None: ...
    def close(self) -> None: ...
    def close_after_fork(self) -> None: ...
