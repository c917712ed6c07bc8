"""backup and restore, end to end, to a directory and to S3."""
import fcntl
import os
import re
import shutil
import signal
import subprocess
import threading

import pytest

from backup.rig import (Backup, assert_holds, back_up, backups, change_manifest, command,
                        data_keys, flip, names, overwrite)
from harness.calls import opened
from harness.commands import (BINARY, KIB, MIB, OWNER, PAGE, STRANGER, pleatfs, refusal, run,
                              wait_for)
from harness.moving import bring_in
from harness.trees import assert_same_tree, make_tree, noise, prose, samples, snapshot
from objects.fixtures import DirectoryDest


@pytest.fixture
def folder(work):
    return DirectoryDest(work / "dest")


@pytest.mark.sanitize
def test_a_store_comes_back_whole_whether_it_was_mounted_or_not(store, dest, new_store):
    first = snapshot(make_tree(store.mount().mnt))
    report = back_up(store, dest)
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d{6}Z", report["name"])
    assert report["files"] == store.stats()["files"]
    (store.mnt / "later").write_bytes(prose(50_000))
    (store.mnt / "sparse").unlink()
    second = snapshot(store.mnt)
    store.unmount()
    before = snapshot(store.path, times=False)["meta.db"]
    back_up(store, dest, "lundi d'été +1")
    assert snapshot(store.path, times=False)["meta.db"] == before
    assert names(dest, "--check") == [report["name"], "lundi d'été +1"]

    shutil.rmtree(store.path)
    for number, (flags, tree) in enumerate([(["--at", report["name"]], first), ([], second)]):
        copy = new_store(f"copy{number}")
        assert command("restore", *flags, dest.url + "/", copy.path)["damaged"] == []
        assert copy.verify()["problems"] == []
        assert_same_tree(copy.mount().mnt, tree)
        (copy.mnt / "new").write_bytes(noise(PAGE))
        copy.unmount()
        assert copy.verify()["problems"] == []


def test_one_path_comes_back_as_plain_files(store, dest, work):
    make_tree(store.mount().mnt)
    (store.mnt / "docs" / "été 2" / "a b").write_bytes(prose(9000))
    tree, docs = snapshot(store.mnt), snapshot(store.mnt / "docs" / "été 2")
    back_up(store, dest, "one")
    command("restore", "--path", "docs//été 2/", dest.url, work / "folder")
    assert_same_tree(work / "folder", docs)

    (work / "home").mkdir(mode=0o750)
    for path in "./docs/été 2/a b", "/empty/../docs/soft":
        pleatfs("restore", "--path", path, dest.url, ".", cwd=work / "home")
    got = snapshot(work / "home")
    assert sorted(got) == ["a b", "soft"] and (work / "home").stat().st_mode & 0o777 == 0o750
    assert got["a b"] == docs["a b"] and got["soft"]["target"] == tree["docs/soft"]["target"]

    (work / "home" / "a b").write_text("newer work")
    pleatfs("restore", "--path", "docs/été 2/a b", dest.url, work / "home", status=1)
    assert (work / "home" / "a b").read_text() == "newer work"
    assert "there is no /docs/nothing" in refusal("restore", "--path", "docs/nothing", dest.url,
                                                  work / "none")
    assert not (work / "none").exists()


def many_small_files(store, work, count=3000):
    for number in range(count):
        path = work / "source" / f"d{number // 100}" / f"file{number}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(noise(100, number))
    bring_in(store, work / "source")


def test_a_small_change_adds_little_also_to_a_snapshot_or_a_restored_store(store, dest, work,
                                                                           new_store):
    many_small_files(store, work, 12_000)
    first = back_up(store, dest, "first")["stored_bytes"]
    metadata = sum(dest.sizes()[key] for key in Backup(dest, "first").bundles)
    (store.mount().mnt / "d7" / "file700").write_text("changed")
    store.unmount()
    frozen, restored = new_store("frozen"), new_store("restored")
    store.command("snapshot", store.path, frozen.path)
    command("restore", dest.url, restored.path)

    for name, source in ("second", store), ("frozen", frozen), ("restored", restored):
        before = dest.sizes()
        back_up(source, dest, name)
        added = {key: size for key, size in dest.sizes().items() if key not in before}
        assert sum(added.values()) < first / 10
        assert sum(added.get(key, 0) for key in Backup(dest, name).bundles) < metadata / 4


def test_unchanged_packs_are_not_read_again(faulty_store, faults, folder):
    (faulty_store.mount().mnt / "file").write_bytes(noise(MIB))
    faulty_store.unmount()
    faults.only = faulty_store.packs()[0].name.encode()
    for fired in 1, 0:
        faults.fail(["read"], 0, 12)
        faulty_store.command("backup", faulty_store.path, folder.url, status=fired)
        assert faults.fired == fired
        faults.stop()
        back_up(faulty_store, folder)


