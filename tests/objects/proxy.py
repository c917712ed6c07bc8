"""A proxy in front of MinIO. It adds faults and latency, and insists on what Amazon requires."""
import contextlib
import hashlib
import re
import select
import socket
import ssl
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Callable
from urllib.parse import quote, unquote

from objects.minio import Minio, Reply


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes

    @property
    def path(self) -> str:
        return unquote(self.target.partition("?")[0])

    @property
    def is_listing(self) -> bool:
        return "list-type=2" in self.target


class Cut(Exception):
    """A rule raises this to close the connection, after half of `reply` if there is one."""

    def __init__(self, reply: Reply | None = None) -> None:
        self.reply = reply


def refusal(status: int, code: str) -> Reply:
    return status, {}, f"<Error><Code>{code}</Code><Message>Injected.</Message></Error>".encode()


def objection(request: Request) -> str | None:
    """What Amazon would refuse and MinIO forgives."""
    path, _, query = request.target.partition("?")
    pairs = [pair.split("=") for pair in query.split("&") if pair]
    signed = re.search(r"SignedHeaders=([^,]*)", request.headers.get("authorization", ""))
    if path != quote(unquote(path)) or len(unquote(path).split("/", 2)[-1].encode()) > 1024:
        return "the key is not encoded canonically, or is too long"
    if pairs != sorted(pairs) or any(len(pair) != 2 or pair[1] != quote(unquote(pair[1]), safe="")
                                     for pair in pairs):
        return "the query is not canonical"
    if request.method == "PUT" and "content-length" not in request.headers:
        return "a PUT has no length"
    if not re.fullmatch("[0-9a-f]{64}", request.headers.get("x-amz-content-sha256", "")):
        return "x-amz-content-sha256 is missing"
    if "," in request.headers.get("range", ""):
        return "a GET has several ranges"
    needed = {name for name in request.headers if name.startswith("x-amz-")} | {"host"}
    if signed and not needed <= set(signed[1].split(";")):
        return "a header that must be signed is not"
    return None


class Proxy(ThreadingHTTPServer):
    """`rule(request)` may wait, answer in the server's place, raise Cut, or return None."""

    request_queue_size = 128

    def __init__(self, minio: Minio, is_strict: bool = True,
                 tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_address[1]}"
        self.minio, self.is_strict = minio, is_strict
        self.rule: Callable[[Request], Reply | None] = lambda request: None
        self.latency_s = 0.0
        self.objections: list[str] = []
        self.log: list[tuple[str, str, int]] = []  # method, path, bytes in both directions
        self.connections: set[object] = set()
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def close(self) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        super().close_request(request)
        self.connections.discard(request)

    def is_idle(self) -> bool:
        """No connection is open, or waits to be accepted."""
        return not select.select([self.socket], [], [], 0)[0] and not self.connections

    def forward(self, request: Request) -> Reply:
        return self.minio.send(request.method, request.target, request.headers, request.body)

    def answer(self, request: Request) -> Reply:
        time.sleep(self.latency_s)
        if self.is_strict:
            if found := objection(request):
                self.objections.append(f"{request.method} {request.target}: {found}")
                return refusal(400, "InvalidRequest")
            if request.headers["x-amz-content-sha256"] != hashlib.sha256(request.body).hexdigest():
                return refusal(400, "XAmzContentSHA256Mismatch")
        reply = self.rule(request) or self.forward(request)
        self.log.append((request.method, request.path, len(request.body) + len(reply[2])))
        return reply


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle(self) -> None:
        # A client that is killed leaves at any moment.
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            super().handle()

    def reply(self, reply: Reply, share: float = 1) -> None:
        status, headers, body = reply
        if self.command != "HEAD":
            headers = headers | {"content-length": str(len(body))}
        self.send_response_only(status)
        for name, value in headers.items():
            if name not in ("connection", "transfer-encoding"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:int(len(body) * share)])

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        size = int(headers.get("content-length", 0))
        body = self.rfile.read(size)
        try:
            if len(body) < size:
                raise Cut()
            self.reply(self.server.answer(Request(self.command, self.path, headers, body)))
        except Cut as cut:
            if cut.reply:
                self.reply(cut.reply, share=0.5)
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)

    do_PUT = do_DELETE = do_HEAD = do_POST = do_GET
