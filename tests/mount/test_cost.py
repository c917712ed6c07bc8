"""What work costs follows its size, and not the store's or the tree's. Work is counted."""
import os
from pathlib import Path

from harness.calls import opened
from harness.commands import MIB, PAGE
from harness.trees import noise


def figure(store, file, key):
    """A number that /proc keeps for the daemon."""
    lines = Path(f"/proc/{store.daemon.pid}/{file}").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{key}:"))


def repeat_page(path, size):
    """Makes a file whose pages are all one stored page, as `optimize` would leave it."""
    with opened(path) as file:
        done = os.write(file, noise(PAGE))
        os.fsync(file)
        while done < size:
            done += os.copy_file_range(file, file, min(done, size - done), 0, done)


def test_a_write_to_a_shared_page_does_not_visit_its_sharers(new_store):
    def reads_of_a_write(size):
        store = new_store(f"store{size}").init().mount()
        repeat_page(store.mnt / "f", size)
        # A new daemon must read from the database whatever rows it visits.
        with opened(store.remount().mnt / "f") as file:
            before = figure(store, "io", "syscr")
            os.pwrite(file, noise(PAGE, 1), size // 2)
            os.fsync(file)
            reads = figure(store, "io", "syscr") - before
            assert os.pread(file, 2 * PAGE, size // 2) == noise(PAGE, 1) + noise(PAGE)
        stats = store.stats()
        assert (stats["stored_bytes"], stats["shared_bytes"]) == (2 * PAGE, PAGE)
        assert store.verify()["problems"] == []
        return reads

    assert reads_of_a_write(640 * MIB) <= 1.5 * reads_of_a_write(64 * MIB)
