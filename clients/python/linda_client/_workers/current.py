"""`current_job()`: what a job can know of itself, and tell of its progress."""

from contextvars import ContextVar
from typing import Any

from linda.errors import InvalidRequest


class Job:
    """One attempt at an active field of an eval, as its function sees it.

    It wraps the evaluator's `Attempt`, whose other members are not for users.
    """

    def __init__(self, attempt: Any) -> None:
        self._attempt = attempt

    def __repr__(self) -> str:
        return f"<attempt {self.attempt} of the eval {self.id} in {self._attempt.space_name!r}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Job) and other._attempt is self._attempt

    def __hash__(self) -> int:
        return hash(self._attempt)

    @property
    def id(self) -> str:
        """The eval's id."""
        return str(self._attempt.id)

    @property
    def attempt(self) -> int:
        """Which attempt this is, from 1. Those that a death ended count too."""
        return int(self._attempt.number)

    @property
    def space(self) -> Any:
        """The eval's space: that of the asyncio client in an `async def`, and otherwise that of the sync one."""
        return self._attempt.space

    def report(self, value: Any) -> None:
        """Make a value the eval's `progress`. This never waits."""
        self._attempt.report(value)


running: ContextVar[Any] = ContextVar("linda_job", default=None)
"""The `Attempt` that this thread or task is running."""
in_this_process: list[dict[int, Any]] = []
"""In an evaluator's process: its running jobs, for a job's own threads, which do not inherit its context."""


def current_job() -> Job:
    """The job that is calling. Raises `InvalidRequest` outside a job."""
    job = running.get()
    if job is None and len(candidates := [each for jobs in in_this_process for each in list(jobs.values())]) == 1:
        job = candidates[0]
    if job is None:
        raise InvalidRequest("current_job() is for the function of an eval, while an evaluator runs it")
    return Job(job)
