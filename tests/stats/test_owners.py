"""`stats --owners` and `--largest`."""
import json
import os

import pytest

from harness.commands import PAGE, STRANGER, refusal, run
from harness.trees import noise


def ask(store, *flags, target=None, **popen):
    return json.loads(store.command("stats", "--json", *flags, target or store.target,
                                    **popen).stdout)


def rows(stats, key, *fields):
    return [(*(row[field] for field in fields), row["stored_bytes"] / PAGE) for row in stats[key]]


@pytest.mark.sanitize
def test_the_largest_files(mounted):
    top = mounted.mnt
    (top / "a" / "deep").mkdir(parents=True)
    (top / "b").mkdir()
    for pages, name in enumerate(["a/1", "a/deep/2", "b/3", "a/deep/4", "5", "a/6"], 1):
        (top / name).write_bytes(noise(pages * PAGE, pages))
    os.link(top / "a" / "6", top / "b" / "link")
    (top / "hole").touch()
    os.truncate(top / "hole", 1 << 30)
    (top / "b" / "twice").write_bytes(noise(PAGE) * 20)
    mounted.optimize(target=top / "b" / "twice")

    expected = [("a/6", 6), ("5", 5), ("a/deep/4", 4), ("b/3", 3)]
    assert rows(ask(mounted, "--largest", 4, "--depth", 2), "largest", "path") == expected
    assert rows(ask(mounted, "--largest", 1000, target=top / "b"), "largest", "path") == [
        ("link", 6), ("3", 3), ("twice", 1)]
    assert rows(ask(mounted, "--largest", 9, target=top / "5"), "largest", "path") == [(".", 5)]
    mounted.close()
    assert rows(ask(mounted, "--largest", 4), "largest", "path") == expected
    assert mounted.command("stats", "--largest", 1, mounted.target).stdout.endswith("  a/6\n")
    assert "1000" in refusal("stats", "--largest", 1001, mounted.target, status=2)


@pytest.mark.root
def test_space_by_owner(mounted, public_binary):
    top, nameless = mounted.mnt, 4_000_000_000
    (top / "private").mkdir(0o700)
    for name, pages, uid in ("roots", 3, 0), ("theirs", 5, 1), ("private/secret", 20, nameless):
        (top / name).write_bytes(noise(pages * PAGE, pages))
        os.chown(top / name, uid, 0)
    os.link(top / "roots", top / "link")
    for name, uid in ("own copy", 1), ("roots copy", 0):
        run("cp", top / "theirs", top / name)
        os.chown(top / name, uid, 0)
    assert ask(mounted)["shared_bytes"] == 5 * PAGE

    assert rows(ask(mounted, "--owners", "--depth", 1), "owners", "uid", "user", "files") == [
        (nameless, None, 1, 20), (0, "root", 2, 8), (1, "daemon", 2, 5)]
    text = mounted.command("stats", "--owners", top).stdout
    assert f"  {nameless}, 1 file\n" in text and "  root, 2 files\n" in text

    mounted.binary = public_binary
    told = ask(mounted, "--owners", "--largest", 100, **STRANGER)
    assert rows(told, "owners", "uid") == [(0, 8), (1, 5)] and len(told["largest"]) == 4
    assert "secret" not in json.dumps(told) and told["unreadable"] == 1
