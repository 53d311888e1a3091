"""Waiting until all the workers of a cluster have started.

TensorFlow would wait too, but in C++, with a SIGTERM handler of its own that stops nothing. So the workers
first meet here, where a signal is heard, on the port that the chief then hands over to TensorFlow.
"""

import contextlib
import socket
import time
from collections.abc import Sequence

_RETRY_SECONDS, _TIMEOUT_SECONDS = 0.2, 5


def wait_for_all(addresses: Sequence[str], rank: int) -> None:
    """`addresses` are the workers' `host:port`, the chief's first."""
    host, _, port = addresses[0].rpartition(":")
    if rank == 0:
        _receive(int(port), {str(other).encode() for other in range(1, len(addresses))})
    else:
        _report(host.strip("[]"), int(port), rank)


def _receive(port: int, awaited: set[bytes]) -> None:
    both = socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    # The listener closes before the connections do, so the port is free when the workers go on.
    with (
        contextlib.ExitStack() as connections,
        socket.create_server(("", port), family=family, dualstack_ipv6=both) as listener,
    ):
        while awaited:
            connection = connections.enter_context(listener.accept()[0])
            connection.settimeout(_TIMEOUT_SECONDS)
            with contextlib.suppress(OSError):  # A health check may connect and say nothing.
                awaited.discard(connection.recv(16))


def _report(host: str, port: int, rank: int) -> None:
    while True:
        # The chief's host may not even have a name yet.
        with contextlib.suppress(OSError), socket.create_connection((host, port), _TIMEOUT_SECONDS) as chief:
            chief.sendall(str(rank).encode())
            chief.settimeout(None)
            chief.recv(1)
            return
        time.sleep(_RETRY_SECONDS)
