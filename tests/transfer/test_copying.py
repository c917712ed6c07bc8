"""What import and export keep, what they refuse, and what they leave alone."""
import os
import resource
import shutil

import pytest

from harness import gpu
from harness.commands import BINARY, GIB, MIB, OWNER, PAGE, TIB, du, pleatfs, refusal, run, shell
from harness.moving import MOVE, bring_in, make_rich_tree, reasons, take_out
from harness.trees import assert_same_tree, noise, prose, snapshot


def write(path, content, mtime):
    path.write_bytes(content)
    os.utime(path, (mtime, mtime))


@pytest.mark.sanitize
def test_everything_goes_in_and_comes_out(work, new_store, out):
    source, store = make_rich_tree(work / "rich"), new_store()
    source.chmod(0o751)
    before = snapshot(source)
    os.utime(source / "big", ns=(7, (source / "big").stat().st_mtime_ns))
    first = bring_in(store, source)
    assert (source / "big").stat().st_atime_ns == 7
    assert_same_tree(source, before)
    assert store.verify()["damaged"] == []
    assert_same_tree(store.mount("noatime").mnt, before)
    store.unmount()

    stored = store.contents()
    assert take_out(store, out) == first
    assert (out / "big").stat().st_atime_ns == 7 and out.stat().st_mode == source.stat().st_mode
    assert_same_tree(out, before)
    assert store.contents() == stored

    for again in bring_in(store, source), take_out(store, out):
        assert (again["copied_files"], again["unchanged_files"]) == (0, first["copied_files"])
    assert_same_tree(out, before)


@pytest.mark.sanitize
def test_everything_moves_in_and_out(work, store, out):
    source = make_rich_tree(work / "rich")
    before = snapshot(source)
    report = bring_in(store, source, MOVE)
    assert os.listdir(source) == [] and report["removed_files"] == report["copied_files"]
    assert take_out(store, out, MOVE) == report
    assert_same_tree(out, before)
    assert store.stats()["files"] == 0 and store.packs() == []


def test_holes_stay_holes(source, store, out):
    with open(source / "sparse", "wb") as file:
        file.seek(5 * GIB + 7)
        file.write(b"middle")
        file.truncate(TIB)
    bring_in(store, source, MOVE)
    take_out(store, out, MOVE)
    with open(out / "sparse", "rb") as file:
        assert os.pread(file.fileno(), 8, 5 * GIB + 6) == b"\0middle\0"
    assert (out / "sparse").stat().st_size == TIB and du(out) <= 4 * PAGE


def test_a_path_longer_than_the_kernel_takes_and_few_descriptors(source, store, out):
    shell('for i in $(seq 40); do mkdir "$1"; cd "$1"; touch a b c; done; echo deep >f',
          "d" * 200, cwd=source)
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))}
    bring_in(store, source, MOVE, **few)
    assert take_out(store, out, MOVE, **few)["copied_files"] == 121
    assert run("find", out, "-name", "f", "-execdir", "cat", "{}", ";",
               env={"PATH": "/usr/bin:/bin"}).stdout == "deep\n"


def test_paths_as_people_type_them(work, source):
    (source / "f").write_text("x")
    (work / "link").symlink_to("source")
    done = pleatfs("IMPORT", "link/", "./my été/", "--accel=CPU", cwd=work)
    assert (done.stdout, done.stderr) == ("Copied 1 file, 1 B.\n", "")
    pleatfs("export", ".", "../out put/", cwd=work / "my été")
    assert_same_tree(work / "out put", source)


def test_places_inside_each_other_are_refused(work, source, store):
    (work / "link").symlink_to("source")
    stored = store.contents()
    for args in (["import", source, work / "link" / "new"], ["import", source, source],
                 ["import", work, store.path], ["import", store.path / "packs", store.path],
                 ["export", store.path, store.path / "out"], ["export", store.path, store.path]):
        assert "is inside" in refusal(*args)
    assert os.listdir(source) == [] and store.contents() == stored


def test_other_refusals_make_nothing(work, source, store, out):
    (source / "f").touch()
    (work / "empty").mkdir()
    assert "No such file" in refusal("import", work / "missing", out)
    assert "Not a directory" in refusal("import", source / "f", out)
    assert "not empty" in refusal("import", work / "empty", source)
    assert "itself a store" in refusal("import", MOVE, store.path, out)
    assert "not a pleatfs store" in refusal("export", source, out)
    assert "File exists" not in refusal("export", store.path, source / "f")
    for args in ["import", source, out], ["export", store.path, out]:
        assert "cuda" in refusal(*args, "--accel", "cuda", env=gpu.without_gpu()).lower()
        assert "quantum" in refusal(*args, "--accel", "quantum", status=2)
    store.mount()
    assert "mount" in refusal("export", store.path, out)
    assert not out.exists() and os.listdir(source) == ["f"] and not os.listdir(store.mnt)


