"""Serving a monitor's app from a thread."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from threading import Thread

import uvicorn
from starlette.types import ASGIApp

from streameval.accumulators.checks import check_whole
from streameval.errors import InputError, quoted
from streameval.monitor.spec import DEFAULT_HOST
from streameval.server.access import Access
from streameval.server.connections import GuardedConnection

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_GRACE = 2  # seconds for the requests under way at the end


@contextmanager
def serving(app: ASGIApp, host: str = DEFAULT_HOST, port: int = 0) -> Iterator[str]:
    """Yield the dashboard's URL, which ends in a slash. Port 0 is any that is free."""
    _check_address(host, port)
    config = uvicorn.Config(
        app,
        http=GuardedConnection,
        log_config=None,  # logging is the application's to set up
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=_GRACE,
    )
    server = uvicorn.Server(config)
    # The socket already listens, so a request that comes before uvicorn is up just waits.
    with _listening(host, port) as listener:
        # Connections inherit this. Without it, each answer's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        address = _LOOPBACK_OF.get(address, address)
        run = partial(copy_context().run, server.run, [listener])
        thread = Thread(target=run, name="streameval-http", daemon=True)
        thread.start()
        try:
            yield f"http://{f'[{address}]' if ':' in address else address}:{port}/"
        finally:
            server.should_exit = True
            thread.join()


def _check_address(host: str, port: int) -> None:
    if host:
        Access.from_environment().check_address(host, takes_events=False)
    if check_whole(port, "the port", 0) > 65_535:
        raise InputError(f"the port must be at most 65535, not {port}")


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not host:  # which the socket would take for every address
            raise OSError(errno.EADDRNOTAVAIL, "")
        return socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise InputError(f"port {port} of {host} is already in use; choose another") from None
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise InputError(f"cannot listen on port {port} of {quoted(host)}: {reason}") from None
