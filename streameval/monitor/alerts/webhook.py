"""Posting a change as JSON. The URL may hold a secret, so no message shows more than its host."""

import json
import math
import re
from base64 import b64encode
from collections.abc import Sequence
from urllib.parse import SplitResult, parse_qs, unquote

from streameval.errors import InputError, listed, option, quoted
from streameval.monitor.alerts.payloads import PAYLOADS, for_alertmanager
from streameval.monitor.alerts.status import Alert
from streameval.monitor.spec import WebhookFormat
from streameval.posting import NoAnswerError, Poster, split_http_url

TIMEOUT = 10.0  # seconds

# These are about the address, the login or the moment, so that no later change would fare better.
_NOT_ABOUT_THE_CHANGE = (401, 404, 405, 407, 408, 410, 421, 425, 429)
_FORBIDDEN, _FORBIDDEN_ATTEMPTS = 403, 10  # it may be the login, or a firewall that dislikes a text


class DeliveryError(Exception):
    """A failure whose message is safe to log.

    The change is worth `attempts` in all, and the next is not to come for `retry_after` seconds.
    """

    def __init__(self, message: str, attempts: float = math.inf, retry_after: float = 0.0) -> None:
        super().__init__(message)
        self.attempts, self.retry_after = attempts, retry_after


class Webhook:
    def __init__(self, url: str, format: WebhookFormat = "json") -> None:
        if not isinstance(format, str) or format not in PAYLOADS:
            name = option("webhook_format")
            raise InputError(f"{name} takes one of {listed(PAYLOADS)}, not {quoted(format)}")
        self.format = format
        if (parts := split_http_url(url)) is None or not re.fullmatch("[!-~]+", url):
            raise InputError("webhook must be an http:// or https:// URL, in ASCII without spaces")
        login, _, self.host = parts.netloc.rpartition("@")
        self._url = _completed(parts._replace(netloc=self.host), format).geturl()
        headers = {}
        if login:
            pair = unquote(login if ":" in login else f"{login}:")
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        self._poster = Poster(headers, TIMEOUT, uses_proxy=True)

    def __call__(self, change: Alert) -> None:
        self._post(PAYLOADS[self.format](change))

    @property
    def needs_reminders(self) -> bool:
        """Whether the recipient resolves an alert that it has not heard of for a while."""
        return self.format == "alertmanager"

    def remind(self, firing: Sequence[Alert]) -> None:
        if firing:
            self._post(for_alertmanager(*firing))

    def _post(self, payload: object) -> None:
        try:
            status, retry_after, _ = self._poster.post(self._url, json.dumps(payload).encode())
        except NoAnswerError as error:
            raise DeliveryError(f"{self.host} did not answer: {error}") from None
        if not 200 <= status < 300:
            message = f"{self.host} answered with status {status}"
            raise DeliveryError(message, _attempts_after(status), retry_after)


def _completed(url: SplitResult, format: WebhookFormat) -> SplitResult:
    if format == "alertmanager" and not url.path.strip("/"):
        return url._replace(path="/api/v2/alerts")
    if format == "discord" and "wait" not in parse_qs(url.query):  # or it tells of no failure
        return url._replace(query=f"{url.query}&wait=true".removeprefix("&"))
    return url


def _attempts_after(status: int) -> float:
    if status == _FORBIDDEN:
        return _FORBIDDEN_ATTEMPTS
    return 1 if 400 <= status < 500 and status not in _NOT_ABOUT_THE_CHANGE else math.inf
