"""`status` of stores that are well, and of each way in which one is not."""
import json
import os
import shutil
import signal
import subprocess

import pytest

from crash.damage import crc32c
from crash.filling import fill_through
from harness.commands import BINARY, MIB, OWNER, STRANGER, refusal, run
from harness.mounts import mount_at
from harness.trees import long_prose, noise


def problems(report):
    return [problem["kind"] for problem in report["problems"]]


def obey(advice):
    """Runs the command that a piece of advice ends with."""
    run("sh", "-c", advice.rpartition("run: ")[2],
        env=os.environ | {"PATH": f"{BINARY.parent}:{os.environ['PATH']}"})


@pytest.mark.sanitize
def test_a_store_that_is_well(store, work):
    store.mount("codec=lz4", "accel=cpu")
    (store.mnt / "sub").mkdir()
    (store.mnt / "sub" / "f").write_bytes(long_prose(2 * MIB))
    report, stats, space = store.status(), store.stats(), os.statvfs(store.mnt)
    assert (report["store"], report["mountpoint"]) == (str(store.path), str(store.mnt))
    assert (report["state"], report["ok"], report["errors"]) == ("read-write", True, [])
    assert report["encoder"] == {"codec": "lz4", "device": "cpu"}
    assert report["optimizer"] == {"on": True, "waiting_bytes": stats["stored_bytes"]}
    assert report["saved_bytes"] == 2 * MIB - report["used_bytes"] > 0
    assert 0 < report["used_bytes"] - stats["stored_bytes"] < MIB
    assert report["free_bytes"] == pytest.approx(space.f_bavail * space.f_frsize, rel=0.1)
    assert (report["last_verify"], report["last_backup"]) == (None, None)
    assert len(report["suggestions"]) == 2

    (work / "link").symlink_to(store.mnt / "sub")
    for target in store.path, f"{store.mnt}/", store.mnt / "sub" / "f", work / "link", ".":
        assert store.status(target=target, cwd=store.mnt / "sub")["mountpoint"] == str(store.mnt)

    store.verify()
    store.command("backup", store.mnt, "backups", cwd=work)
    store.unmount()
    before = store.contents()
    report = store.status()
    assert (report["state"], report["mountpoint"], report["files"]) == ("unmounted", None, 1)
    assert report["last_verify"]["clean"] and report["last_verify"]["age_seconds"] < 100
    assert report["last_backup"]["dest"] == str(work / "backups") and not report["suggestions"]
    text = store.command("status", store.path).stdout
    assert "All is well" in text and "and clean" in text and str(work / "backups") in text
    assert store.contents() == before


def test_a_dead_daemon(new_store):
    store = new_store("it's $dead").init().mount()
    store.daemon.kill()
    store.wait(-signal.SIGKILL)
    for target in store.mnt, store.path, store.mnt / "some" / "file":
        report = store.status(target=target, status=1)
        assert (report["state"], problems(report), report["files"]) == ("dead", ["dead"], 0)
    obey(report["problems"][0]["advice"])
    assert store.status()["state"] == "read-write"


@pytest.mark.root
def test_the_advice_for_a_dead_daemon_brings_back_the_same_mount(store, work, cover):
    def advice():
        store.daemon.kill()
        store.wait(-signal.SIGKILL)
        (problem,) = store.status(target=store.mnt, status=1)["problems"]
        return problem["advice"]

    options = mount_at(store.mount("ro", "allow_other", "noexec", "noatime").mnt).options
    obey(advice())
    assert mount_at(store.mnt).options == options
    store.command("unmount", store.mnt)

    (cover("/etc") / "fstab").write_text(f"{store.path} {store.mnt} fuse.pleatfs size=1G 0 0\n")
    store.mount()
    assert advice().endswith(f"&& mount {store.mnt}")
    store.command("unmount", store.mnt)

    store.command("backup", store.path, work / "backups")
    store.path = work / "backups"
    store.mount("at=latest")
    assert "mount the backup again" in (text := advice())
    obey(text)
    assert not store.is_mounted


def cut(pack):
    """The backup has a link to the pack, and must keep all of it."""
    start = pack.read_bytes()[:4096]
    pack.unlink()
    pack.write_bytes(start)


@pytest.mark.parametrize("is_mounted", [True, False])
@pytest.mark.parametrize("harm", [os.unlink, cut, lambda pack: shutil.rmtree(pack.parent)],
                         ids=["deleted", "cut", "all deleted"])
def test_a_missing_pack(store, work, harm, is_mounted):
    (store.mount().mnt / "f").write_bytes(noise(MIB))
    store.command("backup", store.mnt, work / "backups")
    assert store.status()["missing_packs"] == 0
    store.unmount()
    harm(max(store.packs(), key=os.path.getsize))
    if is_mounted:
        store.mount("ro")
    report = store.status(status=1)
    assert (problems(report), report["missing_packs"]) == (["missing-packs"], 1)
    if is_mounted:
        store.unmount()
    obey(report["problems"][0]["advice"] + "; test $? = 1")
    assert store.status()["missing_packs"] == 0


def test_checks_and_backups_that_are_due_are_suggested(store, work):
    (store.mount().mnt / "f").write_bytes(content := noise(MIB))
    store.unmount()
    store.command("backup", store.path, work / "backups")
    store.flip(content)
    store.verify(status=4)
    (suggestion,) = store.status("--clear")["suggestions"]
    assert "pleatfs verify" in suggestion

    # The time of the backup is the second field of the record, of which there are two copies.
    record = bytearray((store.path / "health").read_bytes()[8:16 * 1024])
    record[8:16] = (int.from_bytes(record[8:16], "little") - 8 * 24 * 3600).to_bytes(8, "little")
    copy = b"PLH1" + crc32c(record).to_bytes(4, "little") + record
    (store.path / "health").write_bytes(2 * copy)
    assert store.status()["suggestions"][1].endswith(f"backup {store.path} {work}/backups")


