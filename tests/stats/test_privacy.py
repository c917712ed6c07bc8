"""Nobody gets in where they do not belong."""
import errno
import os

import pytest

from harness.calls import fails_with
from harness.commands import OWNER, PAGE, STRANGER, acting_as, refusal, run
from harness.trees import make_tree, noise, snapshot

SECRET_BYTES = 7_654_321


@pytest.mark.parametrize("exists", [False, True])
def test_a_store_is_private_whatever_the_umask(new_store, exists):
    store = new_store(umask=0)
    if exists:
        store.path.mkdir()
    make_tree(store.init().mount().mnt)
    store.unmount()
    paths = [store.path, *store.path.rglob("*")]
    assert store.packs() and [path for path in paths if path.stat().st_mode & 0o077] == []


@pytest.mark.root
def test_without_allow_other_only_the_owner_enters(users_store, public_binary):
    store = users_store.mount()
    run("ls", store.mnt, **OWNER)
    with acting_as(STRANGER), fails_with(errno.EACCES):
        os.listdir(store.mnt)
    for command, status in ("stats", 1), ("verify", 8):
        for target in store.mnt, store.path:
            refusal(command, target, status=status, binary=public_binary, **STRANGER)
    refusal("unmount", store.mnt, binary=public_binary, **STRANGER)
    assert store.is_mounted


@pytest.mark.root
def test_a_user_is_told_what_allow_other_needs(users_store, cover):
    store, conf = users_store, cover("/etc") / "fuse.conf"
    conf.write_text("")
    refused = store.command("mount", "-o", "allow_other", store.path, store.mnt, status=1)
    assert "user_allow_other" in refused.stderr
    conf.write_text("user_allow_other\n")
    run("ls", store.mount("allow_other").mnt, **STRANGER)


@pytest.fixture
def shared(store, public_binary):
    """A mount for everyone, with a damaged file in a directory that only root can read."""
    top = store.mount("allow_other").mnt
    (top / "public").mkdir()
    (top / "public" / "notice").write_text("hello")
    (top / "private").mkdir(0o700)
    (top / "private" / "secret-dir").mkdir()
    with open(top / "private" / "secret-dir" / "secret-file", "wb") as secret:
        secret.write(noise(PAGE))
        secret.truncate(SECRET_BYTES)
    store.unmount()
    store.flip(noise(PAGE))
    store.binary = public_binary
    return store.mount("allow_other")


@pytest.mark.root
def test_stats_tells_a_stranger_only_what_they_could_read(shared):
    def told(*args):
        done = shared.command("stats", *args, status=None, **STRANGER)
        return done.stdout + done.stderr

    assert '"logical_bytes": 5,' in told("--json", shared.mnt / "public")
    for flags in ["--json"], ["--json", "--depth", "3"], ["--depth", "3"]:
        for target in shared.mnt, shared.mnt / "private":
            answer = told(*flags, target)
            assert "secret" not in answer and str(SECRET_BYTES)[:5] not in answer
    assert "secret-dir" in shared.command("stats", "--depth", "3", shared.mnt).stdout


@pytest.mark.root
def test_verify_names_no_file_that_a_stranger_could_not_list(shared):
    assert "secret-file" in shared.verify(status=4)["damaged"][0]["path"]
    for target in shared.mnt, shared.mnt / "public":
        done = shared.command("verify", "--json", target, status=None, **STRANGER)
        assert "secret" not in done.stdout + done.stderr


@pytest.mark.root
def test_a_stranger_changes_nothing(shared, work):
    (work / "open").mkdir()
    (work / "open").chmod(0o777)
    public, packs = snapshot(shared.mnt / "public"), snapshot(shared.path / "packs")
    for target in shared.mnt, shared.mnt / "public":
        shared.command("verify", "--repair", target, status=8, **STRANGER)
        shared.command("optimize", target, status=1, **STRANGER)
        shared.command("snapshot", target, work / "open" / "copy", status=1, **STRANGER)
    assert os.listdir(work / "open") == []
    assert (snapshot(shared.mnt / "public"), snapshot(shared.path / "packs")) == (public, packs)
    assert len(shared.verify(status=4)["damaged"]) == 1
