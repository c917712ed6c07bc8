"""The object store under backups: both kinds, and the ways in which S3 fails."""
import errno
import itertools
import os
import random
import ssl
import time

import pytest

from harness.commands import BUILD, MIB, run
from objects.minio import KEY_ID, REGION, SECRET, free_port, signature, signed_headers
from objects.proxy import Cut, Proxy, refusal

TOOL = BUILD / "tests/objects/objects-tool"
TEXT = random.Random(1).randbytes(MIB).hex()


def tool(dest, *words, status=0, **popen):
    done = run(TOOL, getattr(dest, "url", dest), *words, status=status, **popen)
    assert SECRET not in done.stderr
    return done.stderr if status else done.stdout


def listed(dest, folder=""):
    lines = [line.split(" ", 2) for line in tool(dest, "list", folder).splitlines()]
    assert all(abs(int(modified) - time.time()) < 600 for _, modified, _ in lines)
    return sorted((key, int(size)) for size, _, key in lines)


@pytest.fixture
def file(work):
    (work / "file").write_text(TEXT)
    return work / "file"


def test_objects_are_put_read_listed_and_removed(dest, file):
    key = "x/y z+é"
    tool(dest, "put", key, file, file)
    tool(dest, "put", "xx", os.devnull, os.devnull)
    assert dest.get(key).decode() == tool(dest, "get", key) == TEXT
    assert tool(dest, "get", "xx") == ""
    assert tool(dest, "read", key, 5, 70000) == TEXT[5:70005]
    assert listed(dest) == [(key, len(TEXT)), ("xx", 0)]
    assert listed(dest, "x/") == [(key, len(TEXT))] and listed(dest, "none/") == []
    for offset in len(TEXT) - 1, len(TEXT) + 1:
        tool(dest, "read", key, offset, 2, status=errno.ENODATA)
    for _ in range(2):
        tool(dest, "remove", key)
    tool(dest, "get", key, status=errno.ENOENT)
    dest.put("large", bytes(4 * MIB + 1))
    tool(dest, "get", "large", status=errno.EFBIG)


def test_bytes_that_changed_after_they_were_hashed_are_not_stored(dest, file, work):
    (work / "other").write_text(TEXT[:-1] + "x")
    tool(dest, "put", "key", work / "other", file, status=errno.EBADMSG)
    assert dest.keys() == []


def test_a_key_is_created_once(dest):
    assert tool(dest, "create", "lock", "first") == "atomic\n"
    tool(dest, "create", "lock", "other", status=errno.EEXIST)
    assert dest.keys() == ["lock"] and dest.get("lock") == b"first"


def test_a_directory_links_and_sweeps(work, file):
    for _ in range(2):
        tool(work / "dest", "link", "packs/a", file)
    assert file.stat().st_nlink == 2
    (work / "dest/packs/.pleatfs-partial-0").write_text("left by a kill")
    assert listed(work / "dest") == [("packs/a", len(TEXT))]
    tool(work / "dest", "sweep")
    assert os.listdir(work / "dest/packs") == ["a"]
    assert "cannot create" in tool(work / "no disk/dest", "name", status=errno.ENOENT)


@pytest.mark.parametrize("lack", ["refuses", "ignores"])
def test_a_server_without_conditional_writes_is_recognised(bucket, lack):
    def rule(request):
        if "if-none-match" not in request.headers:
            return None
        if lack == "refuses":
            return refusal(501, "NotImplemented")
        return bucket.proxy.minio.request("PUT", request.target, request.body)

    bucket.proxy.rule = rule
    assert tool(bucket, "create", "lock", "first") == "not atomic\n"
    tool(bucket, "create", "lock", "other", status=errno.EEXIST)
    assert bucket.keys() == ["lock"] and bucket.get("lock") == b"first"


@pytest.mark.parametrize("fault", [500, 502, 503, 429, "cut", "reply lost", "half a reply"])
def test_passing_faults_are_retried(bucket, file, fault):
    count = itertools.count(1)

    def rule(request):
        if next(count) % 2 == 0:
            return None
        if isinstance(fault, int):
            return refusal(fault, "SlowDown") if fault == 503 else (fault, {}, b"<html>")
        reply = None if fault == "cut" else bucket.proxy.forward(request)
        raise Cut(reply if fault == "half a reply" and reply[2] else None)

    bucket.proxy.rule = rule
    tool(bucket, "put", "key", file, file)
    tool(bucket, "create", "lock", "mine")
    assert tool(bucket, "get", "key") == TEXT
    assert tool(bucket, "read", "key", 9, 999) == TEXT[9:1008]
    assert listed(bucket) == [("key", len(TEXT)), ("lock", 4)]


