"""One evaluator: claim a job, run it, report it, and again.

The request for the next job travels with the report of the last, so a job costs one round trip. It is never made while
a function runs, nor after the order to finish, nor with a failure, which may end the next job's eval. If the report is
refused, the request is withdrawn, and whatever it claimed goes back at no cost of an attempt.

With a `concurrency` above 1, async jobs report by themselves, and the evaluator asks for another while it has room.
"""

import inspect
import os
import sys
import threading
from _thread import start_new_thread
from collections.abc import Callable
from contextlib import suppress
from math import inf
from time import localtime, monotonic, sleep, strftime, time

from linda.errors import InvalidRequest, LeaseLost, LimitExceeded, LindaError, StoreError, Unauthorized
from linda.wire import causes, protocol
from linda_client._io.connection import TICK, one_request
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.arguments import Sealed
from linda_client._protocol.session import Call, ClientSession
from linda_client._warnings import log
from linda_client._workers.evaluator.attempt import Attempt, Outcome
from linda_client._workers.evaluator.runner import Runner
from linda_client._workers.jobs import PICKLE, Loaded
from linda_client._workers.orders import CANCEL, FINISH, GO, Orders, knows_job_options
from linda_client._workers.status import HELD, Phase, Status

_PAUSE = 1.0
_OLD_SERVER_WAIT = 5.0  # seconds, after which it asks again, in case the server has been upgraded


def start_unlisted(target: Callable[[], object], name: str = "") -> None:
    """Start a thread that `threading` does not list, and that stays a real one whatever a job patches.

    gevent's `patch_all()` breaks the import that calls it, if it finds that the program has other threads.
    """
    start_new_thread(target, ())


class _Connection(BlockingConnection):
    start_thread = staticmethod(start_unlisted)