def test_forks_that_reuse_pack_numbers_are_kept_apart(store, dest, new_store, work):
    (store.mount().mnt / "common").write_bytes(noise(PAGE))
    store.unmount()
    twin = new_store("twin")
    run("cp", "-a", store.path, twin.path)
    trees = []
    for seed, fork in enumerate([store, twin], 1):
        (fork.mount().mnt / "own").write_bytes(noise(20 * PAGE, seed))
        trees.append(snapshot(fork.mnt))
        fork.unmount()
        os.utime(fork.packs()[-1], ns=(1, 1))
        back_up(fork, dest, f"fork{seed}")
    assert store.packs()[-1].name == twin.packs()[-1].name
    assert names(dest, "--prune", "1 last") == ["fork1", "fork2"]
    for seed, tree in enumerate(trees, 1):
        assert_holds(dest, f"fork{seed}", tree, work)


def test_on_the_same_filesystem_packs_are_linked_and_the_output_warns(store, folder):
    (store.mount().mnt / "file").write_bytes(noise(MIB))
    for _ in range(2):
        said = store.command("backup", store.mnt, folder.url).stdout
        assert "does not guard against a failing disk" in said
    assert [pack.stat().st_nlink for pack in store.packs() if pack.stat().st_size >= MIB] == [2]


def test_the_open_pack_of_a_crashed_store_is_copied_as_far_as_it_goes(store, folder, work):
    (store.mount().mnt / "file").write_bytes(noise(MIB))
    run("sync", store.mnt)
    tree = snapshot(store.mnt)
    store.kill()
    report = back_up(store, folder, "crashed")
    assert report["linked_bytes"] == 0 and MIB < report["sent_bytes"] < 2 * MIB
    (store.mount().mnt / "more").write_bytes(noise(MIB, 1))
    store.unmount()
    assert_holds(folder, "crashed", tree, work)


def test_each_backup_is_one_moment_while_a_program_writes(store, dest, work):
    store.mount()
    done = threading.Event()

    def write():
        turn = 0
        while not done.is_set():
            turn += 1
            for name in "first", "second":
                (store.mnt / "draft").write_bytes(b"%9d" % turn + noise(300 * KIB, turn))
                (store.mnt / "draft").rename(store.mnt / name)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_for((store.mnt / "second").exists, "the writer")
        for number in range(3):
            back_up(store, dest, f"b{number}")
    finally:
        done.set()
        writer.join()
    for number in range(3):
        command("restore", "--at", f"b{number}", "--path", "/", dest.url, work / f"b{number}")
        first, second = ((work / f"b{number}" / name).read_bytes() for name in ("first", "second"))
        assert int(first[:9]) - int(second[:9]) in (0, 1)
        assert all(data[9:] == noise(300 * KIB, int(data[:9])) for data in (first, second))


def paused_at_first_pack(faults, store, *argv):
    faults.only = store.packs()[0].name.encode()
    faults.pause(["read"], 0)
    child = subprocess.Popen([store.binary, *argv], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                             text=True)
    assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
    faults.stop()
    return child


def test_packs_stay_while_they_are_being_sent_and_go_afterwards(faulty_store, faults, bucket, work):
    store = faulty_store.mount()
    (store.mnt / "file").write_bytes(noise(8 * MIB))
    tree = snapshot(store.mnt)
    store.remount()
    (pack,) = store.packs()
    child = paused_at_first_pack(faults, store, "backup", "--name=slow", store.mnt, bucket.url)
    (store.mnt / "file").unlink()
    store.optimize()
    assert pack.exists()
    child.send_signal(signal.SIGCONT)
    child.communicate()
    assert child.returncode == 0
    assert_holds(bucket, "slow", tree, work)
    wait_for(lambda: not pack.exists(), "the pack to go")


def test_no_damaged_backup_is_published_if_the_daemon_dies(faulty_store, faults, folder):
    store = faulty_store.mount()
    (store.mnt / "file").write_bytes(noise(MIB))
    store.remount()
    child = paused_at_first_pack(faults, store, "backup", store.mnt, folder.url)
    store.kill()
    overwrite(store.packs()[0], 0, 1)
    child.send_signal(signal.SIGCONT)
    assert "daemon has stopped" in child.communicate()[1] and names(folder) == []


def test_a_scratch_directory_that_a_kill_left_is_removed(store, folder, work, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(work / "scratch"))
    for name in "pleatfs-scratch-killed", "pleatfs-scratch-in-use", "other":
        (work / "scratch" / name).mkdir(parents=True)
        (work / "scratch" / name / "meta.db").touch()
    with opened(work / "scratch" / "pleatfs-scratch-in-use", os.O_RDONLY) as in_use:
        fcntl.flock(in_use, fcntl.LOCK_EX)
        back_up(store, folder)
    assert sorted(os.listdir(work / "scratch")) == ["other", "pleatfs-scratch-in-use"]


