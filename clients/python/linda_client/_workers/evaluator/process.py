"""The life of an evaluator's process: its signals, its output and its end, which to a job are those of a script."""

import _thread
import io
import logging
import os
import signal
import sys
import threading
from contextlib import suppress
from time import sleep
from typing import Any, NoReturn, TextIO

from linda_client._io.forks import on_fork
from linda_client._io.settings import Settings
from linda_client._warnings import log
from linda_client._workers import current, jobs
from linda_client._workers.evaluator.serving import Evaluator, start_unlisted
from linda_client._workers.orders import LOG_FORMAT, MARK, QUIT, Orders
from linda_client._workers.status import Status

_MAIN_THREAD = threading.get_ident()  # before any job can patch what that means
_TO_UNWIND = 1.0  # seconds that a job gets, once it has been given back, for its `finally` blocks and exit handlers


def main(given: list[Any], page: int | str, lifeline: int, parent: TextIO) -> None:
    """Serve, and then return, so that Python runs the exit handlers and closes the files that jobs have left."""
    orders = Orders(Settings(*given[0]), *given[1:])
    status, guardian = Status(orders.concurrency, page), 0
    if sys.platform != "win32":
        from linda_client._workers.evaluator.guardian import leave_group

        os.close(int(page))
        guardian = leave_group(lifeline, status)
    status.pids = os.getpid(), guardian
    jobs.inherited_owner = orders.owner
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)  # a process that is killed flushes nothing
    evaluator = Evaluator(orders, status, own_process=True)
    on_fork(evaluator.connection.close_after_fork)
    current.in_this_process.append(evaluator.runner.running)
    _catch_signals(evaluator, in_worker=orders.owner is None)
    start_unlisted(lambda: _follow_orders(evaluator, status, parent))
    if evaluator.prepare():
        if orders.verbose:
            _show_logs()
        with suppress(KeyboardInterrupt):
            evaluator.serve()
    if evaluator.abandoned:
        evaluator.hang_up()


def _catch_signals(evaluator: Evaluator, in_worker: bool) -> None:
    """A service manager signals every process at once, and the pool decides what that means.

    The signals are caught, and not ignored, so that a job's programs do not inherit this deafness.
    """

    def interrupt(*_: object) -> None:
        if evaluator.abandoned:
            raise KeyboardInterrupt

    def restore() -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    signal.signal(signal.SIGINT, interrupt)
    if in_worker:
        signal.signal(signal.SIGTERM, lambda *_: None)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=restore)


def _show_logs() -> None:
    """Unless the jobs' modules have configured logging, show what they log. `basicConfig` can still take over."""
    root = logging.getLogger()
    if not root.handlers:
        logging.lastResort = handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(LOG_FORMAT))
        if root.level == logging.WARNING:
            root.setLevel(logging.INFO)
    log.disabled = False  # as `dictConfig` leaves the loggers that it does not name


def _follow_orders(evaluator: Evaluator, status: Status, parent: TextIO) -> None:
    while (order := parent.readline().strip()) not in ("", QUIT):
        evaluator.obey(order)
    if not (running := evaluator.abandon()):
        return evaluator.hang_up()
    try:
        from linda_client._workers.programs import end_programs

        end_programs(os.getpid(), os.environ[MARK], min(job.started for job in running), status.pids)
    finally:
        evaluator.hang_up()
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(_MAIN_THREAD, signal.SIGINT)  # which also ends a wait in a system call
        else:
            _thread.interrupt_main()
        sleep(_TO_UNWIND)
        _exit_now()


def _exit_now() -> NoReturn:
    try:
        for stream in (sys.stdout, sys.stderr):
            stream.flush()
    finally:
        os._exit(0)
