"""How to reach a server, and on what terms."""

import os
import re
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from linda.errors import InvalidRequest, Unavailable
from linda.real_time import shield
from linda.wire.protocol import DEFAULT_PORT
from linda_client._protocol.arguments import Duration, seconds

DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"
CONNECT_TIMEOUT = 5.0
_CREDENTIALS = r"(://)[^/]*@"  # a server takes only a token, and messages quote its address


class Endpoint(NamedTuple):
    secure: bool
    host: str
    port: int
    prefix: str  # the path under which a reverse proxy serves it

    @property
    def is_loopback(self) -> bool:
        return self.host in ("localhost", "::1") or (
            self.host.startswith("127.") and self.host.replace(".", "").isdigit()
        )

    @classmethod
    def of(cls, url: str) -> "Endpoint":
        try:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError
            parts.hostname.encode("idna")
            secure = parts.scheme == "https"
            return cls(secure, parts.hostname, parts.port or (443 if secure else 80), parts.path.rstrip("/"))
        except ValueError:
            raise InvalidRequest(f"{url!r} is not a server's address, which looks like {DEFAULT_URL}") from None


class Settings(NamedTuple):
    url: str
    token: str | None
    name: str | None
    reconnect: float | None
    grace: float
    transport: str

    @property
    def addresses(self) -> list[str]:
        return self.url.split(",")

    @property
    def endpoint(self) -> Endpoint:
        return Endpoint.of(self.url)

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    @property
    def client_name(self) -> str:
        program = os.path.basename(sys.argv[0]) if sys.argv and not sys.argv[0].startswith("-") else ""
        return self.name or f"{program.encode(errors='replace').decode()[:200] or 'python'}:{os.getpid()}"

    def unreachable(self, cause: BaseException) -> Unavailable:
        if doubt := getattr(cause, "verify_message", None):
            remedy = "to trust a private authority, set SSL_CERT_FILE to its certificate"
            return Unavailable(f"the certificate of {self.url} is not trusted ({doubt}); {remedy}")
        reason = os.strerror(cause.errno) if isinstance(cause, ConnectionError) and cause.errno else str(cause)
        return Unavailable(
            f"no Linda server answers at {self.url} ({reason or type(cause).__name__}). "
            "Start one with `linda serve`, set LINDA_URL to where it runs, or use linda_client.embedded()"
        )


def make_settings(
    url: str | None, token: str | None, name: str | None, reconnect: Duration | None, grace: Duration, transport: str
) -> Settings:
    """Check `connect`'s arguments, and fill the gaps from the environment."""
    shield()  # every client begins here, before it reads a clock
    url = re.sub(_CREDENTIALS, r"\1", url or os.environ.get("LINDA_URL") or DEFAULT_URL)
    given = [each.strip().rstrip("/") for each in url.split(",")]
    addresses = [each if "://" in each else f"http://{each}" for each in given]
    for address in addresses:
        Endpoint.of(address)
    url = ",".join(addresses)
    if transport not in ("websocket", "http"):
        raise InvalidRequest(f'transport must be "websocket" or "http", not {transport!r}')
    token = (token or os.environ.get("LINDA_TOKEN") or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidRequest("a token is made of printable ASCII characters")
    if grace is not None and seconds("grace", grace) is None:
        raise InvalidRequest(f"grace must be finite, so that what a dead client held returns, not {grace!r}")
    return Settings(url, token or None, name, seconds("reconnect", reconnect), seconds("grace", grace) or 0, transport)
