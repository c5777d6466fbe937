"""The proxy that the environment names for plain HTTP. Its URL may hold a password, so no message quotes it."""

from base64 import b64encode
from typing import NamedTuple
from urllib.parse import unquote_to_bytes
from urllib.request import getproxies, proxy_bypass

from linda.errors import InvalidRequest, Unavailable
from linda_client._settings import Endpoint


class Proxy(NamedTuple):
    endpoint: Endpoint
    variable: str
    headers: dict[str, str]

    def __repr__(self) -> str:
        return f"the proxy that {self.variable} names"

    def refusal(self) -> Unavailable:
        cause = "refuses the user and password" if self.headers else "needs a user and a password"
        return Unavailable(f"{self} {cause} (HTTP 407): give them as in http://user:password@host:port")


def proxy_for(server: Endpoint) -> Proxy | None:
    kind = "https" if server.secure else "http"
    if server.is_loopback or not (url := getproxies().get(kind)) or proxy_bypass(server.host):
        return None
    variable = f"{kind}_proxy"
    scheme, _, rest = url.partition("://") if "://" in url else ("http", "", url)
    credentials, _, address = rest.rpartition("@")
    try:
        endpoint = Endpoint.of(f"{scheme}://{address}")
    except InvalidRequest:
        raise InvalidRequest(f"{variable} is not an HTTP proxy's address, which looks like http://host:3128") from None
    if not credentials:
        return Proxy(endpoint, variable, {})
    if endpoint.secure and server.secure:  # `http.client` cannot put TLS inside TLS
        raise InvalidRequest(f"{variable} must begin with http://, since its password cannot be sent encrypted")
    user, _, password = credentials.partition(":")
    basic = b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
    return Proxy(endpoint, variable, {"Proxy-Authorization": f"Basic {basic}"})
