"""A copy inside a mount shares its pages, and neither file can tell."""
import os

import pytest

from harness.calls import opened
from harness.commands import GIB, MIB, PAGE, run
from harness.trees import noise, prose, stored


def test_cp_takes_no_space(mounted):
    top, content = mounted.mnt, noise(3 * MIB + 100)
    (top / "a").write_bytes(content)
    run("cp", top / "a", top / "b")
    stats = mounted.stats()
    assert (stats["logical_bytes"], stats["stored_bytes"]) == (2 * len(content), len(content))
    assert sum(stats["encoded_by"].values()) == 769 and sum(stats["decoded_by"].values()) == 0
    assert (mounted.remount().mnt / "b").read_bytes() == content


def test_a_copy_of_a_gibibyte_costs_its_extents(mounted):
    top, block = mounted.mnt, noise(16 * MIB)
    (top / "block").write_bytes(block)
    with opened(top / "block") as source, opened(top / "big") as big:
        for at in range(0, GIB, len(block)):
            assert os.copy_file_range(source, big, len(block), 0, at) == len(block)
    run("cp", top / "big", top / "copy")
    stats = mounted.remount().stats()
    assert (stats["stored_bytes"], stats["exclusive_bytes"]) == (len(block), 0)
    assert stats["metadata_bytes"] < 2 * MIB
    with opened(top / "copy") as copy:
        assert os.pread(copy, 2 * MIB, GIB - MIB) == block[-MIB:]


def test_a_few_pages_of_zeros_do_not_stop_cp_from_sharing(mounted):
    top, block = mounted.mnt, noise(MIB - PAGE) + bytes(PAGE)
    (top / "big").write_bytes(64 * block)
    run("cp", top / "big", top / "copy")
    stats = mounted.stats()
    assert (stats["stored_bytes"], stats["exclusive_bytes"]) == (64 * (MIB - PAGE), 0)
    assert (top / "copy").read_bytes() == 64 * block

    os.truncate(top / "big", 80 * MIB)
    assert (top / "big").stat().st_blocks * 512 == 64 * (MIB - PAGE)


@pytest.mark.sanitize
@pytest.mark.parametrize("solid", [False, True])
def test_either_can_change_or_go(mounted, solid):
    top, content = mounted.mnt, prose(200 * PAGE + 1)
    (top / "a").write_bytes(content)
    if solid:
        mounted.optimize()
    for name in "b", "c":
        run("cp", top / "a", top / name)
    with opened(top / "a") as a, opened(top / "b") as b:
        os.pwrite(a, b"A", 70 * PAGE)
        os.ftruncate(b, 50 * PAGE + 3)
    assert mounted.stats(top / "c")["exclusive_bytes"] > 0
    mounted.remount()
    assert stored(top / "a") == content[:70 * PAGE] + b"A" + content[70 * PAGE + 1:]
    assert stored(top / "c") == content
    (top / "a").unlink()
    (top / "c").unlink()
    mounted.optimize("--exclude=b")
    stats = mounted.remount().stats()
    assert (sum(stats["pages"].values()), stats["shared_bytes"], stats["dead_bytes"]) == (51, 0, 0)
    assert stored(top / "b") == content[:50 * PAGE + 3]


def test_only_whole_pages_are_shared_and_the_rest_is_copied(mounted):
    top, content = mounted.mnt, noise(20 * PAGE)
    (top / "a").write_bytes(content)
    for name, start, size, shared in ("shifted", 1, 8 * PAGE, 0), ("part", PAGE, 3 * PAGE + 9, 3):
        with opened(top / "a") as source, opened(top / name) as target:
            done = 0
            while done < size:
                done += os.copy_file_range(source, target, size - done, start + done, done)
        assert (top / name).read_bytes() == content[start:start + size]
        assert mounted.stats(top / name)["shared_bytes"] == shared * PAGE


def test_damage_to_a_shared_page_names_every_file(store):
    top = store.mount().mnt
    (top / "a").write_bytes(noise(3 * PAGE))
    run("cp", top / "a", top / "b")
    store.unmount()
    store.flip(noise(3 * PAGE)[PAGE:2 * PAGE])
    damaged = {(hit["path"], hit["offset"]) for hit in store.verify(status=4)["damaged"]}
    assert damaged == {("/a", PAGE), ("/b", PAGE)}
