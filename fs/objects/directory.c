/*
 * An object store in a directory. A put writes a file with a partial name,
 * syncs it, renames it and syncs the directory.
 */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "fs/objects/backend.h"

#define PARTIAL_PREFIX ".pleatfs-partial-"

enum { COPY_BYTES = MIB, LIST_DEPTH_MAX = 64 };

struct directory {
	struct objects objects;
	int fd;
};

static int top_fd(struct objects *objects)
{
	return CONTAINER_OF(objects, struct directory, objects)->fd;
}

static int read_whole(int fd, size_t max_bytes, void **bytes_out,
		      size_t *size_out)
{
	uint64_t size;
	int err = io_size(fd, &size);

	if (err || size > max_bytes)
		return err ? err : -EFBIG;

	void *bytes = malloc(size + 1);
	err = bytes ? io_read(fd, bytes, size, 0) : -ENOMEM;
	if (err) {
		free(bytes);
		return err;
	}
	*bytes_out = bytes;
	*size_out = size;
	return 0;
}

static int get(struct objects *objects, const char *key, size_t max_bytes,
	       void **bytes_out, size_t *size_out, struct object_call call)
{
	int fd = io_open(top_fd(objects), key, O_RDONLY);
	int err = fd < 0 ? fd : read_whole(fd, max_bytes, bytes_out, size_out);

	if (fd >= 0)
		close(fd);
	return err ? objects_fail(objects, call, err, "read", key, NULL) : 0;
}

static int read_range(struct objects *objects, const char *key, void *bytes,
		      size_t size, uint64_t offset, struct object_call call)
{
	int fd = io_open(top_fd(objects), key, O_RDONLY);
	int err = fd < 0 ? fd : io_read(fd, bytes, size, offset);

	if (fd >= 0)
		close(fd);
	return err ? objects_fail(objects, call, err, "read", key, NULL) : 0;
}

/* An object on its way in. */
struct arrival {
	int folder_fd;
	const char *name;
	char partial[sizeof(PARTIAL_PREFIX) + 16];
};

/* Whoever made a folder that exists may not have synced its name yet. */
static int enter_folder(int parent_fd, const char *name)
{
	int fd = io_make_dir(parent_fd, name);

	if (fd != -EEXIST)
		return fd;
	return io_sync(parent_fd)
		       ? -EIO
		       : io_open(parent_fd, name, O_RDONLY | O_DIRECTORY);
}

static int arrival_begin(struct objects *objects, const char *key,
			 struct arrival *arrival)
{
	int fd = io_open(top_fd(objects), ".", O_RDONLY | O_DIRECTORY);

	for (const char *end; fd >= 0 && (end = strchr(key, '/'));
	     key = end + 1) {
		char name[NAME_MAX + 1];
		int parent_fd = fd;

		snprintf(name, sizeof(name), "%.*s", (int)(end - key), key);
		fd = enter_folder(parent_fd, name);
		close(parent_fd);
	}
	*arrival = (struct arrival){ .folder_fd = fd, .name = key };
	snprintf(arrival->partial, sizeof(arrival->partial),
		 PARTIAL_PREFIX "%08x%08x", arc4random(), arc4random());
	return MIN(fd, 0);
}

/* NFS lacks RENAME_NOREPLACE and has links. Some FUSE hosts have neither. */
static int rename_if_absent(const struct arrival *arrival)
{
	int fd = arrival->folder_fd;

	if (!renameat2(fd, arrival->partial, fd, arrival->name,
		       RENAME_NOREPLACE))
		return 0;
	if (errno != EINVAL)
		return -errno;
	if (!linkat(fd, arrival->partial, fd, arrival->name, 0))
		return 0;
	return errno == EPERM || errno == ENOSYS ? -EOPNOTSUPP : -errno;
}

