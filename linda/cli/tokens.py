"""`linda token`. It works on the store itself, served or not: whoever can write to that has every right anyway."""

import re
import sys
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, TypeVar

import click

from linda.cli.options import store_setting
from linda.errors import InvalidRequest

if TYPE_CHECKING:
    from linda.store.tokens import Keyring

_T = TypeVar("_T")


@click.group()
def token() -> None:
    """Make, list and revoke tokens. A running server follows within a second."""


@token.command()
@click.argument("name")
@click.option("--read", multiple=True, metavar="GLOB", help="Spaces in which it may read, count and subscribe.")
@click.option("--write", multiple=True, metavar="GLOB", help="Spaces in which it may also write, take and evaluate.")
@click.option("--admin", multiple=True, metavar="GLOB", help="Spaces that it may also configure and drop.")
@store_setting
def create(name: str, store: str, **globs: tuple[str, ...]) -> None:
    """Print a new token. Only its hash is kept. From now on the server needs a token of everyone."""
    from linda.store.tokens import Token, digest_of, new_secret

    rights = [(glob, right) for right, given in globs.items() for glob in given]
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise InvalidRequest(f"{name!r} is no name for a token: use up to 64 letters, digits and _ . @ -")
    if not rights:
        raise InvalidRequest("give the token some rights, such as --write 'jobs*' or --read '*'")
    for glob, right in rights:
        if not re.fullmatch(r"[A-Za-z0-9_.*?\[\]!-]{1,200}", glob):
            raise InvalidRequest(f"--{right} {glob!r} can match no space; give one glob, such as 'jobs*', to an option")
    secret = new_secret()

    async def add(keyring: "Keyring") -> None:
        if any(each.name == name and each.revoked is None for each in await keyring.tokens()):
            raise InvalidRequest(f"there is a token called {name!r} already; revoke it, or choose another name")
        await keyring.put(Token(digest_of(secret), name, rights, time()))

    _with_keyring(store, add, create=True)
    click.echo(secret)
    if sys.stderr.isatty():  # in the wrong folder this makes a new store, and the server stays open
        place = "that database" if "://" in store else Path(store).expanduser().resolve()  # a URL may hold a password
        click.echo(f"It is not shown again. It is for the server of {place}", err=True)


@token.command("list")
@store_setting
def list_tokens(store: str) -> None:
    """List the tokens, with their rights."""
    tokens = _with_keyring(store, lambda keyring: keyring.tokens())
    for each in sorted(tokens, key=lambda each: (each.revoked is not None, each.name)):
        rights = f"revoked {_day(each.revoked)}" if each.revoked else ", ".join(f"{r} {g}" for g, r in each.rights)
        click.echo(f"{each.name:{max(len(each.name) for each in tokens)}}  made {_day(each.made)}  {rights}")


@token.command()
@click.argument("name")
@store_setting
def revoke(name: str, store: str) -> None:
    """Revoke a token, which ends its connections."""

    async def end(keyring: "Keyring") -> None:
        named = [each for each in await keyring.tokens() if each.name == name and each.revoked is None]
        if not named:
            raise InvalidRequest("there is no such token; `linda token list` shows their names")
        for each in named:
            await keyring.put(each._replace(revoked=time()))

    _with_keyring(store, end)


@token.command()
@store_setting
@click.confirmation_option(prompt="Without tokens, a server on loopback or with --insecure admits everyone. Go on?")
def clear(store: str) -> None:
    """Remove every token, revoked ones too, so that the store needs none again."""
    _with_keyring(store, lambda keyring: keyring.clear())


def _with_keyring(store: str, work: Callable[["Keyring"], Awaitable[_T]], create: bool = False) -> _T:
    import asyncio

    from linda.store import open_keyring

    async def run() -> _T:
        keyring = await open_keyring(store, create)
        try:
            return await work(keyring)
        finally:
            await keyring.close()

    return asyncio.run(run())


def _day(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()
