"""Destinations for objects: a directory, and a prefix of a bucket on a real server."""
import os
import shutil
import tempfile
import uuid
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.commands import ROOT, wait_for
from objects.minio import KEY_ID, REGION, SECRET, Minio
from objects.proxy import Proxy


class DirectoryDest:
    def __init__(self, path):
        self.path, self.url = path, str(path)

    def sizes(self):
        return {str(path.relative_to(self.path)): path.stat().st_size
                for path in self.path.rglob("*") if path.is_file()}

    def keys(self):
        return sorted(self.sizes())

    def get(self, key):
        return (self.path / key).read_bytes()

    def put(self, key, data):
        """Replaces the file, so a pack that is hard-linked to it keeps its bytes."""
        (self.path / key).parent.mkdir(parents=True, exist_ok=True)
        (self.path / key).unlink(missing_ok=True)
        (self.path / key).write_bytes(data)

    def remove(self, key):
        (self.path / key).unlink()

    def settle(self):
        """A command's changes to a directory end with it."""


class BucketDest:
    """The product reaches it through `proxy`. These methods go straight to the server."""

    def __init__(self, proxy, bucket, prefix):
        self.proxy, self.bucket, self.prefix = proxy, bucket, prefix
        self.url = f"s3://{bucket}/{prefix}"

    def settle(self):
        """Waits for the requests that a killed command had sent."""
        wait_for(self.proxy.is_idle, "the proxy's last connection to end")

    def call(self, method, key, data=b""):
        return self.proxy.minio.call(method, quote(f"/{self.bucket}/{self.prefix}/{key}"), data)

    def sizes(self):
        return self.proxy.minio.sizes(self.bucket, f"{self.prefix}/")

    def keys(self):
        return sorted(self.sizes())

    def get(self, key):
        return self.call("GET", key)

    def put(self, key, data):
        self.call("PUT", key, data)

    def remove(self, key):
        self.call("DELETE", key)


@pytest.fixture(scope="session")
def minio():
    program = ROOT / "build/minio/minio"
    if not program.exists():
        pytest.skip("needs MinIO; run scripts/setup-minio")
    folder = Path(tempfile.mkdtemp(prefix="pleatfs-minio-",
                                   dir=os.environ.get("TMPDIR", "/var/tmp")))
    server = Minio(program, folder)
    yield server
    server.stop()
    shutil.rmtree(folder)


@pytest.fixture
def bucket(minio, work, monkeypatch):
    """An empty prefix, with the environment set up to reach it and nothing else."""
    proxy = Proxy(minio)
    name = f"test-{uuid.uuid4()}"
    minio.call("PUT", f"/{name}")
    for variable in list(os.environ):
        if variable.startswith("AWS_") or variable.lower().endswith("_proxy"):
            monkeypatch.delenv(variable)
    for variable, value in {"AWS_ENDPOINT_URL": proxy.url, "AWS_ACCESS_KEY_ID": KEY_ID,
                            "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_REGION": REGION,
                            "AWS_CONFIG_FILE": work / "aws-config",
                            "AWS_SHARED_CREDENTIALS_FILE": work / "aws-credentials"}.items():
        monkeypatch.setenv(variable, str(value))
    yield BucketDest(proxy, name, "a b/ü+%2F")
    proxy.close()
    assert proxy.objections == []


@pytest.fixture(params=["directory", "s3"])
def dest(request, work):
    """Each kind of destination in turn."""
    if request.param == "s3":
        return request.getfixturevalue("bucket")
    return DirectoryDest(work / "dest ü")
