"""`make cluster`: a throw-away PostgreSQL and some nodes on loopback, until Ctrl-C."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

import click

from benchmarks.harness.postgres import Postgres
from benchmarks.harness.processes import LOOPBACK
from linda.wire.protocol import DEFAULT_PORT

_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_PATIENCE = 15  # seconds for a node to stop


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--nodes", type=click.IntRange(1, 9), default=3, help="How many to start.")
@click.option("--port", type=click.IntRange(0, 65527), default=DEFAULT_PORT, help="The first's. 0 picks free ones.")
@click.option("--database-port", type=click.IntRange(0, 65535), default=0, help="0 picks a free one.")
def main(nodes: int, port: int, database_port: int) -> None:
    """Run a cluster on this machine. Its data is deleted when it stops."""
    for number in _STOPS:
        signal.signal(number, _stop)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        store = _start_database(stack, database_port)
        started = [_start_node(stack, store, port and port + place) for place in range(nodes)]
        click.echo(f"PostgreSQL  {store}")
        for url, process in started:
            click.echo(f"node        {url}  (process {process.pid})")
        click.echo(f"export LINDA_URL={','.join(url for url, _ in started)}")
        click.echo("Ctrl-C stops them all, and deletes the data.")
        while any(process.poll() is None for _, process in started):  # killing one is a thing to try
            time.sleep(0.2)


def _stop(*_: object) -> None:
    for number in _STOPS:  # a second Ctrl-C must not leave the database running
        signal.signal(number, lambda *_: None)
    raise KeyboardInterrupt


def _start_database(stack: ExitStack, port: int) -> str:
    try:
        postgres = Postgres()
        postgres.port = port or postgres.port
        return stack.enter_context(postgres).url()
    except FileNotFoundError as error:
        raise click.ClickException(str(error)) from None
    except RuntimeError as error:
        raise click.ClickException(f"PostgreSQL did not start on port {postgres.port}. {error}") from None


def _start_node(stack: ExitStack, store: str, port: int) -> tuple[str, subprocess.Popen[str]]:
    environment = {name: value for name, value in os.environ.items() if name != "LINDA_ADVERTISE"}
    process = subprocess.Popen(
        [sys.executable, "-m", "linda", "serve", "--host", LOOPBACK, "--port", str(port)],
        env=environment | {"LINDA_STORE": store},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,  # so that Ctrl-C reaches only this process, which stops the others in order
    )
    stack.enter_context(process)
    stack.callback(_stop_node, process)
    assert process.stdout is not None
    if not (greeting := process.stdout.readline()):
        raise click.ClickException('a node did not start. If its port is busy, try: make cluster ARGS="--port 0"')
    return greeting.split()[-1], process


def _stop_node(process: subprocess.Popen[str]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(_PATIENCE)
    process.kill()


if __name__ == "__main__":
    main()
