"""Who may read a monitor, and who may post to it."""

import base64
import hmac
import ipaddress
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Scope

from streameval.errors import InputError, quoted
from streameval.sending import TOKEN
from streameval.server.answers import RefusedError

READ_TOKEN = "STREAMEVAL_READ_TOKEN"

Handler = Callable[[Request], Response]


@dataclass(frozen=True)
class Access:
    """With `checks_host`, a route whose token is not set answers only on loopback, by a local name.

    Any other name may be one that a web page has pointed at this machine, to pass for its origin.
    """

    token: str = field(repr=False)
    read_token: str = field(repr=False)
    checks_host: bool

    @classmethod
    def from_environment(cls, *, checks_host: bool = True) -> Self:
        token, read_token = (os.environ.get(name, "").strip() for name in (TOKEN, READ_TOKEN))
        return cls(token, read_token, checks_host)

    def check_address(self, host: str, *, takes_events: bool = True) -> None:
        """Refuse to listen off loopback without the token of each route."""
        if host == "localhost" or _is_loopback(host):
            return
        if not self.read_token or (takes_events and not self.token):
            needed = f"both {TOKEN} and {READ_TOKEN}" if takes_events else READ_TOKEN
            raise InputError(f"other machines could reach {quoted(host)}, so set {needed}")

    def reading(self, path: str, handler: Handler, *, is_open: bool = False) -> Route:
        """A route that needs the token for reading, unless it `is_open`."""

        def guarded(request: Request) -> Response:
            headers = request.headers
            try:
                if not self.read_token:
                    self._check_host(request.scope, headers, READ_TOKEN, is_open=is_open)
                elif not (is_open or _matches(_secret(headers, basic=True), self.read_token)):
                    reason = f"give {READ_TOKEN} as a bearer token, or as the password"
                    raise RefusedError(
                        401, reason, {"WWW-Authenticate": 'Basic realm="streameval"'}
                    )
            except RefusedError as refusal:
                return refusal.response
            return handler(request)

        packing = Middleware(GZipMiddleware, compresslevel=1)
        return Route(path, guarded, name=handler.__name__, middleware=[packing])

    def check_posting(self, scope: Scope, headers: Mapping[str, str]) -> None:
        """Refuse a request that may not change the monitor."""
        if "origin" in headers and not _is_same_origin(headers):
            raise RefusedError(403, "a page from another origin may not change the monitor")
        if not self.token:
            self._check_host(scope, headers, TOKEN)
        elif not _matches(_secret(headers, basic=False), self.token):
            reason = f"give {TOKEN} as a bearer token"
            raise RefusedError(401, reason, {"WWW-Authenticate": "Bearer"})

    def _check_host(
        self, scope: Scope, headers: Mapping[str, str], variable: str, *, is_open: bool = False
    ) -> None:
        """A Unix socket or a test client has no address, and passes."""
        host, (address, _) = headers.get("host"), scope.get("server") or ("", 0)
        if not self.checks_host or _ip_address(address) is None:
            return
        if _is_loopback(address):
            if host and not _is_local_name(host):
                raise RefusedError(
                    403, f"to go by the name {quoted(host)}, the server needs {variable} to be set"
                )
        elif not is_open:
            raise RefusedError(
                403,
                f"to answer other machines, the server needs {variable} to be set; "
                "an app that guards these routes itself mounts asgi(guard=False)",
            )


def _is_same_origin(headers: Mapping[str, str]) -> bool:
    """A proxy may replace the Host, but a browser also says where a request is from."""
    if headers.get("sec-fetch-site") == "same-origin":
        return True
    return headers["origin"].partition("://")[2] == headers.get("host")


def _secret(headers: Mapping[str, str], *, basic: bool) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if basic and scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _matches(given: bytes, token: str) -> bool:
    return hmac.compare_digest(given, os.fsencode(token))


@lru_cache(64)
def _ip_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


@lru_cache(64)
def _is_loopback(text: str) -> bool:
    address = _ip_address(text)
    return address is not None and address.is_loopback


@lru_cache(64)
def _is_local_name(host: str) -> bool:
    """
    >>> [_is_local_name(h) for h in ("[::1]:80", "LocalHost", "127.0.0.1.example.com:80")]
    [True, True, False]
    """
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
    return name == "localhost" or name.endswith(".localhost") or _is_loopback(name)
