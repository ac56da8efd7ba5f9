"""Post JSON over HTTP, for a client's events and for a webhook's alerts."""

import re
import ssl
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.error import URLError
from urllib.parse import SplitResult, urlsplit
from urllib.request import AbstractHTTPHandler, OpenerDirector, ProxyHandler, Request

_LONGEST_RETRY_AFTER = 3600.0  # seconds


class NoAnswerError(Exception):
    """Its message holds no part of the URL, which may be a secret."""


class HttpAnswer(NamedTuple):
    status: int
    retry_after: float  # seconds
    body: bytes


class Poster:
    """Posts with the same headers. It follows no redirect, since that would drop the body."""

    def __init__(self, headers: Mapping[str, str], timeout: float, *, uses_proxy: bool) -> None:
        self._headers = {"Content-Type": "application/json", "User-Agent": "streameval", **headers}
        self._timeout = timeout
        self._opener = OpenerDirector()
        self._opener.add_handler(_Handler())
        if uses_proxy:
            self._opener.add_handler(ProxyHandler())

    def post(
        self, url: str, body: bytes, headers: Mapping[str, str] | None = None, answer_size: int = 0
    ) -> HttpAnswer:
        """Send the body, and read up to `answer_size` bytes of an answer with any status."""
        request = Request(url, body, {**self._headers, **(headers or {})})
        try:
            with self._opener.open(request, timeout=self._timeout) as answer:
                retry_after = _seconds_in(answer.getheader("Retry-After", ""))
                return HttpAnswer(answer.status, retry_after, answer.read(answer_size))
        except (OSError, HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise NoAnswerError(getattr(cause, "strerror", None) or type(cause).__name__) from None


def split_http_url(url: str) -> SplitResult | None:
    """The parts of an http or https URL with a host and a valid port; None for anything else."""
    with suppress(AttributeError, TypeError, ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts
    return None


class _Connection(HTTPConnection):
    def request(self, *arguments: Any, **options: Any) -> None:
        # A server may refuse a large body and hang up before it is all sent. Its answer counts.
        with suppress(BrokenPipeError, ConnectionResetError):
            super().request(*arguments, **options)


class _SecureConnection(_Connection, HTTPSConnection):
    pass


class _Handler(AbstractHTTPHandler):
    _context: ssl.SSLContext | None = None
    http_request = https_request = AbstractHTTPHandler.do_request_

    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(_Connection, request)

    def https_open(self, request: Request) -> HTTPResponse:
        self._context = self._context or ssl.create_default_context()  # slower than a post
        return self.do_open(_SecureConnection, request, context=self._context)


def _seconds_in(retry_after: str) -> float:
    """Read a Retry-After header, which is a number or a date.

    >>> [_seconds_in(text) for text in ("1.5", "soon", "Fri, 31 Dec 9999 23:59:59 GMT")]
    [1.5, 0.0, 3600.0]
    """
    seconds = 0.0
    if re.fullmatch(r"\s*\d+(\.\d+)?\s*", retry_after, re.ASCII):
        seconds = float(retry_after)
    elif date := parsedate_tz(retry_after):
        with suppress(ValueError, OverflowError):
            seconds = mktime_tz(date) - time.time()
    return min(max(seconds, 0.0), _LONGEST_RETRY_AFTER)
