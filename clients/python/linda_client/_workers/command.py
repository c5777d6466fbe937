"""The `linda-worker` command: a pool of evaluators for the evals of any client.

This process runs none of the users' code, so no job can block or crash it. It checks the orders, keeps the pool full,
and alone decides what a signal means: the first lets running jobs finish, and the second gives them back.
"""

import logging
import os
import signal
import sys
from contextlib import ExitStack, suppress
from math import inf
from queue import Empty, SimpleQueue
from time import sleep
from typing import Any

import click

from linda import __version__
from linda.commands import Command
from linda.errors import InvalidRequest, LindaError
from linda.wire.names import check_space_name
from linda_client._io.settings import make_settings
from linda_client._warnings import log
from linda_client._workers import hooks
from linda_client._workers.jobs import PICKLE
from linda_client._workers.orders import LOG_FORMAT, Orders, check_token
from linda_client._workers.pool import Evaluators

_UNFINISHED, _REFUSED = 1, 2  # exit statuses
_GLANCE = 0.05
_ECHO = 0.1  # seconds; a wrapper that forwards a signal which its whole group was sent makes one look like two


@click.command(cls=Command, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--allow", "modules", metavar="MODULE", multiple=True, help="Run this module's functions. Repeatable.")
@click.option("--allow-pickle", is_flag=True, help="Run pickles too: any code from anyone who can reach the server.")
@click.option("--space", "spaces", metavar="NAME", multiple=True, default=["default"], help="Serve it. Repeatable.")
@click.option("--processes", metavar="N", type=click.IntRange(1), help="Jobs at a time. By default one a core.")
@click.option(
    "--max-processes",
    metavar="N",
    type=click.IntRange(1),
    help="How far the pool may grow while its jobs wait in Linda calls. By default --processes if given, else 64.",
)
@click.option("--max-jobs", metavar="N", type=click.IntRange(1), help="Replace a process after so many jobs.")
@click.option("--concurrency", metavar="N", type=click.IntRange(1), default=1, help="Async jobs at once in a process.")
@click.option("--setup", metavar="MODULE:FUNCTION", help="Run this once in each process, before its first job.")
@click.option("--around", metavar="MODULE:FUNCTION", help="Enter this context manager around each job.")
@click.option("--url", metavar="URL", help="The server. By default LINDA_URL, else http://127.0.0.1:7411.")
@click.option(
    "--grace", metavar="SECONDS", default=2.0, help="How long the server waits for a process that is cut off."
)
@click.option("--transport", type=click.Choice(["websocket", "http"]), default="websocket", help="As for connect().")
@click.version_option(__version__)
def main(
    modules: tuple[str, ...],
    allow_pickle: bool,
    spaces: tuple[str, ...],
    processes: int | None,
    url: str | None,
    grace: float,
    transport: str,
    **options: Any,
) -> None:
    """Run evals' functions in child processes. Modules are found from the current folder.

    SIGTERM or Ctrl-C stops it once the running jobs are done. A second one gives those back, and stops it at once.
    """
    if not (modules or allow_pickle):
        raise click.UsageError("it would run nothing: give --allow MODULE, or --allow-pickle")
    sys.path.insert(0, os.getcwd())
    try:
        settings = make_settings(url, None, None, None, grace, transport)
        spaces = tuple(dict.fromkeys(map(check_space_name, spaces)))
        for module in modules:
            if module == "__main__" or not all(part.isidentifier() for part in module.split(".")):
                raise InvalidRequest(f"--allow takes a module's name, such as tasks or app.tasks, not {module!r}")
        for option in ("setup", "around"):
            hooks.check(f"--{option}", options[option])
        if (options["max_processes"] or inf) < (processes or 1):
            raise InvalidRequest("--max-processes must be at least --processes")
        check_token(settings, spaces)
        logging.basicConfig(level=logging.INFO, format=LOG_FORMAT)
        allowed = (*modules, PICKLE) if allow_pickle else modules
        orders = Orders(settings, spaces=spaces, modules=allowed, verbose=True)
        sys.exit(_serve(Evaluators(orders, processes, [], **options), orders))
    except LindaError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(_REFUSED)


def _serve(pool: Evaluators, orders: Orders) -> int:
    """No job is taken until the processes have imported their modules: this worker might fail what another could do."""
    signals = _catch_signals()
    with ExitStack() as stack:
        stack.callback(pool.stop)
        pool._launch()
        while not pool._is_prepared(_GLANCE):
            if not signals.empty():
                return 0
        allowed = ", ".join(module or "pickles" for module in orders.modules)
        log.info("serving %s at %s, allowing %s", ", ".join(orders.spaces), orders.settings.url, allowed)
        pool._go()
        if not _is_signalled(pool, signals):
            log.error("no process is left, and none could be started")
            return _UNFINISHED
        pool.finish()
        sleep(_ECHO)
        while not signals.empty():
            signals.get()
        log.info("stopping once the running jobs are done; signal again to give them back")
        if _is_signalled(pool, signals):
            log.info("giving back the running jobs")
            return _UNFINISHED
    return 0


def _catch_signals() -> SimpleQueue[int]:
    """A handler can interrupt code that holds a lock, so it only adds to the one queue that is safe then."""
    signals: SimpleQueue[int] = SimpleQueue()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: signals.put(caught))
    return signals


def _is_signalled(pool: Evaluators, signals: SimpleQueue[int]) -> bool:
    """Wait for a signal, or for the end of the pool."""
    while pool.running():
        with suppress(Empty):
            signals.get(timeout=_GLANCE)
            return True
    return False