class Evaluator:
    """Serves on one thread. Its pool's orders come on another."""

    def __init__(self, orders: Orders, status: Status, own_process: bool) -> None:
        self._orders, self._status = orders, status
        settings = orders.settings._replace(reconnect=None)
        session = ClientSession(orders.client, settings.client_name, None, settings.grace, monotonic())
        self.connection = _Connection(settings, at_once=False, session=session)
        self.runner = Runner(orders, status, own_process)
        self.abandoned = False  # its running jobs are to be given back, whatever they go on to do
        self._spaces = list(orders.spaces)
        self._wanted: Sealed | None = None
        self._greeted = 0  # the connection on which it last saw that the server is a new one
        self._next: Call | None = None
        self._leads: list[str] = []  # in a cluster: the spaces to ask at in turn, before scouting the nodes again
        self._left = orders.max_jobs or inf
        self._go = threading.Event()
        self._lock = threading.Lock()  # for the next two
        self._finishing = False
        self._claims = 0
        self._closing = threading.Lock()

    def prepare(self) -> bool:
        """Get ready for jobs, or say on the status page why that cannot be."""
        try:
            self.runner.prepare()
        except InvalidRequest as error:
            self._status.note, self._status.phase = str(error), Phase.FAILED
            self.hang_up()
            return False
        return True

    def serve(self) -> None:
        """Run jobs until it is told to end, or has run its `max_jobs`."""
        self._status.phase = Phase.READY
        start_unlisted(self._tick)
        self._go.wait()
        try:
            while self._left and not self._finishing:
                try:
                    self._serve_one()
                except LindaError as error:
                    self._survive(error)
            if self.runner.loop is not None and not self.abandoned:
                self.runner.loop.wait_for_fewer(than=1)
        finally:
            if not self.abandoned:
                self.hang_up()
        if self._status.phase == Phase.READY:
            self._status.phase = Phase.LEAVING
        self.runner.close()

    def obey(self, order: str) -> None:
        """Follow an order of the pool, other than to quit."""
        word, _, tx = order.partition(" ")
        if word == CANCEL:
            self.runner.cancel(int(tx))
        elif word == FINISH:
            self._finish()
        if word in (GO, FINISH):
            self._go.set()

    def abandon(self) -> list[Attempt]:
        """Take nothing more, and return the running jobs, which `hang_up` gives back. Without any, it ends as usual."""
        with self._lock:
            self._finishing = True
            running = list(self.runner.running.values())
            self.abandoned = bool(running)
        self._go.set()
        return running

    def hang_up(self) -> None:
        """Say goodbye to the server, which gives back an unfinished job at no cost of an attempt."""
        with self._closing:  # a second thread must not end the process in the middle of the goodbye
            self.connection.close()

    def _finish(self) -> None:
        with self._lock:
            self._finishing = True
            idle, asked = not self._claims, self._next
        if idle:
            self.hang_up()
        elif asked is not None and self._orders.concurrency > 1 and not asked.done:
            self.connection.withdraw(asked)

    def _survive(self, error: LindaError) -> None:
        """Log a failed request, and pause before the next. Only a refused token ends the evaluator."""
        if isinstance(error, Unauthorized):  # the pool says why, once for all its processes
            self._status.note, self._status.phase = str(error), Phase.REFUSED
            self._finishing = True
        elif not self._finishing:
            log.warning("%s", error)
            self._wanted = None  # an older server may have taken the place of a new one
            sleep(0 if isinstance(error, LeaseLost) else _PAUSE)

    def _tick(self) -> None:
        while not self.connection.closed:
            sleep(TICK)
            self.runner.tick()

    def _serve_one(self) -> None:
        runner, answer = self.runner, self.connection.answer
        if runner.loop is not None:
            runner.loop.wait_for_fewer(than=self._orders.concurrency)
        if not self.connection.session.was_welcomed:
            runner.beside_loop(self.connection.run, one_request("ping", {}))
        claim = self._next = self._next or self._ask_for_work()
        if self._finishing:
            return self.connection.withdraw(claim)
        try:
            found = answer(claim) if claim.done else runner.beside_loop(answer, claim)
        finally:
            self._next = None
        if type(found) is list:
            self._take(Attempt(claim, found[1][0], self.connection, runner.clients))
        elif claim.place in self._leads:
            self._leads.remove(claim.place)
        elif found is not None:
            self._leads = list(dict.fromkeys([found, *self._spaces]))
        return None

    def _ask_for_work(self) -> Call:
        if self._wanted is None or self._greeted != self.connection.session.connection:
            self._wanted = self._terms()
        args = self._wanted | {"at": self._leads[0], "timeout": 0} if self._leads else self._wanted
        claim = self.connection.ask(Call("work", args))
        if (last := self._orders.concurrency) > 1:
            self._status.write(last, HELD, claim.id, 0, 0, bool(claim.place), claim.place, "")
        return claim

    def _terms(self) -> Sealed:
        lease = 60 if self._orders.settings.transport == "http" else None
        terms = self._orders.wanted | {"spaces": list(self._spaces), "lease": lease}
        if not knows_job_options(self.connection):
            self._greeted = 0
            return Sealed("work", terms | {"timeout": _OLD_SERVER_WAIT})
        self._greeted = self.connection.session.connection
        return Sealed("work", terms | {"revision": protocol.TYPED_JOBS})

    def _take(self, job: Attempt) -> None:
        runner, space = self.runner, job.space_name
        with self._lock:
            if not (too_late := self._finishing):
                self._claims += 1
                runner.begin(job)
        if too_late:  # the goodbye would give it back too, but other jobs may put that off
            self.connection.run(one_request("abort", job.claim.beside({"tx": job.claim.id})))
            return
        self._left -= 1
        if space in self._spaces[:-1]:  # the space just served goes last, so that a long queue starves no other
            self._spaces.remove(space)
            self._spaces.append(space)
            self._wanted = None
        if job.claim.place:
            self._leads = self._spaces[:] or [space]
        try:
            loaded, failure = runner.load(job), None
        except BaseException as error:
            failure = job.failure(error)
        crowded = runner.loop is not None and bool(runner.loop.tasks)
        if failure is None and inspect.iscoroutinefunction(loaded[0]):
            loop = runner.need_loop()
            if self._orders.concurrency > 1:
                loop.start(self._run_beside_others(job, loaded))
            else:
                self._conclude(job, loop.complete(runner.run_async(job, loaded)), ask=True)
        elif crowded:
            runner.beside_loop(lambda: self._conclude(job, failure or runner.run(job, loaded), ask=False))
        else:
            self._conclude(job, failure or runner.run(job, loaded), ask=True)

    async def _run_beside_others(self, job: Attempt, loaded: Loaded) -> None:
        outcome = await self.runner.run_async(job, loaded)
        await self.runner.need_loop().aside(self._conclude, job, outcome, False)

    def _conclude(self, job: Attempt, outcome: Outcome, ask: bool) -> None:
        """Report how a job has ended. With `ask`, the request for the next may go along."""
        if self.connection.closed and os.getpid() != self.runner.pid:
            sys.exit()  # a fork that the job made has returned from it
        with self._lock:
            if self.abandoned:
                return
            self.runner.end(job)
        try:
            try:
                self._report(job, outcome, ask)
            except LimitExceeded as error:
                outcome = job.failure(LimitExceeded(f"the function's result is too large: {error}"))
                self._report(job, outcome, ask)
            if self._orders.verbose:
                _log(job, outcome)
        except LindaError as error:
            self._survive(error)
        finally:
            with self._lock:
                self._claims -= 1
                self.runner.release(job)

    def _report(self, job: Attempt, outcome: Outcome, ask: bool) -> None:
        """An outcome that the store cannot take is kept until it can, or until the order to finish."""
        asked = None
        if ask and self._left and not (self._finishing or "error" in outcome):
            asked = self._next = self._ask_for_work()
        while True:
            try:
                self.connection.run(one_request("finish", job.claim.beside({"tx": job.claim.id, **outcome})))
                return
            except LindaError as error:
                if asked is not None:
                    self.connection.withdraw(asked)
                    asked = self._next = None
                if self._finishing or not isinstance(error, StoreError):
                    raise
                log.warning("%s", error)
                sleep(_PAUSE)


def _log(job: Attempt, outcome: Outcome) -> None:
    """Write a job's line of the worker's log. This goes past `logging`, which is the job's to configure."""
    payload, now = job.payload, time()
    name = f"{job.module}:{payload[0]}" if job.module != PICKLE and type(payload) is list and payload else "a pickle"
    if type(payload) is dict:  # an executor's batch
        name = str(payload.get("name"))
    result = f"failed: {causes.headline(outcome['error'])!r:.200}" if "error" in outcome else "done"
    start = f"{strftime('%Y-%m-%d %H:%M:%S', localtime(now))},{int(now % 1 * 1000):03} {os.getpid()} {job.space_name}"
    with suppress(OSError, ValueError):
        if sys.__stderr__ is not None:
            sys.__stderr__.write(f"{start} {job.id!r:.40} {name!r:.100} {monotonic() - job.began:.3f} s {result}\n")
