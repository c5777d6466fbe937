"""The `linda` command."""

import sys
from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from linda import __version__
from linda.cli.analyze import analyze
from linda.cli.cluster import cluster
from linda.cli.groups import groups
from linda.cli.options import DEFAULT_STORE, Amount, PortOption, limit_settings, setting, store_setting
from linda.cli.tokens import token
from linda.commands import Command, UserPath
from linda.errors import InvalidRequest, LindaError
from linda.limits import Limits
from linda.wire.protocol import DEFAULT_PORT, RELAY_PORT

if TYPE_CHECKING:
    from linda.server.server import Options

_FILE = UserPath(exists=True, dir_okay=False)


class _Commands(Command, click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        """Only `analyze` takes a list of files, and so has a use for expanded globs."""
        return super().main(*args, windows_expand_args=sys.argv[1:2] == ["analyze"], **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LindaError as error:
            click.echo(f"linda: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="linda")
def main() -> None:
    """Linda, a coordination server: programs cooperate through shared spaces of typed tuples."""


main.add_command(analyze)
main.add_command(cluster)
main.add_command(groups)
main.add_command(token)


def _listening(port: int, *own: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """The options of a command that serves, with its `own` among them."""
    options = [
        setting("--host", default="127.0.0.1", help="The address to listen on."),
        setting("--port", cls=PortOption, type=click.IntRange(0, 65535), default=port, help="0 picks a free one."),
        *own,
        setting("--max-memory", type=Amount(), help="Refuse writes while the server keeps about this many bytes."),
        setting("--token", help="A token with every right, which clients must then have."),
        setting("--insecure", is_flag=True, help="Serve without tokens on an address that others can reach."),
        setting("--tls-cert", type=_FILE, help="Serve HTTPS with this certificate chain, in PEM."),
        setting("--tls-key", type=_FILE, help="Its private key, unless that is in the same file."),
        setting("--allow-origin", "origins", multiple=True, help="Let web pages from this origin use the server."),
        setting("--log-format", type=click.Choice(["text", "json"]), default="text", help="How to write the log."),
        setting(
            "--log-level", type=click.Choice(["info", "warning", "error"]), default="info", help="The least to log."
        ),
        limit_settings,
    ]
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


def _prepare(log_format: str, log_level: str, token: str | None, **given: Any) -> "Options":
    """Start the log, and check the options of a command that serves."""
    from linda.server.logs import start_logging
    from linda.server.server import Options

    if token is not None and not ((token := token.strip()) and token.isascii() and token.isprintable()):
        raise InvalidRequest("--token is made of printable ASCII characters, and is not empty")
    start_logging(log_format, log_level, token)
    limits = Limits(*(given.pop(f"max_{name}") for name in Limits._fields))
    return Options(limits=limits, token=token, **given)


@main.command()
@_listening(
    DEFAULT_PORT,
    setting("--store", default=DEFAULT_STORE, help="A SQLite file; memory, to keep nothing; or postgresql://…"),
    setting("--advertise", help="In a cluster: the address at which clients reach this node."),
)
def serve(**given: Any) -> None:
    """Run a server. Each option may also be set in the environment, as LINDA_PORT is for --port."""
    from linda.cli.serve import run

    run(_prepare(**given))


@main.command()
@setting("--upstream", required=True, help="The address of the server, cluster or relay whose events it hands on.")
@setting("--upstream-token", help="Its token there. Subscribers can read no more than this token can.")
@_listening(RELAY_PORT)
def relay(upstream: str, upstream_token: str | None, **given: Any) -> None:
    """Hand the events of another server to subscribers here. Each option may also be set in the environment."""
    from linda.cli.serve import run
    from linda.relay.server import relaying

    if not upstream.strip():
        raise InvalidRequest("--upstream is empty: give the address of a server, such as http://127.0.0.1:7411")
    run(_prepare(**given), partial(relaying, url=upstream, token=upstream_token))


@main.command()
@click.argument("copy", type=UserPath(path_type=Path))
@store_setting
def backup(copy: Path, store: str) -> None:
    """Copy the store, even while it is served, to the new SQLite file COPY."""
    import asyncio

    from linda.store import back_up

    asyncio.run(back_up(store, copy))
    click.echo(f"backed up {_shown(store)} to {copy}")


@main.command()
@click.argument("copy", type=UserPath(path_type=Path))
@store_setting
def restore(copy: Path, store: str) -> None:
    """Make a new store, in a file or in PostgreSQL, from the backup COPY."""
    import asyncio

    from linda.store import restore

    asyncio.run(restore(copy, store))
    click.echo(f"restored {copy} to {_shown(store)}")


def _shown(store: str) -> str:
    return "PostgreSQL" if "://" in store else store
