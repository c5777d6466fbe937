"""What a pool tells its evaluators: their orders at the start, and then a line at a time."""

from contextlib import closing
from typing import Any, NamedTuple

from linda.wire import protocol
from linda_client._io.connection import Connection, one_request
from linda_client._io.settings import Settings
from linda_client._io.sync_connection import BlockingConnection

GO = "go"  # take jobs
FINISH = "finish"  # end after the present jobs
QUIT = "quit"  # give the present jobs back, and end; the end of the pipe says the same
CANCEL = "cancel"  # with the id of a claim: stop that async job

LOG_FORMAT = "%(asctime)s %(process)d %(message)s"

MARK = "LINDA_EVALUATOR"
"""The environment variable that tells one evaluator's programs from another's."""

TO_END = 2.0
"""Seconds that an evaluator, or an async job, gets to end by itself before its process is killed."""


class Orders(NamedTuple):
    """What an evaluator runs: all the evals of an `owner`, or the functions of some `modules` in some `spaces`."""

    settings: Settings
    owner: str | None = None
    spaces: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    verbose: bool = False
    max_jobs: int | None = None
    concurrency: int = 1
    setup: Any = None
    around: Any = None
    client: str = ""  # its id at the server, by which the pool can end its claims

    @property
    def wanted(self) -> dict[str, Any]:
        """The arguments of `work` that say which jobs these are."""
        return {"owner": self.owner, "spaces": list(self.spaces), "modules": list(self.modules)}


def knows_job_options(connection: Connection) -> bool:
    """Whether the server has answered, and it or each of its nodes is new enough for the options of evals."""
    revisions = [session.revision for session in connection.router.sessions if session.was_welcomed]
    return min(revisions, default=0) >= protocol.JOB_OPTIONS


def check_token(settings: Settings, spaces: tuple[str, ...]) -> None:
    """Raise unless a server answers, and lets this token run the jobs of these spaces."""
    with closing(BlockingConnection(settings, at_once=True)) as connection:
        # Asking for the jobs of no module needs the same rights, and claims nothing.
        connection.run(one_request("work", {"spaces": list(spaces), "modules": [], "timeout": 0}))
