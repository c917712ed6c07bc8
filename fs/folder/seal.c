/* Keeping programs out of a folder whose files are elsewhere. */
#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "fs/folder/folder.h"

/* The note is a symlink, which appears whole or not at all, and is tiny. */
#define NOTE_NAME "THIS COMPRESSED FOLDER IS NOT MOUNTED"
#define NOTE_TEXT "run 'pleatfs status' on the folder to see what to do"

/* The owner may add and remove names, but still cannot list them. */
#define AJAR_MODE (FOLDER_SEALED_MODE | S_IWUSR | S_IXUSR)

/* No symlink is followed, since root may be at work in a user's directory. */
static int pin(const char *path)
{
	int fd = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

/* This reaches the directory itself, even if a mount has covered it since. */
static int set_mode(int fd, mode_t mode)
{
	char path[32];

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	return chmod(path, mode) ? -errno : 0;
}

static void set_immutable(int pinned_fd, bool immutable)
{
	int fd = geteuid() ? -1 : openat(pinned_fd, ".", O_RDONLY | O_CLOEXEC);
	int flags;

	if (fd < 0)
		return;
	if (!ioctl(fd, FS_IOC_GETFLAGS, &flags)) {
		flags = immutable ? flags | FS_IMMUTABLE_FL
				  : flags & ~FS_IMMUTABLE_FL;
		ioctl(fd, FS_IOC_SETFLAGS, &flags);
	}
	close(fd);
}

void folder_set_immutable(const char *path, bool immutable)
{
	int fd = pin(path);

	if (fd < 0)
		return;
	set_immutable(fd, immutable);
	close(fd);
}

bool folder_is_sealed(const char *path)
{
	/* A new directory may inherit setgid. */
	const mode_t ignored = S_ISGID | S_IWUSR | S_IXUSR;
	struct statx status;

	return !statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW | AT_STATX_DONT_SYNC,
		      STATX_TYPE | STATX_MODE, &status) &&
	       !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
	       (status.stx_mode & ~ignored) == (S_IFDIR | FOLDER_SEALED_MODE);
}

bool folder_is_note(int dir_fd, const char *name)
{
	char text[sizeof(NOTE_TEXT) + 1] = "";

	return !strcmp(name, NOTE_NAME) &&
	       readlinkat(dir_fd, name, text, sizeof(text) - 1) > 0 &&
	       !strcmp(text, NOTE_TEXT);
}

static int seal(int fd)
{
	set_immutable(fd, false);

	int err = set_mode(fd, AJAR_MODE);
	if (err)
		return err;
	/* Where there is no immutable flag, an owner could open it again. */
	if (!geteuid() && fchownat(fd, "", 0, 0, AT_EMPTY_PATH))
		return -errno;
	if (symlinkat(NOTE_TEXT, fd, NOTE_NAME) && errno != EEXIST)
		return -errno;
	err = set_mode(fd, FOLDER_SEALED_MODE);
	set_immutable(fd, true);
	return err;
}

static int remove_note(int fd)
{
	set_immutable(fd, false);

	int err = set_mode(fd, AJAR_MODE);
	if (!err && folder_is_note(fd, NOTE_NAME) && unlinkat(fd, NOTE_NAME, 0))
		err = -errno;
	return err;
}

static int unseal(int fd)
{
	return remove_note(fd) ?: set_mode(fd, S_IRWXU);
}

static int apply(const char *path, int (*change)(int fd))
{
	int fd = pin(path);

	if (fd < 0)
		return fd;

	int err = change(fd);
	close(fd);
	return err;
}

int folder_seal(const char *path)
{
	return apply(path, seal);
}

int folder_unseal(const char *path)
{
	return apply(path, unseal);
}

int folder_remove_sealed(const char *path)
{
	int err = apply(path, remove_note);

	if (!err && rmdir(path))
		err = errno == EEXIST ? -ENOTEMPTY : -errno;
	return err == -ENOENT ? 0 : err;
}

int folder_begin_mount(const char *path)
{
	int fd = geteuid() && folder_is_sealed(path) ? pin(path) : -1;

	if (fd >= 0)
		set_mode(fd, AJAR_MODE);
	return fd;
}

void folder_end_mount(int fd)
{
	if (fd < 0)
		return;
	set_mode(fd, FOLDER_SEALED_MODE);
	close(fd);
}
