"""The two routes that take events. They only receive; the monitor's writer reads the bodies."""

import asyncio
import json
import zlib
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from threading import Lock
from typing import get_args

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from streameval.errors import InputError, StateError, listed, quoted
from streameval.logs.bodies import TooLargeError
from streameval.monitor.service.posts import BusyError, KeyReusedError, Post, Writable
from streameval.pipeline.spec import Feed
from streameval.sending import CLIENT_HEADER
from streameval.server.access import Access
from streameval.server.answers import RefusedError, answer
from streameval.server.openapi import (
    FORMATS,
    MAX_BODY,
    MAX_KEY,
    MIN_RATE,
    PATIENCE,
    description,
)

_ARRIVING_BYTES = 128 << 20  # of all the large bodies that are being received
_SMALL = 256 << 10
_RETRY = {"Retry-After": "1"}
_CLOSE = {"Connection": "close"}
_HEAD = [h for h in answer("", "application/json").raw_headers if h[0] != b"content-length"]
_STATUSES = {TooLargeError: 413, KeyReusedError: 422}
_DROPPED_BODY = (
    "this web server drops the body of a request with an Upgrade header; "
    "run uvicorn with --http h11, or have the client use HTTP/1.1"
)


def intake_routes(posts: Writable, access: Access) -> list[Route]:
    receiver, relay = _Receiver(), _Relay()

    def openapi(request: Request) -> Response:
        return answer(json.dumps(description(), indent=1), "application/json")

    return [
        *(
            Route(f"/api/{feed}", _Taker(feed, posts, access, receiver, relay), methods=["POST"])
            for feed in get_args(Feed)
        ),
        access.reading("/openapi.json", openapi),
    ]


@dataclass(frozen=True)
class _Taker:
    """A bare ASGI app, which spares each request a `Request`, a `Response` and two wrappers."""

    feed: Feed
    posts: Writable
    access: Access
    receiver: "_Receiver"
    relay: "_Relay"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        pairs = reversed(scope["headers"])  # the first of a name counts
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in pairs}
        try:
            self.access.check_posting(scope, headers)
            post = await self.receiver.post(self.feed, headers, receive)
            body = (await _committed(post, self.posts, self.relay)).encode()
        except RefusedError as refusal:
            await refusal.response(scope, receive, send)
            return
        head = [*_HEAD, (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": head})
        await send({"type": "http.response.body", "body": body})


async def _committed(post: Post, posts: Writable, relay: "_Relay") -> str:
    try:
        posts.submit(post)
        await relay.done(post.answer)
        return post.answer.result()
    except InputError as error:
        raise RefusedError(_STATUSES.get(type(error), 400), error) from None
    except BusyError as error:
        raise RefusedError(429, error, _RETRY) from None
    except StateError as error:
        raise RefusedError(503, error, _RETRY) from None


class _Relay:
    """Wakes an event loop once for all the answers of a commit. `wrap_future` would for each."""

    def __init__(self) -> None:
        self._ready: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
        self._lock = Lock()

    def done(self, answer: Future[str]) -> asyncio.Future[None]:
        waiter = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda _: self._note(waiter))
        return waiter

    def _note(self, waiter: asyncio.Future[None]) -> None:
        loop = waiter.get_loop()
        with self._lock:
            (ready := self._ready.setdefault(loop, [])).append(waiter)
            is_first = len(ready) == 1
        if is_first:
            with suppress(RuntimeError):  # the server has stopped meanwhile
                loop.call_soon_threadsafe(self._wake, loop)

    def _wake(self, loop: asyncio.AbstractEventLoop) -> None:
        with self._lock:
            ready = self._ready.pop(loop)
        for waiter in ready:
            if not waiter.cancelled():
                waiter.set_result(None)


class _Receiver:
    def __init__(self) -> None:
        self._arriving = 0

    async def post(self, feed: Feed, headers: Mapping[str, str], receive: Receive) -> Post:
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        if media_type not in FORMATS:
            raise RefusedError(
                415, f"the Content-Type is one of {listed(FORMATS)}, not {quoted(media_type)}"
            )
        encoding = headers.get("content-encoding", "identity").strip().lower()
        if encoding not in ("identity", "gzip", "x-gzip"):
            raise RefusedError(415, f"the Content-Encoding may be gzip, not {quoted(encoding)}")
        key = headers.get("idempotency-key") or None
        if key and len(key) > MAX_KEY:
            raise RefusedError(400, f"an Idempotency-Key has at most {MAX_KEY} characters")
        length = headers.get("content-length", "")
        if length.isdecimal() and float(length) > MAX_BODY:
            raise _too_large()
        try:
            body = await self._body(receive, _Unpacker() if encoding != "identity" else None)
        except TimeoutError:
            reason = f"after {PATIENCE} s, a body must come at {MIN_RATE >> 10} KiB/s or more"
            raise RefusedError(408, reason, _CLOSE) from None
        if not body and "upgrade" in headers and length != "0":
            raise RefusedError(400, _DROPPED_BODY, _CLOSE)
        return Post(feed, body, FORMATS[media_type], key, CLIENT_HEADER.lower() in headers)

    async def _body(self, receive: Receive, unpacker: "_Unpacker | None") -> bytes:
        body, received, held, has_more = bytearray(), 0, 0, True
        start = asyncio.get_running_loop().time() + PATIENCE
        try:
            async with asyncio.timeout_at(start) as deadline:
                while has_more:
                    if (message := await receive())["type"] == "http.disconnect":
                        raise RefusedError(400, "the body is cut short")
                    piece, has_more = message.get("body", b""), message.get("more_body", False)
                    received += len(piece)
                    body += unpacker.feed(piece, MAX_BODY + 1 - len(body)) if unpacker else piece
                    if max(received, len(body)) > MAX_BODY:
                        raise _too_large()
                    if received > MIN_RATE:
                        deadline.reschedule(start + received / MIN_RATE)
                    if len(body) > _SMALL:
                        self._arriving, held = self._arriving - held + len(body), len(body)
                        if self._arriving > _ARRIVING_BYTES:
                            raise RefusedError(429, "too many large bodies at once", _RETRY)
        finally:
            self._arriving -= held
        if unpacker and not unpacker.has_ended:
            raise RefusedError(400, "the gzipped body is cut short")
        return bytes(body)


class _Unpacker:
    """Gzip, perhaps of several members, and never more of it than there is room for."""

    _MAX_MEMBERS = 10_000

    def __init__(self) -> None:
        self._stream, self._members = zlib.decompressobj(31), 1

    @property
    def has_ended(self) -> bool:
        return self._stream.eof

    def feed(self, piece: bytes, room: int) -> bytearray:
        unpacked = bytearray()
        while piece and len(unpacked) < room:
            if self._stream.eof:
                self._stream, self._members = zlib.decompressobj(31), self._members + 1
            if self._members > self._MAX_MEMBERS:
                raise RefusedError(413, f"the gzip has more than {self._MAX_MEMBERS:,} members")
            try:
                unpacked += self._stream.decompress(piece, room - len(unpacked))
            except zlib.error:
                raise RefusedError(400, "the body is not valid gzip") from None
            piece = self._stream.unused_data
        return unpacked


def _too_large() -> RefusedError:
    return RefusedError(413, f"a body may have at most {MAX_BODY >> 20} MiB, unpacked")
