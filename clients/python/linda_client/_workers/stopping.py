"""Stopping the jobs that are past their time limit, or whose eval was cancelled with `stop`.

A job's process may be in no state to help, so its pool does this. It freezes the process, and sees that the job is
still the one running. It ends the job's programs, and then its claims: before the kill, or the server could take that
for a death. An async job is first asked to stop, which spares its process and its neighbours.

Nothing is asked of the server about a job that is over within a quarter of a second.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Any

from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.session import Call
from linda_client._warnings import log
from linda_client._workers.children import Child, ProcessChild
from linda_client._workers.evaluator.attempt import stop_outcome
from linda_client._workers.orders import CANCEL, TO_END, knows_job_options
from linda_client._workers.status import ASYNC, HELD, Line

_WATCH_AFTER = 0.25
_WATCH_AGAIN = 0.5  # seconds, if the server has refused, or the eval has ended and a `stop` may yet follow
_TO_ANSWER = 0.3  # seconds that a frozen process is kept while the server does not answer


@dataclass
class _Job:
    line: Line
    seen: float
    watch: Call | None = None
    cancelled: float | None = None  # when it was asked to stop


@dataclass
class _Doomed:
    """A frozen process, whose claims are being ended."""

    deadline: float
    calls: list[Call] = field(default_factory=list)


class Stopper:
    """Follows the running jobs of a pool's evaluators."""

    def __init__(self, connect: Callable[[], BlockingConnection]) -> None:
        self._connect = connect
        self._jobs: dict[tuple[Child, int], _Job] = {}
        self.doomed: dict[Child, _Doomed] = {}

    def look(self, children: list[Child]) -> None:
        """Stop what is due."""
        now, former, self._jobs = monotonic(), self._jobs, {}
        for child in children:
            if child in self.doomed:
                self._kill_when_answered(child, now)
                continue
            for line in child.status.running():
                job = former.get((child, line.tx))
                if job is None or job.line != line:
                    self._jobs[child, line.tx] = _Job(line, now)
                else:
                    self._jobs[child, line.tx] = former.pop((child, line.tx))
                    self._follow(child, job, now)
        for job in former.values():
            if job.watch is not None and not job.watch.done:
                self._connect().withdraw(job.watch)

    def _follow(self, child: Child, job: _Job, now: float) -> None:
        line = job.line
        if not isinstance(child, ProcessChild) or child in self.doomed:
            return
        if job.cancelled is not None:
            if now - job.cancelled >= TO_END:
                self._doom(child, line)
        elif 0 < line.limit <= now - job.seen or (now - job.seen >= _WATCH_AFTER and self._is_cancelled(job, now)):
            if line.kind == ASYNC:
                job.cancelled = now
                child.tell(f"{CANCEL} {line.tx}")
            else:
                self._doom(child, line)

    def _is_cancelled(self, job: _Job, now: float) -> bool:
        connection, watch = self._connect(), job.watch
        if watch is not None and not watch.done:
            return False
        if watch is not None and watch.result and watch.result["stop"]:
            return True
        if (watch is None or now - watch.started >= _WATCH_AGAIN) and knows_job_options(connection):
            job.watch = connection.post("eval_watch", {"space": job.line.space, "id": job.line.id, "ended": True})
            connection.flush()
        return False

    def _doom(self, child: ProcessChild, culprit: Line) -> None:
        from linda_client._workers.programs import freeze, thaw

        freeze(pid := child.status.pids[0])
        if culprit not in (lines := child.status.lines()):
            return thaw(pid)
        child.end_programs()
        doomed = self.doomed[child] = _Doomed(monotonic() + _TO_ANSWER)
        for line in lines:
            job = self._jobs.get((child, line.tx))
            overdue = line.kind != HELD and job is not None and 0 < line.limit <= monotonic() - job.seen
            if line == culprit or overdue:
                cause = f"it is past its time limit of {line.limit:g} s" if overdue else "it was cancelled"
                level = log.info if child.orders.verbose else log.debug
                level("stopping %s %.40r and its process %d: %s", line.space, line.id, child.pid, cause)
            outcome = stop_outcome(line.limit) if line == culprit or overdue else {"innocent": True}
            doomed.calls.append(self._finish(child, line, outcome))
        return None

    def _kill_when_answered(self, child: Child, now: float) -> None:
        doomed = self.doomed[child]
        if doomed.deadline and (now >= doomed.deadline or all(call.done for call in doomed.calls)):
            doomed.deadline = 0
            child.kill()
            for line in child.status.lines():
                if not line.id:  # the claim that it awaited, which may have got a job that was just given back
                    self._finish(child, line, {"innocent": True})

    def _finish(self, child: Child, line: Line, outcome: dict[str, Any]) -> Call:
        connection, place = self._connect(), {"at": line.space} if line.placed else {}
        call = connection.post("finish", {"tx": line.tx, "client": child.orders.client, **place, **outcome})
        connection.flush()
        return call
