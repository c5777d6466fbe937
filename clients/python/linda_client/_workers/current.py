"""`current_job()`: what a job can know of itself, and tell of its progress."""

from contextvars import ContextVar
from typing import Any, Protocol

from linda.errors import InvalidRequest


class Job(Protocol):
    """One attempt at an active field of an eval, as its function sees it."""

    @property
    def id(self) -> str:
        """The eval's id."""

    @property
    def attempt(self) -> int:
        """Which attempt this is, from 1. Those that a death ended count too."""

    @property
    def space(self) -> Any:
        """The eval's space: that of the asyncio client in an `async def`, and otherwise that of the sync one."""

    def report(self, value: Any) -> None:
        """Make a value the eval's `progress`. This never waits."""


running: ContextVar[Job | None] = ContextVar("linda_job", default=None)
in_this_process: list[dict[int, Any]] = []
"""In an evaluator's process: its running jobs, for a job's own threads, which do not inherit its context."""


def current_job() -> Job:
    """The job that is calling. Raises `InvalidRequest` outside a job."""
    job = running.get()
    if job is None and len(candidates := [each for jobs in in_this_process for each in list(jobs.values())]) == 1:
        job = candidates[0]
    if job is None:
        raise InvalidRequest("current_job() is for the function of an eval, while an evaluator runs it")
    return job