def test_a_second_run_brings_changes_but_spares_what_is_newer(source, store, out):
    for name in "changed", "edited there", "chmod":
        write(source / name, b"first", 100)
    bring_in(store, source)
    take_out(store, out)
    write(source / "changed", b"later", 200)
    (source / "chmod").chmod(0o600)
    os.link(source / "chmod", source / "a link")
    bring_in(store, source)
    write(out / "edited there", b"precious", 300)
    assert "a newer file" in reasons(take_out(store, out, status=1))["/edited there"]
    write(source / "edited there", b"precious", 300)
    assert_same_tree(out, source)


def test_a_move_replaces_nothing_that_has_no_other_copy(source, store, out):
    for name in "other", "cut short", "torn", "same":
        write(source / name, b"0123456789", 100)
    bring_in(store, source)
    out.mkdir()
    write(out / "other", b"01234x6789", 100)
    write(out / "cut short", b"01234", 100)
    write(out / "torn", b"01234\0\0\0\0\0", 100)
    write(out / "same", b"0123456789", 300)
    report = take_out(store, out, MOVE, status=1)
    assert list(reasons(report)) == ["/other"] and report["removed_files"] == 3
    assert (out / "other").read_bytes() == b"01234x6789"
    (out / "other").unlink()
    take_out(store, out, MOVE)
    assert_same_tree(out, source)


def test_the_same_size_and_time_are_not_taken_for_the_same_bytes(source, store, out):
    for name in "torn", "edited":
        write(source / name, b"0123456789", 100)
    bring_in(store, source)
    out.mkdir()
    write(out / "torn", bytes(10), 100)
    write(out / "edited", b"01234x6789", 100)
    # The wrong way round, a torn file must not replace the whole one.
    assert sorted(reasons(bring_in(store, out, status=1))) == ["/edited", "/torn"]
    assert list(reasons(take_out(store, out, status=1))) == ["/edited"]
    assert (out / "torn").read_bytes() == b"0123456789"
    assert (out / "edited").read_bytes() == b"01234x6789"


def test_a_second_import_mends_what_the_store_holds_wrongly(source, store, out):
    write(source / "torn", bytes(10), 100)
    write(source / "damaged", noise(100), 100)
    bring_in(store, source)
    store.flip(noise(100))
    write(source / "torn", b"0123456789", 100)
    assert bring_in(store, source)["copied_files"] == 2
    take_out(store, out)
    assert_same_tree(out, source)


def test_a_second_export_reports_damage_and_keeps_the_good_copy(source, store, out):
    write(source / "f", noise(100), 100)
    bring_in(store, source)
    take_out(store, out)
    store.flip(noise(100))
    assert take_out(store, out, status=1)["damaged"] == [{"path": "/f", "offset": 0, "length": 100}]
    assert_same_tree(out, source)


@pytest.mark.root
def test_a_file_whose_writers_cannot_be_seen_is_not_removed(work, source, new_store):
    (source / "log").write_text("one")
    shell("mkdir home; chown 65534:65534 home source", cwd=work)
    store = new_store(path=work / "home" / "store", binary=shutil.copy(BINARY, work), **OWNER)
    with open(source / "log", "a"):
        report = bring_in(store, source, MOVE, status=1)
    assert "cannot tell whether" in reasons(report)["/log"]
    assert os.listdir(source) == ["log"] and store.stats()["files"] == 1


def test_a_file_that_is_open_for_writing_is_not_moved(source, store, out):
    (source / "quiet").write_text("quiet")
    with open(source / "log", "w", buffering=1) as log:
        log.write("one\n")
        assert "open for writing" in reasons(bring_in(store, source, MOVE, status=1))["/log"]
        log.seek(0)
        log.write("two\n")
    assert os.listdir(source) == ["log"]
    bring_in(store, source, MOVE)
    take_out(store, out)
    assert (out / "log").read_text() == "two\n"


@pytest.mark.parametrize("flags", [[], [MOVE]], ids=["copy", "move"])
def test_export_stays_inside_its_destination(work, source, store, out, flags):
    outside = work / "outside"
    outside.mkdir()
    write(outside / "file", b"untouched", 100)
    (source / "dir").mkdir()
    (source / "store").mkdir()
    for name in "dir/file", "file", "store/superblock":
        (source / name).write_text("from the store")
    (source / "link").symlink_to(outside / "file")
    os.utime(source / "link", (5, 5), follow_symlinks=False)
    bring_in(store, source)

    out.mkdir(0o750)
    store.path = store.path.rename(out / "store")
    (out / "dir").symlink_to(outside)
    (out / "file").symlink_to(outside / "file")
    os.utime(out / "file", (5, 5), follow_symlinks=False)
    before = snapshot(outside)
    found = reasons(take_out(store, out, *flags, status=1))
    assert "symlink" in found["/dir"] and "the store itself" in found["/store"]
    assert snapshot(outside) == before and store.verify()["damaged"] == []
    assert out.stat().st_mode & 0o777 == 0o750