@pytest.mark.parametrize("flags", [[], ["--compatible"]])
def test_a_restored_store_has_the_features_of_its_original(new_store, folder, flags):
    store, copy = new_store().init(*flags), new_store("copy")
    (store.mount().mnt / "numbers").write_bytes(samples(256 * KIB))
    store.optimize()
    back_up(store, folder)
    command("restore", folder.url, copy.path)
    features = [(each.path / "superblock").read_bytes()[16:32] for each in (store, copy)]
    assert features[0] == features[1] and any(features[1]) == (not flags)
    assert (copy.mount().mnt / "numbers").read_bytes() == samples(256 * KIB)


def test_ctrl_c_leaves_no_backup_and_no_lock(faulty_store, faults, folder):
    (faulty_store.mount().mnt / "file").write_bytes(noise(MIB))
    faulty_store.unmount()
    child = paused_at_first_pack(faults, faulty_store, "backup", faulty_store.path, folder.url)
    child.terminate()
    child.send_signal(signal.SIGCONT)
    assert "interrupted" in child.communicate()[1] and child.returncode == 1
    assert [key for key in folder.keys() if key.startswith(("locks/", "backups/"))] == []


def test_damaged_bytes_are_not_sent_and_the_rest_is(store, dest, new_store):
    (store.mount().mnt / "file").write_bytes(noise(40 * PAGE))
    store.unmount()
    overwrite(store.packs()[0], 5 * PAGE + 100, 64)
    damage = [{"path": "/file", "offset": 5 * PAGE, "length": PAGE}]
    for name in "one", "two":
        report = back_up(store, dest, name, status=1)
        assert (report["damaged"], report["damaged_pages"]) == (damage, 1)
    assert not any(b"\xa5" * 64 in dest.get(key) for key in data_keys(dest))
    copy = new_store("copy")
    assert command("restore", dest.url, copy.path, status=1)["damaged"] == damage
    assert copy.verify(status=4)["damaged"] == damage


def test_damage_in_dest_is_named_and_never_read_and_can_be_replaced(store, dest, new_store, work):
    content = noise(40 * PAGE)
    (store.mount().mnt / "file").write_bytes(content)
    tree = snapshot(store.mnt)
    back_up(store, dest, "one")
    (key,) = Backup(dest, "one").packs.values()
    flip(dest, key, 7 * PAGE)
    damage = [{"path": "/file", "offset": 7 * PAGE, "length": PAGE}]

    (checked,) = backups(dest, "--check", status=1)["backups"]
    assert checked["problems"] == [{"object": key, "kind": "pack", "fault": "is damaged"}]
    assert checked["damaged"] == damage
    copy = new_store("copy")
    assert command("restore", dest.url, copy.path, status=1)["damaged"] == damage
    assert copy.verify(status=4)["damaged"] == damage
    assert command("restore", "--path=file", dest.url, work / "out", status=1)["damaged"] == damage
    assert (work / "out" / "file").read_bytes() == (
        content[:7 * PAGE] + bytes(PAGE) + content[8 * PAGE:])

    back_up(store, dest, "two", "--check")
    assert names(dest, "--check") == ["one", "two"]
    assert_holds(dest, "one", tree, work)


@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_every_object_is_checked_and_a_new_backup_is_whole(store, folder, work, harm):
    tree = snapshot(make_tree(store.mount().mnt, files=8))
    store.unmount()
    back_up(store, folder, "old")
    for number, key in enumerate(sorted(Backup(folder, "old").keys())):
        dest = DirectoryDest(work / f"harmed{number}")
        shutil.copytree(folder.path, dest.path)
        if harm == "flip":
            flip(dest, key, 20)
        elif harm == "cut":
            dest.put(key, dest.get(key)[:50])
        else:
            dest.remove(key)
        (checked,) = backups(dest, "--check", status=1)["backups"]
        assert [problem["object"] for problem in checked["problems"]] == [key]
        pleatfs("restore", dest.url, work / f"store{number}", status=1)
        pleatfs("restore", "--path=/", dest.url, work / f"files{number}", status=1)
        back_up(store, dest, "new", *["--check"] * (harm == "flip"))
        assert_holds(dest, "new", tree, work)


