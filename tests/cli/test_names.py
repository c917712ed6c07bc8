"""Two names never print alike, and a script can get the exact bytes back."""
import json
import os
import re

from harness.commands import PAGE, refusal
from harness.trees import noise

NAMES = [b"a\nb", rb"a\x0ab", rb"a\x5cx0ab", b"a\\\nb", b"\xff", rb"\xff", rb"\xFF", b"\xc2\x85",
         b"end\\", rb"back\slash", "été".encode()]


def exact(text):
    """The recipe of docs/use.md."""
    return re.sub(rb"\\x([0-9a-f]{2})", lambda m: bytes.fromhex(m[1].decode()), text.encode())


def paths(rows):
    return sorted({exact(row["path"]) for row in rows})


def test_every_report_gives_back_the_bytes(store, work):
    def report(*args, status=0):
        """The JSON of a command, whose text must have the same spellings."""
        found = json.loads(store.command(args[0], "--json", *args[1:], status=status).stdout)
        done = store.command(*args, status=status)
        for name in NAMES:
            assert name in exact(done.stdout + done.stderr), (args, name)
        return found

    top = os.fsencode(store.mount().mnt)
    for seed, name in enumerate(NAMES):
        os.mkdir(os.path.join(top, name))
        with open(os.path.join(top, name, b"f"), "wb") as file:
            file.write(noise(PAGE, seed))
    stats = report("stats", "--depth", 1, "--largest", 100, store.mnt)
    assert paths(stats["directories"]) == sorted(NAMES)
    assert paths(stats["largest"]) == sorted(name + b"/f" for name in NAMES)
    assert {"back\\slash", "end\\", "été"} < {row["path"] for row in stats["directories"]}

    store.unmount()
    for seed in range(len(NAMES)):
        store.flip(noise(PAGE, seed))
    files = sorted(b"/" + name + b"/f" for name in NAMES)
    assert paths(report("verify", store.path, status=4)["damaged"]) == files
    assert paths(report("export", store.path, work / "out", status=1)["damaged"]) == files
    assert paths(report("backup", store.path, work / "backups", status=1)["damaged"]) == files
    assert paths(report("status", store.path, status=1)["stores"][0]["errors"]) == files


def test_messages_and_the_paths_of_stores(new_store, work):
    for name in NAMES:
        assert b"/" + name + b": " in exact(refusal("stats", os.fsencode(work) + b"/" + name))

    store = new_store(path=work / "a\n\\x0a").init()
    store.command("backup", store.path, work / "b\n\\x0a")
    listed = json.loads(store.command("backups", "--json", work / "b\n\\x0a").stdout)
    report = store.mount().status()
    assert exact(listed["backups"][0]["store"]) == exact(report["store"]) == bytes(store.path)
    assert exact(listed["dest"]) == exact(report["last_backup"]["dest"]) == bytes(work / "b\n\\x0a")