def test_a_damaged_store_gives_all_that_is_readable(source, store, out, work):
    large, small = noise(2 * MIB), noise(100, seed=1)
    (source / "large").write_bytes(large)
    (source / "small").write_bytes(small)
    (source / "sound").write_bytes(prose(10_000))
    bring_in(store, source)
    for content in large[300 * PAGE:][:50], large[301 * PAGE:][:50], small:
        store.flip(content)
    damage = [{"path": "/large", "offset": 300 * PAGE, "length": 2 * PAGE},
              {"path": "/small", "offset": 0, "length": 100}]

    def check(*flags):
        assert take_out(store, out, *flags, status=1)["damaged"] == damage
        assert (out / "large").read_bytes() == (large[:300 * PAGE] + bytes(2 * PAGE)
                                                + large[302 * PAGE:])
        assert (out / "sound").read_bytes() == prose(10_000)

    check()
    check()
    store.command("verify", "--repair", store.path, status=None)
    check(MOVE)
    assert store.stats()["files"] == 2

    write(source / "small", small, 100)
    done = store.command("export", store.path, source, status=1)
    assert "/small: damaged: 100 bytes at offset 0" in done.stderr
    assert (source / "small").read_bytes() == small


@pytest.mark.root
def test_without_root_it_says_what_it_could_not_keep(work, source, new_store):
    home = work / "home"
    (home / "mine" / "read-only").mkdir(parents=True)
    (home / "mine" / "read-only" / "f").write_text("mine")
    os.setxattr(home / "mine" / "read-only" / "f", "user.note", b"x")
    shell("chmod -R a-w mine; chown -R 65534:65534 .", cwd=home)
    store = new_store(path=home / "store", binary=shutil.copy(BINARY, work), **OWNER)
    bring_in(store, home / "mine")
    for _ in range(2):
        take_out(store, home / "out")
        assert_same_tree(home / "out", home / "mine")

    shell("echo >setuid; chmod 4755 setuid; echo >secret; chmod 600 secret; mknod null c 1 3",
          cwd=source)
    assert list(reasons(bring_in(store, source, status=1))) == ["/secret"]
    found = reasons(take_out(store, home / "more", MOVE, status=1))
    assert "owner not kept" in found["/setuid"] and "not permitted" in found["/null"]
    assert (home / "more" / "setuid").stat().st_mode & 0o7777 == 0o755
    assert store.stats()["files"] == 1


@pytest.mark.parametrize("flags", [(), (MOVE,)])
@pytest.mark.parametrize("mode", ["rw", "ro"])
def test_a_store_in_use_is_not_entered(source, store, new_store, flags, mode):
    inner = new_store("inner", source / "inner").init().mount()
    (inner.mnt / "f").write_bytes(noise(MIB))
    inner.remount(mode)
    files = sorted(inner.path.rglob("*"))
    problems = reasons(bring_in(store, source, *flags, status=1))
    assert problems == {"/inner": "not copied: it is a store that is mounted or in use"}
    assert sorted(inner.path.rglob("*")) == files
    assert (inner.mnt / "f").read_bytes() == noise(MIB)

    inner.unmount()
    before = snapshot(source)
    bring_in(store, source, *flags)
    assert_same_tree(store.mount().mnt, before)


def test_export_writes_nothing_into_a_store_in_use(source, store, new_store, out):
    (source / "inner").mkdir()
    write(source / "inner" / "meta.db", b"other", 4_000_000_000)
    bring_in(store, source)
    out.mkdir()
    inner = new_store("inner", out / "inner").init().mount()
    assert "in use" in reasons(take_out(store, out, status=1))["/inner"]
    inner.unmount()
    assert inner.verify()["problems"] == []


@pytest.mark.root
def test_other_filesystems_are_not_entered(source, store, mount_other):
    (source / "mounted").mkdir()
    (mount_other("-t", "tmpfs", "tmpfs", source / "mounted") / "f").touch()
    assert "another filesystem" in reasons(bring_in(store, source, MOVE, status=1))["/mounted"]
    assert (source / "mounted" / "f").exists()


@pytest.mark.root
def test_a_file_whose_xattr_is_not_kept_is_not_removed(source, store, out, mount_other):
    (source / "f").touch()
    os.setxattr(source / "f", "user.note", b"x")
    bring_in(store, source)
    out.mkdir()
    mount_other("-t", "ramfs", "ramfs", out)
    assert "xattr user.note not kept" in reasons(take_out(store, out, MOVE, status=1))["/f"]
    assert (out / "f").exists() and store.stats()["files"] == 1


def test_small_files_reach_a_gpu_in_large_batches(source, store, out, work):
    for number in range(200):
        (source / str(number)).write_bytes(prose(200, number))

    def launches(action, *args):
        log = work / "launches"
        log.unlink(missing_ok=True)
        action(*args, "--accel", "cuda", env=gpu.simulated(LOG=log))
        return log.read_text().count("launch")

    (work / "nothing").mkdir()
    at_start = launches(bring_in, store, work / "nothing")
    assert 0 < launches(bring_in, store, source) - at_start < 20
    assert 0 < launches(take_out, store, out) - at_start < 20
    assert_same_tree(out, source)
