"""One evaluator's process: claim a job, run it, report it, and again.

The request for the next job travels with the report of the last, so a job costs one round trip. It is never made while
a function runs, nor after the order to finish, nor with a failure, which may end the next job's eval. If the report is
refused, the request is withdrawn, and whatever it claimed goes back at no cost of an attempt.
"""

import importlib
import inspect
import logging
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, TextIO

from linda.errors import LeaseLost, LimitExceeded, LindaError, StoreError, Unauthorized
from linda.limits import UNLIMITED
from linda.match.values.canonical import SCALARS
from linda.match.values.native import rebuild_objects
from linda.wire import cbor
from linda_client._failures import cause_of
from linda_client._io.connection import Steps
from linda_client._io.settings import Settings
from linda_client._io.sync_connection import BlockingConnection
from linda_client._protocol.arguments import Sealed, plain
from linda_client._protocol.session import Call
from linda_client._warnings import CLIENT_FOLDER
from linda_client._workers import jobs
from linda_client._workers.jobs import PICKLE
from linda_client._workers.pool import FINISH, LOG_FORMAT, UNAUTHORIZED, Orders

log = logging.getLogger("linda_client.evaluator")

_PAUSE = 1.0


def main(given: list[Any], parent: TextIO) -> None:
    orders = Orders(Settings(*given[0])._replace(reconnect=None), *given[1:])
    jobs.inherited_owner = orders.owner
    if orders.verbose:
        logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
    if orders.owner is None:
        _leave_sigterm_to_the_worker()
    Evaluator(orders, parent).serve()


def _leave_sigterm_to_the_worker() -> None:
    """A service manager signals every process at once. Processes that a job starts must not inherit this deafness."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


class Evaluator:
    def __init__(self, orders: Orders, parent: TextIO) -> None:
        self._orders = orders
        self._spaces = list(orders.spaces)
        self._connection = BlockingConnection(orders.settings, at_once=False)
        self._wanted = self._terms()
        self._next: Call | None = None
        self._leads: list[str] = []  # in a cluster: the spaces to ask at in turn, before scouting the nodes again
        self._working = threading.Lock()
        self._leaving = threading.Lock()
        self._finishing = False
        threading.Thread(target=self._follow_orders, args=[parent], name="linda-orders", daemon=True).start()

    def serve(self) -> None:
        while not self._finishing:
            try:
                claim, self._next = self._next or self._ask_for_work(), None
                found = self._connection.answer(claim)
                if type(found) is list:
                    with self._working:
                        self._run(claim, *cbor.unpack_fields(found[1][0][1], UNLIMITED))
                elif claim.place in self._leads:
                    self._leads.remove(claim.place)
                elif found is not None:
                    self._leads = list(dict.fromkeys([found, *self._spaces]))
            except LindaError as error:
                if isinstance(error, Unauthorized):
                    self._leave(UNAUTHORIZED)  # the pool says why, once for all its processes
                if not self._finishing:
                    log.warning("%s", error)
                    sleep(0 if isinstance(error, LeaseLost) else _PAUSE)
        self._leave()

    def _follow_orders(self, parent: TextIO) -> None:
        """Leaving says goodbye to the server, which gives back an unfinished job at no cost of an attempt."""
        while parent.readline() == FINISH:
            self._finishing = True
            if self._working.acquire(blocking=False):
                break
        self._finishing = True
        self._leave()

    def _leave(self, status: int = 0) -> None:
        self._leaving.acquire()  # for good: a second thread must not end the process in the middle of the goodbye
        try:
            self._connection.close()
            for stream in (sys.stdout, sys.stderr):
                stream.flush()
        finally:
            os._exit(status)

    def _terms(self) -> Sealed:
        orders = self._orders
        lease = 60 if orders.settings.transport == "http" else None
        terms = {"owner": orders.owner, "spaces": list(self._spaces), "modules": orders.modules, "lease": lease}
        return Sealed("work", terms)

    def _ask_for_work(self) -> Call:
        return self._connection.ask(
            Call("work", self._wanted | {"at": self._leads[0], "timeout": 0} if self._leads else self._wanted)
        )

    def _run(self, claim: Call, space: str, module: str, id: str, position: int, payload: Any) -> None:
        if space in self._spaces[:-1]:  # the space just served goes last, so that a long queue starves no other
            self._spaces.remove(space)
            self._spaces.append(space)
            self._wanted = self._terms()
        if claim.place:
            self._leads = self._spaces[:] or [space]
        tx, started = claim.beside({"tx": claim.id}), monotonic()
        try:
            value = self._compute(module, payload)
            outcome = {"value": plain("the function's result", value, self._connection.session.limits)}
        except BaseException as error:
            outcome = {"error": cause_of(_without_our_frames(error))}
        try:
            self._report(tx, outcome)
        except LimitExceeded as error:
            outcome = {"error": f"the function's result is too large: {error}"}
            self._report(tx, outcome)
        if log.isEnabledFor(logging.INFO):
            name = f"{module}:{payload[0]}" if module != PICKLE and type(payload) is list and payload else "a pickle"
            result = f"failed: {outcome['error'].splitlines()[-1]!r:.200}" if "error" in outcome else "done"
            log.info("%s %.40r %.100r %.3f s %s", space, id, name, monotonic() - started, result)

    def _report(self, tx: dict[str, Any], outcome: dict[str, Any]) -> None:
        """An outcome that the store cannot take is kept until it can, or until the order to finish."""
        self._next = None if self._finishing or "error" in outcome else self._ask_for_work()
        while True:
            try:
                self._connection.run(_finish(tx, outcome))
                return
            except LindaError as error:
                if self._next is not None:
                    self._connection.withdraw(self._next)
                    self._next = None
                if self._finishing or not isinstance(error, StoreError):
                    raise
                log.warning("%s", error)
                sleep(_PAUSE)

    def _compute(self, module: str, payload: Any) -> Any:
        if module == PICKLE:
            function, args, kwargs = pickle.loads(payload)
        else:
            name, args, kwargs = payload
            function = _find(module, name, trusted=self._orders.owner is not None)
            if kwargs or not SCALARS.issuperset(map(type, args)):
                classes = {name: item for name, item in vars(sys.modules[module]).items() if isinstance(item, type)}
                args, kwargs = rebuild_objects(args, classes), rebuild_objects(kwargs, classes)
        value = function(*args, **kwargs)
        if inspect.iscoroutine(value):
            import asyncio

            return asyncio.run(value)
        return value


def _finish(tx: dict[str, Any], outcome: dict[str, Any]) -> Steps[None]:
    yield "finish", tx | outcome


def _find(module: str, name: str, trusted: bool) -> Callable[..., Any]:
    """Allowing a module allows what it defines, and nothing that can merely be reached from it."""
    found: Any = importlib.import_module(module)
    for part in name.split("."):
        within_reach = isinstance(found, type) or found is sys.modules[module]
        found = getattr(found, part)
        if not (trusted or (within_reach and not part.startswith("__") and getattr(found, "__module__", 0) == module)):
            raise PermissionError(f"{module}:{name} is not allowed: it is not defined in {module}")
    function: Callable[..., Any] = found
    return function


def _without_our_frames(error: BaseException) -> BaseException:
    trace = error.__traceback__
    while trace is not None and trace.tb_frame.f_code.co_filename.startswith(CLIENT_FOLDER):
        trace = trace.tb_next
    return error.with_traceback(trace)
