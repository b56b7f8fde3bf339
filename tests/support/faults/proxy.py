"""Proxies between Upgate and a real server, which do to each request what they are told."""

import json
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

from upgate.lab.credentials import HOST


class Exchange(BaseHTTPRequestHandler):
    """One request. Without a `reply` or a `refuse`, its connection closes unanswered."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.close_connection = True
        self.server.meddle(self)

    do_PATCH = do_POST = do_PUT = do_DELETE = do_GET

    def forward(self):
        headers = {
            name: self.headers[name] for name in ("Authorization", "Accept", "Content-Type") if self.headers[name]
        }
        return self.server.upstream.urlopen(self.command, self.path, self.body or None, headers, preload_content=False)

    def reply(self, response):
        try:
            headers = {name: response.headers.get(name, "") for name in ("Content-Type", "Link")}
            self._send(response.status, headers, response.stream(2**16))
        finally:
            if not response.closed:
                response.close()
            response.release_conn()

    def refuse(self, status):
        body = {"kind": "Status", "code": status, "message": "injected by the fault proxy"}
        self._send(status, {"Content-Type": "application/json"}, [json.dumps(body).encode()])

    def _send(self, status, headers, chunks):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
        self.close_connection = False

    def handle(self):
        with suppress(OSError, urllib3.exceptions.HTTPError):  # Either end may be gone.
            super().handle()

    def log_message(self, *_):
        pass


class PlainProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, url, meddle, **options):
        super().__init__((HOST, 0), Exchange)
        self.meddle, self.url = meddle, f"http://{HOST}:{self.server_port}"
        self.upstream = urllib3.connection_from_url(url, maxsize=32, retries=False, **options)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Proxy(PlainProxy):
    """A TLS proxy for an API server."""

    def __init__(self, server, meddle):
        super().__init__(server.url, meddle, ssl_context=ssl.create_default_context(cadata=server.certificate.pem))
        self.kubeconfig = server.kubeconfig().replace(server.url, f"https://{HOST}:{self.server_port}")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(server.folder / "server.crt", server.folder / "server.key")
        self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
