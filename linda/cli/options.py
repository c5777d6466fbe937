"""The kinds of option that the `linda` commands take."""

import re
from collections.abc import Callable
from typing import Any

import click

from linda.limits import CEILINGS, DEFAULT_LIMITS, MEANINGS, option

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


class PortOption(click.Option):
    """Beside a service called `linda`, Kubernetes sets LINDA_PORT to its address, as `tcp://…`. That is ignored."""

    def resolve_envvar_value(self, ctx: click.Context) -> str | None:
        value = super().resolve_envvar_value(ctx)
        return None if value and value.startswith(("tcp://", "udp://", "sctp://")) else value


def setting(flag: str, *names: str, **details: Any) -> Callable[[Any], Any]:
    """An option that may also come from the environment: --max-memory from LINDA_MAX_MEMORY."""
    variable = "LINDA_" + flag.removeprefix("--").upper().replace("-", "_")
    return click.option(flag, *names, envvar=variable, show_default=True, **details)


def limit_settings(command: Callable[..., None]) -> Callable[..., None]:
    for name, default in reversed(DEFAULT_LIMITS._asdict().items()):
        amount = Amount(getattr(CEILINGS, name))
        command = setting(option(name), type=amount, default=default, help=MEANINGS[name])(command)
    return command


store_setting = setting("--store", default=DEFAULT_STORE, help="The server's store.")
