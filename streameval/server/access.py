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
    """Where a token is not set, `checks_host` has a server on loopback go by local names only.

    Any other name may be one that a web page has pointed at this machine, to pass for its origin.
    """

    token: str = field(repr=False)
    read_token: str = field(repr=False)
    checks_host: bool

    @classmethod
    def from_environment(cls, *, checks_host: bool) -> Self:
        token, read_token = (os.environ.get(name, "").strip() for name in (TOKEN, READ_TOKEN))
        return cls(token, read_token, checks_host)

    def check_address(self, host: str) -> None:
        if host != "localhost" and not _is_loopback(host) and not (self.token and self.read_token):
            raise InputError(
                f"other machines could reach {quoted(host)}, so set both {TOKEN} and {READ_TOKEN}"
            )

    def reading(self, path: str, handler: Handler, *, is_open: bool = False) -> Route:
        """A route that needs the token for reading, unless it `is_open`."""

        def guarded(request: Request) -> Response:
            headers = request.headers
            try:
                if not self.read_token:
                    self._check_host(request.scope, headers, READ_TOKEN)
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
        origin = headers.get("origin")
        if origin is not None and origin.partition("://")[2] != headers.get("host"):
            raise RefusedError(403, "a page from another origin may not post events")
        if not self.token:
            self._check_host(scope, headers, TOKEN)
        elif not _matches(_secret(headers, basic=False), self.token):
            reason = f"give {TOKEN} as a bearer token"
            raise RefusedError(401, reason, {"WWW-Authenticate": "Bearer"})

    def _check_host(self, scope: Scope, headers: Mapping[str, str], variable: str) -> None:
        host, (address, _) = headers.get("host"), scope.get("server") or ("", 0)
        if self.checks_host and host and _is_loopback(address) and not _is_local_name(host):
            raise RefusedError(
                403, f"to go by the name {quoted(host)}, the server needs {variable} to be set"
            )


def _secret(headers: Mapping[str, str], *, basic: bool) -> bytes:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if basic and scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(given).partition(b":")[2]
    return given.strip().encode("latin-1") if scheme.lower() == "bearer" else b""


def _matches(given: bytes, token: str) -> bool:
    return hmac.compare_digest(given, os.fsencode(token))


@lru_cache(64)
def _is_loopback(text: str) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(64)
def _is_local_name(host: str) -> bool:
    """
    >>> [_is_local_name(h) for h in ("[::1]:80", "LocalHost", "127.0.0.1.example.com:80")]
    [True, True, False]
    """
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()
    return name == "localhost" or name.endswith(".localhost") or _is_loopback(name)