/* Gives the partial file its name, unless `err` says that making it failed. */
static int arrival_end(struct arrival *arrival, bool if_absent, int err)
{
	int fd = arrival->folder_fd;

	if (fd < 0)
		return err;
	if (!err)
		err = if_absent
			      ? rename_if_absent(arrival)
			      : io_rename(fd, arrival->partial, arrival->name);

	/* A rename between two links to one file succeeds and leaves both. */
	unlinkat(fd, arrival->partial, 0);
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

static int copy_body(const struct object_body *body, int to_fd,
		     struct object_call call)
{
	struct sha256_stream *stream = sha256_begin();

	if (!stream)
		return -ENOMEM;

	uint8_t *buffer = malloc(COPY_BYTES);
	int err = buffer ? 0 : -ENOMEM;
	for (uint64_t at = 0; !err && at < body->size; at += COPY_BYTES) {
		size_t size = MIN(body->size - at, (uint64_t)COPY_BYTES);

		err = object_call_is_stopped(call)
			      ? -EINTR
			      : io_read(body->fd, buffer, size, at);
		if (err)
			break;
		sha256_add(stream, buffer, size);
		err = io_write(to_fd, buffer, size, at);
		io_start_writeback(to_fd, at, size);
	}
	free(buffer);

	struct sha256 hash = sha256_end(stream);
	if (!err && memcmp(&hash, body->hash, sizeof(hash)) != 0)
		err = -EBADMSG;
	return err;
}

static int write_partial(const struct arrival *arrival,
			 const struct object_body *body,
			 struct object_call call)
{
	int fd = io_open(arrival->folder_fd, arrival->partial,
			 O_WRONLY | O_CREAT | O_EXCL);

	if (fd < 0)
		return fd;

	int err = body->bytes ? io_write(fd, body->bytes, body->size, 0)
			      : copy_body(body, fd, call);
	if (!err)
		err = io_sync(fd);
	close(fd);
	return err;
}

static int put(struct objects *objects, const char *key,
	       const struct object_body *body, bool if_absent,
	       struct object_call call)
{
	struct arrival arrival;
	int err = arrival_begin(objects, key, &arrival);

	if (!err)
		err = write_partial(&arrival, body, call);
	err = arrival_end(&arrival, if_absent, err);
	return err ? objects_fail(objects, call, err, "write", key, NULL) : 0;
}

static int link_in(struct objects *objects, const char *key, int dir_fd,
		   const char *name, struct object_call call)
{
	struct arrival arrival;
	int err = arrival_begin(objects, key, &arrival);

	/* Whatever prevents the link, a put will succeed or say why not. */
	if (!err && linkat(dir_fd, name, arrival.folder_fd, arrival.partial, 0))
		err = -EXDEV;
	err = arrival_end(&arrival, false, err);
	if (err && err != -EXDEV)
		objects_fail(objects, call, err, "write", key, NULL);
	return err;
}

static int remove_key(struct objects *objects, const char *key,
		      struct object_call call)
{
	const char *slash = strrchr(key, '/'), *name = slash ? slash + 1 : key;
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "./%.*s", (int)(name - key), key);

	int fd = io_open(top_fd(objects), folder, O_RDONLY | O_DIRECTORY);
	if (fd == -ENOENT)
		return 0;

	int err = fd < 0 ? fd : io_remove(fd, name);
	if (!err)
		err = io_sync(fd);
	if (fd >= 0)
		close(fd);
	return err ? objects_fail(objects, call, err, "remove", key, NULL) : 0;
}

struct listing {
	struct objects *objects;
	struct object_call call;
	objects_visit *visit; /* NULL to remove the partial files instead */
	void *arg;
	char key[PATH_MAX];
};

static int listing_fail(const struct listing *listing, int err)
{
	return objects_fail(listing->objects, listing->call, err, "list",
			    listing->key, NULL);
}

static int list_folder(struct listing *listing, unsigned depth);

