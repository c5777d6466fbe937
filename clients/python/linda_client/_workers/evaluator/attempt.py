"""One attempt at a job: its claim, its reports of progress, and its outcome."""

import os
import threading
from time import monotonic, time
from typing import TYPE_CHECKING, Any

from linda.errors import LimitExceeded, LindaError
from linda.limits import KIB, UNLIMITED
from linda.wire import cbor
from linda_client._failures import cause_of, message_of, type_name
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.arguments import plain
from linda_client._protocol.session import Call
from linda_client._warnings import CLIENT_FOLDER
from linda_client._workers.evaluator.clients import JobClients
from linda_client._workers.jobs import qualified_name
from linda_client._workers.orders import knows_job_options

if TYPE_CHECKING:
    import asyncio

Outcome = dict[str, Any]
"""The arguments of `finish`: a value, or an error."""

_MOST_PROGRESS = 64 * KIB
_BURST = 3  # reports that go at once between two ticks; of the others only the latest goes, at the tick


class Attempt:
    """A claimed job. Its function sees it through `current_job()`."""

    task: "asyncio.Task[Any] | None" = None  # of an async one
    thread = 0  # of a sync one
    batch: Any = None  # if it is an executor's: what makes its outcome
    stopped = False
    line = 0  # on the status page
    _over = False
    _unsent: tuple[Any] | None = None
    _sent: Call | None = None
    _burst = _BURST
    _sending = threading.Lock()  # one for all jobs, most of which never report

    def __init__(self, claim: Call, row: list[Any], connection: BlockingConnection, clients: JobClients) -> None:
        self.claim, self.connection, self._clients = claim, connection, clients
        self.space_name, self.module, self.id, _, self.payload, *rest = cbor.unpack_fields(row[1], UNLIMITED)
        self.options: dict[str, Any] = rest[0] if rest else {}
        self.number: int = row[4]["attempts"] + 1 if row[4] else 1
        self.began, self.started = monotonic(), time()

    @property
    def space(self) -> Any:
        """The eval's space."""
        return self._clients.space(self.space_name)

    def report(self, value: Any) -> None:
        """Make a value the eval's `progress`. It goes at once if it can, since the job may next hold the GIL."""
        packed = plain("a report of progress", value, self.connection.session.limits)
        if (size := len(cbor.dumps([packed]))) > _MOST_PROGRESS:
            raise LimitExceeded(f"a report of progress has {size:,} bytes, but the limit is {_MOST_PROGRESS:,}")
        if not knows_job_options(self.connection):
            self.connection.warner.warn("this server is too old to take a job's reports of progress: upgrade it")
        elif not (self._over or self.connection.closed):  # as it is in a fork
            self._unsent = (packed,)
            if self._burst > 0:
                self._burst -= 1
                self._send_report()

    def tick(self) -> None:
        """Send the latest report, unless the server has yet to answer the last."""
        if self._sent is None or self._sent.done:
            self._burst = _BURST
            self._send_report()

    def end(self) -> None:
        """Send the last report, ahead of the outcome."""
        self._over = True
        if self._unsent is not None or self._sent is not None:
            self._send_report(wait=True)

    def success(self, value: Any) -> Outcome:
        """The outcome of a function that has returned. Raises if the value cannot be stored."""
        if self.batch is not None:
            value = self.batch.success(value)
        return {"value": plain("the function's result", value, self.connection.session.limits)}

    def failure(self, error: BaseException) -> Outcome:
        """The outcome of a function that has raised."""
        outcome: Outcome = {"error": cause_of(_without_our_frames(error))}
        if knows_job_options(self.connection):
            retry_on = self.options.get("retry_on")
            fatal = retry_on is not None and not any(qualified_name(kind) in retry_on for kind in type(error).__mro__)
            outcome |= {"type": type_name(type(error))[-256:], "message": message_of(error), "fatal": fatal}
            if self.batch is not None and (reply := self.batch.failure(error, outcome)):
                return {"value": plain("the function's failure", reply, self.connection.session.limits)}
        return outcome

    def _send_report(self, wait: bool = False) -> None:
        if self._sending.acquire(wait):
            try:
                unsent, self._unsent = self._unsent, None
                if unsent is not None:
                    args = self.claim.beside({"tx": self.claim.id, "value": unsent[0]})
                    self._sent = self.connection.post("progress", args)
                    self.connection.flush()
            except LindaError:
                self._burst = _BURST
            finally:
                self._sending.release()


def stop_outcome(limit: float | None) -> Outcome:
    """The outcome of a job that was stopped. If its eval was cancelled, the server ignores it."""
    message = f"the job ran for longer than its time limit of {limit:g} s" if limit else "the job was stopped"
    return {"error": f"TimeoutError: {message}", "type": "TimeoutError", "message": message}


def _without_our_frames(error: BaseException) -> BaseException:
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code.co_filename.startswith(CLIENT_FOLDER + os.sep):
        trace = trace.tb_next
    return error.with_traceback(trace)
