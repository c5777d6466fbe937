"""Asking a running server over HTTP, and the options that say which."""

import json
import re
from collections.abc import Callable
from typing import Any

import click

from linda.errors import InvalidRequest, LindaError, Unavailable
from linda.wire.protocol import DEFAULT_PORT

_PATIENCE = 60  # seconds
_REDIRECTS = 10  # a group may move again while the request follows it

url_option: Callable[[Any], Any] = click.option(
    "--url",
    envvar="LINDA_URL",
    default=f"http://127.0.0.1:{DEFAULT_PORT}",
    help="Or set LINDA_URL. Several nodes go with commas between.",
)
token_option: Callable[[Any], Any] = click.option("--token", envvar="LINDA_TOKEN", help="Or set LINDA_TOKEN.")


def ask(urls: str, token: str | None, route: str, body: object = None, member: str = "groups") -> list[Any]:
    """Ask each server in turn, and return one member of the first JSON answer. The route must be safe to repeat."""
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
