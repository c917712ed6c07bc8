"""The `sh` blocks of a page run as they stand, in order, in a new home directory."""
import os
import re

import pytest

from harness.commands import BINARY, ROOT, shell
from harness.mounts import mount_table


@pytest.mark.parametrize("page", ["README.md", "docs/use.md"])
def test_the_commands_of_a_page(work, page):
    blocks = re.findall(r"(?ms)^```sh\n(.*?)^```", (ROOT / page).read_text())
    # The scripts of the checkout install packages and run this very test.
    script = re.sub(r"(?m)^(sudo |scripts/|meson ).*\n", "", "".join(blocks))
    assert {"stats", "verify"} < set(re.findall(r"pleatfs (\w+)", script))
    (work / "build").symlink_to(BINARY.parent)
    path = f"{BINARY.parent}:{os.environ['PATH']}"
    shell(script, cwd=work, env=os.environ | {"HOME": str(work), "PATH": path})
    assert not [mount for mount in mount_table() if mount.point.is_relative_to(work)]
