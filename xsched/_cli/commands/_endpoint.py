"""Serves one page over HTTP, for Prometheus. It reads no body, and changes nothing."""

import argparse
import re
import signal
import socket
import socketserver
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from xsched._base.errors import XschedError

_PATIENCE_S = 10


def address(text: str) -> tuple[str, int]:
    """Reads `[HOST:]PORT`. With no host it is the loopback's."""
    found = re.fullmatch(r"(?:\[?(.*?)\]?:)?([0-9]{1,5})", text)
    if not found or int(found[2]) > 65535:
        raise argparse.ArgumentTypeError(f"give a port, or HOST:PORT, not {text!r}")
    return found[1] or "127.0.0.1", int(found[2])


def serve(where: tuple[str, int], make_page: Callable[[], str]) -> None:
    one_at_a_time = threading.Lock()  # so that a flood of scrapes is not the scheduler's flood

    class Handler(BaseHTTPRequestHandler):
        timeout = _PATIENCE_S

        def do_GET(self) -> None:
            if self.path.partition("?")[0] != "/metrics":
                return self.send_error(HTTPStatus.NOT_FOUND, explain="There is only /metrics")
            try:
                with one_at_a_time:
                    page = make_page().encode()
            except XschedError as error:
                return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE, explain=str(error))
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)
            return None

        def log_message(self, format: str, *arguments: object) -> None:
            """Says nothing: a scrape is no news."""

    class Endpoint(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in where[0] else socket.AF_INET
        allow_reuse_address = daemon_threads = True

        def handle_error(self, request: object, client_address: object) -> None:
            if not isinstance(sys.exception(), OSError):  # as when a client goes away
                raise

    try:
        endpoint = Endpoint(where, Handler)
    except OSError as error:
        raise XschedError(f"cannot listen at {where[0]}:{where[1]}: {error.strerror}") from None
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # a pod's first process has no default
    with endpoint:
        print(f"serving /metrics at {where[0]}, port {endpoint.server_address[1]}", flush=True)
        endpoint.serve_forever(poll_interval=3600)