/* `listing->key` is the entry's whole key. */
// NOLINTNEXTLINE(misc-no-recursion): LIST_DEPTH_MAX bounds it.
static int list_entry(struct listing *listing, int dir_fd, const char *name,
		      unsigned depth)
{
	struct stat status;

	if (!strcmp(name, ".") || !strcmp(name, "..") ||
	    !strcmp(listing->key, "lost+found"))
		return 0;
	if (!strncmp(name, PARTIAL_PREFIX, strlen(PARTIAL_PREFIX))) {
		int err = listing->visit ? 0 : io_remove(dir_fd, name);

		return err ? listing_fail(listing, err) : 0;
	}
	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW))
		return errno == ENOENT ? 0 : listing_fail(listing, -errno);
	if (S_ISDIR(status.st_mode)) {
		memcpy(strchr(listing->key, '\0'), "/", sizeof("/"));
		return list_folder(listing, depth + 1);
	}

	struct object_info info = { listing->key, status.st_size,
				    status.st_mtime };
	return listing->visit ? listing->visit(listing->arg, &info) : 0;
}

// NOLINTNEXTLINE(misc-no-recursion): LIST_DEPTH_MAX bounds it.
static int list_folder(struct listing *listing, unsigned depth)
{
	size_t length = strlen(listing->key);

	if (depth > LIST_DEPTH_MAX || length + NAME_MAX + 2 > PATH_MAX)
		return listing_fail(listing, -ENAMETOOLONG);

	int fd = io_open(top_fd(listing->objects), length ? listing->key : ".",
			 O_RDONLY | O_DIRECTORY);
	if (fd < 0)
		return fd == -ENOENT && length ? 0 : listing_fail(listing, fd);

	DIR *dir = fdopendir(fd);
	if (!dir) {
		close(fd);
		return listing_fail(listing, -ENOMEM);
	}

	int err = 0;
	while (!err) {
		errno = 0;
		const struct dirent *entry = readdir(dir);

		listing->key[length] = '\0';
		if (!entry) {
			err = errno ? listing_fail(listing, -errno) : 0;
			break;
		}
		snprintf(listing->key + length, NAME_MAX + 1, "%s",
			 entry->d_name);
		err = object_call_is_stopped(listing->call)
			      ? listing_fail(listing, -EINTR)
			      : list_entry(listing, fd, entry->d_name, depth);
	}
	closedir(dir);
	return err;
}

static int list(struct objects *objects, const char *folder,
		objects_visit *visit, void *arg, struct object_call call)
{
	struct listing listing = { objects, call, visit, arg, "" };

	snprintf(listing.key, sizeof(listing.key), "%s", folder);
	return list_folder(&listing, 0);
}

static int sweep(struct objects *objects, struct object_call call)
{
	return list(objects, "", NULL, NULL, call);
}

static void close_directory(struct objects *objects)
{
	close(top_fd(objects));
	free(CONTAINER_OF(objects, struct directory, objects));
}

static const struct object_ops ops = {
	.get = get,
	.read = read_range,
	.put = put,
	.remove = remove_key,
	.list = list,
	.close = close_directory,
	.link = link_in,
	.sweep = sweep,
};

/* A parent that may be entered but not read cannot be synced by itself. */
static int sync_own_name(int fd)
{
	int parent_fd = io_open(fd, "..", O_RDONLY | O_DIRECTORY);

	if (parent_fd < 0)
		return syncfs(fd) ? -EIO : 0;

	int err = io_sync(parent_fd);
	close(parent_fd);
	return err;
}

int directory_open(const char *path, bool create, struct objects **out,
		   struct why *why)
{
	/*
	 * Parents are not made: a missing one may be a disk that is not there.
	 */
	if (create && mkdir(path, 0700) && errno != EEXIST)
		return why_set(why, -errno, "cannot create %s: %m", path);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return why_set(why, -errno, "cannot open %s: %m", path);

	struct directory *directory = malloc(sizeof(*directory));
	char *name = realpath(path, NULL);
	int err = name ? 0 : -errno;

	if (!err && create)
		err = sync_own_name(fd);
	if (!err && directory) {
		*directory = (struct directory){ { &ops, name, false }, fd };
		*out = &directory->objects;
		return 0;
	}
	free(name);
	free(directory);
	close(fd);
	err = err ? err : -ENOMEM;
	return why_set(why, err, "cannot open %s: %s", path, strerror(-err));
}
