"""The tree comparison that other tests rely on notices every kind of difference."""
import pytest

from harness.commands import run, shell
from harness.trees import assert_same_tree, make_tree


@pytest.mark.parametrize("change", [
    "printf x | dd of=sparse bs=1 seek=9 conv=notrunc; touch -r ../tree/sparse sparse",
    "touch file",
    "touch sparse",
    "chmod 640 sparse",
    "setfattr -n user.note -v other sparse",
    "rm docs/hard; cp -a sparse docs/hard; touch -r ../tree/docs docs",
])
def test_a_changed_copy_differs(work, change):
    make_tree(work / "tree", files=3)
    run("cp", "-a", work / "tree", work / "copy")
    assert_same_tree(work / "copy", work / "tree")
    shell(change, cwd=work / "copy")
    with pytest.raises(AssertionError):
        assert_same_tree(work / "copy", work / "tree")
