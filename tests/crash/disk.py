"""A small disk, on a loop device, that can be filled or lose its power.

It is ext4, unless PLEATFS_HOST or the test asks for xfs or btrfs. A tmpfs can only be filled.
"""
import contextlib
import ctypes
import errno
import fcntl
import os
import struct

from harness.calls import opened
from harness.commands import MIB, PAGE, run, wait_for
from harness.mounts import checked, libc, mount_at

IOC_SHUTDOWN, NO_LOG_FLUSH = 0x8004587D, 2
WRITE_AND_WAIT = 7

HOST = os.environ.get("PLEATFS_HOST", "ext4")
# Left alone, ext4 would make up for a missing sync every five seconds, and at a rename.
HOSTS = {  # the flags of mkfs, the options of mount, and the least size
    "ext4": ("-b 4096 -m 0 -N 4096 -E lazy_itable_init=0", "loop,commit=600,noauto_da_alloc", 0),
    "xfs": ("", "loop", 512 * MIB),
    "btrfs": ("", "loop,commit=300", 512 * MIB),
}


class Disk:
    def __init__(self, image, top, size, host=HOST):
        self.image, self.top = image, top
        top.mkdir()
        if host == "tmpfs":
            self.options = f"size={size}"
        else:
            flags, self.options, least_bytes = HOSTS[host]
            image.touch()
            os.truncate(image, max(size, least_bytes))
            run(f"/sbin/mkfs.{host}", "-q", *flags.split(), image)
        self.host = host
        self.mount()
        (top / "filler").touch()
        with opened(top / "ballast") as ballast:
            if self.free > size:
                os.posix_fallocate(ballast, 0, self.free - size)
            os.fsync(ballast)

    def mount(self):
        run("mount", "-t", self.host, "-o", self.options, self.image, self.top)

    def unmount(self):
        """A process that was just killed may still hold its files."""
        wait_for(lambda: not mount_at(self.top) or not libc.umount2(os.fsencode(self.top), 0),
                 "the disk to be free")

    def write_back_some(self, rng):
        """Does what the kernel may do at any time: writes out some of what was never synced."""
        for path in sorted(self.top.rglob("*")):
            if rng.random() < 0.5:
                continue
            with contextlib.suppress(FileNotFoundError), opened(path, os.O_RDONLY) as file:
                pages = os.fstat(file).st_size // PAGE + 1
                start, size = (ctypes.c_int64(rng.randrange(pages) * PAGE) for _ in range(2))
                libc.sync_file_range(file, start, size, WRITE_AND_WAIT)
        if rng.random() < 0.5:
            with opened(self.top / "ballast") as ballast:
                os.utime(ballast)
                os.fsync(ballast)

    def cut_power(self):
        """Nothing more reaches the image, not even the journal."""
        with opened(self.top, os.O_RDONLY) as top:
            assert mount_at(self.top).source.startswith("/dev/loop")
            fcntl.ioctl(top, IOC_SHUTDOWN, struct.pack("I", NO_LOG_FLUSH))

    def restart(self):
        self.unmount()
        self.mount()

    def sync(self):
        with opened(self.top, os.O_RDONLY) as top:
            checked(libc.syncfs(top))

    @property
    def free(self):
        self.sync()  # or btrfs gives an old figure
        status = os.statvfs(self.top)
        return status.f_bavail * status.f_frsize

    def fill(self):
        """Takes every free block, as another program might. Returns the file that has them."""
        path = self.top / "filler"
        with opened(path) as file:
            for step in 16 * MIB, MIB, PAGE:
                try:
                    while True:
                        os.posix_fallocate(file, os.fstat(file).st_size, step)
                except OSError as error:
                    assert error.errno == errno.ENOSPC
        return path

    def leave_free(self, size):
        filler = self.fill()
        os.truncate(filler, filler.stat().st_size - size)
        self.sync()

    def snapshot(self):
        """Pins every block that a btrfs disk has in use, as snapper does."""
        run("btrfs", "subvolume", "snapshot", "-r", self.top, self.top / "pinned")
