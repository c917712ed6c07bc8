"""`pleatfs policy`: what it shows, who may change it, where it is kept, and what obeys it."""
import errno
import json
import os

import pytest

from harness.commands import MIB, OWNER, PAGE, STRANGER, acting_as, refusal, run
from harness.trees import prose, samples

XATTR = "user.pleatfs.policy"
SETTINGS = ("codec", "level", "age", "solid")


def policy(store, path, *flags, **options):
    return json.loads(store.command("policy", "--json", *flags, path, **options).stdout)


def settings(store, path):
    found = policy(store, path)
    return {key: (found[key], found["sources"][key]) for key in SETTINGS}


def codecs(store, path):
    return {codec for codec, pages in store.stats(path)["pages"].items() if pages}


def test_a_new_store_has_only_an_age(store):
    before = store.contents()
    assert settings(store, store.path) == {
        "codec": ("auto", "default"), "level": (9, "default"), "age": ("10min", "store"),
        "solid": ("allow", "default")}
    assert policy(store, store.path)["age_seconds"] == 600
    assert "10min" in store.command("policy", store.path).stdout
    assert store.contents() == before


def test_a_file_beats_the_mount_which_beats_the_store(store):
    policy(store, store.path, "--codec", "ZSTD:5", "--level", "12", "--age", "2 Days")
    mnt = store.mount().mnt
    (mnt / "stored").write_bytes(prose(MIB))
    assert codecs(store, mnt / "stored") == {"zstd"}

    store.remount("codec=lz4", "optimize=1h")
    for name in "mounted", "own":
        (mnt / name).touch()
    policy(store, mnt / "own", "--codec", "auto", "--age", "90s")
    for name in "mounted", "own":
        (mnt / name).write_bytes(samples(MIB, layout="<I"))
    assert "numeric" not in codecs(store, mnt / "mounted")
    assert codecs(store, mnt / "own") == {"numeric"}
    assert settings(store, mnt / "mounted") == {
        "codec": ("lz4", "mount"), "level": (12, "store"), "age": ("1h", "mount"),
        "solid": ("allow", "default")}
    assert settings(store, mnt / "own")["age"] == ("90s", "file")
    assert policy(store, mnt)["own"] == "codec=zstd:5,level=12,age=2d"
    assert settings(store, store.remount("optimize=off").mnt / "own")["age"] == ("off", "mount")


def test_new_files_inherit_and_old_ones_need_recursion(mounted):
    top = mounted.mnt / "a b é"
    (top / "old").mkdir(parents=True)
    (top / "old/file").touch()
    policy(mounted, f"{top}/", "--codec", "zstd")
    (top / "new").mkdir()
    (top / "new/file").write_bytes(prose(MIB))
    (top / "new/link").symlink_to("file")
    assert codecs(mounted, top / "new/file") == {"zstd"}
    assert policy(mounted, top / "old/file")["own"] == ""

    policy(mounted, top, "-r", "--solid", "never")
    assert policy(mounted, top / "old/file")["own"] == "solid=never"
    assert policy(mounted, top / "new/file")["own"] == "codec=zstd:3,solid=never"
    assert policy(mounted, top / "new/file", "--codec", "default")["own"] == "solid=never"
    assert policy(mounted, top / "new", "--level", "4", "--reset")["own"] == "level=4"
    policy(mounted, mounted.mnt, "--reset", "--recursive")
    assert not [path for path in mounted.mnt.rglob("*") if os.listxattr(path)]


def test_a_path_inside_a_store_works_mounted_or_not(store):
    (store.mount().mnt / "logs").mkdir()
    policy(store, store.path / "logs", "--age", "off")
    store.kill()
    assert policy(store, "logs/", "--level", "3", cwd=store.path)["own"] == "level=3,age=off"
    assert "nothing" in refusal("policy", store.path / "logs/nothing")
    assert policy(store, store.mount("ro").mnt / "logs")["age_seconds"] is None
    assert "read-only" in refusal("policy", "--reset", store.mnt / "logs")


@pytest.mark.parametrize("option, value, valid", [
    ("--codec", "gzip", "auto, lz4, zstd"), ("--codec", "zstd:23", "1 to 22"),
    ("--codec", "zstd:", "1 to 22"), ("--codec", "lz4:1", "auto, lz4, zstd"),
    ("--codec", "", "auto, lz4, zstd"), ("--level", "0", "1 to 22"), ("--level", "9x", "1 to 22"),
    ("--age", "5", "10min"), ("--age", "-1d", "off"), ("--age", "0", "off"),
    ("--solid", "maybe", "allow or never")])
def test_a_bad_value_names_the_valid_ones_and_changes_nothing(store, option, value, valid):
    before = store.contents()
    assert valid in refusal("policy", "--codec", "lz4", option, value, store.path, status=2)
    assert store.contents() == before


def test_the_attribute_takes_only_a_policy(mounted):
    path = mounted.mnt / "file"
    path.touch()
    os.setxattr(path, XATTR, b"solid=never,codec=lz4")
    for value in b"codec=gzip", b"codec", b"colour=red", b"level=1\0", b"level=1," * 100:
        with pytest.raises(OSError) as failure:
            os.setxattr(path, XATTR, value)
        assert failure.value.errno == errno.EINVAL
    assert policy(mounted, path)["own"] == "codec=lz4,solid=never"