@pytest.mark.parametrize("fault", ["busy", "silent"])
def test_retries_end(bucket, monkeypatch, fault):
    def rule(request):
        if fault == "silent":
            bucket.proxy.closing.wait()
        return refusal(503, "SlowDown")

    monkeypatch.setenv("PLEATFS_S3_TIMEOUT", "1")
    bucket.proxy.rule = rule
    message = tool(bucket, "get", "key", status=errno.EIO)
    assert ("503 SlowDown" if fault == "busy" else "Timeout") in message


def test_a_listing_is_paged(bucket):
    def rule(request):
        target = request.target.replace("&prefix=", "&max-keys=3&prefix=")
        # MinIO checks the signature of the request as it came.
        assert bucket.proxy.forward(request)[0] == 200
        return bucket.proxy.minio.request("GET", target)

    keys = [f"k {number}+&=" for number in range(10)]
    for key in keys:
        bucket.put(key, b"x")
    bucket.proxy.rule = rule
    assert listed(bucket) == [(key, 1) for key in keys]
    assert len(bucket.proxy.log) == 4


@pytest.mark.parametrize("body", [
    "", "<html>Sign in</html>", "<ListBucketResult></ListBucketResult>",
    "<Error><IsTruncated>false</IsTruncated></Error>",
    "<ListBucketResult><IsTruncated>false</IsTruncated>",
    "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
    "<ListBucketResult><IsTruncated>true</IsTruncated>"
    "<NextContinuationToken>same</NextContinuationToken></ListBucketResult>",
    "<ListBucketResult><IsTruncated>false</IsTruncated>"
    "<Contents><Key>elsewhere</Key><Size>1</Size></Contents></ListBucketResult>",
])
def test_a_doubtful_listing_is_no_empty_one(bucket, body):
    bucket.proxy.rule = lambda request: (200, {}, body.encode())
    assert "malformed" in tool(bucket, "list", "", status=errno.EIO)


def test_only_the_server_can_say_that_an_object_is_missing(bucket):
    bucket.proxy.rule = lambda request: (404, {}, b"<html>Not found</html>")
    tool(bucket, "get", "key", status=errno.EIO)
    tool(bucket, "remove", "key", status=errno.EIO)


@pytest.mark.parametrize("reply", [(200, {}, b"0123456789"), (200, {}, b"01"),
                                   (206, {"content-range": "bytes 0-1/10"}, b"01")])
def test_another_range_is_not_taken_for_the_one_asked_for(bucket, reply):
    bucket.proxy.rule = lambda request: reply
    assert "range" in tool(bucket, "read", "key", 4, 2, status=errno.EIO)


def test_a_redirection_is_not_followed(bucket, minio):
    other = Proxy(minio)
    bucket.proxy.rule = lambda request: (
        307, {"location": other.url + request.target, "x-amz-bucket-region": "far-1"}, b"")
    assert "region far-1" in tool(bucket, "get", "key", status=errno.EINVAL)
    other.close()
    assert other.log == []


