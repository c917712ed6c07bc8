#include "fs/backup/scratch.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "pleatfs-scratch-"

/* A directory younger than this may not have been locked yet. */
enum { YOUNG_SECONDS = 60 };

const char *scratch_default_place(void)
{
	const char *place = getenv("TMPDIR");

	return place && *place ? place : "/var/tmp";
}

/* The directory is locked before the database is made in it. */
static void remove_if_abandoned(int place_fd, const char *name)
{
	int fd = io_open(place_fd, name, O_RDONLY | O_DIRECTORY);
	struct stat status;

	if (fd < 0)
		return;

	bool was_locked = !faccessat(fd, DATABASE_FILE, F_OK, 0) ||
			  (!fstat(fd, &status) &&
			   time(NULL) - status.st_mtime > YOUNG_SECONDS);
	if (was_locked && !flock(fd, LOCK_EX | LOCK_NB)) {
		unlinkat(fd, DATABASE_FILE, 0);
		unlinkat(place_fd, name, AT_REMOVEDIR);
	}
	close(fd);
}

static void sweep(const char *place)
{
	DIR *dir = opendir(place);

	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));)
		if (!strncmp(entry->d_name, PREFIX, strlen(PREFIX)))
			remove_if_abandoned(dirfd(dir), entry->d_name);
	closedir(dir);
}

static int make(const char *place, struct scratch *out)
{
	char real[PATH_MAX];

	if (!realpath(place, real))
		return -errno;
	sweep(real);
	snprintf(out->path, sizeof(out->path), "%s/" PREFIX "XXXXXX", real);
	if (!mkdtemp(out->path)) {
		out->path[0] = '\0';
		return -errno;
	}
	out->dir_fd = io_open(AT_FDCWD, out->path, O_RDONLY | O_DIRECTORY);
	if (out->dir_fd < 0)
		return out->dir_fd;
	/* Where directories cannot be locked, none is swept either. */
	flock(out->dir_fd, LOCK_EX);
	out->fd =
		io_open(out->dir_fd, DATABASE_FILE, O_RDWR | O_CREAT | O_EXCL);
	return out->fd < 0 ? out->fd : 0;
}

int scratch_create(const char *place, struct scratch *out, struct why *why)
{
	*out = SCRATCH_CLOSED;

	int err = make(place, out);
	return err ? why_set(why, err, "cannot make a scratch file in %s: %s",
			     place, strerror(-err))
		   : 0;
}

int scratch_open_meta(struct scratch *scratch,
		      const struct store_identity *identity)
{
	const struct meta_options options = { .dir_fd = scratch->dir_fd,
					      .identity = *identity,
					      .read_only = true,
					      .quiet = true };

	return meta_open(&options, &scratch->meta);
}

void scratch_unlink(struct scratch *scratch)
{
	if (!scratch->path[0])
		return;
	unlinkat(scratch->dir_fd, DATABASE_FILE, 0);
	rmdir(scratch->path);
	scratch->path[0] = '\0';
}

void scratch_close(struct scratch *scratch)
{
	scratch_unlink(scratch);
	meta_close(scratch->meta);
	if (scratch->fd >= 0)
		close(scratch->fd);
	if (scratch->dir_fd >= 0)
		close(scratch->dir_fd);
	*scratch = SCRATCH_CLOSED;
}
