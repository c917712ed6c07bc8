#include "fs/remote/cache_file.h"

#include <fcntl.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/crc.h"
#include "base/io.h"
#include "base/text.h"

enum { WAYS = 8, TAGS_BYTES = 4 * KIB };
enum { SET_BYTES = TAGS_BYTES + WAYS * BLOCK_BYTES };

/* A cache must not be what fills the user's disk. */
#define LEAVE_FREE_BYTES (256 * MIB)

struct tag {
	struct sha256 name;
	int64_t used_s; /* 0 for a free place */
	uint64_t crc;
};

static char *cache_home(void)
{
	const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	const struct passwd *user = getpwuid(geteuid());

	/* The specification says to ignore a relative path. */
	if (chosen && chosen[0] == '/')
		return strdup(chosen);
	if (!home || home[0] != '/')
		home = user ? user->pw_dir : "";
	return text_format("%s/.cache", home);
}

static int open_private_dir(char *path)
{
	struct stat status;

	for (char *at = path; (at = strchr(at + 1, '/'));) {
		*at = '\0';
		mkdir(path, 0700);
		*at = '/';
	}
	if (mkdir(path, 0700) && errno != EEXIST)
		return -errno;

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, &status) && status.st_uid == geteuid() &&
	    (!(status.st_mode & 077) || !fchmod(fd, 0700)))
		return fd;
	close(fd);
	return -EPERM;
}

static int open_cache_dir(struct why *why)
{
	char *home = cache_home();
	char *path = home ? text_format("%s/pleatfs", home) : NULL;
	int fd = path ? open_private_dir(path) : -ENOMEM;

	if (fd < 0)
		why_set(why, fd,
			"cannot use %s as a cache: %s; set XDG_CACHE_HOME to a"
			" directory of your own",
			path ? path : "a directory",
			fd == -EPERM ? "it is not private to this user"
				     : strerror(-fd));
	free(path);
	free(home);
	return fd;
}

int cache_file_open(struct cache_file *file, uint64_t max_bytes,
		    struct why *why)
{
	uint64_t set_count = max_bytes / SET_BYTES;

	*file = (struct cache_file){ .fd = -1 };
	if (!set_count)
		return 0;

	int dir_fd = open_cache_dir(why);
	if (dir_fd < 0)
		return dir_fd;

	int fd = io_open(dir_fd, "blocks", O_RDWR | O_CREAT);
	int err = fd < 0 ? fd : io_truncate(fd, set_count * SET_BYTES);

	close(dir_fd);
	if (!err) {
		*file = (struct cache_file){ fd, set_count };
		return 0;
	}
	if (fd >= 0)
		close(fd);
	return why_set(why, err, "cannot open the cache of blocks: %s",
		       strerror(-err));
}

void cache_file_close(struct cache_file *file)
{
	if (file->set_count)
		close(file->fd);
}

/* Where a block is, or else where it should go. */
struct place {
	uint64_t tag_at, block_at;
	struct tag tag;
	bool has_it;
};

static struct place find(const struct cache_file *file,
			 const struct sha256 *name)
{
	struct tag tags[WAYS];
	uint64_t number;
	size_t way = 0;
	bool has_it = false;

	memcpy(&number, name, sizeof(number));

	uint64_t set_at = number % file->set_count * SET_BYTES;
	if (io_read(file->fd, tags, sizeof(tags), set_at))
		memset(tags, 0, sizeof(tags));
	for (size_t i = 0; i < WAYS && !has_it; i++) {
		has_it = !memcmp(&tags[i].name, name, sizeof(*name));
		if (has_it || tags[i].used_s < tags[way].used_s)
			way = i;
	}

	/* A time in the future would keep a place from ever being reused. */
	for (size_t i = 0; i < WAYS && !has_it; i++)
		if (tags[i].used_s > time(NULL))
			way = i;
	return (struct place){ set_at + way * sizeof(struct tag),
			       set_at + TAGS_BYTES + way * BLOCK_BYTES,
			       tags[way], has_it };
}

static uint32_t checksum(const struct sha256 *name, const void *bytes,
			 size_t size)
{
	return crc32c(crc32c(0, name, sizeof(*name)), bytes, size);
}

bool cache_file_get(const struct cache_file *file, const struct sha256 *name,
		    void *bytes, size_t size)
{
	if (!file->set_count)
		return false;

	struct place place = find(file, name);
	if (!place.has_it || io_read(file->fd, bytes, size, place.block_at) ||
	    place.tag.crc != checksum(name, bytes, size))
		return false;
	if (place.tag.used_s != time(NULL)) {
		place.tag.used_s = time(NULL);
		io_write(file->fd, &place.tag, sizeof(place.tag), place.tag_at);
	}
	return true;
}

static bool has_room(const struct cache_file *file)
{
	struct statvfs disk;

	return !fstatvfs(file->fd, &disk) &&
	       disk.f_bavail * disk.f_frsize >= LEAVE_FREE_BYTES;
}

void cache_file_put(const struct cache_file *file, const struct sha256 *name,
		    const void *bytes, size_t size)
{
	if (!file->set_count)
		return;

	struct tag tag = { *name, time(NULL), checksum(name, bytes, size) };
	struct place place = find(file, name);

	/* The tag goes first, so that other writers choose another place. */
	if ((place.tag.used_s || has_room(file)) &&
	    !io_write(file->fd, &tag, sizeof(tag), place.tag_at))
		io_write(file->fd, bytes, size, place.block_at);
}

void cache_file_drop(const struct cache_file *file, const struct sha256 *name)
{
	if (!file->set_count)
		return;

	struct place place = find(file, name);
	if (place.has_it)
		io_write(file->fd, &(struct tag){ 0 }, sizeof(struct tag),
			 place.tag_at);
}