@pytest.mark.parametrize("variables, words", [
    ({"AWS_ACCESS_KEY_ID": "other"}, "does not know this access key"),
    ({"AWS_SECRET_ACCESS_KEY": SECRET + "x"}, "secret key is wrong"),
    ({"AWS_SECRET_ACCESS_KEY": ""}, "AWS_SECRET_ACCESS_KEY is missing"),
    ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "without a key"),
    ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": "", "AWS_PROFILE": "x"}, "profile 'x'"),
    ({"AWS_SESSION_TOKEN": SECRET}, "session token"),
    ({"AWS_SESSION_TOKEN": "a\nb: c"}, "line break"),
    ({"AWS_REGION": "us-west-2"}, f"in the region {REGION}, not in us-west-2"),
    ({"AWS_REGION": "a/b"}, "AWS_REGION must be"),
    ({"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "AWS_ENDPOINT_URL must be"),
    ({"AWS_ENDPOINT_URL": "http://me:secret@127.0.0.1:1"}, "AWS_ENDPOINT_URL must be"),
    ({"PLEATFS_S3_TIMEOUT": "soon"}, "number of seconds"),
])
def test_a_wrong_setting_is_named(bucket, variables, words):
    done = run(TOOL, bucket.url, "list", "", status=None, env=os.environ | variables)
    assert done.returncode and words in done.stderr and SECRET not in done.stderr


def test_a_wrong_bucket_clock_or_port_is_named(bucket, monkeypatch):
    assert "no such bucket" in tool("s3://missing/x", "get", "key", status=errno.ENXIO)
    bucket.proxy.rule = lambda request: bucket.proxy.minio.send(
        "GET", request.target, signed_headers("GET", request.target, "host", skew_s=3600), b"")
    assert "clock" in tool(bucket, "get", "key", status=errno.EACCES)
    address = f"127.0.0.1:{free_port()}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("PLEATFS_S3_TIMEOUT", "1")
    assert address in tool(bucket, "get", "key", status=errno.EIO)


def test_urls_as_people_type_them(bucket):
    for url in "s3://b/p/q", "S3://b/p/q/", "s3://b//p/./q//":
        assert tool(url, "name") == "s3://b/p/q\n"
    assert tool("s3://b/", "name") == tool("s3://b", "name") == "s3://b\n"
    for url in "s3:b", "s3:/b", "s3://", "s3://b/../c", "s3://b/\n", "gs://b", "s3://k:s@b/p":
        tool(url, "name", status=errno.EINVAL)
    assert "at most" in tool("s3://b/" + "x" * 5000, "name", status=errno.ENAMETOOLONG)


def test_profile_files_as_the_aws_tools_write_them(bucket, work, monkeypatch):
    token = "t+/" * 600 + "=="

    def rule(request):
        signed = {name: request.headers[name] for name in
                  ["host", "x-amz-content-sha256", "x-amz-date", "x-amz-security-token"]}
        scope = f"{signed['x-amz-date'][:8]}/{REGION}/s3/aws4_request"
        assert signed["x-amz-security-token"] == token
        assert request.headers["authorization"].endswith(
            signature("GET", request.target, signed, SECRET, scope))
        return 200, {}, b"with a token"

    (work / "aws-credentials").write_text(
        f"# Keys\r\n[default]\r\naws_access_key_id={KEY_ID}\r\n"
        f"aws_secret_access_key = {SECRET} \r\n\n"
        f"[at work]\naws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
        f"aws_session_token = {token}\n")
    server = f"region = {REGION}\nendpoint_url = {bucket.proxy.url}/\n"
    (work / "aws-config").write_text(
        f"[default]\ns3 =\n  max_concurrent_requests = 20\n{server}[profile at work]\n{server}")
    for variable in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION":
        monkeypatch.delenv(variable)
    # Should the file's endpoint be missed, the request still goes nowhere but to this proxy.
    monkeypatch.setenv("https_proxy", bucket.proxy.url)
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    bucket.put("key", b"plain")
    assert tool(bucket, "get", "key") == "plain"
    bucket.proxy.rule = rule
    monkeypatch.setenv("AWS_PROFILE", "at work")
    assert tool(bucket, "get", "key") == "with a token"


def test_the_users_proxy_is_used(bucket, minio, monkeypatch):
    users = Proxy(minio, is_strict=False)
    users.rule = lambda request: (200, {}, request.target.encode())
    monkeypatch.setenv("http_proxy", users.url)
    assert tool(bucket, "get", "key").startswith(f"{bucket.proxy.url}/{bucket.bucket}/")
    users.close()
    assert bucket.proxy.log == []


def test_tls_is_verified(bucket, minio, work, monkeypatch):
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", work / "key",
        "-out", work / "certificate")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(work / "certificate", work / "key")
    secure = Proxy(minio, tls=tls)
    bucket.put("key", b"private")
    monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
    assert "certificate" in tool(bucket, "get", "key", status=errno.EIO)
    assert secure.log == []
    monkeypatch.setenv("AWS_CA_BUNDLE", str(work / "certificate"))
    assert tool(bucket, "get", "key") == "private"
    secure.close()
