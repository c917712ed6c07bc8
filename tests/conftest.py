"""The fixtures of every test that drives the binary."""
import contextlib
import os
import tempfile
import threading
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness.trees")

from harness import mounts  # noqa: E402
from harness.commands import run  # noqa: E402
from harness.store import PlainDirectory, Store  # noqa: E402

pytest_plugins = ["crash.fixtures", "harness.system", "objects.fixtures"]

SANITIZERS = {
    "ASAN_OPTIONS": "detect_leaks=1",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "second_deadlock_stack=1",
}


def pytest_addoption(parser):
    parser.addoption("--plain", action="store_true",
                     help="make the `mounted` fixture a directory of the host, to check a test")


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.fixture(scope="session", autouse=True)
def private_mounts():
    """As root, a test may mount over /dev/fuse or /etc/fstab and the machine never sees it."""
    os.umask(0o022)
    if os.geteuid() == 0:
        mounts.enter_private_namespace()


@pytest.fixture
def work(monkeypatch):
    """A scratch directory that any user can enter.

    Afterwards whatever is mounted below it is detached, and a sanitizer's report from any
    process fails the test.
    """
    top = Path(tempfile.mkdtemp(prefix="pleatfs-test-", dir=os.environ.get("TMPDIR", "/var/tmp")))
    top = top.resolve()
    reports = top / "reports"
    for folder, mode in (top, 0o755), (reports, 0o1777), (top / "w", 0o755):
        folder.mkdir(exist_ok=True)
        folder.chmod(mode)
    for name, options in SANITIZERS.items():
        monkeypatch.setenv(name, f"{options}:log_path={reports}/report")
    yield top / "w"
    for mount in reversed(mounts.mount_table()):
        if mount.point.is_relative_to(top):
            unmount = ["umount", "-lic"] if os.geteuid() == 0 else ["fusermount3", "-uz"]
            run(*unmount, mount.point, status=None)
    found = "".join(report.read_text(errors="replace") for report in reports.iterdir())
    if run("rm", "-rf", "--one-file-system", top, status=None).returncode:
        # A folder that root has compressed is immutable.
        run("find", top, "-xdev", "-type", "d", "-exec", "chattr", "-i", "{}", "+", status=None)
        run("rm", "-rf", "--one-file-system", top, status=None)
    if found:
        pytest.fail(found, pytrace=False)


@pytest.fixture
def new_store(work, request):
    """new_store(name) gives a Store that does not exist yet, and its mountpoint, which does.

    Each is unmounted when the test ends, however it ends.
    """
    stores = []

    def make(name="store", path=None, **popen):
        store = Store(path or work / name, work / f"{name}.mnt", **popen)
        store.mnt.mkdir()
        stores.append(store)
        cleanup.callback(store.close)
        return store

    # No signal ends a request that a stuck daemon has taken, so the timeout alone is not enough.
    marker = request.node.get_closest_marker("timeout")
    default = request.config.getoption("timeout") or request.config.getini("timeout")
    seconds = float(marker.args[0] if marker else default)
    watchdog = threading.Timer(seconds + 5, lambda: [store.abort() for store in stores])
    watchdog.daemon = True
    watchdog.start()
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(watchdog.cancel)
        yield make


@pytest.fixture
def store(new_store):
    """An empty store, not mounted."""
    return new_store().init()


@pytest.fixture
def mounted(request, work):
    """An empty store, mounted on `.mnt`. What the test leaves in it must pass `verify`.

    As root it is mounted as ext4 would be: for all users, with devices and setuid.
    """
    if request.config.getoption("plain"):
        (work / "plain").mkdir()
        yield PlainDirectory(work / "plain")
        return
    store = request.getfixturevalue("store")
    yield store.mount(*(["allow_other", "dev", "suid"] if os.geteuid() == 0 else []))
    store.close()
    assert store.verify()["damaged"] == []


@pytest.fixture
def mount_other(work):
    """mount_other(ARGS..., POINT) runs mount(8) until the test ends. Mark the test `root`."""
    def detach(point):
        if mounts.mount_at(point):
            mounts.detach(point)

    def mount(*args):
        run("mount", *args)
        cleanup.callback(detach, Path(args[-1]).resolve())
        return Path(args[-1])

    with contextlib.ExitStack() as cleanup:
        yield mount
