"""Responses that no cache keeps and no browser takes for another type."""

import json
from collections.abc import Iterable, Iterator

from starlette.responses import Response, StreamingResponse

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_CHUNK = 1 << 18  # bytes


def answer(body: str | bytes, media_type: str = "text/plain", status: int = 200) -> Response:
    return Response(body, status, _HEADERS, media_type)


def streamed_answer(pieces: Iterable[str], media_type: str) -> Response:
    """Send text as it is made, in chunks that are each worth a change of thread."""
    return StreamingResponse(_chunks(pieces), 200, _HEADERS, media_type)


def _chunks(pieces: Iterable[str]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece.encode()
        if len(chunk) >= _CHUNK:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


class RefusedError(Exception):
    """A request that counts nothing."""

    def __init__(self, status: int, reason: object, headers: dict[str, str] | None = None) -> None:
        self.response = answer(json.dumps({"error": str(reason)}), "application/json", status)
        self.response.headers.update(headers or {})
