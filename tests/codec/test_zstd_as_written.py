"""codec=zstd: which writes go straight into solid runs, and which stay ordinary pages."""
import json
import os
import random
import signal
import time

import pytest

from harness.calls import opened
from harness.commands import KIB, MIB, PAGE, refusal, wait_for
from harness.trees import prose, samples


def pages(store, path=None):
    return {codec: count for codec, count in store.stats(path)["pages"].items() if count}


def check(store, files):
    store.remount("ro")
    assert {name: (store.mnt / name).read_bytes() for name in files} == files
    assert store.verify()["damaged"] == []


@pytest.mark.sanitize
@pytest.mark.parametrize("piece", [1000, PAGE, MIB])
def test_a_sequential_write_is_solid(store, piece):
    text = prose(2 * MIB)
    with (store.mount("codec=zstd").mnt / "text").open("wb", buffering=0) as file:
        for at in range(0, len(text), piece):
            file.write(text[at:at + piece])
    # A commit on the timer may leave a few pages on their own.
    assert pages(store)["zstd"] >= 500
    check(store, {"text": text})


def test_a_higher_level_is_smaller_and_optimize_goes_on_from_there(store):
    stored = []
    for number, codec in enumerate(("auto", "ZSTD:1", "zstd", "zstd:12")):
        path = store.mount(f"codec={codec}").mnt / str(number)
        path.write_bytes(prose(MIB, number))
        stored.append(store.stats(path)["stored_bytes"])
        store.unmount()
    assert stored[0] > stored[1] > stored[2] > stored[3]
    assert store.optimize()["rewritten_pages"] == 3 * 256


def test_optimize_leaves_no_pieces_of_frames(store):
    """It starts a large file in a new frame, and level 9 gains nothing on these bytes."""
    rng, top = random.Random(6), store.mount("codec=zstd:8").mnt
    # In this order, the large file starts in the middle of a frame.
    for name, count in ("a", 16), ("b", 128):
        (top / name).write_bytes(rng.randbytes(count * PAGE // 2).hex().encode())
    store.unmount()
    assert store.optimize()["rewritten_pages"] >= 128


def test_a_late_commit_gives_up_a_high_level(store):
    (store.mount("codec=zstd:19").mnt / "late").write_bytes(prose(64 * PAGE))
    store.daemon.send_signal(signal.SIGSTOP)
    time.sleep(3.1)
    store.daemon.send_signal(signal.SIGCONT)
    assert pages(store) == {"zstd": 64}
    assert store.optimize()["rewritten_pages"] == 64


@pytest.mark.sanitize
def test_small_files_share_frames_and_are_charged_their_own_part(store):
    rng = random.Random(1)
    files = {f"{n}": rng.randbytes(3000) if n % 2 else b"%d " % n * 1000 for n in range(200)}
    store.mount("codec=zstd")
    for name, data in files.items():
        (store.mnt / name).write_bytes(data)
    assert pages(store)["zstd"] >= 190
    assert store.stats(store.mnt / "50")["stored_bytes"] < 200
    assert store.stats(store.mnt / "51")["stored_bytes"] > 2800
    check(store, files)


@pytest.mark.parametrize("size", [PAGE, 64 * KIB])
def test_scattered_writes_are_ordinary_pages(store, size):
    text, patch = bytearray(prose(4 * MIB)), prose(size, 1)
    path = store.mount("codec=zstd").mnt / "database"
    path.write_bytes(text)
    before = pages(store).get("lz4", 0)
    offsets = random.Random(2).sample(range(0, len(text), 2 * size), 30)
    with opened(path, os.O_WRONLY) as file:
        for offset in offsets:
            os.pwrite(file, patch, offset)
            text[offset:offset + size] = patch
    assert 0 <= pages(store)["lz4"] - 30 * size // PAGE + before <= 2 * before
    check(store, {"database": text})


def test_a_long_overwrite_is_solid(store):
    text = prose(2 * MIB)
    with opened(store.mount("codec=zstd").mnt / "image", os.O_WRONLY | os.O_CREAT) as file:
        os.ftruncate(file, len(text))
        for at in range(0, len(text), 16 * KIB):
            os.write(file, text[at:at + 16 * KIB])
    assert pages(store)["zstd"] >= 512 - 40
    check(store, {"image": text})


def test_what_a_frame_does_not_shrink_stays_in_pages(store):
    files = {"noise": random.Random(3).randbytes(MIB), "array": samples(MIB, layout="<I"),
             "tiny": prose(PAGE)}
    store.mount("codec=zstd")
    for name, codec in ("noise", "raw"), ("array", "numeric"), ("tiny", "lz4"):
        (store.mnt / name).write_bytes(files[name])
        assert set(pages(store, store.mnt / name)) == {codec}
    check(store, files)


@pytest.mark.sanitize
def test_numeric_pages_among_text_stay_numeric(store):
    array, text, part = samples(MIB, layout="<I"), prose(MIB), 8 * PAGE
    mixed = b"".join(array[at:at + part] + text[at:at + part] for at in range(0, MIB, part))
    (store.mount("codec=zstd").mnt / "mixed").write_bytes(mixed)
    assert pages(store) == {"numeric": 256, "zstd": 256}
    check(store, {"mixed": mixed})


def test_numbers_that_zstd_stores_smaller_are_solid(store):
    (store.mount("codec=zstd").mnt / "rows").write_bytes(samples(2 * PAGE, layout="<I") * 128)
    assert pages(store) == {"zstd": 256}


def test_the_space_of_punched_noise_returns(store):
    """Even shares would count half of what is dead here."""
    rng = random.Random(4)
    data = b"".join(rng.randbytes(16 * PAGE) + b"text" * 4 * PAGE for _ in range(64))
    path = store.mount("codec=zstd").mnt / "file"
    path.write_bytes(data)
    assert pages(store)["zstd"] > 2000
    with opened(path, os.O_WRONLY) as file:
        for at in range(0, len(data), 32 * PAGE):
            os.pwrite(file, bytes(16 * PAGE), at)

    def is_small():
        stats = store.stats()
        return stats["stored_bytes"] + stats["dead_bytes"] < MIB
    wait_for(is_small, "the space to return")


@pytest.mark.parametrize("codec", ["lz4", "zstd", "zstd:10"])
def test_estimate_predicts_import(store, work, codec):
    tree = work / "tree"
    tree.mkdir()
    (tree / "array").write_bytes(samples(6 * MIB, layout="<I"))
    (tree / "noise").write_bytes(random.Random(5).randbytes(4 * MIB))
    for number in range(4):
        (tree / f"text{number}").write_bytes(prose(2 * MIB, number))
    estimate = json.loads(store.command("estimate", "--json", "--codec", codec, tree).stdout)
    empty = store.du()
    store.command("import", "--codec", codec, tree, store.path)
    assert ("zstd" in pages(store)) == (codec != "lz4")
    assert estimate["written_bytes"] == pytest.approx(store.du() - empty, rel=0.01)
    store.optimize()
    assert estimate["optimized_bytes"] == pytest.approx(store.du() - empty, rel=0.01)


def test_a_codec_that_cannot_apply_is_refused(mounted, work):
    (work / "tree").mkdir()
    assert "1 to 22" in refusal("estimate", "--codec", "zstd:0", work / "tree", status=2)
    assert "lz4" in refusal("import", "--codec", "xz", work / "tree", work / "new", status=2)
    assert "pleatfs policy" in refusal("import", "--codec", "zstd", work / "tree", mounted.mnt)
    assert not (work / "new").exists()
