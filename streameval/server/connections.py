"""HTTP connections that cannot hold a server up, however many they are and however slow."""

import math
import sys
from asyncio import TimerHandle, Transport
from time import monotonic
from typing import cast

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

PEER_PATIENCE = 10.0  # seconds for the head of a request to come
READER_PATIENCE = 30.0  # seconds in which a peer takes no part of its answer
MAX_CONNECTIONS = 10_000

_MAX_HEAD = 1 << 20  # bytes
_LOOKS = 5  # at a connection, in the time of its patience


class GuardedConnection(HttpToolsProtocol):
    """uvicorn's connection, which times out, gives way to newer ones, and ignores `Upgrade`.

    A timer looks at it now and then, so that a request pays nothing for this. How fast a
    body must come is for the route that reads it to say.
    """

    _timer: TimerHandle

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_size = 0
        self._progress, self._moved_at = self._current_progress(), monotonic()
        self._look_later()
        if len(self.connections) > _connection_limit():
            peers = cast(set[GuardedConnection], self.connections)
            min(peers, key=GuardedConnection._waiting_since)._cut_off()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                # httptools takes the body for the new protocol's, so it gets the request anew.
                if self.scope["method"] == "CONNECT":
                    return self.send_400_response("This server is no proxy.")
                data = self._head_without_upgrade() + data[upgrade.args[0] :]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
            except httptools.HttpParserError:
                return self.send_400_response("Invalid HTTP request received.")
        if self.cycle is not None and self.cycle.scope is self.scope:
            self._head_size = 0
        else:
            self._head_size += len(data)
            if self._head_size > _MAX_HEAD:
                self.send_400_response("The head of the request is too long.")
        return None

    def _should_upgrade(self) -> bool:
        """Have uvicorn start no request for a head that asks for an upgrade."""
        return True

    def _head_without_upgrade(self) -> bytes:
        method, version = self.scope["method"].encode(), self.scope["http_version"].encode()
        lines = [b"%s %s HTTP/%s" % (method, self.url, version)]
        lines += [b"%s: %s" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([*lines, b"", b""])

    def _current_progress(self) -> tuple[object, bool, int]:
        """The latest request, whether it is still open, and how much of an answer is unsent."""
        is_open = self.cycle is not None and not self.cycle.response_complete
        return self.cycle, is_open, self.transport.get_write_buffer_size()

    def _look_later(self) -> None:
        self._timer = self.loop.call_later(min(PEER_PATIENCE, READER_PATIENCE) / _LOOKS, self._look)

    def _look(self) -> None:
        progress = _, is_open, unsent = self._current_progress()
        if progress != self._progress:
            self._progress, self._moved_at = progress, monotonic()
        waited = monotonic() - self._moved_at
        is_deaf = unsent and waited > READER_PATIENCE
        is_silent = not (unsent or is_open) and waited > PEER_PATIENCE
        if is_deaf or is_silent:
            self._cut_off()
        else:
            self._look_later()

    def _waiting_since(self) -> float:
        """Since when the server has waited for this peer; never, if it is the peer that waits."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or cycle.more_body or self.flow.write_paused:
            return self._moved_at
        return math.inf

    def _cut_off(self) -> None:
        self.connections.discard(self)
        self.transport.abort()


def _connection_limit() -> int:
    """Half of the files that the process may open, which leaves the rest to its state."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if files == resource.RLIM_INFINITY:
        return MAX_CONNECTIONS
    return min(files // 2, MAX_CONNECTIONS)
