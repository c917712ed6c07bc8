"""The system calls that Python lacks, and a way to expect an errno."""
import contextlib
import ctypes
import errno
import os
import struct

import pytest

from harness.mounts import checked, libc

AT_FDCWD = -100
NOREPLACE, EXCHANGE, WHITEOUT = 1, 2, 4
KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE = 0x01, 0x02, 0x08, 0x10
HANDLE_BYTES = 128


@contextlib.contextmanager
def fails_with(code):
    with pytest.raises(OSError) as caught:
        yield
    assert errno.errorcode[caught.value.errno] == errno.errorcode[code]


@contextlib.contextmanager
def opened(path, flags=os.O_RDWR | os.O_CREAT, mode=0o644):
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def rename(old, new, flags):
    checked(libc.renameat2(AT_FDCWD, os.fsencode(old), AT_FDCWD, os.fsencode(new), flags))


def fallocate(descriptor, mode, offset, length):
    checked(libc.fallocate64(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(length)))


def handle_of(path):
    """The struct file_handle that an NFS server would give out for `path`."""
    handle = (ctypes.c_uint32 * (2 + HANDLE_BYTES // 4))(HANDLE_BYTES)
    mount_id = ctypes.c_int()
    checked(libc.name_to_handle_at(AT_FDCWD, os.fsencode(path), handle, ctypes.byref(mount_id), 0))
    return handle


def open_handle(mountpoint, handle):
    with opened(mountpoint, os.O_RDONLY) as root:
        return checked(libc.open_by_handle_at(root, handle, os.O_RDONLY))


def listed_inodes(folder):
    """The inode number beside each name of a directory, the dots included."""
    buffer, records, found = ctypes.create_string_buffer(4096), b"", {}
    with opened(folder, os.O_RDONLY) as descriptor:
        while size := checked(libc.getdents64(descriptor, buffer, len(buffer))):
            records += buffer[:size]
    while records:
        ino, _, length = struct.unpack_from("QqH", records)
        found[records[19:].split(b"\0")[0]] = ino
        records = records[length:]
    return found


def data_ranges(descriptor):
    """The (start, end) of each range that SEEK_DATA and SEEK_HOLE call data."""
    ranges, end = [], 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return ranges
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        ranges.append((start, end))