@pytest.mark.long
def test_a_stopped_daemon_hangs_nothing(new_store):
    store = new_store().init().mount()
    store.verify()
    store.daemon.send_signal(signal.SIGSTOP)
    try:
        targets = [store.mnt], [store.path], [store.mnt / "never looked up"], []
        for asking in [subprocess.Popen([BINARY, "status", "--json", *target],
                                        stdout=subprocess.PIPE) for target in targets]:
            stores = json.loads(asking.communicate(timeout=60)[0])["stores"]
            (report,) = [report for report in stores if report["store"] == str(store.path)]
            assert (asking.returncode, problems(report)) == (1, ["not-answering"])
            assert report["last_verify"]["clean"]
    finally:
        store.daemon.send_signal(signal.SIGCONT)
    store.status()


@pytest.mark.root
def test_a_nearly_full_disk(store_on_disk):
    store = store_on_disk(40 * MIB, "tmpfs").mount()
    store.status()
    fill_through(store.mnt / "big")
    assert problems(store.status(status=1)) == ["nearly-full"]
    store.remount("ro").status()
    store.unmount()
    assert problems(store.status(status=1)) == ["nearly-full"]
    (store.mount().mnt / "big").unlink()
    store.remount().status()


def test_a_store_that_does_not_open(store):
    (store.path / "meta.db").write_bytes(b"rubbish" * 1000)
    report = store.status(status=1)
    assert problems(report) == ["needs-repair"] and "--repair" in report["problems"][0]["message"]


@pytest.mark.root
def test_all_of_a_users_mounts_and_folders(users_store, new_store, work, mount_other):
    def listed(status=0, **user):
        done = run(users_store.binary, "status", "--json", status=status, env=env, **user)
        return {report["store"]: report for report in json.loads(done.stdout)["stores"]
                if report["store"].startswith(str(work))}

    env = os.environ | {"HOME": str(work / "home"), "XDG_STATE_HOME": str(work / "home/state")}
    assert listed(**OWNER) == {}
    roots = new_store("roots").init().mount("allow_other")
    (work / "bound").mkdir()
    mount_other("--bind", roots.mnt, work / "bound")
    users_store.mount()
    assert list(listed(**OWNER)) == [str(users_store.path)]
    assert listed(**STRANGER) == {}
    assert run(BINARY, "status", env=env).stdout.count(f" {roots.path}\n") == 1
    # Root is kept out of the user's mount, and still hears from its daemon.
    assert listed()[str(users_store.path)]["state"] == "read-write"
    run("umount", "-i", work / "bound")


def test_a_compressed_folder_that_is_not_mounted(new_store, work):
    store = new_store(path=work / "store.mnt.pleatfs",
                      env=os.environ | {"XDG_STATE_HOME": str(work / "state")})
    (store.mnt / "f").write_text("x")
    store.command("compress", store.mnt)
    assert store.status()["folder"] == str(store.mnt)
    store.unmount()
    assert f"{store.mnt} is a compressed folder" in store.command("status", status=1).stdout
    for target in store.mnt, store.path:
        report = store.status(target=target, status=1)
        assert (problems(report), report["folder"]) == (["not-mounted"], str(store.mnt))
    for target in store.mnt, store.mnt / "a" / "file":
        assert "compressed folder" in refusal("stats", target)
    obey(report["problems"][0]["message"])
    assert store.status()["folder"] == str(store.mnt)


def test_a_compressed_folder_whose_store_was_moved(new_store, work):
    store = new_store(path=work / "store.mnt.pleatfs",
                      env=os.environ | {"XDG_STATE_HOME": str(work / "state")})
    (store.mnt / "f").write_text("x")
    store.command("compress", store.mnt)
    store.unmount()
    (work / "disk").mkdir()
    store.path = store.path.rename(work / "disk" / store.path.name)
    for command in "status", "stats":
        assert "store.mnt.pleatfs is missing" in refusal(command, store.mnt)
    assert store.mount().status()["folder"] is None


@pytest.mark.parametrize("command", ["stats", "status", "verify", "optimize", "policy", "upgrade",
                                     "snapshot", "backup", "export"])
def test_a_mountpoint_with_nothing_mounted_gets_no_advice_to_init(work, command):
    rest = [work / "to"] if command in ("snapshot", "backup", "export") else []
    (work / "empty").mkdir()
    (work / "file").touch()
    for name in "empty", "file", "empty/missing":
        line = refusal(command, work / name, *rest, status=8 if command == "verify" else 1)
        assert "init" not in line.replace(str(work), "") and name in line
        assert name != "empty" or "mount" in line


def test_the_advice_mounts_the_store_beside_it(new_store, work):
    store = new_store("my data", work / "my data.mnt.pleatfs").init()
    assert refusal("stats", store.mnt / "a" / "b") == refusal("stats", f"{store.mnt}/")
    obey(refusal("stats", store.mnt.name, cwd=work))
    assert store.is_mounted


@pytest.mark.root
def test_the_advice_knows_fstab(store, cover):
    (cover("/etc") / "fstab").write_text(f"{store.path} {store.mnt}/ fuse.pleatfs nofail 0 0\n")
    assert refusal("stats", store.mnt).endswith(f"run: mount {store.mnt}")
