"""The `linda` command."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from linda import __version__
from linda.errors import LindaError
from linda.limits import CEILINGS, DEFAULT_LIMITS, MEANINGS, Limits, option
from linda.server.operating import analyze, groups
from linda.wire.protocol import DEFAULT_PORT

DEFAULT_STORE = "linda.db"


class Amount(click.ParamType[int]):
    """A positive whole number, perhaps with a binary unit: 1024, 64K, 16MiB, 2GB."""

    name = "amount"

    def __init__(self, most: int = 2**62) -> None:
        self._most = most

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        parts = re.fullmatch(r"(\d{1,18}(?:\.\d+)?) *([kmgt]?)(?:i?b)?", str(value).strip().lower())
        amount = int(float(parts[1]) * 1024 ** " kmgt".index(parts[2] or " ")) if parts else 0
        if amount < 1:
            self.fail(f"{value!r} is not a positive amount, such as 1000, 64K or 2GiB")
        if amount > self._most:
            self.fail(f"{value} is more than {self._most:,}, the most that works")
        return amount


def setting(flag: str, **details: Any) -> Callable[[Any], Any]:
    """An option that may also come from the environment: --max-memory from LINDA_MAX_MEMORY."""
    variable = "LINDA_" + flag.removeprefix("--").upper().replace("-", "_")
    return click.option(flag, envvar=variable, show_default=True, **details)


def limit_settings(command: Callable[..., None]) -> Callable[..., None]:
    for name, default in reversed(DEFAULT_LIMITS._asdict().items()):
        amount = Amount(getattr(CEILINGS, name))
        command = setting(option(name), type=amount, default=default, help=MEANINGS[name])(command)
    return command


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LindaError as error:
            click.echo(f"linda: {error}", err=True)
            ctx.exit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="linda")
def main() -> None:
    """Linda, a coordination server: programs cooperate through shared spaces of typed tuples."""


main.add_command(analyze)
main.add_command(groups)


@main.command()
@setting("--host", default="127.0.0.1", help="The address to listen on.")
@setting("--port", type=click.IntRange(0, 65535), default=DEFAULT_PORT, help="0 picks a free one.")
@setting("--store", default=DEFAULT_STORE, help="A SQLite file, made if need be; or memory, to keep nothing.")
@setting("--max-memory", type=Amount(), help="Refuse writes while the server keeps about this many bytes.")
@limit_settings
def serve(host: str, port: int, store: str, max_memory: int | None, **limits: int) -> None:
    """Run a server. Each option may also be set in the environment, as LINDA_PORT is for --port."""
    from linda.server.process import run
    from linda.server.server import Options

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    chosen = Limits(**{name.removeprefix("max_"): value for name, value in limits.items()})
    run(Options(host, port, store, chosen, max_memory))


@main.command()
@click.argument("copy", type=click.Path(path_type=Path))
@setting("--store", default=DEFAULT_STORE, help="The store to copy.")
def backup(copy: Path, store: str) -> None:
    """Copy the store to the new file COPY, even while it is served. To restore it, serve the copy."""
    from linda.store.sqlite import back_up

    back_up(Path(store).expanduser(), copy)
    click.echo(f"backed up {store} to {copy}")