@pytest.mark.root
def test_only_the_owner_and_root_may_change_it(mounted):
    top = mounted.mnt / "top"
    top.mkdir()
    for name in "own", "roots":
        (top / name).touch()
        (top / name).chmod(0o666)
    for path in top, top / "own":
        os.chown(path, OWNER["user"], OWNER["group"])
    policy(mounted, top / "own", "--level", "5")

    for path in top / "own", top, mounted.mnt:
        assert "owner" in refusal("policy", "--level", "6", path, **STRANGER)
    with acting_as(STRANGER):
        with pytest.raises(PermissionError):
            os.setxattr(top / "own", XATTR, b"level=6")
        with pytest.raises(PermissionError):
            os.removexattr(top / "own", XATTR)
    assert policy(mounted, top / "own", **STRANGER)["level"] == 5
    assert policy(mounted, mounted.mnt)["level"] == 9

    (top / "own").chmod(0o400)
    assert policy(mounted, top, "-r", "--level", "7", status=1, **OWNER)["refused_files"] == 1
    assert [policy(mounted, top / name)["level"] for name in ("own", "roots")] == [7, 9]


@pytest.mark.root
def test_a_read_only_bind_mount_shows_it_and_changes_nothing(mounted, work, mount_other):
    (mounted.mnt / "file").touch()
    (work / "bound").mkdir()
    bound = mount_other("-o", "bind,ro", mounted.mnt, work / "bound")
    for path in bound, bound / "file":
        assert "read-only" in refusal("policy", "--level", "5", path)
        assert policy(mounted, path)["level"] == 9


def test_never_solid_holds_for_writes_copies_and_optimize(store):
    mnt, text = store.mount("codec=zstd").mnt, prose(MIB)
    (mnt / "images").mkdir()
    policy(store, mnt / "images", "--solid", "never")
    (mnt / "solid").write_bytes(text)
    (mnt / "images/written").write_bytes(text)
    run("cp", mnt / "solid", mnt / "images/copied")
    run("cp", mnt / "images/written", mnt / "clone")
    assert store.optimize()["skipped_files"] == 2
    assert codecs(store, mnt / "images") == {"lz4"}
    assert codecs(store, mnt / "solid") == {"zstd"}
    assert (store.remount().mnt / "images/copied").read_bytes() == text

    policy(store, mnt / "solid", "--solid", "never")
    store.optimize("--no-solid", target=mnt / "solid")
    assert codecs(store, mnt / "solid") == {"lz4"}


def test_optimize_takes_each_files_level_unless_it_is_given_one(mounted):
    size, levels = 40 * PAGE, ("1", "default", "15")
    for seed, level in enumerate(levels):
        (mounted.mnt / level).write_bytes(prose(size, seed))
        policy(mounted, mounted.mnt / level, "--level", level)
    assert mounted.optimize()["rewritten_pages"] == 120
    stored = [mounted.stats(mounted.mnt / level)["stored_bytes"] for level in levels]
    assert stored[0] > stored[1] > stored[2]
    assert mounted.optimize()["rewritten_pages"] == 0
    assert mounted.optimize("--level", "9")["rewritten_pages"] == 40


def test_snapshots_and_repairs_keep_it(store, new_store):
    (store.mount().mnt / "logs").mkdir()
    policy(store, store.mnt, "--codec", "zstd:7", "--age", "off")
    policy(store, store.mnt / "logs", "--solid", "never")
    expected = settings(store, store.mnt / "logs")
    copy = new_store("copy")
    store.command("snapshot", store.mnt, copy.path)
    assert settings(copy, copy.path / "logs") == expected

    store.unmount()
    (store.path / "meta.db").unlink()
    store.verify("--repair", status=1)
    assert settings(store, store.path / "logs") == expected


def test_export_and_import_keep_it_and_obey_it(store, new_store, work):
    mnt = store.mount().mnt
    for name, flags in ("images", ["--solid", "never"]), ("logs", ["--codec", "zstd"]):
        (mnt / name).mkdir()
        policy(store, mnt / name, *flags)
        (mnt / name / "file").write_bytes(prose(MIB))
    store.unmount()
    store.command("export", store.path, work / "tree")

    for codec in "auto", "zstd":
        other = new_store(codec)
        other.command("import", "--codec", codec, work / "tree", other.path)
        top = other.mount().mnt
        assert policy(other, top / "images")["own"] == "solid=never"
        assert (codecs(other, top / "images"), codecs(other, top / "logs")) == ({"lz4"}, {"zstd"})


@pytest.mark.root
def test_export_drops_it_where_there_are_no_attributes(mounted, work, mount_other):
    (mounted.mnt / "file").write_text("kept")
    policy(mounted, mounted.mnt / "file", "--solid", "never")
    (work / "ram").mkdir()
    mounted.command("export", mounted.mnt, mount_other("-t", "ramfs", "none", work / "ram"))
    assert (work / "ram/file").read_text() == "kept"
