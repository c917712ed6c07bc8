"""A folder to compress, and the user who does it."""
import json
import os
import stat

from harness.commands import run
from harness.mounts import mount_at
from harness.trees import describe, snapshot

NOTE = "THIS COMPRESSED FOLDER IS NOT MOUNTED"


def picture(top):
    """A snapshot() that has the top too."""
    return snapshot(top) | {".": describe(top, os.lstat(top), times=True)}


class Folder:
    """`who` is OWNER, or empty for root. `home` is that user's home directory."""

    def __init__(self, path, home, binary, who):
        self.path, self.home, self.binary, self.who = path, home, binary, who
        self.store = path.with_name(path.name + ".pleatfs")
        self.aside = path.with_name(path.name + ".pleatfs-moving")
        environment = {name: value for name, value in os.environ.items()
                       if not name.startswith("XDG_")}
        self.popen = who | {"env": environment | {"HOME": str(home)}, "cwd": "/"}

    def own(self, path=None):
        """Gives a tree to the user, and keeps its modes."""
        if self.who:
            run("chown", "-Rh", f"{self.who['user']}:{self.who['group']}", path or self.path)
        return self

    def run(self, *argv, **options):
        return run(*argv, **self.popen | options)

    def shell(self, script, *args, **options):
        return self.run("bash", "-euo", "pipefail", "-c", script, "bash", *args, **options)

    def command(self, *args, **options):
        return self.run(self.binary, *args, **options)

    def compress(self, *flags, **options):
        return json.loads(self.command("compress", "--json", *flags, self.path, **options).stdout)

    def uncompress(self, *flags, **options):
        return json.loads(self.command("uncompress", "--json", *flags, self.path, **options).stdout)

    def unmount(self):
        self.command("unmount", self.path)

    @property
    def is_mounted(self):
        return mount_at(self.path) is not None

    @property
    def is_sealed(self):
        """A run that is killed as it mounts may leave the owner the right to write."""
        return not self.is_mounted and self.path.stat().st_mode & 0o5477 == stat.S_ISVTX

    @property
    def beside(self):
        """What has been made beside it."""
        return sorted(name for name in os.listdir(self.path.parent)
                      if name.startswith(self.path.name + "."))
