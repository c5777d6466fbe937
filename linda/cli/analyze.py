"""`linda analyze` and `linda groups`: the commands that shape a running server's causal groups."""

import gc
import io
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda.wire.names import check_space_name
from linda.wire.protocol import DEFAULT_PORT

_PATIENCE = 60  # seconds
_REDIRECTS = 10  # a group may move again while the request follows it
_RECURSION = 5000  # a long chain of `elif` or `+` is a deep tree

url_option: Callable[[Any], Any] = click.option(
    "--url",
    envvar="LINDA_URL",
    default=f"http://127.0.0.1:{DEFAULT_PORT}",
    help="Or set LINDA_URL. Several nodes go with commas between.",
)
token_option: Callable[[Any], Any] = click.option("--token", envvar="LINDA_TOKEN", help="Or set LINDA_TOKEN.")


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path), metavar="PATH...")
@click.option("--format", "form", type=click.Choice(["text", "json", "mermaid"]), default="text", show_default=True)
@click.option("--apply", "url", metavar="URL", help="Merge the groups, and prepare the indexes, on this server.")
@token_option
def analyze(paths: tuple[Path, ...], form: str, url: str | None, token: str | None) -> None:
    """Read Python scripts, without running them, and say how they use their spaces.

    Exits with 0; 1 if there are findings; 2 on an error, such as a file that does not parse.
    """
    from linda.analysis import formats, report

    sys.setrecursionlimit(max(_RECURSION, sys.getrecursionlimit()))
    gc.disable()  # the trees live until the end, and walking them again and again would double the time
    found = report.analyze(paths)
    if not found.files:
        raise InvalidRequest(f"there is no Python file in {formats.printable(', '.join(map(str, paths)))}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo(formats.FORMATS[form](found))
    notes = [formats.finding_line(each) for each in found.findings if form == "mermaid"]
    for note in notes + [f"{each.file}:{each.line}: {each.message}" for each in found.errors]:
        click.echo(formats.printable(note), err=True)
    if url is not None:
        merges = [spaces for group in found.groups if len(spaces := list(filter(_is_name, group))) > 1]
        indexes = [index._asdict() for index in found.indexes if _is_name(index.space)]
        ask(url, token, "/v1/groups", {"merge": merges, "indexes": indexes})
        click.echo(f"applied to {url}: groups merged {len(merges)}, indexes prepared {len(indexes)}", err=True)
    sys.exit(2 if found.errors else 1 if found.findings else 0)


@click.command()
@click.argument("action", type=click.Choice(["list", "split"]), default="list")
@click.argument("spaces", nargs=-1, metavar="[SPACE]...")
@url_option
@token_option
def groups(action: str, spaces: tuple[str, ...], url: str, token: str | None) -> None:
    """List a server's causal groups, one a line. `split SPACE...` first sets those spaces apart from the rest."""
    if (action == "split") != bool(spaces):
        raise click.UsageError("split takes one or more spaces, and list takes none")
    found = ask(url, token, "/v1/groups/split", {"spaces": spaces}) if spaces else ask(url, token, "/v1/groups")
    for group in found:
        click.echo(" ".join(group))


def _is_name(space: str) -> bool:
    try:
        return bool(check_space_name(space))
    except InvalidRequest:
        return False


def ask(urls: str, token: str | None, route: str, body: object = None, member: str = "groups") -> list[Any]:
    """A member of the answer of the first server that gives one. Every route here is safe to repeat."""
    if token and not (token.isascii() and token.isprintable()):
        raise InvalidRequest("a token is made of printable ASCII characters")
    failures = []
    for url in [*map(_address, urls.split(","))]:
        try:
            return _ask_one(url, token, route, body, member, _REDIRECTS)
        except Unavailable as error:
            failures.append(str(error))
    raise Unavailable("\n".join(failures))


def _address(given: str) -> str:
    url = (given.strip() if "://" in given else f"http://{given.strip()}").rstrip("/")
    if not re.fullmatch(r"https?://[!-~]+", url):
        raise InvalidRequest(f"{given!r} is not a server's address, which looks like http://127.0.0.1:{DEFAULT_PORT}")
    return url


def _ask_one(url: str, token: str | None, route: str, body: object, member: str, redirects: int) -> list[Any]:
    from http.client import HTTPException
    from ssl import SSLCertVerificationError
    from urllib.error import HTTPError
    from urllib.request import ProxyHandler, Request, build_opener

    local = re.match(r"https?://(localhost|127(\.\d+){3}|\[::1\])([:/]|$)", url, re.IGNORECASE)
    try:
        data = None if body is None else json.dumps(body).encode()
        request = Request(url + route, data, {"Content-Type": "application/json"})
        if token:
            request.add_unredirected_header("Authorization", f"Bearer {token.strip()}")
        with build_opener(ProxyHandler({} if local else None)).open(request, timeout=_PATIENCE) as answer:
            return list(json.load(answer)[member])
    except HTTPError as error:
        if error.code == 307 and redirects and (location := error.headers.get("Location", "")).endswith(route):
            owner = _address(location.removesuffix(route))
            if url.startswith("https:") and not owner.startswith("https:"):
                raise LindaError(f"{url} redirects to {owner}, without TLS; check that node's --advertise") from None
            return _ask_one(owner, token, route, body, member, redirects - 1)
        kind = Unavailable if error.code in (502, 503, 504) else LindaError
        raise kind(f"{url} refused: {_detail(error.read()) or error}") from None
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        cause = getattr(error, "reason", error)
        if isinstance(cause, SSLCertVerificationError):
            remedy = "to trust a private authority, set SSL_CERT_FILE to its certificate"
            raise Unavailable(f"the certificate of {url} is not trusted ({cause.verify_message}); {remedy}") from None
        raise Unavailable(f"no Linda server answers at {url} ({cause}). Start one with `linda serve`") from None


def _detail(problem: bytes) -> str | None:
    try:
        return str(json.loads(problem)["detail"])
    except (ValueError, LookupError, TypeError):
        return None
