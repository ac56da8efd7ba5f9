"""Ports for servers that must be told theirs before they start."""

import os
import socket
from contextlib import suppress
from itertools import cycle

# The system hands out higher ones to any connection, which could take a port before its server did.
_FIRST, _EACH = 20_000, 500
_OWN = _FIRST + _EACH * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = cycle(range(_OWN, _OWN + _EACH))


def free_port():
    """One that no other test's server is about to use."""
    for _ in range(_EACH):
        with suppress(OSError), socket.create_server(("127.0.0.1", port := next(_PORTS))):
            return port
    raise OSError(f"no port from {_OWN} on is free")