def test_damage_to_a_bundle_costs_only_some_of_the_metadata(store, folder, work, new_store):
    many_small_files(store, work)
    back_up(store, folder, "one")
    backup = Backup(folder, "one")
    _, bundle, offset, size = backup.chunks[len(backup.chunks) // 2]
    flip(folder, backup.bundles[bundle], offset + size // 2)
    copy = new_store("copy")
    assert command("restore", folder.url, copy.path, status=1)["damaged_metadata"]
    report = copy.verify("--repair", status=None)
    assert report["problems"] == [] and report["files"] > 2000


def test_what_is_not_a_place_for_backups_is_left_alone(store, dest, work):
    dest.put("data/report.txt", b"mine")
    for argv in (["backup", store.path], ["backups"], ["backups", "--prune=1 last"]):
        assert "something other than pleatfs backups" in refusal(*argv, dest.url)
    assert "something other" in refusal("restore", dest.url, work / "new")
    dest.put("pleatfs-backups-2", b"")
    assert "upgrade pleatfs" in refusal("backup", store.path, dest.url)
    assert dest.keys() == ["data/report.txt", "pleatfs-backups-2"] and not (work / "new").exists()


def test_mistakes_are_refused_with_their_cause(store, folder, work):
    (store.mount().mnt / "sub").mkdir()
    back_up(store, folder, "one")
    before = folder.sizes()
    for argv, status, cause in [
        (["backup", "--name=one", store.mnt, folder.url], 1, "already has a backup named 'one'"),
        (["backup", "--name=Latest", store.mnt, folder.url], 2, "means the newest"),
        (["backup", "--name=a/b", store.mnt, folder.url], 2, "cannot be a backup's name"),
        (["backup", b"--name=\xff", store.mnt, folder.url], 2, "cannot be a backup's name"),
        (["backup", "--name", "x" * 129, store.mnt, folder.url], 2, "1 to 128 bytes"),
        (["backup", store.mnt / "sub", folder.url], 1, "of a whole store"),
        (["backup", store.mnt, store.mnt / "new"], 1, "inside the mount"),
        (["backup", store.mnt, store.path / "new"], 1, "inside the store"),
        (["backup", store.mnt, work / "no disk" / "new"], 1, "No such file"),
        (["backup", folder.url, store.path], 1, "not a pleatfs store"),
        (["backups", work / "nowhere"], 1, "No such file"),
        (["backups", "--remove=two", folder.url], 1, "no backup named 'two'"),
        (["backups", "--prune=0 daily", folder.url], 2, "would keep no backup"),
        (["backups", "--prune=7 dayly", folder.url], 2, "is not a rule"),
        (["backups", "--prune=7", folder.url], 2, "is not a rule"),
        (["restore", "--at=../one", folder.url, work / "new"], 1, "no backup named"),
        (["restore", folder.url, store.path], 1, "already a store"),
        (["restore", folder.url, folder.url], 1, "not empty"),
        (["restore", "--path=/", folder.url, folder.path / "new"], 1, "is inside"),
        (["restore", "--path=/", folder.url, store.path], 1, "itself a store"),
        (["verify", "--from", folder.url, store.path], 16, "needs --repair"),
        (["verify", "--repair", "--from", folder.url, store.path], 8, "unmount it"),
    ]:
        assert cause in refusal(*argv, status=status), argv
    assert "set TMPDIR" in refusal("backup", store.mnt, folder.url,
                                   env=os.environ | {"TMPDIR": str(store.mnt)})
    assert folder.sizes() == before and os.listdir(store.mnt) == ["sub"]
    assert not (work / "new").exists() and not (store.path / "new").exists()

    for changes in {"incompatible": 1 << 40}, {"version": 2}:
        change_manifest(folder, "one", **changes)
        assert "newer format" in refusal("restore", folder.url, work / "new")


@pytest.mark.root
def test_whoever_mounted_it_and_root_may_back_up_a_mount(users_store, work, monkeypatch):
    store, dest, scratch = users_store, work / "home" / "dest", work / "home" / "scratch"
    scratch.mkdir()
    scratch.chmod(0o1777)
    monkeypatch.setenv("TMPDIR", str(scratch))
    store.command("backup", store.path, dest)
    store.mount().command("backup", store.mnt, dest)
    store.unmount()
    store.mount("allow_other", user=0, group=0)
    pleatfs("backup", store.mnt, dest)
    for who in OWNER, STRANGER:
        assert "permission denied" in refusal("backup", store.mnt, dest, binary=store.binary, **who)
    pleatfs("unmount", store.mnt)
    store.command("backups", "--check", "--prune=1 last", dest)
    assert os.listdir(scratch) == [] and dest.stat().st_mode & 0o077 == 0


@pytest.mark.long
def test_memory_does_not_follow_the_size_of_the_store(store, dest, work):
    block = noise(MIB - 1)
    with open(store.mount().mnt / "file", "wb") as file:
        for _ in range(400):
            file.write(block)
    store.unmount()
    for argv in (["backup", store.path, dest.url], ["backups", "--check", dest.url],
                 ["restore", dest.url, work / "copy"]):
        # A child of this process would start with this process's peak.
        run("time", "-o", work / "peak", "-f", "%M", BINARY, *argv)
        assert int((work / "peak").read_text()) * KIB < 190 * MIB
