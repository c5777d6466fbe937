"""A store's URL, as libpq reads it, turned into arguments for asyncpg.

asyncpg sends every parameter that it does not know to the server, as a setting. It also gives all the hosts of a URL
one timeout, so that a silent host hides the others. Hence each host gets a URL of its own here.
"""

import os
import re
import ssl
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import asyncpg

from linda.errors import StoreError
from linda.store.postgres.errors import MALFORMED

_FILES = ("sslrootcert", "sslcert", "sslkey", "sslcrl")
_UNSUPPORTED = ("channel_binding", "gssencmode")
_NEEDLESS = ("keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "fallback_application_name")
_ABOUT_A_PARAMETER = ("`ssl", "root certificate", "target_session_attrs", "direct TLS", "Unsupported TLS")


class Address:
    def __init__(self, url: str, timeout: float) -> None:
        found = re.findall(r"://[^:/]*:(.*)@|[?&](?:ssl)?password=([^&]*)", url)
        self._passwords = {form for pair in found for each in pair if each for form in (each, unquote(each))}
        self.name = url.rpartition("@")[2].partition("?")[0].removeprefix("postgresql://")
        try:
            parts = urlsplit(url)
            query = dict(parse_qsl(parts.query, strict_parsing=True))
            if "\0" in unquote(url.encode().decode()):  # bytes that were no UTF-8 cannot be encoded
                raise ValueError
        except ValueError:
            raise StoreError(MALFORMED) from None
        _drop_libpq_parameters(query)
        self._options: dict[str, Any] = {"timeout": _connect_timeout(query) or timeout, "ssl": _tls(query)}
        user, at, hosts = parts.netloc.rpartition("@")
        rest = f"{parts.path}?{urlencode(query)}"
        self._urls = {host: f"postgresql://{user}{at}{host}{rest}" for host in hosts.split(",")}
        self.hosts = list(self._urls)

    async def connect(self, host: str, **options: Any) -> Any:
        try:
            return await asyncpg.connect(self._urls[host], **self._options, **options)
        except ValueError as error:
            if isinstance(error, ssl.SSLError) or str(error).startswith(_ABOUT_A_PARAMETER):
                raise
            raise StoreError(MALFORMED) from None  # the error's own text could quote any part of the password

    def without_passwords(self, text: str) -> str:
        for password in self._passwords:
            text = text.replace(password, "***")
        return text


def _drop_libpq_parameters(query: dict[str, str]) -> None:
    for name in _NEEDLESS:  # every statement has a timeout
        query.pop(name, None)
    for name in _UNSUPPORTED:
        if query.pop(name, "disable") not in ("disable", "prefer"):
            raise StoreError(
                f"the store's address requires {name}, which the driver, asyncpg, does not have; "
                "remove it, and authenticate the database with sslmode=verify-full"
            )


def _connect_timeout(query: dict[str, str]) -> int:
    given = query.pop("connect_timeout", "0")
    if not re.fullmatch(r"-?[0-9]{1,9}", given):
        raise StoreError("connect_timeout in the store's address must be a whole number of seconds")
    return max(0, int(given))


def _tls(query: dict[str, str]) -> ssl.SSLContext | None:
    """A context for `sslrootcert=system`. For anything else asyncpg makes its own, from files that are checked here."""
    given = {name: query.get(name) or os.environ.get(f"PG{name.upper()}") for name in (*_FILES, "sslmode")}
    by_system = given["sslrootcert"] == "system"
    if by_system:
        given["sslrootcert"] = None
        if given["sslmode"] not in (None, "verify-full"):
            raise StoreError("sslrootcert=system needs sslmode=verify-full: anyone can get a certificate for some name")
    verifies = by_system or given["sslmode"] in ("require", "verify-ca", "verify-full")
    for name in _FILES if verifies else ("sslcert",) if given["sslmode"] != "disable" else ():
        if (path := given[name]) and not os.access(path, os.R_OK):
            raise StoreError(f"cannot read {path}, which is the store's {name}")
    if not by_system:
        return None
    context = ssl.create_default_context()
    context.set_alpn_protocols(["postgresql"])
    try:
        if given["sslcert"]:
            context.load_cert_chain(given["sslcert"], given["sslkey"], query.get("sslpassword", ""))
        if given["sslcrl"]:
            context.load_verify_locations(given["sslcrl"])
            context.verify_flags |= ssl.VERIFY_CRL_CHECK_CHAIN
    except ssl.SSLError as error:
        raise StoreError(f"cannot load the store's sslcert, sslkey or sslcrl: {error}") from None
    return context
