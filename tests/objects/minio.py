"""A MinIO server on loopback, and a client for it that shares no code with the product's."""
import hashlib
import hmac
import http.client
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

KEY_ID, SECRET, REGION = "pleatfs-test", "a/test+secret=0123456789", "eu-test-1"

Reply = tuple[int, dict[str, str], bytes]


def signature(method: str, target: str, headers: dict[str, str], secret: str, scope: str) -> str:
    """`headers` are the signed ones, with names in lower case."""
    path, _, query = target.partition("?")
    names = sorted(headers)
    canonical = "\n".join([method, path, query, *(f"{name}:{headers[name]}" for name in names), "",
                           ";".join(names), headers["x-amz-content-sha256"]])
    text = "\n".join(["AWS4-HMAC-SHA256", headers["x-amz-date"], scope,
                      hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def signed_headers(method: str, target: str, host: str, body: bytes = b"",
                   skew_s: int = 0) -> dict[str, str]:
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time() + skew_s))
    headers = {"host": host, "x-amz-content-sha256": hashlib.sha256(body).hexdigest(),
               "x-amz-date": now}
    scope = f"{now[:8]}/{REGION}/s3/aws4_request"
    return headers | {"authorization": (
        f"AWS4-HMAC-SHA256 Credential={KEY_ID}/{scope},SignedHeaders={';'.join(headers)},"
        f"Signature={signature(method, target, headers, SECRET, scope)}")}


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Minio:
    def __init__(self, program: Path, folder: Path) -> None:
        self.port = free_port()
        settings = {"MINIO_ROOT_USER": KEY_ID, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(folder),
                    "MINIO_SITE_REGION": REGION, "MINIO_BROWSER": "off", "MINIO_UPDATE": "off",
                    "MINIO_SCANNER_SPEED": "slowest", "PATH": os.environ["PATH"]}
        self.process = subprocess.Popen(
            [program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", folder / "data"],
            env=settings, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
        deadline = time.monotonic() + 90
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError("MinIO did not start")
            time.sleep(0.05)

    def is_ready(self) -> bool:
        try:
            return self.request("GET", "/")[0] == 200
        except OSError:
            return False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()

    def send(self, method: str, target: str, headers: dict[str, str], body: bytes) -> Reply:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)
        try:
            connection.request(method, target, body if method in ("PUT", "POST") else None, headers)
            reply = connection.getresponse()
            return (reply.status, {name.lower(): value for name, value in reply.getheaders()},
                    reply.read())
        finally:
            connection.close()

    def request(self, method: str, target: str, body: bytes = b"") -> Reply:
        return self.send(method, target,
                         signed_headers(method, target, f"127.0.0.1:{self.port}", body), body)

    def call(self, method: str, target: str, body: bytes = b"") -> bytes:
        status, _, answer = self.request(method, target, body)
        assert status < 300, (method, target, status, answer)
        return answer

    def sizes(self, bucket: str, prefix: str) -> dict[str, int]:
        """The size of each object under the prefix, by the rest of its key."""
        found: dict[str, int] = {}
        resume = ""
        while True:
            page = ElementTree.fromstring(self.call(
                "GET", f"/{bucket}/?{resume}list-type=2&prefix={quote(prefix, safe='')}"))
            for entry in page.iterfind("{*}Contents"):
                found[entry.findtext("{*}Key", "")[len(prefix):]] = int(
                    entry.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") == "false":
                return found
            token = page.findtext("{*}NextContinuationToken", "")
            resume = f"continuation-token={quote(token, safe='')}&"
