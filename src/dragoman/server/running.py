"""The socket, the log and the process around the routes."""

import errno
import gc
import ipaddress
import logging
import os
import socket
import sys
from contextlib import suppress

import uvicorn

from dragoman.errors import DragomanError
from dragoman.server.app import create_app
from dragoman.server.protocol import Protocol
from dragoman.server.service import Service

DRAIN_SECONDS = 25  # within the 30 that Kubernetes allows


def listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # an answer is written in two parts
        return listener
    except (socket.gaierror, ValueError):
        raise DragomanError(f"--host {host!r} is no address. Give 127.0.0.1, or 0.0.0.0 for every network.") from None
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise DragomanError(
                f"Port {port} is in use. Stop the program that has it, or give another --port."
            ) from None
        reason = os.strerror(error.errno) if error.errno else error
        raise DragomanError(f"Cannot listen on {host}, port {port}: {reason}. Check --host and --port.") from None


def is_loopback(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port, *_ = listener.getsockname()
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(service: Service) -> uvicorn.Server:
    """It has no access log, since some clients put the text and the key in the address."""
    config = uvicorn.Config(
        create_app(service),
        http=Protocol,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than proxies keep an idle connection, so that they are the ones to close it
        timeout_graceful_shutdown=DRAIN_SECONDS,
    )
    return uvicorn.Server(config)


def run(service: Service, listener: socket.socket) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the requests in hand."""
    _quieten_libraries()
    server = create_server(service)
    sys.setswitchinterval(0.001)  # a thread that parses a long file holds each short request up this long, many times
    gc.freeze()
    gc.set_threshold(10_000)
    with suppress(KeyboardInterrupt):  # Uvicorn raises the signal again once it has drained
        server.run([listener])


def _quieten_libraries() -> None:
    """A parser's warning may quote what it reads. Only the server's own messages and Uvicorn's errors are written."""
    logging.captureWarnings(True)
    logging.basicConfig(handlers=[logging.NullHandler()], force=True)
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for name, level in (("dragoman.server", logging.WARNING), ("uvicorn.error", logging.ERROR)):
        logging.getLogger(name).setLevel(level)
        logging.getLogger(name).addHandler(handler)
