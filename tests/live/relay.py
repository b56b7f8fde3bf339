"""A relay on loopback between Upgate and an API server, which notes how each request was answered."""

import ssl
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import urllib3

from upgate.lab import credentials

HOP_BY_HOP = {"connection", "content-length", "host", "keep-alive", "transfer-encoding"}


class Relay(ThreadingHTTPServer):
    """It adds no credential of its own: `pool` has no client certificate, and Upgate sends the token."""

    def __init__(self, upstream, pool, token):
        super().__init__((credentials.HOST, 0), _Handler)
        self.upstream, self.pool = upstream, pool
        self.answers = Counter()
        """How often each (method, path, status) was seen."""
        self.lock = threading.Lock()
        certificate = credentials.Certificate.generate()
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            (pem := Path(folder, "relay.pem")).write_text(certificate.pem + certificate.key_pem)
            context.load_cert_chain(pem)
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        url = f"https://{credentials.HOST}:{self.server_port}"
        self.kubeconfig = credentials.kubeconfig("live", url, certificate.pem, "upgate", token)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def forbidden(self):
        with self.lock:
            return sorted(f"{method} {path}" for method, path, status in self.answers if status == 403)

    def count(self, *methods):
        with self.lock:
            return sum(times for (method, _, _), times in self.answers.items() if not methods or method in methods)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError, urllib3.exceptions.HTTPError):  # When either end hangs up, so does the relay.
            super().handle()

    def forward(self):
        reply = self.server.pool.request(
            self.command,
            self.server.upstream + self.path,
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))) or None,
            headers=dict(_end_to_end(self.headers)),
            preload_content=False,
            redirect=False,
        )
        with self.server.lock:
            self.server.answers[self.command, self.path.partition("?")[0], reply.status] += 1
        try:
            self.send_response_only(reply.status)
            for header in [*_end_to_end(reply.headers), ("Transfer-Encoding", "chunked")]:
                self.send_header(*header)
            self.end_headers()
            for chunk in filter(None, reply.stream(decode_content=False)):
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
            self.wfile.write(b"0\r\n\r\n")
        finally:
            reply.close()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward


def _end_to_end(headers):
    return [(name, value) for name, value in headers.items() if name.lower() not in HOP_BY_HOP]
