"""The check on includes passes this tree, and fails a copy of it with one wrong line."""
import shutil
import subprocess

import pytest

from harness.commands import ROOT


def check(tree):
    return subprocess.run([ROOT / "scripts/check-includes", tree], capture_output=True, text=True,
                          timeout=60)


def test_the_tree_follows_its_map():
    done = check(ROOT)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("source, header, complaint", [
    ("fs/volume/new.c", "fs/files/files.h", "is above fs/volume"),
    ("meta/new.h", "fs/store/store.h", "is above meta"),
    ("fs/cli/new.c", "fs/verify/repair.h", "is private to fs/verify"),
    ("fs/fuse/new.c", "fs/volume/inodes.h", "is private to fs/volume"),
    ("fs/cli/new.c", "../verify/repair.h", "from the top of the tree"),
    ("base/new.c", "tests/fuzz/fuzz.h", "belongs to the tests"),
    ("fs/unmapped/new.c", "base/util.h", "is not in the map"),
])
def test_a_wrong_include_fails(tmp_path, source, header, complaint):
    for top in "base", "cpu_ref", "docs", "fs", "gpu", "meta", "ptxgen":
        shutil.copytree(ROOT / top, tmp_path / top)
    (tmp_path / source).parent.mkdir(exist_ok=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    done = check(tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(source) and complaint in done.stderr
