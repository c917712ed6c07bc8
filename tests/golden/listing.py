"""What a golden store's files.json says of each of its files."""
import errno
import hashlib
import os
import stat

from harness.calls import opened
from harness.commands import PAGE
from harness.trees import walk


def file_content(size, read_page):
    """read_page(NUMBER) gives None for a lost page, which the hash leaves out."""
    digest, lost = hashlib.sha256(), []
    for number, at in enumerate(range(0, size, PAGE)):
        page = read_page(number)
        if page is None:
            lost.append(number)
        else:
            digest.update(page[:size - at])
    return {"size": size, "sha256": digest.hexdigest(), "lost_pages": lost}


def entry(ino, mode, nlink, uid, gid, rdev, mtime_ns, xattrs, content):
    return {"ino": ino, "mode": stat.filemode(mode), "nlink": nlink, "owner": [uid, gid],
            "rdev": rdev, "mtime_ns": mtime_ns, "content": content,
            "xattrs": {name: value.hex() for name, value in xattrs.items()}}


def read_content(path, size):
    def read_page(number):
        try:
            return os.pread(file, PAGE, number * PAGE)
        except OSError as error:
            assert error.errno == errno.EIO
            return None

    with opened(path, os.O_RDONLY) as file:
        return file_content(size, read_page)


def read_entry(path):
    status, content = os.lstat(path), None
    if stat.S_ISREG(status.st_mode):
        content = read_content(path, status.st_size)
    elif stat.S_ISLNK(status.st_mode):
        content = os.readlink(path)
    xattrs = {name: os.getxattr(path, name, follow_symlinks=False)
              for name in os.listxattr(path, follow_symlinks=False)}
    return entry(status.st_ino, status.st_mode, status.st_nlink, status.st_uid, status.st_gid,
                 status.st_rdev, status.st_mtime_ns, xattrs, content)


def listing(top):
    return {os.path.relpath(path, top): read_entry(path) for path in walk(top)}
